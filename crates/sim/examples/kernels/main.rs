//! Times the simulator beside native Rust on one of the kernels in bench/, and checks that both give the same result.
//!
//! Usage: `kernels NAME PTX THREADS`. It prints the best of several runs of each, in seconds.

mod workloads;

use std::error::Error;
use std::hint::black_box;
use std::time::Instant;
use syncwise_sim::{Executable, Options, Outcome};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const RUNS: usize = 9;

fn best_time<T>(work: impl Fn() -> T) -> f64 {
    let mut best = f64::MAX;
    for _ in 0..RUNS {
        let start = Instant::now();
        black_box(work());
        best = best.min(start.elapsed().as_secs_f64());
    }
    best
}

fn main() -> Result<(), Box<dyn Error>> {
    let words: Vec<String> = std::env::args().skip(1).collect();
    let [name, ptx, threads] = &words[..] else {
        return Err("give a kernel's name, its PTX file, and a number of threads".into());
    };
    let workload = workloads::named(name).ok_or("there is no such kernel")?;
    let text = std::fs::read_to_string(ptx)?;
    let kernel = syncwise_ir::Program::new(syncwise_ptx::parse(&text)?).build("k")?;
    let options = Options {
        threads: threads.parse()?,
        ..Options::default()
    };
    let simulate = || Executable::new(&kernel).run(&workload.launch, options);

    let run = simulate();
    if run.outcome != Outcome::Ok || !run.faults.is_empty() {
        return Err(format!("the run is not clean: {:?} {:?}", run.cause, run.faults).into());
    }
    let output = run.buffer(workload.output);
    let output = output.map_err(|_| "the result is not modelled")?;
    if !(workload.native)().matches(&output) {
        return Err("the simulator and the native code disagree".into());
    }
    println!("{} {}", best_time(simulate), best_time(&workload.native));
    Ok(())
}
