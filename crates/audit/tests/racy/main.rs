//! No generated kernel that is proved free of races may show one. `KERNELS` sets how many are tried, and `FIRST_SEED` which.

mod kernel;

use fastrand::Rng;
use syncwise_analysis::{Analysis, Change, Launches};
use syncwise_audit::{Auditor, Judgement};
use syncwise_ir::{Interval, Kernel, Op, Program, Rule, Ty};
use syncwise_sim::{Buffer, Executable, Fill, Launch, Options, buffer_address};

const LAUNCHES: usize = 3;
const OPTIONS: fn() -> Options = || Options {
    max_steps: 20_000,
    ..Options::default()
};

#[derive(Default, Debug)]
struct Tally {
    proved: u64,
    conditional: u64,
    /// Unproven, and the simulator finds a race.
    racy: u64,
    trimmed: u64,
}

fn launch(block: [u32; 3], blocks: u32, rng: &mut Rng) -> Launch {
    let n: i32 = [
        0, 1, 2, 3, 19, 31, 32, 33, 63, 64, 65, 96, 100, 128, -1, -33,
    ][rng.usize(..16)];
    let m = if rng.u32(..4) == 0 {
        rng.i32(-2..40)
    } else {
        rng.i32(2..6)
    };
    let data = Fill::Random {
        ty: Ty::S32,
        low: -8.0,
        high: 70.0,
        seed: rng.u64(..),
    };
    let pointers = [0, 1].map(|index| buffer_address(index).to_le_bytes().to_vec());
    Launch {
        params: [pointers, [n, m].map(|number| number.to_le_bytes().to_vec())].concat(),
        buffers: vec![
            Buffer {
                bytes: 1 << 24,
                fill: Fill::Zeros,
            },
            Buffer {
                bytes: 1024,
                fill: data,
            },
        ],
        ..Launch::new([blocks, 1, 1], block)
    }
}

fn build(text: &str) -> Kernel {
    Program::new(syncwise_ptx::parse(text).unwrap())
        .build("k")
        .unwrap()
}

/// Whether a launch has a race, unless it leaves an array.
fn races(executable: &Executable, launch: &Launch) -> Option<bool> {
    let faults = executable.run(launch, OPTIONS()).faults;
    let is_in_bounds = faults.iter().all(|fault| fault.rule != Rule::OutOfBounds);
    is_in_bounds.then(|| faults.iter().any(|fault| fault.race().is_some()))
}

fn try_seed(seed: u64, tally: &mut Tally) -> Result<(), String> {
    let text = kernel::generate(seed);
    let (kernel, mut rng) = (build(&text), Rng::with_seed(!seed));
    assert_eq!(kernel.unmodelled, [] as [&str; 0], "{text}");
    let is_global = text.contains("%base, [array]");
    let (block, blocks) = (
        [[64, 64, 32, 96, 40][rng.usize(..5)], 1, 1],
        if is_global { rng.u32(1..4) } else { 1 },
    );
    let known = Launches {
        blocks: &[block],
        grid: [
            rng.bool().then_some(Interval::exactly(blocks.into())),
            None,
            None,
        ],
        ..Launches::default()
    };
    let blocks = if known.grid[0].is_some()
        || kernel
            .ops()
            .any(|op| op == Op::Special(syncwise_ir::Special::BlockIdx(0)))
    {
        blocks
    } else {
        1
    };
    let launches: Vec<Launch> = (0..LAUNCHES)
        .map(|_| launch(block, blocks, &mut rng))
        .collect();

    let analysis = Analysis::new(&kernel, &[]);
    let proof = analysis.prove(known.blocks);
    let proved = analysis.races(&proof, known);
    let executable = Executable::new(&kernel);
    let Ok(free) = (if is_global {
        &proved.global
    } else {
        &proved.shared
    }) else {
        tally.racy += u64::from(races(&executable, &launches[0]) == Some(true));
        return Ok(());
    };
    *if free.assumes.is_empty() {
        &mut tally.proved
    } else {
        &mut tally.conditional
    } += 1;
    let mut clean = Vec::new();
    for launch in &launches {
        match races(&executable, launch) {
            Some(true) => {
                let auditor = Auditor::new(&kernel, &analysis, &proof, block).with_races(&proved);
                if let Judgement::Contradicted(found) = auditor.audit(launch, OPTIONS()) {
                    let line = kernel
                        .frames(found.pos)
                        .next()
                        .map_or(0, |frame| frame.line);
                    return Err(format!(
                        "line {line}: {} {free:?} {:?}\n{text}",
                        found.message,
                        (launch.grid, block, &launch.params[2..])
                    ));
                }
            }
            Some(false) => clean.push(launch),
            None => {}
        }
    }

    let Some(line) = rng.choice(
        (0..text.lines().count())
            .filter(|&line| text.lines().nth(line) == Some("bar.sync 0;"))
            .collect::<Vec<_>>(),
    ) else {
        return Ok(());
    };
    let (change, replacement) = if rng.bool() {
        (Change::Remove, "")
    } else {
        (Change::WeakenToWarp, "bar.warp.sync -1;")
    };
    let is_there = |site: &&syncwise_ir::Value| {
        kernel
            .frames(kernel.function[**site].pos)
            .any(|frame| frame.line as usize == line + 1)
    };
    let changes: Vec<_> = analysis
        .sites()
        .iter()
        .filter(is_there)
        .map(|&site| (site, change))
        .collect();
    if changes.is_empty() || analysis.can_trim(&proof, known, &changes).is_err() {
        return Ok(());
    }
    tally.trimmed += 1;
    let lines = text
        .lines()
        .enumerate()
        .map(|(number, old)| if number == line { replacement } else { old });
    let trimmed = build(&lines.collect::<Vec<_>>().join("\n"));
    let executable = Executable::new(&trimmed);
    match clean
        .into_iter()
        .find(|launch| races(&executable, launch) == Some(true))
    {
        Some(launch) => Err(format!(
            "line {}: {change:?} makes a race {:?}\n{text}",
            line + 1,
            (launch.grid, block, &launch.params[2..])
        )),
        None => Ok(()),
    }
}

#[test]
fn proved_kernels_never_race() {
    let setting = |name: &str, default: u64| {
        std::env::var(name).map_or(default, |text| text.parse().unwrap())
    };
    let (first, count) = (setting("FIRST_SEED", 0), setting("KERNELS", 2000));
    let mut tally = Tally::default();
    let failures = (first..first + count).filter_map(|seed| {
        try_seed(seed, &mut tally)
            .err()
            .map(|report| format!("seed {seed}, {report}"))
    });
    let failures: Vec<String> = failures
        .take(setting("CONTRADICTIONS", 5) as usize)
        .collect();
    println!("{count} kernels: {tally:?}");
    for report in &failures {
        println!("contradicted: {}", report.lines().next().unwrap());
    }
    assert!(
        failures.is_empty(),
        "the shortest is {}",
        failures.iter().min_by_key(|report| report.len()).unwrap()
    );
    assert!(
        tally.proved * 4 >= count && tally.racy * 4 >= count && tally.trimmed * 50 >= count,
        "the generator no longer tests both sides"
    );
}
