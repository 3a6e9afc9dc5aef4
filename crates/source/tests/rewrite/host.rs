//! Runs versions of the random kernels with the host's compiler, one thread at a time. It owes nothing to the simulator.

use super::generate::{PARAMETERS, PRELUDE};
use std::process::Command;

/// A vote also comes out true now and then for the sake of other threads, so that spare threads go round loops.
const SHIMS: &str = "
#include <stdio.h>
#include <type_traits>
#define __device__
#define __global__
static struct { unsigned x; } threadIdx, blockDim = {64};
static unsigned others;
static void __syncthreads() {}
static int __syncthreads_or(int own) { others >>= 1; return own || others & 1; }
";

const MAIN: &str = "
int main() {
  unsigned char in[64];
  float real[65];
  const float reals[] = {0, 0.5f, -1, __builtin_nanf(\"\"), 2, 0.125f, 0};
  for (int i = 0; i < 64; ++i) in[i] = 250 - 37 * i;
  for (int i = 0; i < 65; ++i) real[i] = reals[i * i / 3 % 7];
  const int sizes[] = {0, 23, 64, 150};
  for (auto version : versions) {
    unsigned long digest = 0;
    for (int n : sizes) {
      unsigned out[64];
      for (unsigned t = 0; t < 64; ++t) {
        out[t] = t * 2654435761u >> 8;
        threadIdx.x = t;
        others = t * 40503u;
        version(out, in, real, n);
        digest = digest * 1000003 + out[t];
      }
    }
    printf(\"%lu\\n\", digest);
  }
}
";

/// A digest of what each version's threads compute. A version is its source, and its kernel's name.
pub fn digests(versions: &[(&str, &str)]) -> Vec<String> {
    let mut program = format!("{SHIMS}{PRELUDE}");
    let mut table = format!("static void (*const versions[])({PARAMETERS}) = {{");
    for (number, (source, name)) in versions.iter().enumerate() {
        program += &format!(
            "namespace v{number} {{\n{}\n}}\n",
            source.replace("extern \"C\"", "")
        );
        table += &format!("v{number}::{name},");
    }
    let folder = tempfile::tempdir().unwrap();
    let (source, executable) = (folder.path().join("all.cpp"), folder.path().join("all"));
    std::fs::write(&source, format!("{program}{table}}};{MAIN}")).unwrap();
    let options = [
        "-std=c++17",
        "-w",
        "-fno-exceptions",
        "-fmax-errors=1",
        "-o",
    ];
    let compiled = Command::new("g++")
        .args(options)
        .args([&executable, &source])
        .output()
        .unwrap();
    let complaint = String::from_utf8_lossy(&compiled.stderr);
    let culprit = complaint
        .split("void v")
        .nth(1)
        .and_then(|rest| rest.split("::").next()?.parse::<usize>().ok());
    assert!(
        compiled.status.success(),
        "{complaint}{}",
        culprit.map_or("", |number| versions[number].0)
    );
    let ran = Command::new(executable).output().unwrap();
    assert!(ran.status.success(), "{ran:?}");
    String::from_utf8_lossy(&ran.stdout)
        .lines()
        .map(String::from)
        .collect()
}
