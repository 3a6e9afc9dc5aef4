//! `syncwise run`: one launch, as the user gives it.

use crate::argument::{Origin, Reader};
use crate::check::{describe, history, severity};
use crate::elements::Element;
use crate::findings::{self, Role, RunReport};
use crate::job::Job;
use crate::module::{Module, Parameter, parse};
use crate::names::{demangle, matches, parameter_types};
use crate::session::Session;
use crate::shape::extents;
use crate::{Error, Result};
use std::path::{Path, PathBuf};
use syncwise_ir::{Kernel, Object, Program, Space};
use syncwise_sim::{Executable, Fill, Launch, Model, Note, Options, Outcome, Run};

#[derive(Debug, Clone, Copy, clap::ValueEnum)]
enum ModelName {
    /// sm_70 and later, as measured on an H100
    Volta,
    Pascal,
    Gt200,
}

#[derive(Debug, Clone, clap::Args)]
pub struct RunOptions {
    /// A .cu, .cuh or .ptx file
    file: PathBuf,
    #[arg(long, value_name = "X[,Y[,Z]]", value_parser = extents)]
    grid: [u32; 3],
    #[arg(long, value_name = "X[,Y[,Z]]", value_parser = extents)]
    block: [u32; 3],
    /// One for each parameter, in order: a number, zeros:BYTES, fill:BYTES:TYPE:VALUE, iota:BYTES:TYPE,
    /// random:BYTES:TYPE[:LOW:HIGH], runs:BYTES:TYPE:LENGTH:PERIOD, pointers:BYTES:STEP:BUFFER, FILE.npy,
    /// alias:N[:OFFSET], tensormap:TYPE:SIZES:BOX[:OPTION]...:BUFFER, or struct:FIELD,FIELD
    #[arg(long = "arg", value_name = "SPEC", allow_hyphen_values = true)]
    pub args: Vec<String>,
    /// For the Python package: refuse the launch unless parameter N can point at this NumPy type
    #[arg(long = "element", value_name = "N=TYPE", hide = true)]
    elements: Vec<String>,
    /// Fill a __device__ or __constant__ variable, with a typed number, a struct, or a buffer of its size
    #[arg(long = "set", value_name = "NAME=SPEC")]
    pub variables: Vec<String>,
    /// The kernel to run, if the file has several
    #[arg(long, value_name = "NAME")]
    pub kernel: Option<String>,
    /// Dynamic shared memory
    #[arg(long, value_name = "BYTES", default_value_t = 0)]
    pub shared: u32,
    #[arg(long, value_name = "X[,Y[,Z]]", value_parser = extents)]
    cluster: Option<[u32; 3]>,
    /// The hardware whose outcome to show. Findings do not depend on it
    #[arg(long, default_value = "volta")]
    model: ModelName,
    /// Picks the order of warps and blocks, and random buffers
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
    /// Write the buffer of parameter N to DIR/argN.bin, and to DIR/argN.npy if it has a type
    #[arg(long, value_name = "DIR")]
    pub dump: Option<PathBuf>,
    /// Give up after about this many warp instructions
    #[arg(long, value_name = "N", default_value_t = Options::default().max_steps)]
    max_steps: u64,
    /// Give up when touched buffers and the records of race detection need more memory than this
    #[arg(long, value_name = "BYTES", default_value_t = Options::default().max_bytes)]
    max_memory: u64,
}

impl RunOptions {
    pub fn new(file: PathBuf, grid: [u32; 3], block: [u32; 3]) -> RunOptions {
        let Options {
            seed,
            max_steps,
            max_bytes,
            ..
        } = Options::default();
        RunOptions {
            file,
            grid,
            block,
            args: Vec::new(),
            elements: Vec::new(),
            variables: Vec::new(),
            kernel: None,
            shared: 0,
            cluster: None,
            model: ModelName::Volta,
            seed,
            dump: None,
            max_steps,
            max_memory: max_bytes,
        }
    }
}

