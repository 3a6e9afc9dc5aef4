//! Tensor maps, and their 128 bytes. The layout is in [`syncwise_ir::tensor_map`].

use crate::memory::{read_le, write_le};
use syncwise_ir::Ty;
use syncwise_ir::tensor_map::{
    ADDRESS, BOX, BYTES, ELEMENT, FILL, INTERLEAVE, KIND, RANK, SIZES, STEPS, STRIDES, SWIZZLE,
    SWIZZLE_ATOM,
};

/// The low byte of the kind.
const TILED: u8 = 0;
const IM2COL: u8 = b'I';
const OPAQUE: u8 = b'O';
const BLANK: u8 = b'B';
/// An im2col map has these in the place of its box's last three axes: the lower corners, then the upper ones.
const CORNERS: usize = BOX + 8;
const MAX_AXES: usize = 5;
const MAX_BOX: u32 = 256;
const MAX_PIXELS: u32 = 1024;
const MAX_STEP: u32 = 8;

/// In the order of their numbers in `tensormap.replace`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Element {
    U8,
    U16,
    U32,
    S32,
    U64,
    S64,
    F16,
    F32,
    F32Flushed,
    F64,
    Bf16,
    Tf32,
    Tf32Flushed,
    /// Four bits.
    B4,
    /// Sixteen of these fill a chunk of shared memory, with padding after them.
    B4Padded,
    B6Padded,
}

impl Element {
    const ALL: [Element; 16] = {
        use Element::*;
        [
            U8,
            U16,
            U32,
            S32,
            U64,
            S64,
            F16,
            F32,
            F32Flushed,
            F64,
            Bf16,
            Tf32,
            Tf32Flushed,
            B4,
            B4Padded,
            B6Padded,
        ]
    };

    /// From a `CUtensorMapDataType`, which has three of them in another order.
    pub fn of_driver(number: u32) -> Option<Element> {
        match number {
            8 => Some(Element::F64),
            9 => Some(Element::Bf16),
            10 => Some(Element::F32Flushed),
            _ => Element::ALL.get(number as usize).copied(),
        }
    }

    /// The type that a reduction computes in.
    pub(super) fn ty(self) -> Ty {
        use Element::*;
        match self {
            U8 | B4 | B4Padded | B6Padded => Ty::U8,
            U16 => Ty::U16,
            U32 => Ty::U32,
            S32 => Ty::S32,
            U64 => Ty::U64,
            S64 => Ty::S64,
            F16 => Ty::F16,
            Bf16 => Ty::Bf16,
            F32 | F32Flushed | Tf32 | Tf32Flushed => Ty::F32,
            F64 => Ty::F64,
        }
    }

    /// In global memory.
    pub fn bits(self) -> u64 {
        match self {
            Element::B4 | Element::B4Padded => 4,
            Element::B6Padded => 6,
            _ => self.ty().bits().into(),
        }
    }

    /// How many fill 16 bytes of shared memory.
    pub(super) fn per_chunk(self) -> u64 {
        match self {
            Element::B4Padded | Element::B6Padded => 16,
            _ => 128 / self.bits(),
        }
    }
}

/// What one copy moves.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum MapBox {
    /// Elements along each axis.
    Tiled(Vec<u32>),
    Im2col {
        channels: u32,
        pixels: u32,
        corners: Vec<Corners>,
    },
}

/// Along one axis of an image, how far the first and the last pixel of the box lie past those of the image.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Corners {
    pub lower: i16,
    pub upper: i16,
}

/// The arguments of `cuTensorMapEncodeTiled` or `cuTensorMapEncodeIm2col`. Axes are listed innermost first.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct TensorMap {
    pub address: u64,
    pub element: Element,
    pub sizes: Vec<u64>,
    /// In bytes, for each axis but the first.
    pub strides: Vec<u64>,
    pub extent: MapBox,
    /// A copy takes every so many elements along each axis.
    pub steps: Vec<u32>,
    /// A `CUtensorMapInterleave`.
    pub interleave: u32,
    /// A `CUtensorMapSwizzle`: 0 for none, 1 to 3 for 32, 64 and 128 bytes, and 4 to 6 for 128 bytes in larger pieces.
    pub swizzle: u32,
    /// What lies out of bounds reads as NaN, and not as zero.
    pub fills_nan: bool,
}

/// A map of which only the size of the box is known. Loads through it give zeros, and stores go nowhere.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct OpaqueBox {
    /// What a copy counts on its mbarrier.
    pub bytes: u32,
    /// 4 or 6 for elements that are padded to a byte each in shared memory, and else 8.
    pub element_bits: u32,
}

