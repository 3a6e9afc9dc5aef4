//! Which loops are unrolled, and that they compute the same.

use crate::project::{Project, SCAN};

const LOOPS: &str = "__global__ void k(int* out, int n) {
  int v = threadIdx.x;
  for (int i = 1; i < n; i += 2) {
    v = 3 * v + i;
    __syncthreads();
  }
  #pragma unroll
  for (int gap = 16; gap > 0; gap /= 2) v += __shfl_xor_sync(0xffffffffu, v, gap) % 7;
  while (v > 100) {
    v /= 2;
    if (v % 5 == 0) continue;
    v -= 3;
  }
  out[threadIdx.x] = v;
}
";

#[test]
fn unrolled_loops_compute_the_same_with_any_remainder() {
    let results = |project: &Project| {
        [0, 2, 7, 8, 13].map(|n| {
            project
                .call(&format!(
                    "run k.cu --grid 1 --block 64 --arg zeros:256 --arg {n} --dump ."
                ))
                .expect(0, &[]);
            project.read("arg0.bin")
        })
    };
    let expected = results(&Project::with("k.cu", LOOPS));
    for (words, copied, copies) in [
        ("3 --factor 3", "__syncthreads", 4),
        ("8", "__shfl_xor_sync", 5),
        ("9 --factor 2", "v -= 3", 2),
    ] {
        let project = Project::with("k.cu", LOOPS);
        project
            .call(&format!("unroll k.cu --write --line {words}"))
            .expect(0, &["verified: the outputs are those of"]);
        assert_eq!(
            (
                project.text("k.cu").matches(copied).count(),
                results(&project)
            ),
            (copies, expected.clone())
        );
    }
}

#[test]
fn refusals_name_their_cause() {
    let project = Project::with("scan.cu", SCAN);
    project
        .call("unroll scan.cu --line 7 --factor 2 --write")
        .expect(
            2,
            &[
                "spread the threads",
                "if (t < width)",
                "`threadIdx.x` differs",
            ],
        );
    assert_eq!(project.text("scan.cu"), SCAN);
    project
        .write("k.cu", LOOPS)
        .call("unroll k.cu --line 3")
        .expect(2, &["give --factor"]);
    project
        .call("unroll k.cu --line 2")
        .expect(2, &["no loop starts on this line"]);
    project
        .write(
            "scan.cu",
            SCAN.replace("    for (", "#pragma unroll 2\n    for ("),
        )
        .call("check scan.cu")
        .expect(1, &["`#pragma unroll` at scan.cu:7"]);
}