fn choose_kernel(program: &Program, wanted: Option<&str>) -> Result<Kernel> {
    let all: Vec<(&str, String)> = program
        .kernels()
        .into_iter()
        .map(|symbol| (symbol, demangle(symbol)))
        .collect();
    let exact: Vec<_> = all
        .iter()
        .filter(|(symbol, name)| wanted == Some(symbol) || wanted == Some(name))
        .collect();
    let chosen = if exact.is_empty() {
        all.iter()
            .filter(|(symbol, name)| wanted.is_none_or(|pattern| matches(pattern, symbol, name)))
            .collect()
    } else {
        exact
    };
    let listed = |kernels: Vec<&(&str, String)>| {
        kernels
            .iter()
            .take(20)
            .map(|(_, name)| format!("\n  {name}"))
            .collect::<String>()
    };
    match chosen[..] {
        [(symbol, name)] => program
            .build(symbol)
            .map_err(|error| Error(format!("`{name}` cannot be run: {error}"))),
        [] if all.is_empty() => Err(Error(
            "it has no kernel; a template needs --instantiate".into(),
        )),
        [] => Err(Error(format!(
            "no kernel matches `{}`. It has:{}",
            wanted.unwrap_or_default(),
            listed(all.iter().collect())
        ))),
        _ => Err(Error(format!(
            "choose one kernel with --kernel:{}",
            listed(chosen)
        ))),
    }
}

/// The first module with a kernel that matches, or else the last one.
fn choose_module<'s>(
    session: &'s Session,
    jobs: &'s [Job],
    wanted: Option<&str>,
) -> Result<(Module<'s>, String)> {
    let mut module = Module::open(session, &jobs[0], &[])?;
    let ptx = module.take_ptx()?;
    let is_wanted =
        |symbol: &&str| wanted.is_none_or(|pattern| matches(pattern, symbol, &demangle(symbol)));
    if jobs.len() == 1 || parse(&ptx)?.kernels().iter().any(is_wanted) {
        Ok((module, ptx))
    } else {
        choose_module(session, &jobs[1..], wanted)
    }
}

pub fn run(session: &Session, options: &RunOptions) -> Result<RunReport> {
    let in_file = |error: Error| Error(format!("{}: {error}", options.file.display()));
    let jobs = session.jobs_of_file(&options.file)?;
    let (module, ptx) =
        choose_module(session, &jobs, options.kernel.as_deref()).map_err(in_file)?;

    let program = parse(&ptx).map_err(in_file)?;
    let kernel = choose_kernel(&program, options.kernel.as_deref()).map_err(in_file)?;
    let name = demangle(&kernel.symbol);
    let (launch, origins) = launch(&module, &kernel, options).map_err(|problem| {
        let declarations: Vec<String> = module
            .parameters(&kernel)
            .into_iter()
            .map(|parameter| parameter.declaration)
            .collect();
        Error(format!(
            "{problem}\n  the kernel is {name}({})",
            declarations.join(", ")
        ))
    })?;

    let model = [Model::Volta, Model::Pascal, Model::Gt200][options.model as usize];
    let limits = Options {
        model,
        seed: options.seed,
        max_steps: options.max_steps,
        max_bytes: options.max_memory,
        threads: session.threads(),
        ..Options::default()
    };
    let mut run = Executable::new(&kernel).run(&launch, limits);
    if let Some(folder) = options
        .dump
        .as_deref()
        .filter(|_| run.outcome == Outcome::Ok)
    {
        if let Some(big) = launch
            .buffers
            .iter()
            .find(|buffer| buffer.bytes > options.max_memory)
        {
            return Err(Error(format!(
                "a buffer of {} bytes is too large to dump: raise --max-memory",
                big.bytes
            )));
        }
        dump(folder, &kernel, &mut run, &origins)
            .map_err(|error| Error(format!("{}: {error}", folder.display())))?;
    }
    let place = |note: &Note| {
        module
            .locator
            .place(&kernel, note.pos, &note.label, Role::Other)
    };
    let findings = run.faults.iter().map(|fault| {
        let mut finding = describe(&module, &kernel, &launch, fault, severity(fault));
        finding.notes.extend(history(fault));
        finding
    });
    Ok(RunReport {
        arch: program.target().into(),
        outcome: run.outcome.name(),
        cause: run.cause.as_ref().map(place),
        waiting: run.waiting.iter().map(place).collect(),
        findings: findings::merge(findings.collect()),
        output: run.output,
        steps: run.steps,
        kernel: name,
    })
}

