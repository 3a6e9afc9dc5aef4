//! Builds the library that stands in for CUDA's, which the crate then embeds.

use std::fmt::Write;
use std::fs;
use std::path::PathBuf;

/// A program names these when it is linked with NVIDIA's libraries.
const VERSIONS: [&str; 6] = [
    "libcudart.so.12",
    "libcudart.so.13",
    "libcublas.so.12",
    "libcublas.so.13",
    "libcublasLt.so.12",
    "libcublasLt.so.13",
];
/// The library answers these itself.
const LOCAL: [&str; 2] = ["__cudaPushCallConfiguration", "__cudaPopCallConfiguration"];
/// A finding may have to name the line of a call with one of these in its name.
const TRACED: [&str; 8] = [
    "Launch", "Memcpy", "Memset", "Free", "Async", "emm", "Matrix", "Vector",
];

/// Each stub takes 16 bytes, so that a function's number gives its address.
fn stub(symbol: &str, number: &str) -> String {
    format!(
        ".p2align 4\n.globl {symbol}\n.type {symbol}, @function\n{symbol}: mov $({number}), %r11d\njmp enter\n"
    )
}

fn stubs(exports: &str) -> Result<String, std::fmt::Error> {
    let (mut current, mut older) = (String::new(), String::new());
    for (index, line) in exports.lines().enumerate() {
        let name = line.split(' ').next().unwrap_or(line);
        let is_traced = TRACED.iter().any(|part| name.contains(part));
        let number = format!("{index} + TRACED * {}", u8::from(is_traced));
        if LOCAL.contains(&name) {
            current += &stub(&format!("syncwise_unused_{index}"), &number);
        } else if name.trim_start_matches('_').starts_with("cuda") {
            // Some functions kept their names and changed their parameters.
            current += &stub(&format!("syncwise_13_{index}"), &number);
            writeln!(
                current,
                ".symver syncwise_13_{index}, {name}@@{}",
                VERSIONS[1]
            )?;
            older += &stub(&format!("syncwise_12_{index}"), &(number + " + RUNTIME_12"));
            writeln!(older, ".symver syncwise_12_{index}, {name}@{}", VERSIONS[0])?;
        } else {
            current += &stub(name, &number);
        }
    }
    Ok(current + &older)
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=exports.txt");
    println!("cargo::rerun-if-changed=library");
    let out = PathBuf::from(std::env::var("OUT_DIR")?);
    let library = out.join("library.so");
    if std::env::var("CARGO_CFG_TARGET_ARCH")? != "x86_64" {
        return Ok(fs::write(library, "")?);
    }
    fs::write(
        out.join("stubs.inc"),
        stubs(&fs::read_to_string("exports.txt")?)?,
    )?;
    let script = out.join("versions");
    fs::write(
        &script,
        VERSIONS.map(|name| format!("{name} {{}};\n")).concat(),
    )?;
    let mut compiler = cc::Build::new()
        .debug(false)
        .opt_level(2)
        .get_compiler()
        .to_command();
    compiler
        .args([
            "-shared",
            "-s",
            "-pthread",
            "-Wl,-soname,libcuda.so.1,-z,now,-z,nodelete",
        ])
        .args([
            "library/calls.c",
            "library/faults.c",
            "library/files.c",
            "library/stubs.S",
            "-ldl",
        ])
        .args(["-Xlinker", "--version-script", "-Xlinker"])
        .arg(script)
        .arg("-I")
        .arg(out)
        .arg("-o")
        .arg(library);
    match compiler.status()?.success() {
        true => Ok(()),
        false => Err("the C compiler could not build library/".into()),
    }
}
