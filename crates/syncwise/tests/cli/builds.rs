//! Other people's builds: databases, headers, binaries and the cache.

use crate::project::{Outcome, Project, REDUCE, SCAN, findings, items, nvcc};
use serde_json::json;

const GUARDED: &str = "#include \"limit.h\"\n__global__ void k(int* out) {\n  if (threadIdx.x < LIMIT) __syncthreads();\n}\n";

#[test]
fn databases_give_flags_and_never_commands() {
    let project = Project::with("k.cu", GUARDED);
    project
        .write("my inc/limit.h", "")
        .write("build/flags.rsp", "-I\"../my inc\" -DLIMIT=5");
    let entries = [
        (
            json!({ "command": "nvcc --options-file flags.rsp --generate-code=arch=compute_80,code=[sm_80] -x cu -c ../k.cu" }),
            "sm_80",
        ),
        (
            json!({ "arguments": ["clang++", "-x", "cuda", "--cuda-gpu-arch=sm_86", "-I", "../my inc", "-DLIMIT=(5,5)", "-c", "../k.cu"] }),
            "sm_86",
        ),
        (
            json!({ "arguments": ["touch ran", "-ccbin", "touch ran", "-DX=$(touch ran)", "-I`touch ran`", "-Xcompiler", "-fplugin=ran", "@flags.rsp", "../k.cu"] }),
            "sm_90",
        ),
    ];
    for (mut entry, architecture) in entries {
        (entry["directory"], entry["file"]) = (json!(project.path("build")), json!("../k.cu"));
        project.write(
            "build/compile_commands.json",
            json!([entry])
                .to_string()
                .replace("touch ", &format!("touch {}", project.path("").display())),
        );
        for line in ["check build/compile_commands.json", "check k.cu -p build"] {
            let report = project.json(line);
            assert_eq!(
                (findings(&report), &report["kernels"][0]["arch"]),
                (
                    vec!["warning skipped-barrier:3".into()],
                    &json!(architecture)
                ),
                "{report:#}"
            );
        }
    }
    assert!(!project.path("ran").exists());
}

#[test]
fn a_file_that_does_not_compile_costs_only_itself() {
    let project = Project::with("a.cu", "__global__ void k() { nonsense; }");
    project.write("b.cu", REDUCE).call("check .").expect(
        2,
        &["skipped: a.cu", "\"nonsense\" is undefined", "1 proved"],
    );
}

#[test]
fn the_cache_follows_headers_is_shared_by_checkouts_and_survives_damage() {
    let (cache, [first, second]) = (
        Project::new(),
        [0; 2].map(|_| Project::with("k.cu", GUARDED)),
    );
    let check = |project: &Project, limit: &str| {
        let mut command = project.command(&["check", "k.cu", "--nvcc"]);
        Outcome::of(
            command
                .arg(nvcc())
                .env("SYNCWISE_CACHE", cache.path(""))
                .env("SYNCWISE_CACHE_MIB", limit),
        )
    };
    let entries = || {
        std::fs::read_dir(cache.path("store"))
            .unwrap()
            .map(|entry| entry.unwrap().path())
            .collect::<Vec<_>>()
    };
    check(first.write("limit.h", "#define LIMIT 2000"), "9").expect(0, &["1 proved"]);
    let count = entries().len();
    check(second.write("limit.h", "#define LIMIT 2000"), "9").expect(0, &["1 proved"]);
    assert!(count > 0 && entries().len() == count);
    entries()
        .iter()
        .for_each(|entry| std::fs::write(entry, &std::fs::read(entry).unwrap()[1..]).unwrap());
    check(&first, "9").expect(0, &["1 proved"]);
    check(first.write("limit.h", "#define LIMIT 0020"), "0").expect(0, &["skipped-barrier"]);
    assert!(entries().is_empty());
}

