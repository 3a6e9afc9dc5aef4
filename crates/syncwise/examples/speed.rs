//! The timings that bench/speed.py cannot take from outside the process. Each is the best of several runs, in seconds.
//!
//! Usage: `speed parse PTX...` or `speed launch PTX` (of bench/small.cu)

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

fn main() -> Result<(), Box<dyn Error>> {
    let words: Vec<String> = std::env::args().skip(1).collect();
    let texts: Vec<String> = words
        .iter()
        .skip(1)
        .map(std::fs::read_to_string)
        .collect::<Result<_, _>>()?;
    let seconds = match (words.first().map(String::as_str), &texts[..]) {
        (Some("parse"), _) => best_of(5, || {
            texts.iter().all(|text| syncwise_ptx::parse(text).is_ok())
        }),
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
                is_cooperative: true,
                grid: [1; 3],
                block: [64, 1, 1],
                variables: Vec::new(),
                outside: None,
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
        _ => return Err("give parse or launch".into()),
    };
    println!("{seconds}");
    Ok(())
}
