//! Names, paths and streams that must not steer the terminal, hang the check or leak into a report.

use crate::project::{Outcome, Project, SCAN};

fn pointing_at(path: &str) -> String {
    let body = ".reg .b32 %r; .reg .pred %p; .loc 1 1 1\nmov.u32 %r, %tid.x; setp.lt.u32 %p, %r, 32; @%p ret; bar.sync 0;";
    format!(
        ".version 8.0\n.target sm_90\n.address_size 64\n.file 1 \"{path}\"\n.entry k() {{ {body} }}"
    )
}

#[test]
fn ptx_cannot_make_us_read_a_pipe_or_embed_a_strangers_file() {
    let (project, elsewhere) = (
        Project::with("own.cu", "own text"),
        Project::with("secret", "private text"),
    );
    Outcome::of(&mut project.tool("mkfifo", &["pipe"])).expect(0, &[]);
    std::os::unix::fs::symlink(elsewhere.path("secret"), project.path("link.cu")).unwrap();
    std::fs::File::create(project.path("huge.cu"))
        .unwrap()
        .set_len(1 << 36)
        .unwrap();
    let secret = elsewhere.path("secret");
    for path in [
        "pipe",
        "/dev/zero",
        "huge.cu",
        "link.cu",
        secret.to_str().unwrap(),
        "own.cu",
    ] {
        project.write("k.ptx", pointing_at(path));
        project
            .call("check k.ptx --block 64 --html page.html")
            .expect(0, &["skipped-barrier"]);
        let page = project.text("page.html");
        assert_eq!(
            (page.contains("private text"), page.contains("own text")),
            (false, path == "own.cu"),
            "{path}"
        );
    }
}

#[test]
fn escape_codes_do_not_reach_the_terminal() {
    let project = Project::with("a\x1b]0;x\x07.cu", SCAN);
    project.write("b.cu", "#error \x1b]0;x\x07");
    let lines: [&[&str]; 5] = [
        &["check", "."],
        &["check", ".", "--format=github"],
        &["explain", "a\x1b]0;x\x07.cu"],
        &["explain", "b.cu"],
        &["check", "--\x1b]0;x\x07"],
    ];
    for words in lines {
        let Outcome { out, err, .. } = Outcome::of(
            project
                .command(words)
                .env("CLICOLOR_FORCE", "1")
                .env_remove("NO_COLOR"),
        );
        let all = out + &err;
        assert!(
            !all.contains("\x1b]") && !all.contains('\x07') && all.contains("]0;x"),
            "{all:?}"
        );
    }
}

#[test]
fn a_closed_standard_error_changes_no_status() {
    let project = Project::with("k.ptx", pointing_at("k.cu"));
    for (words, status) in [
        (["check", "k.ptx", "--html=page.html"], 0),
        (["explain", "absent.cu", "--line=1"], 2),
    ] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        Outcome::of(project.command(&words).stderr(writer)).expect(status, &[]);
    }
}

#[test]
fn utf_16_is_named() {
    let utf16 = |text: &str| -> Vec<u8> {
        format!("\u{feff}{text}")
            .encode_utf16()
            .flat_map(u16::to_le_bytes)
            .collect()
    };
    let project = Project::with("plain.cu", "#include \"k.cuh\"");
    for name in [
        "k.cu",
        "k.ptx",
        "k.cuh",
        "commands.json",
        "settings.toml",
        "flags.rsp",
    ] {
        project.write(name, utf16("[ ]"));
    }
    for words in [
        "k.cu",
        "k.ptx",
        "plain.cu",
        "commands.json",
        "plain.cu --config settings.toml",
        "plain.cu -- -optf flags.rsp",
    ] {
        project
            .call(&format!("check {words}"))
            .expect(2, &["UTF-16"]);
    }
    project.call("merge commands.json").expect(2, &["UTF-16"]);
}

#[test]
fn an_array_file_may_be_in_capitals_but_not_claim_a_huge_header() {
    let project = Project::with("k.cu", "__global__ void k(int* a, int* b) { *b = *a + 1; }");
    let run = |args: &str| project.call(&format!("run k.cu --grid 1 --block 1 --dump out {args}"));
    run("--arg alias:1:4 --arg iota:8:i32").expect(0, &[]);
    assert_eq!(project.read("out/arg1.bin"), [2, 0, 0, 0, 1, 0, 0, 0]);
    run("--arg alias:1:9 --arg zeros:8").expect(2, &["not an offset within"]);
    project.write("A.NPY", project.read("out/arg1.npy"));
    run("--arg A.NPY --arg zeros:4").expect(0, &[]);
    project.write("huge.npy", b"\x93NUMPY\x02\x00\xff\xff\xff\xff{}");
    run("--arg huge.npy --arg zeros:4").expect(2, &["huge.npy", "header claims"]);
}
