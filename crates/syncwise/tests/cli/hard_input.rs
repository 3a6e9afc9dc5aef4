//! Files as people save them, and files that nobody should have saved.

use crate::project::{Outcome, Project, SCAN, findings, items};

const HEADER: &str = ".version 8.0\n.target sm_90\n.address_size 64\n";

#[test]
fn odd_names_are_data() {
    let project = Project::new();
    let names = [
        "a b,c.cu",
        "it's \"x\".cu",
        "größe-日本.cu",
        "$(touch ran);`touch ran`.cu",
        "-dash.cu",
        "back\\slash#.cu",
    ];
    for name in names {
        let report = Outcome::of(&mut project.write(name, SCAN).command(&[
            "check",
            "--format=json",
            &format!("./{name}"),
        ]))
        .json();
        assert_eq!(
            findings(&report),
            ["error divergent-barrier:8"],
            "{name}: {report:#}"
        );
        assert_eq!(report["findings"][0]["locations"][0]["file"], name);
    }
    let text = project.call("check .").out;
    let replays: Vec<&str> = text
        .lines()
        .filter_map(|line| Some(line.split_once("replay: syncwise ")?.1))
        .collect();
    assert_eq!(replays.len(), names.len());
    for replay in replays {
        let line = format!("\"$0\" {replay}");
        Outcome::of(&mut project.tool("sh", &["-c", &line, env!("CARGO_BIN_EXE_syncwise")]))
            .expect(1, &["divergent-barrier"]);
    }
    assert!(!project.path("ran").exists());
}

#[test]
fn a_bom_crlf_and_latin_1_change_nothing() {
    let clean = Project::with("k.cu", SCAN).json("check k.cu");
    let saved = [
        b"\xef\xbb\xbf// caf\xe9 ".to_vec(),
        SCAN.replace('\n', "\r\n").into(),
    ]
    .concat();
    assert_eq!(Project::with("k.cu", saved).json("check k.cu"), clean);
}

#[test]
fn broken_ptx_is_refused_by_name() {
    let nested = |open: &str, close: &str| open.repeat(100_000) + &close.repeat(100_000);
    let texts = [
        format!("{HEADER}.entry k() {{ bar.sync").into_bytes(),
        (0..=255).cycle().take(5000).collect(),
        Vec::new(),
        format!("{HEADER}.entry k() {}", nested("{", "}")).into(),
        format!("{HEADER}.global .u32 a[1] = {};", nested("{", "}")).into(),
    ];
    for text in texts {
        let outcome = Project::with("bad.ptx", text)
            .call("check bad.ptx")
            .expect(2, &["bad.ptx"]);
        assert!(!outcome.out.contains("internal error"), "{outcome:?}");
    }
}

#[test]
fn an_unknown_instruction_is_never_proved_harmless() {
    let body =
        ".reg .b32 %r; .reg .pred %p; novel.b32 %r, 1; setp.eq.u32 %p, %r, 0; @%p ret; bar.sync 0;";
    let project = Project::with(
        "k.ptx",
        format!("{HEADER}.entry odd() {{ {body} }}\n.entry plain() {{ bar.sync 0; }}"),
    );
    let report = project.json("check k.ptx");
    assert_eq!(
        items(&report["kernels"])
            .iter()
            .map(|kernel| &kernel["verdict"])
            .collect::<Vec<_>>(),
        ["unproven", "proved"]
    );
    project
        .call("run k.ptx --kernel odd --grid 1 --block 32")
        .expect(2, &["novel", "outcome: unsupported"]);
}

#[test]
fn runaway_inlining_costs_only_its_kernel() {
    let calls: String = (1..300)
        .map(|depth| format!(".func f{depth}() {{ call f{}; }}\n", depth - 1))
        .collect();
    let text = format!(
        "{HEADER}.func f0() {{ bar.sync 0; }}\n{calls}.entry deep() {{ call f299; }}\n.entry plain() {{ bar.sync 0; }}"
    );
    Project::with("k.ptx", text)
        .call("check k.ptx")
        .expect(2, &["kernel `deep`", "1 proved"]);
}

#[test]
fn what_the_fuzzer_found_gets_a_verdict() {
    let bodies = [
        "again: bra again;",
        ".reg .b32 %r; { .param .b32 back; call.odd (back), f, (); ld.param.b32 %r, [back]; } st.u32 [0], %r;",
    ];
    for body in bodies {
        let project = Project::with(
            "k.ptx",
            format!("{HEADER}.func (.param .b32 result) f() {{}}\n.entry k() {{ {body} }}"),
        );
        let report = project.json("check k.ptx");
        assert_eq!(items(&report["kernels"]).len(), 1, "{body}: {report:#}");
    }
}

#[test]
fn a_label_may_repeat_only_in_another_scope() {
    let check = |body: &str| {
        Project::with("k.ptx", format!("{HEADER}.entry k() {{ {body} }}")).call("check k.ptx")
    };
    check("here: bar.sync 0; here: ret;").expect(2, &["k.ptx", "`here` is defined twice"]);
    check("{ here: bar.sync 0; } here: ret;").expect(0, &["1 proved"]);
}
