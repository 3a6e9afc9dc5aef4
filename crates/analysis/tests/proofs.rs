//! Each file in `proofs/` is the body of a kernel, with what the analysis must say of it in comments:
//!
//! - `// block: X` gives the block's width, and `// requires: C` the conditions that the proof must find;
//! - `//~ LEVEL` is the widest group that agrees on the line's last test;
//! - `//~ RULE` is a doubt on the line. No other line may have one.

use std::collections::BTreeSet;
use syncwise_analysis::Analysis;
use syncwise_ir::{Kernel, Program, Rule, Value};

/// All on the first line, so that a file keeps its line numbers.
const OPENING: &str = ".version 8.6 .target sm_90a .address_size 64 \
    .shared .align 8 .b8 even[64]; .shared .align 8 .b8 odd[64]; .global .u32 cell; \
    .entry k(.param .u64 a, .param .u64 b, .param .u64 offset, .param .u32 n) .maxnreg 128 { \
    .reg .b32 %r<8>, %t, %n, %width; .reg .b64 %d<4>, %a, %b; .reg .pred %p, %q; \
    ld.param.u64 %a, [a]; ld.param.u64 %b, [b]; ld.param.u32 %n, [n]; mov.u32 %t, %tid.x; mov.u32 %width, %ntid.x; ";

fn line_of(kernel: &Kernel, value: Value) -> usize {
    kernel
        .frames(kernel.function[value].pos)
        .next()
        .map_or(0, |frame| frame.line as usize)
}

fn check(name: &str, body: &str) {
    let is_level = |word: &str| ["grid", "cluster", "block", "warp", "thread"].contains(&word);
    let marks: Vec<(usize, &str)> = (1..)
        .zip(body.lines())
        .filter_map(|(number, line)| Some((number, line.split_once("//~ ")?.1)))
        .collect();
    let header = |key: &str| body.lines().find_map(|line| line.strip_prefix(key));

    // A test that nothing uses would be removed.
    let keep = |line: &str| match line.split_once("//~ ") {
        Some((code, word)) if is_level(word) => {
            format!("{code} selp.b32 %r7, %t, %n, %p; st.global.u32 [cell], %r7;\n")
        }
        _ => format!("{line}\n"),
    };
    let source = format!("{OPENING}{}}}", body.lines().map(keep).collect::<String>());
    let kernel = Program::new(syncwise_ptx::parse(&source).unwrap())
        .build("k")
        .unwrap();
    assert_eq!(kernel.unmodelled, [] as [&str; 0], "{name}");
    let analysis = Analysis::new(&kernel, &[]);
    let block = header("// block: ").map(|width| [width.parse().unwrap(), 1, 1]);
    let proof = analysis.prove(block.as_slice());

    let doubts: BTreeSet<_> = proof
        .doubts
        .iter()
        .map(|doubt| (line_of(&kernel, doubt.site), doubt.rule))
        .collect();
    let rules = marks.iter().filter(|(_, word)| !is_level(word));
    let expected: BTreeSet<_> = rules
        .map(|&(line, word)| (line, word.parse::<Rule>().unwrap()))
        .collect();
    assert_eq!(doubts, expected, "{name}");
    if let Some(requires) = header("// requires: ") {
        assert_eq!(proof.requires.conditions().join(" && "), requires, "{name}");
    }
    let mut explanation = analysis.explain(&proof, block);
    for &(line, level) in marks.iter().filter(|(_, word)| is_level(word)) {
        let is_test =
            |value: &Value| kernel.function[*value].bits == 1 && line_of(&kernel, *value) == line;
        let test = kernel.function.values().rfind(is_test).unwrap();
        assert_eq!(
            explanation
                .value_level(test, kernel.function[test].block)
                .name(),
            level,
            "{name}:{line}"
        );
    }
}

#[test]
fn files_get_the_expected_levels_and_doubts() {
    let files: Vec<_> = std::fs::read_dir("tests/proofs")
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .collect();
    assert!(!files.is_empty());
    for path in files {
        check(
            &path.display().to_string(),
            &std::fs::read_to_string(&path).unwrap(),
        );
    }
}
