//! Compiles a file's host code as far as the host compiler's optimised intermediate form. Nothing is linked or run.
//!
//! nvcc only lists its steps here. They are started without a shell, on the same stub and response file as for PTX.

use crate::{Cache, Context, Error, Nvcc, Request, Result, interrupt};
use std::fs;
use std::path::Path;
use std::process::Command;

const DUMP_OPTION: &str = "-fdump-tree-optimized-blocks-asmname-uid=host.gimple";

/// How the host code is changed and compiled.
#[derive(Debug)]
pub struct HostRecipe<'a> {
    pub replacements: &'a [(&'a str, &'a str)],
    pub options: &'a [&'a str],
}

/// The steps that turn a CUDA file into plain C++.
struct FrontEnd {
    preprocess: Vec<String>,
    translate: Vec<String>,
    /// What `translate` writes, and the stubs that this includes. Their names depend on the architecture.
    output: String,
    stubs: String,
    /// With the toolkit's programs on it.
    path: String,
}

impl FrontEnd {
    fn from_listing(listing: &str) -> Option<FrontEnd> {
        let steps: Vec<&str> = listing
            .lines()
            .filter_map(|line| line.strip_prefix("#$ "))
            .collect();
        let translate = steps
            .iter()
            .position(|step| step.starts_with("cudafe++ "))?;
        let preprocess = steps[..translate]
            .iter()
            .rfind(|step| step.contains(" -E "))?;
        let translate = shlex::split(steps[translate])?;
        let value_of = |option: &str| {
            translate
                .iter()
                .skip_while(|word| *word != option)
                .nth(1)
                .cloned()
        };
        Some(FrontEnd {
            preprocess: shlex::split(preprocess)?,
            output: value_of("--gen_c_file_name")?,
            stubs: value_of("--stub_file_name")?,
            translate,
            path: steps
                .iter()
                .find_map(|step| step.strip_prefix("PATH="))?
                .into(),
        })
    }

    fn run(&self, words: &[String], folder: &Path) -> Result<()> {
        let program = Path::new(&words[0]);
        let mut command = Command::new(program);
        command
            .args(&words[1..])
            .current_dir(folder)
            .env("PATH", &self.path)
            .env("TMPDIR", folder);
        let output = interrupt::output(&mut command, folder).about(program)?;
        let said = String::from_utf8_lossy(&output.stderr);
        let cause = said
            .lines()
            .find(|line| line.contains("error"))
            .or(said.lines().next());
        match output.status.success() {
            true => Ok(()),
            false => Err(Error(
                cause
                    .unwrap_or("the compiler failed")
                    .chars()
                    .take(300)
                    .collect(),
            )),
        }
    }
}

impl Nvcc {
    /// GCC's dump of the host code, followed by the lines of assembly that put an address in a table.
    /// Replaced files count with their contents on disk.
    /// `early` is a dump that was made alongside the PTX.
    pub fn host_dump(
        &self,
        request: &Request,
        recipe: &HostRecipe,
        cache: &Cache,
        early: Option<&str>,
    ) -> Result<String> {
        let request = &Request {
            replaced: &[],
            ..*request
        };
        let described = format!("{recipe:?} {DUMP_OPTION}");
        let compiled = self.compile(request, cache)?;
        let key = Cache::key(&[compiled.key.as_bytes(), described.as_bytes()]);
        let roots = self.roots(request.path);
        if let Some(stored) = cache.get(&key) {
            return Ok(roots.local(&stored));
        }
        if compiled.left_out.has_launches {
            return Err(Error(
                "a function that launches kernels does not compile".into(),
            ));
        }
        let compile = |request: &Request| self.compile_host(request, recipe);
        let dump = match early {
            Some(dump) => dump.into(),
            None => compiled.left_out.apply(request, compile)?,
        };
        cache.put(&key, roots.portable(&dump).as_bytes());
        Ok(dump)
    }

    /// The dump, without the cache.
    pub fn compile_host(&self, request: &Request, recipe: &HostRecipe) -> Result<String> {
        let (scratch, mut nvcc) = self.prepare(request)?;
        let folder = scratch.path();
        let listing = interrupt::output(nvcc.args(["--dryrun", "--keep", "-c", "unit.cu"]), folder)
            .about(&self.path)?;
        let front_end = FrontEnd::from_listing(&String::from_utf8_lossy(&listing.stderr)).ok_or(
            Error("nvcc did not list the steps of a host compilation".into()),
        )?;
        front_end.run(&front_end.preprocess, folder)?;
        front_end.run(&front_end.translate, folder)?;

        let read = |name: &str| {
            let bytes = fs::read(folder.join(name)).about(Path::new(name))?;
            Ok::<String, Error>(String::from_utf8_lossy(&bytes).into())
        };
        let mut code = read(&front_end.output)?;
        for (text, replacement) in recipe.replacements {
            code = code.replace(text, replacement);
        }
        // The stubs would register and start the kernels. Without them, each launch stays a call of its kernel.
        fs::write(folder.join("host.cpp"), code)
            .and_then(|()| fs::write(folder.join(&front_end.stubs), ""))
            .about(folder)?;
        let dialect = front_end
            .preprocess
            .iter()
            .filter(|word| word.starts_with("-std=") || word.starts_with("-m"));
        let mut compile: Vec<String> = front_end
            .preprocess
            .iter()
            .take(1)
            .chain(dialect)
            .cloned()
            .collect();
        compile.push(format!("-I{}", self.headers().display()));
        let fixed = ["-w", "-S", DUMP_OPTION, "host.cpp"];
        compile.extend(
            recipe
                .options
                .iter()
                .chain(&fixed)
                .map(|word| word.to_string()),
        );
        front_end.run(&compile, folder)?;

        // GCC writes no dump for a file without functions.
        let mut dump = read("host.gimple").unwrap_or_default();
        let assembly = read("host.s")?;
        let is_address = |line: &&str| line.starts_with("\t.quad") || line.starts_with("\t.xword");
        dump.extend(assembly.split_inclusive('\n').filter(is_address));
        Ok(dump.replace(&*folder.join("mirror").to_string_lossy(), ""))
    }
}
