//! Nothing passes unchecked in silence, and kernels are checked even where the host code cannot be built.

use crate::project::{Outcome, Project, REDUCE, SCAN, findings, items};

const RACE: &str = "{\n  __shared__ T s[N];\n  s[threadIdx.x] = threadIdx.x;\n  out[threadIdx.x] = s[N - 1 - threadIdx.x];\n}\n";

#[test]
fn templates_without_an_instance_are_named_and_can_be_denied() {
    let project = Project::with(
        "k.cu",
        format!("template <class T, int N = 64> __global__ void k(T* out) {RACE}"),
    );
    project
        .call("check k.cu")
        .expect(0, &["nothing was checked", "not fully checked: 1 template"]);
    project.call("check k.cu --deny unchecked").expect(1, &[]);
    project
        .call("check k.cu --format github")
        .expect(0, &["::notice file=k.cu,line=1"]);
    project
        .write("k.cu", REDUCE)
        .call("check k.cu --deny unchecked --deny unproven")
        .expect(0, &[]);
}

#[test]
fn a_template_hides_neither_behind_a_macro_nor_behind_a_namesake() {
    let source = "#define GLOBAL __global__
#define KERNEL GLOBAL void
template <class T> KERNEL hidden(T* out) { *out = threadIdx.x; }
template <class T> __global__ void k(T* out, int n) {}
template <class T>
__global__ void
k(T* out)
{}
namespace other { template <class T> __global__ void k(T* out) {} }
void launch(int* out) { k<<<1, 64>>>(out); }";
    let project = Project::with("k.cu", source);
    let report = project.json("check k.cu");
    let lines: Vec<_> = items(&report["uninstantiated"])
        .iter()
        .map(|template| &template["line"])
        .collect();
    assert_eq!(lines, [3, 4, 9]);
    project
        .call("check k.cu --block 64 --instantiate 'hidden<int>'")
        .expect(1, &["global-race"]);
}

#[test]
fn a_template_that_macros_write_or_that_is_only_specialised_is_named() {
    let specialised = "template <class T> __global__ void k(T* out) { *out = threadIdx.x; }
template <> __global__ void k<int>(int* out) {}
";
    let written = "#define JOIN(a, b) a##b
#define DEFINE(name) template <class T> __global__ void name(T* out) { *out = threadIdx.x; }
DEFINE(made)
template <class T> __global__ void JOIN(k, _forward)(T* out) {}";
    let project = Project::with("k.cu", specialised);
    let listed = || {
        let report = project.json("check k.cu");
        let describe = |template: &serde_json::Value| {
            format!("{}:{}", template["name"], template["line"]).replace('"', "")
        };
        items(&report["uninstantiated"])
            .iter()
            .map(describe)
            .collect::<Vec<_>>()
    };
    assert_eq!(listed(), ["k:1"]);
    project.write("k.cu", format!("{specialised}{written}"));
    assert_eq!(listed(), ["k:1", "made:5", "k_forward:6"]);
    project
        .call("check k.cu --block 64 --instantiate 'made<int>'")
        .expect(1, &["global-race"]);
}

#[test]
fn a_header_with_a_kernel_that_nothing_includes_is_named() {
    let project = Project::with("src/k.cu", "#include \"../src/used.cuh\"");
    project
        .write("src/used.cuh", REDUCE)
        .write(
            "src/declared.h",
            "__global__ void k(int*); // __global__ void f() {}",
        )
        .call("check src --deny unchecked")
        .expect(0, &[]);
    project
        .write("src/orphan.cuh", SCAN)
        .call("check src --deny unchecked")
        .expect(
            1,
            &[
                "not checked: src/orphan.cuh",
                "1 file with device code that nothing compiles",
            ],
        );
    project
        .write("src/qualifier.h", "#define KERNEL __global__")
        .write(
            "src/orphan.inl",
            "#include \"qualifier.h\"\nKERNEL void k(int* out) { *out = threadIdx.x; }",
        )
        .write("src/other.cu", REDUCE);
    for shard in 1..=2 {
        let report = project.json(&format!("check src --shard {shard}/2"));
        project.write(&format!("{shard}.json"), report.to_string());
    }
    let merged = project.json("merge 1.json 2.json");
    assert_eq!(
        items(&merged["unincluded"]),
        ["src/orphan.cuh", "src/orphan.inl"]
    );
    project
        .call("check src/orphan.inl --no-search --deny unchecked")
        .expect(1, &[]);
}