pub(super) enum Decoded {
    Whole(TensorMap),
    Opaque(OpaqueBox),
    /// It has no box. It may have a name, by which its copies are known too.
    Blank(Option<u32>),
}

struct Fields([u8; BYTES]);

impl Fields {
    fn get(&self, start: usize, width: usize, place: usize) -> u64 {
        read_le(&self.0[start + width * place..][..width])
    }

    fn word(&self, start: usize) -> u32 {
        self.get(start, 4, 0) as u32
    }

    fn list(&self, start: usize, width: usize, count: usize) -> impl Iterator<Item = u64> {
        (0..count).map(move |place| self.get(start, width, place))
    }

    fn set(&mut self, start: usize, width: usize, values: impl IntoIterator<Item = u64>) {
        for (field, value) in self.0[start..].chunks_mut(width).zip(values) {
            write_le(field, value);
        }
    }
}

fn widen(words: &[u32]) -> impl Iterator<Item = u64> {
    words.iter().map(|&word| word.into())
}

/// A map with no box, and a name of up to 24 bits that stays with it when the kernel copies it.
pub fn blank_map(name: u32) -> [u8; BYTES] {
    let mut fields = Fields([0; BYTES]);
    fields.set(KIND, 4, [u64::from(name) << 8 | u64::from(BLANK)]);
    fields.0
}

impl OpaqueBox {
    /// Both numbers are in the kind, so that they outlast whatever the kernel replaces.
    pub fn encode(self) -> [u8; BYTES] {
        let mut fields = Fields([0; BYTES]);
        let kind = self.element_bits << 28 | (self.bytes & 0xf_ffff) << 8 | u32::from(OPAQUE);
        fields.set(KIND, 4, [kind.into()]);
        fields.0
    }

    pub fn decode(bytes: &[u8]) -> Option<OpaqueBox> {
        let kind = Fields(bytes.try_into().ok()?).word(KIND);
        let found = OpaqueBox {
            bytes: kind >> 8 & 0xf_ffff,
            element_bits: kind >> 28,
        };
        (kind as u8 == OPAQUE && matches!(found.element_bits, 4 | 6 | 8)).then_some(found)
    }

    /// What a copy covers in shared memory.
    pub fn span(self) -> u32 {
        self.bytes * 8 / self.element_bits
    }
}

impl TensorMap {
    /// The bytes of the map, or why the driver would refuse it.
    pub fn encode(&self) -> Result<[u8; BYTES], String> {
        self.check()?;
        let mut fields = Fields([0; BYTES]);
        fields.set(ADDRESS, 8, [self.address]);
        fields.set(STRIDES, 8, self.strides.iter().copied());
        fields.set(
            SIZES,
            4,
            self.sizes.iter().map(|&size| size.min(u32::MAX.into())),
        );
        fields.set(STEPS, 4, widen(&self.steps));
        let words = [
            (RANK, self.sizes.len() as u32 - 1),
            (ELEMENT, self.element as u32),
            (INTERLEAVE, self.interleave),
            (SWIZZLE, self.swizzle.min(3)),
            (SWIZZLE_ATOM, self.swizzle.saturating_sub(3)),
            (FILL, self.fills_nan.into()),
        ];
        for (start, word) in words {
            fields.set(start, 4, [word.into()]);
        }
        match &self.extent {
            MapBox::Tiled(extents) => fields.set(BOX, 4, widen(extents)),
            MapBox::Im2col {
                channels,
                pixels,
                corners,
            } => {
                fields.set(KIND, 4, [IM2COL.into()]);
                fields.set(BOX, 4, widen(&[*channels, *pixels]));
                let halves = corners.iter().flat_map(|axis| [axis.lower, axis.upper]);
                fields.set(CORNERS, 2, halves.map(|half| half as u64));
            }
        }
        Ok(fields.0)
    }

    /// Makes a map's bytes name another tensor, as `cuTensorMapReplaceAddress` does.
    pub fn replace_address(bytes: &mut [u8; BYTES], address: u64) {
        write_le(&mut bytes[ADDRESS..][..8], address);
    }

