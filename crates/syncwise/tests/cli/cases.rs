//! The labelled cases, against what an H100 did with them.

use crate::project::{Outcome, Project, items};
use rayon::prelude::*;
use serde_json::Value;
use sha2::{Digest, Sha256};
use std::path::Path;

struct Case {
    name: String,
    text: String,
    outcome: String,
    digest: String,
    project: Project,
}

fn recorded(table: &str) -> Vec<Case> {
    let case = |row: &str| {
        let [name, outcome, digest] =
            <[&str; 3]>::try_from(row.split('\t').take(3).collect::<Vec<_>>()).unwrap();
        let (text, outcome) = (
            read(name),
            outcome.replace("CUDA_ERROR_ILLEGAL_INSTRUCTION", "illegal-instruction"),
        );
        Case {
            name: name.into(),
            project: Project::with("k.cu", &text),
            text,
            outcome,
            digest: digest.into(),
        }
    };
    let cases: Vec<Case> = read(table).lines().skip(1).map(case).collect();
    assert!(cases.len() > 20);
    cases
}

fn read(name: &str) -> String {
    std::fs::read_to_string(
        Path::new(env!("CARGO_MANIFEST_DIR"))
            .join("tests/cases")
            .join(name),
    )
    .unwrap()
}

impl Case {
    fn header(&self, key: &str) -> &str {
        let rest = self
            .text
            .split_once(key)
            .map_or("clean", |(_, rest)| rest.lines().next().unwrap());
        if key.ends_with('=') {
            rest.split(' ').next().unwrap()
        } else {
            rest
        }
    }

    /// The report on the header's launch, and the digest of its buffers.
    fn run(&self) -> (Value, String) {
        let args: Vec<&str> = self.header("args=").split(',').collect();
        let words: String = args
            .iter()
            .map(|arg| format!(" --arg {}", arg.replace("buf", "zeros:1048576")))
            .collect();
        let arch = if self.text.contains("// arch: ") {
            self.header("// arch: ")
        } else {
            "sm_90"
        };
        let report = self.project.json(&format!(
            "run k.cu --arch {arch} --grid {} --block {} --dump .{words}",
            self.header("grid="),
            self.header("block=")
        ));
        let bytes: Vec<u8> = (0..args.len())
            .flat_map(|index| {
                std::fs::read(self.project.path(&format!("arg{index}.bin"))).unwrap_or_default()
            })
            .collect();
        (report, format!("{:x}", Sha256::digest(bytes))[..16].into())
    }

    fn expected<'a>(&self, report: &'a Value) -> &'a Value {
        let line = self
            .text
            .lines()
            .position(|line| line.contains("// <- here"))
            .unwrap()
            + 1;
        let is_it = |finding: &&Value| {
            self.header("expect: ")
                .split(" | ")
                .any(|rule| finding["rule"] == rule)
                && items(&finding["locations"])
                    .iter()
                    .any(|at| at["line"] == line)
        };
        items(&report["findings"])
            .iter()
            .find(is_it)
            .unwrap_or_else(|| panic!("{}: not named at line {line}: {report:#}", self.name))
    }

    /// The header's launch has the H100's outcome or bytes, or names the fault.
    fn judge_run(&self) {
        let (name, (run, digest)) = (&self.name, self.run());
        if name.starts_with("probes/") {
            assert_eq!(run["outcome"], self.outcome, "{name}");
        } else if self.header("expect: ") == "clean" {
            assert_eq!(
                (&run["outcome"], &digest),
                (&"ok".into(), &self.digest),
                "{name}"
            );
            assert!(items(&run["findings"]).is_empty(), "{name}: {run:#}");
        } else {
            self.expected(&run);
        }
    }

    /// The search finds the fault and nothing else, and the proof does not miss it.
    fn judge_check(&self) {
        let name = &self.name;
        let [known, blind] = [format!("--block {}", self.header("block=")), String::new()]
            .map(|block| self.project.json(&format!("check k.cu {block}")));
        if self.header("expect: ") == "clean" {
            for report in [known, blind] {
                assert!(items(&report["findings"]).is_empty(), "{name}: {report:#}");
            }
            return;
        }
        let replay = items(&self.expected(&known)["witness"]["replay"])
            .iter()
            .map(|word| word.as_str().unwrap());
        self.expected(
            &Outcome::of(
                self.project
                    .command(&[])
                    .args(replay)
                    .args(["--format", "json"]),
            )
            .json(),
        );
        if self
            .header("expect: ")
            .split(" | ")
            .all(|rule| rule.parse::<syncwise::Rule>().unwrap().is_convergence())
        {
            let proof = self.project.json(&format!(
                "check k.cu --no-search --block {}",
                self.header("block=")
            ));
            assert_ne!(proof["kernels"][0]["verdict"], "proved", "{name}");
        }
    }
}

#[test]
fn a_run_names_each_fault_and_correct_kernels_give_the_h100s_bytes() {
    recorded("h100.tsv").par_iter().for_each(Case::judge_run);
}

#[test]
fn check_finds_each_fault_with_a_witness_that_replays() {
    let folders = ["classic/", "reported/", "idioms/", "features/"];
    let mut cases = recorded("h100.tsv");
    cases.retain(|case| folders.iter().any(|folder| case.name.starts_with(folder)));
    cases.par_iter().for_each(Case::judge_check);
}

#[test]
fn idioms_that_do_not_poll_memory_are_proved() {
    let is_plain = |case: &&Case| {
        case.name.starts_with("idioms/")
            && !["while (flag", "volatile int"]
                .iter()
                .any(|word| case.text.contains(word))
    };
    let cases = recorded("h100.tsv");
    let verdicts: Vec<_> = cases
        .iter()
        .filter(is_plain)
        .map(|case| {
            (
                &case.name,
                case.project.json(&format!(
                    "check k.cu --no-search --block {}",
                    case.header("block=")
                ))["kernels"][0]["verdict"]
                    .clone(),
            )
        })
        .collect();
    assert!(
        verdicts.len() >= 19 && verdicts.iter().all(|(_, verdict)| verdict == "proved"),
        "{verdicts:#?}"
    );
}

#[test]
fn repairs_give_the_bytes_that_they_gave_on_the_h100() {
    recorded("h100-repaired.tsv").par_iter().for_each(|case| {
        case.project
            .call(&format!(
                "fix k.cu --write --unsafe --block {}",
                case.header("block=")
            ))
            .expect(0, &["wrote k.cu"]);
        let (run, digest) = case.run();
        assert!(
            items(&run["findings"]).is_empty() && digest == case.digest,
            "{}: {run:#}",
            case.name
        );
    });
}