#[test]
fn each_entry_of_a_file_that_is_built_twice_is_checked_and_replays() {
    let project = Project::with(
        "k.cu",
        format!("#ifdef SCAN\n{SCAN}\n#else\n{REDUCE}\n#endif"),
    );
    let entry = |flags: &str| {
        let command = format!("nvcc {flags} -c k.cu");
        serde_json::json!({ "directory": project.path(""), "file": "k.cu", "command": command })
    };
    project.write(
        "compile_commands.json",
        format!("[{}, {}]", entry(""), entry("-DSCAN")),
    );
    let report = project.json("check k.cu -p .");
    let replay = items(&report["findings"][0]["witness"]["replay"]);
    let words: Vec<&str> = replay.iter().map(|word| word.as_str().unwrap()).collect();
    Outcome::of(&mut project.command(&words)).expect(1, &["divergent-barrier"]);
    project.call("check k.cu -p . --entry 1").expect(0, &[]);
    project
        .call("check k.cu -p . --entry 3")
        .expect(2, &["no entry 3"]);
}

#[test]
fn a_link_to_a_folder_elsewhere_is_followed() {
    let project = Project::with("src/fine.cu", REDUCE);
    project.write("real/scan.cu", SCAN);
    for (target, link) in [
        ("../real", "src/lib"),
        ("..", "src/up"),
        (".", "real/again"),
    ] {
        std::os::unix::fs::symlink(target, project.path(link)).unwrap();
    }
    project
        .call("check src")
        .expect(1, &["real/scan.cu:8", "2 kernels"]);
}

#[test]
fn default_template_arguments_are_tried() {
    let unusable = "template <class T = void> __global__ void unusable(T* out) { *out = 1; }";
    let source = format!(
        "namespace a::b {{ template <class T = float, int N = 64> __global__ void k(T* out) {RACE}}}\n{unusable}"
    );
    let project = Project::with("k.cu", source);
    project.call("check k.cu --block 64").expect(
        1,
        &["`a::b::k<float, 64>`", "nothing instantiates `unusable`"],
    );
    project
        .call("run k.cu --grid 1 --block 64 --arg zeros:256")
        .expect(1, &["shared-race"]);
}

#[test]
fn shared_accesses_that_the_search_never_reached_are_named() {
    let source = "__global__ void k(unsigned* out) {\n  __shared__ int s;\n  unsigned h = out[0];\n  \
        for (int i = 0; i < 4; ++i) h = (h ^ h >> 13) * 2654435761u;\n  if (h == 0x12345678) { s = threadIdx.x; out[1 + threadIdx.x] = s; }\n}";
    let project = Project::with("k.cu", source);
    project
        .call("check k.cu --block 64")
        .expect(0, &["k.cu:1: the search never reached 2 of its 2"]);
    project
        .call("check k.cu --block 64 --deny unchecked")
        .expect(1, &[]);
}

#[test]
fn unproven_kernels_fold_and_can_be_denied() {
    let entry = |number| {
        format!(
            ".entry k{number}() {{ .reg .b32 %r; .reg .pred %p; novel.b32 %r, 1; setp.eq.u32 %p, %r, 0; @%p ret; bar.sync 0; }}\n"
        )
    };
    let entries: String = (0..10).map(entry).collect();
    let project = Project::with(
        "k.ptx",
        format!(".version 8.0\n.target sm_90\n.address_size 64\n{entries}"),
    );
    let listed = |outcome: Outcome| outcome.out.matches("unproven: k.ptx").count();
    assert_eq!(
        listed(
            project
                .call("check k.ptx")
                .expect(0, &["and 7 more unproven"])
        ),
        3
    );
    assert_eq!(
        listed(
            project
                .call("check k.ptx --verbose --deny unproven")
                .expect(1, &[])
        ),
        10
    );
}

#[test]
fn a_stale_baseline_entry_is_reported_and_pruned() {
    let project = Project::with("src/a.cu", SCAN);
    project
        .write("src/b.cu", SCAN)
        .write("syncwise.toml", "baseline = 'known.json'");
    project
        .call("check src --write-baseline known.json")
        .expect(0, &[]);
    project.call("check src/b.cu --deny stale").expect(0, &[]);
    project.write("src/a.cu", REDUCE);
    project
        .call("check src --no-search --prune-baseline")
        .expect(0, &["not pruned"]);
    project
        .call("check src")
        .expect(0, &["stale baseline entry: src/a.cu"]);
    project.call("check . --deny stale").expect(1, &[]);
    project
        .call("check src --prune-baseline --deny stale")
        .expect(0, &["removed 1"]);
    project
        .write("src/a.cu", SCAN)
        .call("check src")
        .expect(1, &["src/a.cu:8", "1 more in the baseline"]);
}

