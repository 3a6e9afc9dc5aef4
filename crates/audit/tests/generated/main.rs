//! No generated kernel may contradict a fact of the analysis. `KERNELS` sets how many are tried, and `FIRST_SEED` which.

mod expressions;
mod kernel;
mod launches;
mod memory;
mod statements;
mod synchronisation;

use std::collections::BTreeMap;
use syncwise_analysis::{Analysis, Launches};
use syncwise_audit::{Assumption, Auditor, Contradiction, Judgement};
use syncwise_ir::{Interval, Program};
use syncwise_sim::Options;

const LAUNCHES: usize = 2;
const MAX_STEPS: u64 = 6000;

#[derive(Default)]
struct Tally {
    proved: u64,
    launches: BTreeMap<String, u64>,
    /// Each with its length first, so that the least is the shortest.
    contradictions: Vec<(usize, String)>,
}

fn try_seed(seed: u64, tally: &mut Tally) {
    let generated = kernel::generate(seed);
    let text = &generated.text;
    let module =
        syncwise_ptx::parse(text).unwrap_or_else(|error| panic!("seed {seed}: {error}\n{text}"));
    let kernel = Program::new(module)
        .build("k")
        .unwrap_or_else(|error| panic!("seed {seed}: {error}\n{text}"));
    assert_eq!(kernel.unmodelled, [] as [&str; 0], "seed {seed}");

    let mut rng = fastrand::Rng::with_seed(!seed);
    let shapes = launches::shapes(&generated, &mut rng);
    let analysis = Analysis::new(&kernel, &[]);
    let proof = analysis.prove(if rng.bool() { &shapes[..1] } else { &[] });
    tally.proved += u64::from(proof.doubts.is_empty() && !analysis.sites().is_empty());

    let block = shapes
        .iter()
        .copied()
        .find(|&block| proof.requires.admits(block))
        .unwrap_or(shapes[0]);
    let grid = [Some(Interval::new(1, 2)), None, None];
    let races = analysis.races(
        &proof,
        Launches {
            blocks: &[block],
            grid,
            ..Launches::default()
        },
    );
    let auditor = Auditor::new(&kernel, &analysis, &proof, block).with_races(&races);
    for _ in 0..LAUNCHES {
        let launch = launches::launch(&generated, block, &mut rng);
        let options = Options {
            seed: rng.u64(..3),
            ..Options::default()
        };
        let contradiction = |message: String| {
            Judgement::Contradicted(Contradiction {
                pos: kernel.start(),
                message,
            })
        };
        let must_end = proof.doubts.is_empty() && !generated.has_counted_loop;
        let max_steps = if must_end { MAX_STEPS * 100 } else { MAX_STEPS };
        let judgement = match auditor.audit(
            &launch,
            Options {
                max_steps,
                ..options
            },
        ) {
            Judgement::Unfinished if must_end => {
                contradiction("a loop waits, and was not taken for a wait".into())
            }
            // These kernels keep every other assumption by construction.
            Judgement::Outside(assumption)
                if !matches!(assumption, Assumption::NoOverflow | Assumption::Given) =>
            {
                contradiction(format!("the run went outside {assumption:?}"))
            }
            other => other,
        };
        match judgement {
            Judgement::Contradicted(found) => {
                let line = kernel
                    .frames(found.pos)
                    .next()
                    .map_or(0, |frame| frame.line);
                let report = format!(
                    "seed {seed}, line {line}: {}\n{launch:?}\n{text}\n{kernel}",
                    found.message
                );
                return tally.contradictions.push((report.len(), report));
            }
            other => *tally.launches.entry(format!("{other:?}")).or_default() += 1,
        }
    }
}

#[test]
fn generated_kernels_contradict_no_fact() {
    let setting = |name: &str, default: u64| {
        std::env::var(name).map_or(default, |text| text.parse().unwrap())
    };
    let (first, count) = (setting("FIRST_SEED", 0), setting("KERNELS", 3000));
    let mut tally = Tally::default();
    for seed in first..first + count {
        try_seed(seed, &mut tally);
        if tally.contradictions.len() as u64 >= setting("CONTRADICTIONS", 5) {
            break;
        }
    }
    println!(
        "{count} kernels, {} proved. Launches: {:?}",
        tally.proved, tally.launches
    );
    for (_, report) in &tally.contradictions {
        println!("contradicted: {}", report.lines().next().unwrap());
    }
    assert!(
        tally.contradictions.is_empty(),
        "the shortest is {}",
        tally.contradictions.iter().min().unwrap().1
    );
    let share = |judgement: &str| {
        tally
            .launches
            .get(judgement)
            .map_or(0, |launches| launches * 100 / count / LAUNCHES as u64)
    };
    assert!(
        tally.proved * 3 >= count && share("Upheld") >= 50 && share("FailedWhereDoubted") >= 10,
        "the generator no longer tests both sides"
    );
}
