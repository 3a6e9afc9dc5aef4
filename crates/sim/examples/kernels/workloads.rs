//! The launch of each kernel in bench/, and the same computation as one would write it for a CPU.

use syncwise_ir::eval::{from_f64, to_f64};
use syncwise_ir::{Rounding, Ty};
use syncwise_sim::{Buffer, Fill, Launch, buffer_address};

pub struct Workload {
    pub launch: Launch,
    /// The buffer that holds the result.
    pub output: usize,
    pub native: Box<dyn Fn() -> Output>,
}

pub enum Output {
    Floats(Vec<f32>),
    Words(Vec<u32>),
}

impl Output {
    /// Floats may differ by a thousandth of the largest, as the sums run in other orders and precisions.
    pub fn matches(&self, bytes: &[u8]) -> bool {
        let (words, _) = bytes.as_chunks::<4>();
        match self {
            Output::Words(own) => own
                .iter()
                .map(|word| word.to_le_bytes())
                .eq(words.iter().copied()),
            Output::Floats(own) => {
                let tolerance = own.iter().fold(0.0, |most, x| x.abs().max(most)) / 1000.0;
                let is_close =
                    |(x, &word): (&f32, _)| (x - f32::from_le_bytes(word)).abs() < tolerance;
                own.len() == words.len() && own.iter().zip(words).all(is_close)
            }
        }
    }
}

pub fn named(name: &str) -> Option<Workload> {
    fastrand::seed(1);
    Some(match name {
        "matmul" => matmul(256),
        "bitonic" => bitonic(256),
        "matvec" => matvec(4096, 128),
        "softmax" => softmax(1024, 1024),
        "attention" => attention(8, 256),
        "histogram" => histogram(1 << 18),
        _ => return None,
    })
}

/// The kernels take their buffers first, and then their sizes.
fn launch(grid: [usize; 2], block: [u32; 2], buffers: Vec<Buffer>, sizes: &[usize]) -> Launch {
    let pointers = (0..buffers.len()).map(|index| buffer_address(index).to_le_bytes().into());
    let sizes = sizes.iter().map(|&size| (size as u32).to_le_bytes().into());
    Launch {
        params: pointers.chain(sizes).collect(),
        buffers,
        ..Launch::new([grid[0] as u32, grid[1] as u32, 1], [block[0], block[1], 1])
    }
}

fn zero_words(count: usize) -> Buffer {
    Buffer {
        bytes: 4 * count as u64,
        fill: Fill::Zeros,
    }
}

fn buffer(bytes: &[u8]) -> Buffer {
    Buffer {
        bytes: bytes.len() as u64,
        fill: Fill::Bytes(bytes.into()),
    }
}

fn random_bytes(count: usize) -> (Vec<u8>, Buffer) {
    let bytes: Vec<u8> = (0..count).map(|_| fastrand::u8(..)).collect();
    let buffer = buffer(&bytes);
    (bytes, buffer)
}

/// Numbers of a type, between -2 and 2. Native code gets them as `f32`.
fn random_floats(count: usize, ty: Ty) -> (Vec<f32>, Buffer) {
    let (mut values, mut bytes) = (Vec::new(), Vec::new());
    for _ in 0..count {
        let bits = from_f64(fastrand::f64() * 4.0 - 2.0, ty, Rounding::Nearest, false);
        values.push(to_f64(bits, ty) as f32);
        bytes.extend(&bits.to_le_bytes()[..usize::from(ty.bits() / 8)]);
    }
    (values, buffer(&bytes))
}

fn matmul(n: usize) -> Workload {
    let [(a, a_buffer), (b, b_buffer)] = [(); 2].map(|()| random_floats(n * n, Ty::F32));
    let element = move |at: usize| (0..n).map(|i| a[at / n * n + i] * b[i * n + at % n]).sum();
    let buffers = vec![a_buffer, b_buffer, zero_words(n * n)];
    Workload {
        launch: launch([n / 16; 2], [16; 2], buffers, &[n]),
        output: 2,
        native: Box::new(move || Output::Floats((0..n * n).map(&element).collect())),
    }
}

fn bitonic(blocks: usize) -> Workload {
    let native = move || {
        let key = |i: u32| i.wrapping_mul(2654435761) >> 7;
        let mut all: Vec<u32> = (0..256 * blocks as u32).map(key).collect();
        all.chunks_mut(256).for_each(sort_by_network);
        Output::Words(all)
    };
    Workload {
        launch: launch([blocks, 1], [256, 1], vec![zero_words(256 * blocks)], &[]),
        output: 0,
        native: Box::new(native),
    }
}

