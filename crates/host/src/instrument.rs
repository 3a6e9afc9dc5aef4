//! Prepares the host code that nvcc's front end writes, so that the host compiler shows the launches.

const MARKERS: &str = include_str!("markers.h");
/// The toolchain declares this after the toolkit's headers and ahead of the user's file.
const END_OF_PRELUDE: &str = "extern int syncwise_end_of_prelude;";

/// Wrappers are inlined and short loops are unrolled, while each launch stays one piece of code.
pub const COMPILER_OPTIONS: &[&str] = &[
    "-O1",
    "-fno-strict-aliasing",
    "-fno-thread-jumps",
    "-fno-jump-tables",
    "-fpeel-loops",
    "-finline-functions",
    "-findirect-inlining",
    // Otherwise the calls that `main` makes count as cold, and stay calls.
    "-fno-guess-branch-probability",
    "-fno-ipa-profile",
    "--param=max-inline-insns-auto=1000",
    "--param=max-inline-insns-single=1000",
    "--param=inline-unit-growth=400",
    "--param=large-function-growth=1000",
    "--param=large-stack-frame-growth=10000",
];

/// Whether a source file could hold a launch.
pub fn may_launch(source: &str) -> bool {
    source.contains("<<<") || source.contains("cudaLaunch") || source.contains("<< <")
}

pub fn instrument(host_code: &str) -> String {
    host_code
        .replacen(END_OF_PRELUDE, &format!("\n{MARKERS}"), 1)
        .replace("::cudaLaunchKernel(0, 0, 0, 0, 0, 0);", "")
        // A template kernel has a body on the host. One that may return twice is never inlined, so its call remains.
        .replace(
            "{__wrapper__device_stub_",
            "{::syncwise_stub(); if (0) __wrapper__device_stub_",
        )
}
