//! Prints what is proved of each kernel in some PTX files, with no search. `BLOCK` may give the block's width.

use std::time::Instant;
use syncwise_analysis::Analysis;
use syncwise_ir::{Kernel, Program, Value};

fn line_of(kernel: &Kernel, value: Value) -> u32 {
    let frames = kernel.frames(kernel.function[value].pos);
    frames.last().map_or(0, |frame| frame.line)
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let width: Option<u32> = std::env::var("BLOCK")
        .ok()
        .map(|text| text.parse())
        .transpose()?;
    for path in std::env::args().skip(1) {
        let text = std::fs::read_to_string(&path)?;
        let program = Program::new(syncwise_ptx::parse(&text)?);
        for symbol in program.kernels() {
            let kernel = program.build(symbol)?;
            let start = Instant::now();
            let block = kernel.required_block.or(width.map(|width| [width, 1, 1]));
            let proof = Analysis::new(&kernel, &[]).prove(block.as_slice());
            let verdict = match proof.doubts.len() {
                0 => format!("proved if {}", proof.requires.conditions().join(" && ")),
                count => format!("{count} doubts"),
            };
            println!("{path}: {verdict} ({:.2?})", start.elapsed());
            for doubt in proof.doubts.iter().take(3) {
                println!(
                    "    line {}: {}",
                    line_of(&kernel, doubt.site),
                    doubt.reason
                );
            }
        }
    }
    Ok(())
}