fn sort_by_network(keys: &mut [u32]) {
    for stage in 1..=8 {
        for gap in (0..stage).rev().map(|power| 1 << power) {
            for t in (0..256).filter(|t| t ^ gap > *t) {
                if (keys[t] > keys[t ^ gap]) == (t & 1 << stage == 0) {
                    keys.swap(t, t ^ gap);
                }
            }
        }
    }
}

fn matvec(rows: usize, groups: usize) -> Workload {
    let (weights, weights_buffer) = random_bytes(rows * groups * 16);
    let (scales, scales_buffer) = random_floats(rows * groups, Ty::F16);
    let (x, x_buffer) = random_bytes(groups * 32);
    let (x_scales, x_scales_buffer) = random_floats(groups, Ty::F32);
    let row_product = move |row: usize| {
        let mut sum = 0.0;
        for (group, x) in x.as_chunks::<32>().0.iter().enumerate() {
            let mut dot = 0;
            for (i, &pair) in weights.as_chunks::<16>().0[row * groups + group]
                .iter()
                .enumerate()
            {
                dot += i32::from(pair & 15) * i32::from(x[i] as i8);
                dot += i32::from(pair >> 4) * i32::from(x[16 + i] as i8);
            }
            sum += scales[row * groups + group] * x_scales[group] * dot as f32;
        }
        sum
    };
    let buffers = vec![
        zero_words(rows),
        weights_buffer,
        scales_buffer,
        x_buffer,
        x_scales_buffer,
    ];
    Workload {
        launch: launch([rows / 4, 1], [128, 1], buffers, &[groups]),
        output: 0,
        native: Box::new(move || Output::Floats((0..rows).map(&row_product).collect())),
    }
}

fn softmax_in_place(row: &mut [f32]) {
    let largest = row.iter().copied().fold(f32::MIN, f32::max);
    row.iter_mut().for_each(|x| *x = (*x - largest).exp());
    let sum: f32 = row.iter().sum();
    row.iter_mut().for_each(|x| *x /= sum);
}

fn softmax(rows: usize, columns: usize) -> Workload {
    let (input, input_buffer) = random_floats(rows * columns, Ty::F32);
    let native = move || {
        let mut output = input.clone();
        output.chunks_mut(columns).for_each(softmax_in_place);
        Output::Floats(output)
    };
    let buffers = vec![zero_words(rows * columns), input_buffer];
    Workload {
        launch: launch([rows, 1], [256, 1], buffers, &[columns]),
        output: 0,
        native: Box::new(native),
    }
}

const HEAD_SIZE: usize = 64;
type Row = [f32; HEAD_SIZE];

fn attend(query: &Row, keys: &[Row], values: &[Row]) -> Row {
    let score = |key: &Row| key.iter().zip(query).map(|(k, q)| k * q).sum::<f32>() / 8.0;
    let mut weights: Vec<f32> = keys.iter().map(score).collect();
    softmax_in_place(&mut weights);
    let mut result = [0.0; HEAD_SIZE];
    for (weight, value) in weights.iter().zip(values) {
        for (sum, element) in result.iter_mut().zip(value) {
            *sum += weight * element;
        }
    }
    result
}

fn attention(heads: usize, length: usize) -> Workload {
    let count = heads * length * HEAD_SIZE;
    let [(q, q_buffer), (k, k_buffer), (v, v_buffer)] =
        [(); 3].map(|()| random_floats(count, Ty::F16));
    let native = move || {
        let [queries, keys, values] = [&q, &k, &v].map(|all| all.as_chunks::<HEAD_SIZE>().0);
        let mut output = Vec::with_capacity(count);
        for (number, query) in queries.iter().enumerate() {
            let start = number / length * length;
            output.extend(attend(
                query,
                &keys[start..][..length],
                &values[start..][..length],
            ));
        }
        Output::Floats(output)
    };
    let buffers = vec![zero_words(count), q_buffer, k_buffer, v_buffer];
    Workload {
        launch: launch([length / 64, heads], [128, 1], buffers, &[length]),
        output: 0,
        native: Box::new(native),
    }
}

fn histogram(count: usize) -> Workload {
    let (bytes, bytes_buffer) = random_bytes(count);
    let native = move || {
        let mut counts = vec![0; 256];
        bytes
            .iter()
            .for_each(|&byte| counts[usize::from(byte)] += 1);
        Output::Words(counts)
    };
    Workload {
        launch: launch(
            [count / 256, 1],
            [256, 1],
            vec![zero_words(256), bytes_buffer],
            &[],
        ),
        output: 0,
        native: Box::new(native),
    }
}
