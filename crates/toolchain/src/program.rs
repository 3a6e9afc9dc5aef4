//! Builds a whole program from one file, with PTX for its only device code and with CUDA's shared runtime.

use crate::compile::now;
use crate::invoke::{prerequisites, quoted};
use crate::{Cache, Context, Error, LeftOut, Nvcc, Request, Result, interrupt};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

impl Nvcc {
    /// The executable's bytes. `libraries` is a folder with the `libcudart.so` to link with.
    pub fn program(&self, request: &Request, libraries: &Path, cache: &Cache) -> Result<Vec<u8>> {
        // Its debug information names the file by its whole path, so another checkout cannot share it.
        let identity = Cache::key(&[b"program", request.path.as_os_str().as_encoded_bytes()]);
        let request = &Request {
            appendix: &identity,
            ..*request
        };
        if let Some(program) = self
            .stored(request, cache)
            .and_then(|compiled| cache.get(&compiled.key))
        {
            return Ok(program);
        }
        let started = now();
        let (program, files) = self.link(request, libraries)?;
        self.remember(
            request,
            started,
            (files, LeftOut::default()),
            &program,
            cache,
        );
        Ok(program)
    }

    pub fn is_version_12(&self) -> bool {
        self.version.contains("release 12.")
    }

    /// As for PTX, nvcc sees only a stub with a fixed name. Also gives the files that it read.
    fn link(&self, request: &Request, libraries: &Path) -> Result<(Vec<u8>, Vec<PathBuf>)> {
        let scratch = tempfile::Builder::new()
            .prefix("syncwise")
            .tempdir()
            .about(&std::env::temp_dir())?;
        let folder = scratch.path();
        let (mut stub, mut response) = (String::new(), String::new());
        let file = ("-include", request.path.to_string_lossy().into_owned());
        for (option, value) in request.flags.preprocessor.iter().chain([&file]) {
            match *option {
                // The host compiler gets the response file twice, and would include the file twice.
                "-include" if value.contains(['"', '\n']) => {
                    return Err(Error(format!(
                        "{value}: a quote or a line break in its path cannot be compiled"
                    )));
                }
                "-include" => stub += &format!("#include \"{value}\"\n"),
                _ => response += &quoted(option, value),
            }
        }
        fs::write(folder.join("unit.cu"), stub)
            .and_then(|()| fs::write(folder.join("unit.rsp"), response))
            .and_then(|()| std::os::unix::fs::symlink(libraries, folder.join("libraries")))
            .about(folder)?;

        let number = request.architecture.trim_start_matches("sm_");
        if !number.chars().all(|letter| letter.is_ascii_alphanumeric()) {
            return Err(Error(format!(
                "`{}` is not an architecture such as sm_90",
                request.architecture
            )));
        }
        let run = |words: &[&str]| -> Result<()> {
            let mut nvcc = Command::new(&self.path);
            nvcc.current_dir(folder).env("TMPDIR", folder).args(words);
            nvcc.args(["-w", "-Llibraries", "-Xcompiler", "@unit.rsp"]);
            nvcc.arg(format!(
                "-gencode=arch=compute_{number},code=compute_{number}"
            ));
            // One file needs no separate compilation, which would leave no PTX.
            nvcc.args(
                request
                    .flags
                    .compiler
                    .iter()
                    .filter(|word| !word.starts_with("-rdc")),
            );
            let output = interrupt::output(&mut nvcc, folder).about(&self.path)?;
            if output.status.success() {
                return Ok(());
            }
            let said = String::from_utf8_lossy(&output.stderr);
            Err(Error(format!("it cannot be built:\n{}", said.trim_end())))
        };
        let mut compile = vec![
            "-c",
            "unit.cu",
            "-MD",
            "-MF",
            "unit.d",
            "-lineinfo",
            "-Xcompiler",
            "-g1",
        ];
        compile.extend(["-Xptxas", "--version"]);
        if !request.optimised {
            compile.extend(["-Xcicc", "-O0"]);
        }
        run(&compile)?;
        run(&[
            "unit.o",
            "-o",
            "unit",
            "--no-device-link",
            "-cudart=shared",
            "-cudadevrt=none",
        ])?;
        let read = |name: &str| fs::read(folder.join(name)).about(&folder.join(name));
        Ok((
            read("unit")?,
            prerequisites(&String::from_utf8_lossy(&read("unit.d")?)),
        ))
    }
}
