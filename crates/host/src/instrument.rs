//! Prepares the host code that nvcc's front end writes, so that the host compiler shows the launches.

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

/// Each text of the host code, and what takes its place.
pub const REPLACEMENTS: &[(&str, &str)] = &[
    // The toolchain declares this after the toolkit's headers and ahead of the user's file.
    (
        "extern int syncwise_end_of_prelude;",
        concat!("\n", include_str!("markers.h")),
    ),
    ("::cudaLaunchKernel(0, 0, 0, 0, 0, 0);", ""),
    // The front end gives a template kernel a body that ends so, and prints the user's own code with spaces.
    // A function that may return twice is never inlined, so the kernel's call remains.
    ("return;}", "::syncwise_stub();}"),
];
