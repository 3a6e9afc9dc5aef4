//! Each file in `passes/` holds a kernel `k`. Its `// has:` lines must appear in the printed IR in that order,
//! and its `// lacks:` lines nowhere.

use syncwise_ir::Program;

const PREAMBLE: &str = ".version 8.6\n.target sm_90a\n.address_size 64\n";

fn check(name: &str, text: &str) {
    let source = format!("{PREAMBLE}{text}");
    let kernel = Program::new(syncwise_ptx::parse(&source).unwrap())
        .build("k")
        .unwrap();
    assert_eq!(
        syncwise_ir::verify(&kernel.function),
        [] as [&str; 0],
        "{name}"
    );
    let printed = kernel.to_string();
    let directives = |prefix: &'static str| {
        text.lines()
            .filter_map(move |line| Some(line.split_once(prefix)?.1))
    };
    assert!(directives("// has: ").count() > 0, "{name} expects nothing");
    let mut rest = printed.as_str();
    for wanted in directives("// has: ") {
        rest = rest
            .split_once(wanted)
            .unwrap_or_else(|| panic!("{name}: no `{wanted}` where expected in\n{printed}"))
            .1;
    }
    for unwanted in directives("// lacks: ") {
        assert!(
            !printed.contains(unwanted),
            "{name}: `{unwanted}` is left in\n{printed}"
        );
    }
}

#[test]
fn files_give_the_expected_ir() {
    let files: Vec<_> = std::fs::read_dir("tests/passes")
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
