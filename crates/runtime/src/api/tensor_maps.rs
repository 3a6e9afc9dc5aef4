//! Tensor maps, in the simulator's own encoding.

use super::Table;
use crate::call::Call;
use crate::error::*;
use syncwise_sim::{Corners, Element, MapBox, TensorMap};

pub const CALLS: Table = &[
    ("~cuTensorMapEncodeTiled", |call| {
        let [_, _, rank, _, _, _, extents, rest @ ..] = call.arguments::<12>();
        encode(
            call,
            MapBox::Tiled(ints(call, extents, checked(rank)?)?),
            rest,
        )
    }),
    ("~cuTensorMapEncodeIm2col", |call| {
        let [
            _,
            _,
            rank,
            _,
            _,
            _,
            lower,
            upper,
            channels,
            pixels,
            rest @ ..,
        ] = call.arguments::<15>();
        let axes = checked(rank)?.saturating_sub(2);
        let mut corners = Vec::new();
        for (lower, upper) in ints(call, lower, axes)?
            .into_iter()
            .zip(ints(call, upper, axes)?)
        {
            let narrow = |corner: u32| i16::try_from(corner as i32).map_err(|_| INVALID_VALUE);
            corners.push(Corners {
                lower: narrow(lower)?,
                upper: narrow(upper)?,
            });
        }
        let (channels, pixels) = (channels as u32, pixels as u32);
        encode(
            call,
            MapBox::Im2col {
                channels,
                pixels,
                corners,
            },
            rest,
        )
    }),
    ("~cuTensorMapReplaceAddress", |call| {
        let ([map, address], mut bytes) = (call.arguments(), [0; _]);
        require(address.is_multiple_of(16), INVALID_VALUE)?;
        call.guest().read(map, &mut bytes)?;
        TensorMap::replace_address(&mut bytes, address);
        call.guest().write(map, &bytes)
    }),
];

fn checked(rank: u64) -> Result<u64> {
    require((1..=5).contains(&(rank as u32)), INVALID_VALUE).map(|()| (rank as u32).into())
}

fn ints(call: &Call, address: u64, count: u64) -> Result<Vec<u32>> {
    (0..count)
        .map(|index| call.guest().int(address.wrapping_add(4 * index)))
        .collect()
}

/// The two kinds share their first six parameters, and their last five.
fn encode(call: &Call, extent: MapBox, [steps, interleave, swizzle, _, fill]: [u64; 5]) -> Result {
    let [out, element, rank, address, sizes, strides] = call.arguments();
    let rank = checked(rank)?;
    let map = TensorMap {
        address,
        element: Element::of_driver(element as u32).ok_or(INVALID_VALUE)?,
        sizes: call.guest().list(sizes, rank)?,
        strides: call.guest().list(strides, rank - 1)?,
        extent,
        steps: ints(call, steps, rank)?,
        interleave: interleave as u32,
        swizzle: swizzle as u32,
        fills_nan: fill as u32 != 0,
    };
    call.guest()
        .write(out, &map.encode().map_err(|_| INVALID_VALUE)?)
}