#[test]
fn binaries_are_searched_for_ptx() {
    let project = Project::with("scan.cu", SCAN);
    let build = |program: &std::path::Path, line: &str| {
        Outcome::of(&mut project.tool(program, &line.split(' ').collect::<Vec<_>>())).expect(0, &[])
    };
    for mode in ["none", "speed"] {
        build(
            &nvcc(),
            &format!(
                "-fatbin -lineinfo -arch=sm_80 --compress-mode={mode} scan.cu -o {mode}.fatbin"
            ),
        );
    }
    build(
        &nvcc(),
        "-c -lineinfo -arch=sm_80 -Xcompiler -fPIC scan.cu -o scan.o",
    );
    build("ar".as_ref(), "rc libscan.a scan.o");
    build("g++".as_ref(), "-shared scan.o -o libscan.so");
    for name in [
        "none.fatbin",
        "speed.fatbin",
        "scan.o",
        "libscan.a",
        "libscan.so",
    ] {
        project
            .call(&format!("check {name} --block 128"))
            .expect(1, &["divergent-barrier", "scan.cu:8", "for sm_80"]);
    }
    build(
        &nvcc(),
        "-fatbin -gencode arch=compute_80,code=sm_80 scan.cu -o bare.fatbin",
    );
    project
        .call("check bare.fatbin")
        .expect(2, &["bare.fatbin", "no PTX"]);
}

#[test]
fn missing_tools_are_named() {
    let project = Project::with("k.cu", REDUCE);
    let bare = |words: &[&str]| {
        Outcome::of(
            project
                .command(&["check", "k.cu"])
                .args(words)
                .env_clear()
                .env("PATH", "")
                .env("HOME", project.path("")),
        )
    };
    bare(&["--no-fetch"]).expect(2, &["--no-fetch forbids"]);
    bare(&[]).expect(2, &["needs Python with pip"]);
    bare(&["--nvcc", nvcc().to_str().unwrap()]).expect(2, &["no g++ on PATH"]);
}

#[test]
fn an_interrupt_leaves_no_compiler_and_no_scratch() {
    let project = Project::with("k.cu", "#include \"never.h\"");
    Outcome::of(&mut project.tool("mkfifo", &["never.h"])).expect(0, &[]);
    project.write("tmp/keep", "");
    let mut child = project
        .command(&["check", "k.cu"])
        .env("TMPDIR", project.path("tmp"))
        .spawn()
        .unwrap();
    // This returns once the preprocessor has opened the other end.
    let mut pipe = std::fs::File::options()
        .write(true)
        .open(project.path("never.h"))
        .unwrap();
    rustix::process::kill_process(
        rustix::process::Pid::from_child(&child),
        rustix::process::Signal::INT,
    )
    .unwrap();
    assert_eq!(child.wait().unwrap().code(), Some(130));
    assert_eq!(std::fs::read_dir(project.path("tmp")).unwrap().count(), 1);
    assert!(
        (0..100_000).any(|_| std::io::Write::write_all(&mut pipe, &[b' '; 1024]).is_err()),
        "the preprocessor still reads"
    );
}

#[test]
fn a_witness_replays_on_a_fresh_compilation() {
    let source = "static __device__ int half(int t) { return t / 2; }\nnamespace {\ntemplate <int (*f)(int)> __global__ void k() { if (f(threadIdx.x)) __syncthreads(); }\n}\n\
        __global__ void other() {}\nvoid launch() { k<half><<<1, 64>>>(); }";
    let project = Project::with("k.cu", source);
    let report = project.json("check k.cu --no-cache");
    assert!(
        !report["findings"].to_string().contains("_INTERNAL_"),
        "{report:#}"
    );
    let replay = items(&report["findings"][0]["witness"]["replay"])
        .iter()
        .map(|word| word.as_str().unwrap());
    Outcome::of(project.command(&[]).args(replay).arg("--no-cache"))
        .expect(0, &["skipped-barrier"]);
}

#[test]
fn an_extension_finds_the_installed_torchs_headers() {
    let project = Project::with("k.cu", format!("#include <torch/extension.h>\n{REDUCE}"));
    project.write(
        "site/torch/__init__.py",
        "raise SystemExit('it need not be imported')",
    );
    project.write(
        "site/torch/include/torch/extension.h",
        "static_assert(__cplusplus >= 202002L);",
    );
    Outcome::of(
        project
            .command(&["check", "k.cu"])
            .env("PYTHONPATH", project.path("site")),
    )
    .expect(0, &["1 proved"]);
}
