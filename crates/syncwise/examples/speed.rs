//! The timings that bench/speed.py cannot take from outside the process. Each is the best of several runs, in seconds.
//!
//! Usage: `speed parse PTX...`, `speed launch PTX` (of bench/small.cu), `speed matmul` or `speed bitonic`

use std::error::Error;
use std::hint::black_box;
use std::time::Instant;
use syncwise_sim::{Buffer, Executable, Fill, Launch, Options, buffer_address};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn best_of<T>(runs: usize, mut work: impl FnMut() -> T) -> f64 {
    let time = |_| {
        let start = Instant::now();
        black_box(work());
        start.elapsed().as_secs_f64()
    };
    (0..runs).map(time).fold(f64::MAX, f64::min)
}

fn matmul(a: &[f32], b: &[f32], n: usize) -> Vec<f32> {
    let element = |at: usize| (0..n).map(|i| a[at / n * n + i] * b[i * n + at % n]).sum();
    (0..n * n).map(element).collect()
}

fn bitonic() -> Vec<u32> {
    let mut all: Vec<u32> = (0..65536u32)
        .map(|i| i.wrapping_mul(2654435761) >> 7)
        .collect();
    for keys in all.chunks_mut(256) {
        for (run, gap) in
            (1..=8).flat_map(|run| (0..run).rev().map(move |gap| (1 << run, 1 << gap)))
        {
            for t in (0..256).filter(|t| t ^ gap > *t) {
                if (keys[t] > keys[t ^ gap]) == (t & run == 0) {
                    keys.swap(t, t ^ gap);
                }
            }
        }
    }
    all
}

fn main() -> Result<(), Box<dyn Error>> {
    let words: Vec<String> = std::env::args().skip(1).collect();
    let texts: Vec<String> = words
        .iter()
        .skip(1)
        .map(std::fs::read_to_string)
        .collect::<Result<_, _>>()?;
    let zeros = vec![0.0; 256 * 256];
    let seconds = match (words.first().map(String::as_str), &texts[..]) {
        (Some("parse"), _) => best_of(5, || {
            texts.iter().all(|text| syncwise_ptx::parse(text).is_ok())
        }),
        (Some("matmul"), _) => best_of(9, || {
            matmul(black_box(&zeros), black_box(&zeros), black_box(256))
        }),
        (Some("bitonic"), _) => best_of(9, bitonic),
        (Some("launch"), [text]) => {
            let kernel = syncwise_ir::Program::new(syncwise_ptx::parse(text)?).build("k")?;
            let (params, buffers) = (
                vec![buffer_address(0).to_le_bytes().into()],
                vec![Buffer {
                    bytes: 1 << 30,
                    fill: Fill::Zeros,
                }],
            );
            let launch = Launch {
                grid: [1; 3],
                block: [64, 1, 1],
                variables: Vec::new(),
                cluster: [1; 3],
                dynamic_shared: 0,
                params,
                buffers,
            };
            let executable = Executable::new(&kernel);
            assert_eq!(
                executable.run(&launch, Options::default()).outcome,
                syncwise_sim::Outcome::Ok
            );
            best_of(1000, || executable.run(&launch, Options::default()))
        }
        _ => return Err("give parse, launch, matmul or bitonic".into()),
    };
    println!("{seconds}");
    Ok(())
}
