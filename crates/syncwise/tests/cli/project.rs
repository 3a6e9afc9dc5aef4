//! A scratch folder to run the command in.

use serde_json::Value;
use std::path::{Path, PathBuf};
use std::process::Command;

pub const SCAN: &str = include_str!("../../../../examples/scan.cu");
pub const MATMUL: &str = include_str!("../../../../examples/matmul.cu");
pub const REDUCE: &str = include_str!("../../../../examples/reduce.cu");

pub struct Project(tempfile::TempDir);

#[derive(Debug)]
pub struct Outcome {
    pub status: i32,
    pub out: String,
    pub err: String,
}

impl Project {
    pub fn new() -> Project {
        Project(tempfile::tempdir().unwrap())
    }

    pub fn with(name: &str, contents: impl AsRef<[u8]>) -> Project {
        let project = Project::new();
        project.write(name, contents);
        project
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().canonicalize().unwrap().join(name)
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> &Project {
        std::fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        std::fs::write(self.path(name), contents).unwrap();
        self
    }

    pub fn read(&self, name: &str) -> Vec<u8> {
        std::fs::read(self.path(name)).unwrap()
    }

    pub fn text(&self, name: &str) -> String {
        String::from_utf8_lossy(&self.read(name)).into()
    }

    pub fn tool(&self, program: impl AsRef<Path>, words: &[&str]) -> Command {
        let mut command = Command::new(program.as_ref());
        command.args(words).current_dir(&self.0);
        command
    }

    pub fn command(&self, words: &[&str]) -> Command {
        self.tool(env!("CARGO_BIN_EXE_syncwise"), words)
    }

    /// The line is split as a shell would split it.
    pub fn call(&self, line: &str) -> Outcome {
        Outcome::of(self.command(&[]).args(shlex::split(line).unwrap()))
    }

    pub fn json(&self, line: &str) -> Value {
        self.call(&line.replacen(' ', " --format json ", 1)).json()
    }
}

impl Outcome {
    pub fn of(command: &mut Command) -> Outcome {
        let output = command.output().unwrap();
        let [out, err] =
            [output.stdout, output.stderr].map(|bytes| String::from_utf8_lossy(&bytes).into());
        Outcome {
            status: output.status.code().unwrap_or(-1),
            out,
            err,
        }
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.out).unwrap_or_else(|_| panic!("{self:?}"))
    }

    /// Asserts the exit status, and that either stream says each thing.
    #[track_caller]
    pub fn expect(self, status: i32, said: &[&str]) -> Outcome {
        let missing: Vec<_> = said
            .iter()
            .filter(|text| !self.out.contains(**text) && !self.err.contains(**text))
            .collect();
        assert!(
            self.status == status && missing.is_empty(),
            "status {}, missing {missing:?}:\n{}{}",
            self.status,
            self.out,
            self.err
        );
        self
    }
}

pub fn items(list: &Value) -> &[Value] {
    list.as_array().unwrap()
}

/// Each finding as `SEVERITY RULE:LINE`.
pub fn findings(report: &Value) -> Vec<String> {
    let describe = |finding: &Value| {
        format!(
            "{} {}:{}",
            finding["severity"], finding["rule"], finding["locations"][0]["line"]
        )
        .replace('"', "")
    };
    items(&report["findings"]).iter().map(describe).collect()
}

pub fn nvcc() -> PathBuf {
    syncwise_toolchain::Nvcc::find(None, true, &|_| ())
        .unwrap()
        .headers()
        .ancestors()
        .map(|folder| folder.join("bin/nvcc"))
        .find(|path| path.is_file())
        .unwrap()
}