fn launch(
    module: &Module,
    kernel: &Kernel,
    options: &RunOptions,
) -> std::result::Result<(Launch, Vec<Origin>), String> {
    if options.args.len() != kernel.params.len() {
        return Err(format!(
            "the kernel takes {} arguments, but --arg was given {} times",
            kernel.params.len(),
            options.args.len()
        ));
    }
    let mut reader = Reader {
        seed: options.seed,
        buffers: Vec::new(),
        origins: Vec::new(),
    };
    let declared = module.parameters(kernel);
    let mut params = vec![Vec::new(); declared.len()];
    // An alias may name a later parameter's buffer.
    let mut order: Vec<usize> = (0..declared.len()).collect();
    order.sort_by_key(|&index| options.args[index].contains("alias:"));
    for index in order {
        let Parameter {
            declaration,
            is_pointer,
            ..
        } = &declared[index];
        // An address may be declared as a number.
        let is_pointer =
            is_pointer.filter(|&is_pointer| is_pointer || !kernel.accesses_buffer(index as u16));
        params[index] = check_element(kernel, index, declaration, options)
            .and_then(|()| {
                reader.param(
                    &options.args[index],
                    index,
                    &kernel.params[index],
                    is_pointer,
                )
            })
            .map_err(|problem| format!("argument {index} (`{declaration}`): {problem}"))?;
    }
    let mut variables = Vec::new();
    for setting in &options.variables {
        let read = read_variable(setting, kernel, &mut reader);
        variables.push(read.map_err(|problem| format!("--set {setting}: {problem}"))?);
    }
    let cluster = options
        .cluster
        .or(kernel.required_cluster)
        .unwrap_or([1; 3]);
    let launch = Launch {
        is_cooperative: true,
        grid: options.grid,
        block: options.block,
        cluster,
        dynamic_shared: options.shared,
        params,
        buffers: reader.buffers,
        variables,
        outside: None,
    };
    launch.check(kernel)?;
    Ok((launch, reader.origins))
}

fn check_element(
    kernel: &Kernel,
    index: usize,
    declaration: &str,
    options: &RunOptions,
) -> std::result::Result<(), String> {
    let prefix = format!("{index}=");
    let given = options
        .elements
        .iter()
        .find_map(|element| element.strip_prefix(&prefix));
    // The symbol has the type with its aliases and template parameters resolved.
    let types = parameter_types(&kernel.symbol);
    let pointer = types.get(index).map_or(declaration, String::as_str);
    let pointee = pointer
        .split_once('*')
        .filter(|(_, rest)| !rest.contains('*'));
    match (given, pointee.and_then(|(element, _)| Element::of(element))) {
        (Some(given), Some(element)) if !element.fits(given) => Err(format!(
            "the array holds {given}, and the kernel reads it as {}: convert it, or view it as bytes",
            element.name
        )),
        _ => Ok(()),
    }
}

fn read_variable(
    setting: &str,
    kernel: &Kernel,
    reader: &mut Reader,
) -> std::result::Result<(String, Fill), String> {
    let (name, spec) = setting.split_once('=').ok_or("it is not NAME=SPEC")?;
    let is_settable = |object: &&Object| matches!(object.space, Space::Global | Space::Const);
    let all = || kernel.objects.iter().filter(is_settable);
    let Some(variable) = all().find(|object| object.name == name || demangle(&object.name) == name)
    else {
        let names: Vec<String> = all().map(|object| demangle(&object.name)).collect();
        let known = if names.is_empty() {
            "none".into()
        } else {
            names.join(", ")
        };
        return Err(format!(
            "the kernel uses no variable `{name}`; it uses {known}"
        ));
    };
    Ok((variable.name.clone(), reader.variable(spec, variable)?))
}

fn dump(folder: &Path, kernel: &Kernel, run: &mut Run, origins: &[Origin]) -> std::io::Result<()> {
    std::fs::create_dir_all(folder)?;
    for (index, origin) in origins.iter().enumerate() {
        match run.buffer(index) {
            Ok(bytes) => {
                std::fs::write(folder.join(&origin.stem).with_extension("bin"), &bytes)?;
                origin.array.iter().try_for_each(|array| {
                    std::fs::write(
                        folder.join(&origin.stem).with_extension("npy"),
                        array.encode(&bytes),
                    )
                })?;
            }
            Err(inst) => {
                let label = format!(
                    "{} is not modelled, and its result reaches {}, which is not dumped",
                    syncwise_sim::describe_opaque(kernel, inst),
                    origin.stem
                );
                (run.outcome, run.cause) = (
                    Outcome::Unsupported,
                    Some(Note {
                        pos: kernel.function[inst].pos,
                        label,
                    }),
                );
            }
        }
    }
    Ok(())
}
