//! A database's flags mean to us what they mean to the compiler.

use crate::{Folder, NVCC};
use serde_json::json;
use std::process::Command;
use syncwise_toolchain::{Cache, Inputs, Unit};

const MACROS: &str = "A B C D E _OPENMP __OPTIMIZE__ __OPTIMIZE_SIZE__ __CUDA_ARCH__ __CUDACC_RDC__ __CUDACC_EWP__ __CUDACC_DEBUG__ __cplusplus __CHAR_UNSIGNED__ \
    __CUDACC_RELAXED_CONSTEXPR__ __CUDACC_EXTENDED_LAMBDA__ CUDA_API_PER_THREAD_DEFAULT_STREAM";

/// Each line is split as a shell would.
const SPELLINGS: &str = r#"-gencode arch=compute_75,code=sm_90 -O3 -rdc true '-DA=1<<2,B=3'
--generate-code=arch=compute_80,code=[sm_86] -Xcompiler -Os --device-c -G -D A=1 -D=B=2 --define-macro C=3,D -UD
-arch=lto_80 --optimize 2 -Xcompiler -O0 -rdc=true -DA=1 -Xcompiler -DA=2,-UB -DB=3 -Xcompiler '-DC=4 -DD="x y"' -Xcompiler=-funsigned-char,-fopenmp
-arch compute_80 -code sm_90 -G -dopt on -ewp '-DA="x,y"' '-DB=1\,2' "-DC='c'" '-DD=a b' --std c++14
-arch=sm_86 -arch=sm_80 --options-file quoted.rsp --default-stream per-thread --relocatable-device-code false
-Ifirst -Xcompiler -Isecond -include which.h --expt-relaxed-constexpr -extended-lambda -std=c++20 -forward-unknown-to-host-compiler -Wp,-DB=7"#;

fn entry(folder: &Folder, file: &str, command: &str) -> Vec<Unit> {
    let entry = json!([{ "directory": folder.path(""), "file": file, "command": command }]);
    folder.write("compile_commands.json", entry.to_string());
    Inputs::default().expand(&folder.path("compile_commands.json"))
}

/// A file that spells out each macro in a device string.
fn probe() -> Folder {
    let folder = Folder::new();
    let spelled: String = MACROS
        .split_whitespace()
        .map(|name| format!("\"{name}=\" TEXT({name}) \"; \" "))
        .collect();
    let quoting = "#define QUOTE(...) #__VA_ARGS__\n#define TEXT(...) QUOTE(__VA_ARGS__)";
    folder
        .write(
            "k.cu",
            format!("{quoting}\n__device__ char probe[] = {spelled};\n"),
        )
        .write(
            "quoted.rsp",
            r#"-DA="x y" -DB=\"s\" -DC='c' "-DD=2 3" -DE=\\\"z\\\""#,
        )
        .write("first/which.h", "#define A first")
        .write("second/which.h", "#define A second");
    folder
}

fn ours(folder: &Folder, command: &str) -> String {
    let flags = entry(folder, "k.cu", command).remove(0).flags.unwrap();
    let ptx = folder.compile(&flags, &Cache::default()).unwrap().0;
    let bytes = ptx
        .split_once("probe[")
        .unwrap()
        .1
        .split(['{', '}'])
        .nth(1)
        .unwrap();
    bytes
        .split(',')
        .map(|byte| char::from(byte.trim().parse::<u8>().unwrap()))
        .collect()
}

#[test]
fn our_macros_are_those_of_nvcc_itself() {
    let folder = probe();
    let nvcc = NVCC
        .headers()
        .ancestors()
        .map(|home| home.join("bin/nvcc"))
        .find(|path| path.is_file());
    for line in SPELLINGS.lines() {
        let mut command = Command::new(nvcc.as_ref().unwrap());
        command
            .current_dir(folder.path(""))
            .args(shlex::split(line).unwrap());
        let output = command.args(["-w", "-E", "k.cu"]).output().unwrap();
        let text = String::from_utf8_lossy(&output.stdout);
        let literals = text
            .split_once("probe[] =")
            .unwrap_or_else(|| panic!("{line}: {output:?}"))
            .1;
        let literals = literals
            .lines()
            .filter(|line| !line.starts_with('#'))
            .collect::<String>();
        let theirs = shlex::split(literals.trim().trim_end_matches(';'))
            .unwrap()
            .concat();
        assert_eq!(
            ours(&folder, &format!("nvcc {line} -c k.cu")),
            theirs,
            "{line}"
        );
    }
}

#[test]
fn a_clang_entry_has_its_macro_files_and_may_call_constexpr_functions() {
    let command = "ccache /opt/bin/clang++-18 --cuda-gpu-arch=sm_86 -imacros first/which.h -DB=1,C=2 -Xarch_host -DD -c k.cu";
    let macros = ours(&probe(), command);
    for part in ["A=first; B=1,C=2; C=C; D=D;", "ARCH__=860", "CONSTEXPR__=1"] {
        assert!(macros.contains(part), "{part}: {macros}");
    }
}

#[test]
#[cfg(target_arch = "x86_64")]
fn the_hosts_instruction_set_defines_its_macros() {
    let folder = probe();
    folder.write("k.cu", "#ifndef __AVX2__\n#error\n#endif");
    let flags = entry(&folder, "k.cu", "nvcc -Xcompiler -mavx2 -c k.cu")
        .remove(0)
        .flags;
    folder.compile(&flags.unwrap(), &Cache::default()).unwrap();
}

#[test]
fn a_command_may_give_flags_in_the_environment() {
    let macros = ours(
        &probe(),
        "cd . && NVCC_APPEND_FLAGS='-DA=1 -DB=2' nvcc -c k.cu",
    );
    assert!(macros.starts_with("A=1; B=2;"), "{macros}");
}

#[test]
fn every_spelling_of_a_cuda_entry_is_kept() {
    let folder = Folder::new();
    folder.write("language.rsp", "-x cu");
    let is_kept = |file: &str, flags: &str| {
        entry(&folder, file, &format!("nvcc {flags} -c {file}"))[0].path == folder.path(file)
    };
    for flags in [
        "-x cu",
        "--x cu",
        "--x=cu",
        "-x=cu",
        "-xcuda",
        "-optf language.rsp",
        "-optf absent.rsp",
    ] {
        assert!(is_kept("k.cpp", flags), "{flags}");
    }
    assert!(is_kept("K.CU", "") && !is_kept("k.cpp", "-x c++"));
}
