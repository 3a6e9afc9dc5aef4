//! Everything behind the parser: the IR and its verifier, the proof, the search and the simulator.
#![no_main]

use libfuzzer_sys::{Corpus, fuzz_target};
use syncwise_analysis::Analysis;
use syncwise_search::Request;

fuzz_target!(|text: &str| -> Corpus {
    let Ok(module) = syncwise_ptx::parse(text) else {
        return Corpus::Reject;
    };
    let program = syncwise_ir::Program::new(module);
    for kernel in program
        .kernels()
        .into_iter()
        .filter_map(|symbol| program.build(symbol).ok())
    {
        let analysis = Analysis::new(&kernel, &[]);
        let proof = analysis.prove(&[]);
        analysis.explain(&proof, None).loops();
        syncwise_search::search(&Request {
            kernel: &kernel,
            proof: &proof,
            blocks: &[[40, 1, 1]],
            grid: None,
            launches: &[],
            is_toolkit: &|_| false,
            widths: &analysis.implied_widths(),
            facts: &[],
            admits: &|_, _| true,
            parameters: &vec![(String::new(), None); kernel.params.len()],
            budget: 1500,
            keeps_launches: false,
        });
    }
    Corpus::Keep
});
