//! Every modelled instruction against what an H100 gave. `tools/record_instructions.py` makes the recordings.

use syncwise_ir::eval::to_f64;
use syncwise_ir::{Program, Ty};
use syncwise_sim::{Buffer, Executable, Fill, Launch, Options, Outcome, buffer_address};

const THREADS: usize = 384;
const OPERANDS: &[u8] = include_bytes!("h100/operands.bin");

fn words(bytes: &[u8]) -> impl Iterator<Item = u64> {
    bytes
        .chunks(8)
        .take(THREADS)
        .map(|word| u64::from_le_bytes(word.try_into().unwrap()))
}

fn simulate(body: &str) -> Result<Vec<u8>, String> {
    let text = include_str!("h100/kernel.ptx").replace("BODY", body);
    let kernel = Program::new(syncwise_ptx::parse(&text).map_err(|error| error.to_string())?)
        .build("k")
        .unwrap();
    let launch = Launch {
        is_cooperative: true,
        grid: [1; 3],
        block: [THREADS as u32, 1, 1],
        variables: Vec::new(),
        outside: None,
        cluster: [1; 3],
        dynamic_shared: 0,
        params: [0, 1]
            .map(|index| buffer_address(index).to_le_bytes().to_vec())
            .into(),
        buffers: vec![
            Buffer {
                bytes: OPERANDS.len() as u64,
                fill: Fill::Bytes(OPERANDS.into()),
            },
            Buffer {
                bytes: 8 * THREADS as u64,
                fill: Fill::Zeros,
            },
        ],
    };
    let run = Executable::new(&kernel).run(&launch, Options::default());
    if run.outcome != Outcome::Ok || !run.faults.is_empty() {
        return Err(format!("{:?} {:?}", run.cause, run.faults));
    }
    run.buffer(1).map_err(|_| "the result is opaque".into())
}

fn agrees(result: &str, error: &str, operand: u64, ours: u64, theirs: u64) -> bool {
    let ty = [
        ("f16", Ty::F16),
        ("bf16", Ty::Bf16),
        ("f32", Ty::F32),
        ("f64", Ty::F64),
    ]
    .into_iter()
    .find(|known| known.0 == result);
    let Some((_, ty)) = ty.filter(|_| ours != theirs) else {
        return ours == theirs;
    };
    let [operand, ours, theirs] = [operand, ours, theirs].map(|bits| to_f64(bits, ty));
    // The PTX ISA leaves the payload of a NaN open, and the hardware's depends on how the code was scheduled.
    if ours.is_nan() && theirs.is_nan() {
        return true;
    }
    match error
        .split(' ')
        .map(str::parse)
        .collect::<Result<Vec<f64>, _>>()
        .as_deref()
    {
        Ok(&[relative, absolute, domain]) => {
            operand.abs() > domain || (ours - theirs).abs() <= absolute.max(relative * theirs.abs())
        }
        _ => false,
    }
}

#[test]
fn instructions_match_the_h100() {
    let (forms, results) = (
        include_str!("h100/forms.tsv"),
        include_bytes!("h100/results.bin"),
    );
    assert_eq!(forms.lines().count() * 8 * THREADS, results.len());
    let mut failures = Vec::new();
    for (row, recorded) in forms.lines().zip(results.chunks(8 * THREADS)) {
        let [result, error, first, body] = row.split('\t').collect::<Vec<_>>()[..] else {
            panic!("{row}")
        };
        let operands = words(&OPERANDS[first.parse().unwrap()..]);
        let difference = simulate(body).map(|bytes| {
            let wrong: Vec<_> = operands
                .zip(words(&bytes).zip(words(recorded)))
                .enumerate()
                .filter(|&(_, (a, (ours, theirs)))| !agrees(result, error, a, ours, theirs))
                .collect();
            wrong.first().map(|(thread, (a, (ours, theirs)))| {
                format!(
                    "{} wrong; thread {thread}, a {a:#x}: {ours:#x}, not {theirs:#x}",
                    wrong.len()
                )
            })
        });
        failures.extend(
            difference
                .unwrap_or_else(Some)
                .map(|difference| format!("{body}\n    {difference}")),
        );
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}
