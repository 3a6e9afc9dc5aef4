//! Launches for a generated kernel, with ordinary, negative and extreme arguments and data.

use crate::kernel::Generated;
use fastrand::Rng;
use syncwise_sim::{Buffer, Fill, Launch, buffer_address};

const SHAPES: [[u32; 3]; 10] = [
    [64, 1, 1],
    [64, 1, 1],
    [64, 1, 1],
    [32, 1, 1],
    [96, 1, 1],
    [40, 1, 1],
    [32, 2, 1],
    [16, 4, 1],
    [24, 4, 1],
    [8, 8, 1],
];

/// The shapes to try, in a random order.
pub fn shapes(generated: &Generated, rng: &mut Rng) -> Vec<[u32; 3]> {
    let mut shapes = if generated.uses_warpgroups {
        vec![[256, 1, 1], [384, 1, 1]]
    } else {
        SHAPES.to_vec()
    };
    rng.shuffle(&mut shapes);
    shapes
}

fn number(rng: &mut Rng) -> i32 {
    match rng.u32(..16) {
        0..=4 => rng.i32(0..130),
        5 => 96 * rng.i32(-2..3),
        6 | 7 => rng.i32(0..3),
        8..=10 => rng.i32(-70..0),
        11 => -1,
        12 => i32::MAX - rng.i32(0..70),
        13 => i32::MIN + rng.i32(0..70),
        // Where a product with a small size wraps.
        14 => {
            (1i64 << rng.u32(31..=32)).div_euclid([3, 24, 32, 40, 64, 96][rng.usize(..6)]) as i32
                + rng.i32(-1..=1)
        }
        _ => rng.i32(..),
    }
}

fn numbers(rng: &mut Rng, count: usize) -> Vec<u8> {
    (0..count).flat_map(|_| number(rng).to_le_bytes()).collect()
}

pub fn launch(generated: &Generated, block: [u32; 3], rng: &mut Rng) -> Launch {
    let blocks = if generated.needs_one_block || rng.bool() {
        1
    } else {
        2
    };
    let mut data = || Buffer {
        bytes: 64,
        fill: Fill::Bytes(numbers(rng, 8).into()),
    };
    let buffers = vec![
        data(),
        data(),
        Buffer {
            bytes: 4 * 384 * 2,
            fill: Fill::Zeros,
        },
        data(),
    ];
    let pointer = |index: usize| buffer_address(index).to_le_bytes().to_vec();
    let offset = [0u64, 0, 4, 8][rng.usize(..4)].to_le_bytes().to_vec();
    Launch {
        is_cooperative: true,
        grid: [blocks, 1, 1],
        block,
        cluster: [if generated.uses_clusters { blocks } else { 1 }, 1, 1],
        dynamic_shared: 0,
        params: vec![
            pointer(0),
            pointer(1),
            pointer(2),
            numbers(rng, 1),
            numbers(rng, 1),
            offset,
            [pointer(3), numbers(rng, 2)].concat(),
        ],
        buffers,
        variables: Vec::new(),
        outside: None,
    }
}
