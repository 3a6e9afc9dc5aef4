//! The `tensormap:` form of `--arg`.

use super::{Reader, Result};
use std::str::FromStr;
use syncwise_ir::Ty;
use syncwise_ir::tensor_map::BYTES;
use syncwise_sim::{Corners, Element, MapBox, OpaqueBox, TensorMap};

pub(super) const PREFIX: &str = "tensormap:";
const FORM: &str = "tensormap:TYPE:SIZES:BOX[:OPTION]...:BUFFER, as in tensormap:f16:256x128:64x32:swizzle=128:a.npy";

const ELEMENTS: [(&str, Element); 16] = [
    ("u8", Element::U8),
    ("i8", Element::U8),
    ("u16", Element::U16),
    ("i16", Element::U16),
    ("u32", Element::U32),
    ("i32", Element::S32),
    ("u64", Element::U64),
    ("i64", Element::S64),
    ("f16", Element::F16),
    ("bf16", Element::Bf16),
    ("f32", Element::F32),
    ("tf32", Element::Tf32),
    ("f64", Element::F64),
    ("b4", Element::B4),
    ("b4p", Element::B4Padded),
    ("b6p", Element::B6Padded),
];

/// With their numbers in the driver.
const SWIZZLES: [(&str, u32); 6] = [
    ("0", 0),
    ("32", 1),
    ("64", 2),
    ("128", 3),
    ("128/32", 4),
    ("128/64", 6),
];

fn named<T: Copy>(table: &[(&str, T)], name: &str, what: &str) -> Result<T> {
    let found = table.iter().find(|(known, _)| *known == name);
    found.map(|&(_, value)| value).ok_or_else(|| {
        let names: Vec<&str> = table.iter().map(|&(known, _)| known).collect();
        format!(
            "a tensor map's {what} is one of {}, not `{name}`",
            names.join(", ")
        )
    })
}

fn numbers<T: FromStr>(list: &str) -> Result<Vec<T>> {
    let parsed: Option<Vec<T>> = list.split('x').map(|number| number.parse().ok()).collect();
    parsed.ok_or(format!(
        "`{list}` is not a list of whole numbers such as 64x32"
    ))
}

/// `BYTES[:bits=BITS]`
fn opaque_box(spec: &str) -> Result<OpaqueBox> {
    let (bytes, bits) = spec.split_once(":bits=").unwrap_or((spec, "8"));
    match (bytes.parse::<u32>(), bits.parse()) {
        (Ok(bytes @ 1..0x10_0000), Ok(element_bits @ (4 | 6 | 8)))
            if bytes.is_multiple_of(2 * element_bits) =>
        {
            Ok(OpaqueBox {
                bytes,
                element_bits,
            })
        }
        _ => Err(format!(
            "`{spec}` is not the size of a box: a multiple of 16 bytes, below 1 MiB"
        )),
    }
}

/// The form of a map that the search made, if these bytes start with one.
pub(super) fn spec(bytes: &[u8]) -> Option<String> {
    let OpaqueBox {
        bytes,
        element_bits,
    } = OpaqueBox::decode(bytes.get(..BYTES)?)?;
    Some(match element_bits {
        8 => format!("{PREFIX}bytes={bytes}"),
        bits => format!("{PREFIX}bytes={bytes}:bits={bits}"),
    })
}

/// A tensor with no gaps, and no options.
fn dense(element: Element, sizes: Vec<u64>, extents: Vec<u32>) -> TensorMap {
    let (mut strides, mut bits) = (Vec::new(), element.bits());
    for &size in &sizes[..sizes.len() - 1] {
        bits = bits.saturating_mul(size);
        strides.push(bits / 8);
    }
    TensorMap {
        address: 0,
        element,
        strides,
        extent: MapBox::Tiled(extents),
        steps: vec![1; sizes.len()],
        sizes,
        interleave: 0,
        swizzle: 0,
        fills_nan: false,
    }
}

/// Says whether the word was an option.
fn set_option(map: &mut TensorMap, word: &str) -> Result<bool> {
    match word.split_once('=') {
        Some(("swizzle", name)) => map.swizzle = named(&SWIZZLES, name, "swizzle")?,
        Some(("strides", list)) => map.strides = numbers(list)?,
        Some(("steps", list)) => map.steps = numbers(list)?,
        Some(("fill", name)) => {
            map.fills_nan = named(&[("zero", false), ("nan", true)], name, "fill")?
        }
        Some(("im2col", lists)) => map.extent = im2col(&map.extent, lists)?,
        _ => return Ok(false),
    }
    Ok(true)
}

/// `LOWER/UPPER`
fn im2col(extent: &MapBox, lists: &str) -> Result<MapBox> {
    let malformed = || {
        "an im2col map has a box of CHANNELSxPIXELS, and corners such as im2col=-1x-1/-1x-1".into()
    };
    let (MapBox::Tiled(extents), Some((lower, upper))) = (extent, lists.split_once('/')) else {
        return Err(malformed());
    };
    let (lower, upper) = (numbers(lower)?, numbers(upper)?);
    let (&[channels, pixels], true) = (&extents[..], lower.len() == upper.len()) else {
        return Err(malformed());
    };
    let corners = lower
        .into_iter()
        .zip(upper)
        .map(|(lower, upper)| Corners { lower, upper });
    Ok(MapBox::Im2col {
        channels,
        pixels,
        corners: corners.collect(),
    })
}

impl Reader {
    /// `spec` is what follows the prefix.
    pub(super) fn tensor_map(&mut self, spec: &str, stem: &str) -> Result<[u8; BYTES]> {
        if let Some(size) = spec.strip_prefix("bytes=") {
            return Ok(opaque_box(size)?.encode());
        }
        let malformed = || format!("`{PREFIX}{spec}` is not {FORM}");
        let [element, sizes, extents, mut rest] = spec.splitn(4, ':').collect::<Vec<_>>()[..]
        else {
            return Err(malformed());
        };
        let mut map = dense(
            named(&ELEMENTS, element, "type")?,
            numbers(sizes)?,
            numbers(extents)?,
        );
        while let Some((word, others)) = rest.split_once(':')
            && set_option(&mut map, word)?
        {
            rest = others;
        }
        let (address, _, true) = self.value(rest, Some(Ty::U64), stem.into())? else {
            return Err(malformed());
        };
        TensorMap { address, ..map }.encode()
    }
}
