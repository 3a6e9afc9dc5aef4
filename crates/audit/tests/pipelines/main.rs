//! No generated pipeline that is proved may go wrong in the simulator, and none that is proved free of races may race.
//! `KERNELS` sets how many are tried, and `FIRST_SEED` which.

mod design;
mod kernel;

use design::Design;
use fastrand::Rng;
use std::collections::BTreeSet;
use syncwise_analysis::{Analysis, Launches};
use syncwise_ir::{Interval, Program, Rule, Ty};
use syncwise_sim::{Buffer, Executable, Fill, Launch, Options, Outcome, Run, buffer_address};

const MAX_STEPS: u64 = 400_000;

#[derive(Default, Debug)]
struct Tally {
    correct: u64,
    correct_and_proved: u64,
    correct_and_race_free: u64,
    /// Not proved, or not proved free of races, and the simulator shows why.
    witnessed: u64,
    witnessed_bugs: BTreeSet<design::Bug>,
}

fn launch(design: &Design, trips: i32, rng: &mut Rng) -> Launch {
    let tiles = rng.i32(1..4);
    let trips_of_tiles = Fill::Random {
        ty: Ty::S32,
        low: 0.0,
        high: 13.0,
        seed: rng.u64(..),
    };
    let pointers = [0, 1].map(|index| buffer_address(index).to_le_bytes().to_vec());
    Launch {
        params: [
            pointers,
            [trips, tiles].map(|number| number.to_le_bytes().to_vec()),
        ]
        .concat(),
        buffers: [Fill::Zeros, trips_of_tiles]
            .map(|fill| Buffer { bytes: 1024, fill })
            .into(),
        ..Launch::new([1, 1, 1], [design.threads(), 1, 1])
    }
}

/// Trip counts below the ring's length, at the turn of a late bug, and round the ring many times.
fn runs<'a>(
    design: &'a Design,
    executable: &'a Executable,
    rng: &'a mut Rng,
) -> impl Iterator<Item = Run> {
    let bad = design.bad_turn as i32;
    [-1, rng.i32(0..4), bad, 2 * bad, rng.i32(4..12), 21]
        .into_iter()
        .map(|trips| {
            let options = Options {
                seed: rng.u64(..8),
                max_steps: MAX_STEPS,
                ..Options::default()
            };
            executable.run(&launch(design, trips, rng), options)
        })
}

fn goes_wrong(run: &Run) -> bool {
    run.outcome != Outcome::Ok || run.faults.iter().any(|fault| fault.rule.is_convergence())
}

fn races(run: &Run) -> bool {
    run.faults
        .iter()
        .any(|fault| fault.rule == Rule::SharedRace)
}

fn try_seed(seed: u64, tally: &mut Tally) -> Result<(), String> {
    let mut rng = Rng::with_seed(seed);
    let design = Design::new(&mut rng);
    let text = kernel::write(&design);
    let kernel = Program::new(syncwise_ptx::parse(&text).unwrap())
        .build("k")
        .unwrap();
    assert_eq!(kernel.unmodelled, [] as [&str; 0], "seed {seed}");

    let blocks = &[[design.threads(), 1, 1]];
    let analysis = Analysis::new(&kernel, &[]);
    let proof = analysis.prove(blocks);
    let grid = [Some(Interval::exactly(1)); 3];
    let is_proved = proof.doubts.is_empty();
    let shared = analysis
        .races(
            &proof,
            Launches {
                blocks,
                grid,
                ..Launches::default()
            },
        )
        .shared;
    let is_race_free = shared.is_ok();
    if design.bug.is_none() {
        tally.correct += 1;
        tally.correct_and_proved += u64::from(is_proved);
        tally.correct_and_race_free += u64::from(is_race_free);
        if !(is_proved && is_race_free) {
            let reason = proof.doubts.first().map(|doubt| &doubt.reason);
            println!("not proved: seed {seed}: {reason:?} {shared:?} {design:?}");
        }
    }

    let executable = Executable::new(&kernel);
    for run in runs(&design, &executable, &mut rng) {
        let fault = match (goes_wrong(&run), races(&run)) {
            (true, _) if is_proved => "a proved kernel goes wrong",
            (_, true) if is_race_free => "a kernel that is proved free of races has one",
            (false, false) => continue,
            _ if design.bug.is_none() => "a kernel with no bug goes wrong",
            _ => {
                tally.witnessed += 1;
                tally.witnessed_bugs.extend(design.bug);
                break;
            }
        };
        let rules: Vec<Rule> = run.faults.iter().map(|fault| fault.rule).collect();
        return Err(format!(
            "seed {seed}: {fault}: {:?}, {rules:?}\n{design:?}\n{text}",
            run.outcome
        ));
    }
    Ok(())
}

#[test]
fn proved_pipelines_run_without_faults() {
    let setting = |name: &str, default: u64| {
        std::env::var(name).map_or(default, |text| text.parse().unwrap())
    };
    let (first, count) = (setting("FIRST_SEED", 0), setting("KERNELS", 300));
    let (mut tally, mut contradictions) = (Tally::default(), Vec::new());
    for seed in first..first + count {
        contradictions.extend(try_seed(seed, &mut tally).err());
        if contradictions.len() as u64 >= setting("CONTRADICTIONS", 5) {
            break;
        }
    }
    println!("{count} kernels: {tally:?}");
    for report in &contradictions {
        println!("contradicted: {}", report.lines().next().unwrap());
    }
    let shortest = contradictions.iter().min_by_key(|report| report.len());
    assert!(shortest.is_none(), "the shortest is {}", shortest.unwrap());
    assert!(
        tally.correct_and_race_free.min(tally.correct_and_proved) * 10 >= tally.correct * 9
            && tally.witnessed * 4 >= count,
        "the generator no longer tests both sides"
    );
}