    pub(super) fn decode(bytes: [u8; BYTES]) -> Decoded {
        if let Some(opaque) = OpaqueBox::decode(&bytes) {
            return Decoded::Opaque(opaque);
        }
        let fields = Fields(bytes);
        let (kind, axes) = (
            fields.word(KIND),
            (fields.word(RANK) as usize + 1).min(MAX_AXES),
        );
        let words = |start| {
            fields
                .list(start, 4, axes)
                .map(|word| word as u32)
                .collect()
        };
        let corners = |axis| Corners {
            lower: fields.get(CORNERS, 2, 2 * axis) as i16,
            upper: fields.get(CORNERS, 2, 2 * axis + 1) as i16,
        };
        let extent = match kind as u8 {
            BLANK => return Decoded::Blank(Some(kind >> 8)),
            TILED if fields.word(BOX) > 0 => MapBox::Tiled(words(BOX)),
            IM2COL => MapBox::Im2col {
                channels: fields.word(BOX),
                pixels: fields.word(BOX + 4),
                corners: (0..axes.saturating_sub(2)).map(corners).collect(),
            },
            _ => return Decoded::Blank(None),
        };
        Decoded::Whole(TensorMap {
            address: fields.get(ADDRESS, 8, 0),
            element: Element::ALL[fields.word(ELEMENT) as usize % Element::ALL.len()],
            sizes: fields.list(SIZES, 4, axes).collect(),
            strides: fields.list(STRIDES, 8, axes - 1).collect(),
            extent,
            steps: words(STEPS),
            interleave: fields.word(INTERLEAVE),
            swizzle: match fields.word(SWIZZLE) {
                3 => fields.word(SWIZZLE_ATOM).saturating_add(3),
                // The swizzle of 96 bytes has no number in the driver.
                4.. => u32::MAX,
                narrower => narrower,
            },
            fills_nan: fields.word(FILL) != 0,
        })
    }

    /// Elements in one row of the box.
    pub(super) fn row_length(&self) -> u64 {
        match &self.extent {
            MapBox::Tiled(extents) => extents.first().copied().unwrap_or(0).into(),
            MapBox::Im2col { channels, .. } => (*channels).into(),
        }
    }

    fn check(&self) -> Result<(), String> {
        let in_range = |size: &u64| (1..=1 << 32).contains(size);
        if !self.sizes.iter().all(in_range) {
            return Err("each size of a tensor map lies between 1 and 2^32".into());
        }
        if self.swizzle > 6 || self.interleave > 2 {
            return Err("a tensor map has no such swizzle or interleave".into());
        }
        if self.fills_nan && !self.element.ty().is_float() {
            return Err("only a tensor of floats can be filled with NaN".into());
        }
        self.check_shape().map_err(String::from)
    }

    /// The rules that a copy itself depends on. A kernel may give a map sizes of 0, which the driver would not.
    pub(super) fn check_shape(&self) -> Result<(), &'static str> {
        let axes = self.sizes.len();
        let has_box = match &self.extent {
            MapBox::Tiled(extents) => {
                extents.len() == axes && extents.iter().all(|extent| (1..=MAX_BOX).contains(extent))
            }
            MapBox::Im2col {
                channels,
                pixels,
                corners,
            } => {
                axes >= 3
                    && corners.len() == axes - 2
                    && (1..=MAX_BOX).contains(channels)
                    && (1..=MAX_PIXELS).contains(pixels)
            }
        };
        let (row, per_chunk) = (self.row_length(), self.element.per_chunk());
        let span = 16 << self.swizzle.min(3);
        let rules = [
            (
                (1..=MAX_AXES).contains(&axes),
                "a tensor map has 1 to 5 axes",
            ),
            (
                self.strides.len() + 1 == axes,
                "a tensor map has a stride for each axis but the first",
            ),
            (
                has_box,
                "a tensor map's box has 1 to 256 elements along each axis, or 1 to 1024 pixels of 3 to 5 axes",
            ),
            (
                self.steps.len() == axes
                    && self.steps.iter().all(|step| (1..=MAX_STEP).contains(step)),
                "a tensor map has a step of 1 to 8 for each axis",
            ),
            (
                self.address.is_multiple_of(16),
                "a tensor's address is a multiple of 16",
            ),
            (
                self.strides
                    .iter()
                    .all(|stride| stride.is_multiple_of(16) && *stride < 1 << 40),
                "a tensor's strides are multiples of 16 bytes, below 2^40",
            ),
            (
                self.interleave != 0 || row.is_multiple_of(per_chunk),
                "a row of a tensor map's box is a multiple of 16 bytes",
            ),
            (
                self.interleave != 0 || self.swizzle == 0 || row / per_chunk * 16 <= span,
                "a row of a tensor map's box is no longer than its swizzle",
            ),
        ];
        rules
            .into_iter()
            .find(|(holds, _)| !holds)
            .map_or(Ok(()), |(_, rule)| Err(rule))
    }
}
