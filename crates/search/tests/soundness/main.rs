//! No proved kernel may show a convergence fault in the simulator. `KERNELS` sets how many are tried.

mod generate;

use syncwise_analysis::Analysis;
use syncwise_ir::{Kernel, Program, Ty};
use syncwise_sim::{Buffer, Executable, Fault, Fill, Launch, Options, Outcome, buffer_address};

const BLOCKS: [[u32; 3]; 9] = [
    [64, 1, 1],
    [32, 1, 1],
    [96, 1, 1],
    [40, 1, 1],
    [32, 2, 1],
    [16, 4, 1],
    [24, 4, 1],
    [8, 8, 1],
    [64, 2, 1],
];

fn convergence_fault(
    kernel: &Kernel,
    blocks: &[[u32; 3]],
    seed: u64,
) -> Option<(Launch, Vec<Fault>)> {
    let (executable, mut rng) = (Executable::new(kernel), fastrand::Rng::with_seed(seed));
    blocks.iter().cycle().take(9).find_map(|&block| {
        let mut number = || {
            if rng.u32(..8) == 0 {
                rng.i32(-70..0)
            } else {
                rng.i32(0..130)
            }
            .to_le_bytes()
            .to_vec()
        };
        let launch = Launch {
            grid: [2, 1, 1],
            block,
            variables: Vec::new(),
            cluster: [1; 3],
            dynamic_shared: 0,
            params: vec![buffer_address(0).to_le_bytes().into(), number(), number()],
            buffers: vec![Buffer {
                bytes: 256,
                fill: Fill::Random {
                    ty: Ty::S32,
                    low: 0.0,
                    high: 70.0,
                    seed,
                },
            }],
        };
        let run = executable.run(
            &launch,
            Options {
                seed: rng.u64(..3),
                max_steps: 20_000,
                ..Options::default()
            },
        );
        let faults: Vec<Fault> = run
            .faults
            .into_iter()
            .filter(|fault| fault.rule.is_convergence())
            .collect();
        (!faults.is_empty() || run.outcome == Outcome::Hang).then_some((launch, faults))
    })
}

#[test]
fn proved_kernels_never_diverge() {
    let count: u64 = std::env::var("KERNELS").map_or(2500, |text| text.parse().unwrap());
    let (mut syncing, mut proved, mut faulty, mut unsound) = (0, 0, 0, Vec::new());
    for seed in 0..count {
        let text = generate::kernel(seed);
        let kernel = Program::new(syncwise_ptx::parse(&text).unwrap())
            .build("k")
            .unwrap();
        let analysis = Analysis::new(&kernel, &[]);
        let known = [BLOCKS[seed as usize / 2 % BLOCKS.len()]];
        let proof = analysis.prove(if seed % 2 == 0 { &known } else { &[] });
        syncing += u64::from(!analysis.sites().is_empty());
        if !proof.doubts.is_empty() {
            faulty += u64::from(convergence_fault(&kernel, &known, seed).is_some());
        } else if !analysis.sites().is_empty() {
            proved += 1;
            let admitted: Vec<_> = BLOCKS
                .into_iter()
                .filter(|&block| proof.requires.admits(block))
                .collect();
            let fault = convergence_fault(&kernel, &admitted, seed);
            unsound
                .extend(fault.map(|fault| (text.len(), format!("seed {seed}: {fault:?}\n{text}"))));
        }
    }
    println!(
        "{count} kernels: {syncing} synchronise, {proved} of those proved, {faulty} of the rest shown faulty"
    );
    assert!(
        unsound.is_empty(),
        "{} unsound proofs, such as {}",
        unsound.len(),
        unsound.iter().min().unwrap().1
    );
    assert!(
        proved > syncing / 4 && faulty > syncing / 10,
        "the generator no longer tests both sides"
    );
}
