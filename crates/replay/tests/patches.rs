//! The replay alone, started from one bland launch, must refute each wrong patch and pass each right one.

use std::path::{Path, PathBuf};
use syncwise_ir::{Kernel, Program};
use syncwise_replay::{Allowances, Evidence, Rejection, Request, verify};
use syncwise_sim::{Buffer, Fill, Launch, buffer_address};
use syncwise_toolchain::{Cache, Flags, Nvcc};

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("tests")
        .join(name)
}

fn kernels(path: &Path) -> Vec<Kernel> {
    let (nvcc, cache) = (
        Nvcc::find(None, true, &|_| ()).unwrap(),
        Cache::open().unwrap(),
    );
    let flags = Flags::default();
    let request = syncwise_toolchain::Request {
        path,
        flags: &flags,
        architecture: "sm_90",
        appendix: "",
        replaced: &[],
        optimised: false,
    };
    let mut compiled = nvcc.compile(&request, &cache).unwrap();
    let ptx = nvcc.ptx(&request, &mut compiled, &cache).unwrap();
    let program = Program::new(syncwise_ptx::parse(&ptx).unwrap());
    program
        .kernels()
        .into_iter()
        .map(|symbol| program.build(symbol).unwrap())
        .collect()
}

/// One block of 64 threads, with zeros in each buffer and 40 for each number.
fn bland_launch(kernel: &Kernel) -> Launch {
    let mut launch = Launch::new([1; 3], [64, 1, 1]);
    for param in &kernel.params {
        if param.bytes == 8 {
            launch
                .params
                .push(buffer_address(launch.buffers.len()).to_le_bytes().into());
            launch.buffers.push(Buffer {
                bytes: 4096,
                fill: Fill::Zeros,
            });
        } else {
            launch.params.push(40u32.to_le_bytes().into());
        }
    }
    launch
}

/// With every allowance for masks and zeros, and with every line of the file counted as changed.
fn replay(original: &Kernel, patched: &Kernel) -> Result<Evidence, Rejection> {
    verify(&Request {
        original,
        patched,
        seeds: &[bland_launch(original)],
        open_axes: [true; 3],
        changed_line: &|_, frame| frame.file?.ends_with(".cu").then_some(frame.line),
        allowances: Allowances {
            narrower_masks: true,
            fewer_barriers: false,
            zero_fill: true,
            spare_threads_in: None,
        },
        budget: 250_000,
    })
}

fn is_refuted(result: &Result<Evidence, Rejection>) -> bool {
    matches!(result, Err(Rejection::Refuted { .. }))
}

#[test]
fn each_wrong_patch_is_refuted() {
    let paths = fixture("patches")
        .read_dir()
        .unwrap()
        .map(|entry| entry.unwrap().path().display().to_string());
    let wrong: Vec<String> = paths.filter(|path| path.ends_with(".wrong.cu")).collect();
    assert_eq!(wrong.len(), 15);
    for path in wrong {
        let [original, patched] = [path.replace(".wrong.cu", ".cu"), path.clone()]
            .map(|path| kernels(Path::new(&path)).remove(0));
        assert!(is_refuted(&replay(&original, &patched)), "{path}");
        assert!(
            !is_refuted(&replay(&patched, &patched)),
            "{path} against itself"
        );
    }
}

#[test]
fn each_rule_tells_right_from_wrong() {
    let kernels = kernels(&fixture("rules.cu"));
    let named = |name: &str| kernels.iter().find(|kernel| kernel.symbol == name).unwrap();
    for patched in &kernels {
        if let Some((name, rest)) = patched.symbol.split_once('_') {
            let result = replay(named(name), patched);
            assert_eq!(
                is_refuted(&result),
                rest.starts_with("wrong"),
                "{}: {result:?}",
                patched.symbol
            );
            assert!(
                result.is_err() || result.unwrap().coverage.first_gap().is_none(),
                "{}",
                patched.symbol
            );
        }
    }
    let gap = replay(named("rare"), named("rare"))
        .unwrap()
        .coverage
        .first_gap();
    assert!(gap.is_some_and(|gap| gap.has_run));
}
