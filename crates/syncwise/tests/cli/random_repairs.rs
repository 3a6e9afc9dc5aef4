//! Random divergent kernels must be proved once repaired, and keep each thread's result. `KERNELS` sets how many.
//!
//! Their threads share nothing, so the same source without its barriers gives the right results.

use crate::project::{Project, items};
use fastrand::Rng;
use rayon::prelude::*;

struct Generator {
    rng: Rng,
    code: String,
    /// What is in scope.
    names: Vec<String>,
    declared: usize,
}

impl Generator {
    fn line(&mut self, depth: usize, text: &str) {
        self.code += &format!("{}{text}\n", "  ".repeat(depth));
    }

    fn name(&mut self) -> String {
        self.rng.choice(&self.names).unwrap().clone()
    }

    fn test(&mut self) -> String {
        let form = self.rng.choice([
            "t < n",
            "t % 3 == 1",
            "t / 32 == 0",
            "n > 20",
            "@ % 4 < 2",
            "@ > 9 && t != 7",
            "out[t] % 2",
        ]);
        form.unwrap().replace('@', &self.name())
    }

    fn block(&mut self, depth: usize, in_loop: bool) {
        let scope = self.names.len();
        (0..self.rng.u32(2..5)).for_each(|_| self.statement(depth, in_loop));
        self.names.truncate(scope);
    }

    fn statement(&mut self, depth: usize, in_loop: bool) {
        self.declared += 1;
        let (fresh, value, test) = (format!("x{}", self.declared), self.name(), self.test());
        match self.rng.u32(..if depth > 2 { 8 } else { 14 }) {
            0 | 1 => self.line(depth, &format!("v = 3 * v + {value};")),
            2 => self.line(depth, &format!("out[t] += v ^ {value};")),
            3 => {
                let start = self.rng.choice(["t + 1", "v % 11", "out[t] % 13"]).unwrap();
                self.line(depth, &format!("unsigned {fresh} = {start};"));
                self.names.push(fresh);
            }
            4..=6 => self.line(depth, "__syncthreads();"),
            7 => {
                let exit = self
                    .rng
                    .choice(&["return", "break", "continue"][..if in_loop { 3 } else { 1 }])
                    .unwrap();
                let form = self.rng.choice(["@;", "{ out[t] += 5; @; }"]).unwrap();
                self.line(depth, &format!("if ({test}) {}", form.replace('@', exit)));
            }
            8..=10 => {
                self.line(depth, &format!("if ({test}) {{"));
                self.block(depth + 1, in_loop);
                if self.rng.bool() {
                    self.line(depth, "} else {");
                    self.block(depth + 1, in_loop);
                }
                self.line(depth, "}");
            }
            _ => self.repeat(depth, fresh),
        }
    }

    fn repeat(&mut self, depth: usize, counter: String) {
        let forms = [
            ["", "for (int @ = t; @ < n; @ += blockDim.x) {", "}"],
            ["", "for (int @ = 0; @ < t % 3; ++@) {", "}"],
            ["", "for (int @ = 0; @ < n % 4; @++) {", "}"],
            ["int @ = t % 4;", "while (@-- > 0) {", "}"],
            ["int @ = 0;", "do {", "} while (++@ < t % 3);"],
        ];
        let [before, head, tail] = self
            .rng
            .choice(forms)
            .unwrap()
            .map(|text| text.replace('@', &counter));
        [before, head]
            .iter()
            .filter(|text| !text.is_empty())
            .for_each(|text| self.line(depth, text));
        self.names.push(counter);
        self.block(depth + 1, true);
        self.names.pop();
        self.line(depth, &tail);
    }
}

fn kernel(seed: u64) -> String {
    let mut this = Generator {
        rng: Rng::with_seed(seed),
        code: String::new(),
        names: vec!["t".into(), "v".into()],
        declared: 0,
    };
    this.block(1, false);
    format!(
        "__global__ void k(unsigned* out, int n) {{\n  int t = threadIdx.x;\n  unsigned v = t;\n{}  out[t] += v;\n}}\n",
        this.code
    )
}

fn results(project: &Project) -> [Vec<u8>; 4] {
    [0, 23, 64, 150].map(|n| {
        project
            .call(&format!(
                "run k.cu --grid 1 --block 64 --arg random:256:u32 --arg {n} --dump ."
            ))
            .expect(0, &["0 errors, 0 warnings"]);
        project.read("arg0.bin")
    })
}

/// `None` if the kernel shows no fault.
fn trial(seed: u64) -> Option<Result<(), String>> {
    let source = Some(kernel(seed)).filter(|source| source.contains("    __syncthreads"))?;
    let project = Project::with("k.cu", &source);
    items(&project.json("check k.cu --block 64")["findings"])
        .iter()
        .find(|finding| !finding["witness"].is_null())?;
    let said = project.call("fix k.cu --block 64 --write").err;
    let is_proved = project.json("check k.cu --block 64")["kernels"][0]["verdict"] == "proved";
    let is_right = is_proved
        && results(&project)
            == results(&Project::with(
                "k.cu",
                source.replace("__syncthreads()", ""),
            ));
    Some(if is_right {
        Ok(())
    } else {
        Err(format!(
            "seed {seed}, proved: {is_proved}\n{said}{source}{}",
            project.text("k.cu")
        ))
    })
}

#[test]
fn repairs_are_proved_and_keep_each_threads_result() {
    let count = std::env::var("KERNELS").map_or(24, |text| text.parse().unwrap());
    let trials: Vec<_> = (0..count).into_par_iter().filter_map(trial).collect();
    let mut failures: Vec<&String> = trials
        .iter()
        .filter_map(|trial| trial.as_ref().err())
        .collect();
    failures.sort_by_key(|failure| failure.len());
    println!("{} of {count} kernels were faulty", trials.len());
    assert!(
        failures.is_empty(),
        "{} failures, such as\n{}",
        failures.len(),
        failures
            .iter()
            .take(4)
            .map(|text| text.as_str())
            .collect::<String>()
    );
    assert!(trials.len() as u64 > count / 4);
}