#[test]
fn a_pytorch_extension_is_checked_without_torch() {
    let project = Project::with("extension.cu", include_str!("../fixtures/extension.cu"));
    // Hides any torch that this machine has.
    project.write("site/torch/__init__.py", "");
    let call = |words: &[&str]| {
        Outcome::of(
            project
                .command(words)
                .env("PYTHONPATH", project.path("site")),
        )
    };
    let said = [
        "error[shared-race]",
        "row_sums<c10::Half>",
        "partly checked: extension.cu: `torch/extension.h`",
        "not fully checked: 1 file",
    ];
    call(&["check", "extension.cu", "--block", "64"]).expect(1, &said);
    let report = call(&["check", "extension.cu", "--block", "64", "--format", "json"]).json();
    assert_eq!(
        (
            items(&report["kernels"]).len(),
            items(&report["skipped"]).len()
        ),
        (5, 0),
        "{report:#}"
    );

    // Where the functions that launch compile against the stand-in, their launches are read too.
    let source = project.text("extension.cu");
    let start = source.find("// This needs more").unwrap();
    project.write(
        "extension.cu",
        format!(
            "{}int broken() {{ return torch::unknown(); }}",
            &source[..start]
        ),
    );
    let report = call(&["check", "extension.cu", "--format", "json"]).json();
    let launch = &report["kernels"][0]["launches"][0];
    assert_eq!(
        (launch["file"].as_str(), launch["block"][0].as_u64()),
        (Some("extension.cu"), Some(64)),
        "{report:#}"
    );
}

#[test]
fn a_host_call_that_no_longer_compiles_costs_only_itself() {
    let host = "int rate() {\n  cudaDeviceProp p;\n  return p.noSuchField;\n}\n";
    let project = Project::with("k.cu", format!("{REDUCE}{host}"));
    project.call("check k.cu").expect(
        0,
        &[
            "1 proved",
            "k.cu:22: part of `rate`",
            "noSuchField",
            "not fully checked",
        ],
    );
    project.call("check k.cu --deny unchecked").expect(1, &[]);
    project
        .write("k.cu", format!("{SCAN}{host}"))
        .call("fix k.cu --block 128 --write")
        .expect(0, &["1 repair"]);
    assert!(project.text("k.cu").ends_with(host));
}

#[test]
fn an_unknown_missing_header_still_fails_the_check() {
    let project = Project::with("k.cu", format!("#include \"options.h\"\n{SCAN}"));
    let report = project
        .call("check k.cu --block 128 --format json")
        .expect(2, &["`options.h` was not found"])
        .json();
    assert_eq!(findings(&report), ["error divergent-barrier:9"]);
}

#[test]
fn the_toolkits_small_headers_are_there() {
    let includes =
        "#include <nvtx3/nvToolsExt.h>\n#include <nvToolsExt.h>\n#include <cuda_profiler_api.h>";
    let source =
        format!("{includes}\n{REDUCE}void f() {{ nvtxRangePushA(\"f\"); cudaProfilerStart(); }}");
    Project::with("k.cu", source)
        .call("check k.cu --deny unchecked")
        .expect(0, &["1 proved"]);
}

#[test]
fn device_code_that_nothing_compiles_is_named_whatever_holds_it() {
    let kernel = "__global__ void k(int* out) { *out = threadIdx.x; }";
    let wide: Vec<u8> = kernel.encode_utf16().flat_map(u16::to_le_bytes).collect();
    let project = Project::with("src/k.cu", format!("const char* text = R\"({kernel})\";"));
    project
        .write("src/a.hip", kernel)
        .write("src/b.cu.in", kernel)
        .write("src/c.py", format!("source = \"\"\"\n{kernel}\n\"\"\""))
        .write("src/d.cuh", wide)
        .write("src/e.cuh", "KERNEL k() { __syncthreads(); }")
        .write("src/f.py", format!("source = r'''{kernel}'''"))
        .write("src/excluded.cuh", kernel)
        .write("src/notes.h", format!("// {kernel}"))
        .write("syncwise.toml", "exclude = [\"src/excluded.cuh\"]");
    let names = ["a.hip", "b.cu.in", "c.py", "d.cuh", "e.cuh", "f.py", "k.cu"];
    assert_eq!(
        items(&project.json("check src")["unincluded"]),
        names.map(|name| format!("src/{name}"))
    );
}

#[test]
fn a_kernel_with_an_auto_parameter_is_a_template() {
    Project::with("k.cu", "__global__ void k(auto* out) { *out = 1; }")
        .call("check k.cu -- -std=c++20")
        .expect(0, &["nothing instantiates `k`"]);
}

#[test]
fn a_variable_that_a_database_never_expanded_is_refused() {
    let entry = r#"[{"directory": ".", "file": "k.cu", "command": "nvcc $(FLAGS) -c k.cu"}]"#;
    Project::with("k.cu", REDUCE)
        .write("compile_commands.json", entry)
        .call("check compile_commands.json")
        .expect(2, &["`$(FLAGS)`, which was never expanded"]);
}
