//! Device code. A module is read when something in it is first needed, and a kernel is prepared at its first launch.

use crate::call::Call;
use crate::error::*;
use crate::memory::{Allocation, Kind};
use rustc_hash::FxHashMap;
use self_cell::self_cell;
use std::ops::Range;
use std::sync::Arc;
use syncwise_ir::{Kernel, Program, Space};
use syncwise_sim::Executable;
use syncwise_toolchain::embedded_ptx;

const WRAPPER_MAGIC: u32 = 0x4662_43b1;
const FAT_MAGIC: u32 = 0xba55_ed50;
const FAT_HEADER: u64 = 16;
const ELF_MAGIC: &[u8] = b"\x7fELF";

self_cell!(
    struct Parsed {
        owner: String,
        #[not_covariant]
        dependent: Program,
    }
);

self_cell!(
    struct Compiled {
        owner: Kernel,
        #[covariant]
        dependent: Executable,
    }
);

pub struct Loaded {
    parsed: Parsed,
    /// A kernel sees a `__constant__` variable through a window of its own, which is filled from here.
    pub variables: FxHashMap<String, Range<u64>>,
}

impl Loaded {
    pub fn kernels(&self) -> Vec<String> {
        self.parsed
            .with_dependent(|_, program| program.kernels().into_iter().map(String::from).collect())
    }

    /// Such as 90.
    pub fn architecture(&self) -> u32 {
        let digits = |target: &str| {
            target
                .trim_matches(|letter: char| !letter.is_ascii_digit())
                .parse()
        };
        self.parsed
            .with_dependent(|_, program| digits(program.target()).unwrap_or(0))
    }
}

pub struct Prepared {
    pub module: Arc<Loaded>,
    compiled: Compiled,
    pub is_checked: bool,
    /// It has a fence, or a store that releases.
    pub publishes: bool,
}

impl Prepared {
    pub fn kernel(&self) -> &Kernel {
        self.compiled.borrow_owner()
    }

    pub fn executable(&self) -> &Executable<'_> {
        self.compiled.borrow_dependent()
    }

    pub fn ptx(&self) -> &str {
        self.module.parsed.borrow_owner()
    }

    /// Without dynamic shared memory.
    pub fn bytes_in(&self, space: Space) -> u64 {
        let objects = self.kernel().objects.iter();
        let placed = objects
            .filter(|object| object.space == space && object.address != 0 && !object.is_dynamic);
        placed.map(|object| object.bytes).sum()
    }
}

#[derive(Clone, Default)]
pub struct Module {
    /// Where its fat binary lies in the program, if nvcc's start-up code registered it.
    pub image: u64,
    /// The `__managed__` variables, which get their place when they are registered.
    pub managed: FxHashMap<String, u64>,
    pub loaded: Option<Arc<Loaded>>,
    /// The handles that were given out, by symbol.
    pub functions: FxHashMap<String, u64>,
}

#[derive(Clone, Default)]
pub struct Entry {
    pub module: u64,
    pub symbol: String,
    pub prepared: Option<Arc<Prepared>>,
    /// What `cudaFuncSetAttribute` has set.
    pub attributes: FxHashMap<u32, u32>,
}

/// What nvcc registers goes by its address in the host, so that a forked child can go on using it.
#[derive(Clone, Default)]
pub struct Modules {
    pub modules: FxHashMap<u64, Module>,
    pub functions: FxHashMap<u64, Entry>,
    /// The module and symbol of each variable.
    pub variables: FxHashMap<u64, (u64, String)>,
}

impl Modules {
    /// Where each `__managed__` variable lies.
    pub fn managed(&self) -> impl Iterator<Item = u64> {
        self.modules
            .values()
            .flat_map(|module| module.managed.values().copied())
    }

    /// As they were before anything ran.
    pub fn as_registered(&self) -> Modules {
        let mut fresh = self.clone();
        fresh.modules.retain(|_, module| module.image != 0);
        fresh
            .modules
            .values_mut()
            .for_each(|module| module.loaded = None);
        fresh
            .functions
            .retain(|_, entry| fresh.modules.contains_key(&entry.module));
        for entry in fresh.functions.values_mut() {
            (entry.prepared, entry.attributes) = Default::default();
        }
        fresh
    }
}

fn lacks_ptx<T>(what: &str) -> Result<T> {
    Err(Failure::Unsupported(format!(
        "{what} has machine code but no PTX. Build it with `-arch=sm_90` or `-gencode arch=compute_90,code=compute_90`, \
         and without `-rdc`. In CMake, set CMAKE_CUDA_ARCHITECTURES to `90-virtual`"
    )))
}

impl Call<'_> {
    /// PTX, a fat binary, or nvcc's wrapper of one, from the program's memory.
    pub fn image_at(&self, address: u64) -> Result<Vec<u8>> {
        let guest = self.guest();
        match guest.int(address)? {
            WRAPPER_MAGIC => self.image_at(guest.words::<2>(address)?[1]),
            FAT_MAGIC => guest.bytes(
                address,
                guest.words::<2>(address)?[1].saturating_add(FAT_HEADER),
            ),
            _ => guest.text(address),
        }
    }

    /// Of a fat binary, the PTX for the latest architecture that the device can run.
    fn ptx_of(&self, image: Vec<u8>) -> Result<Vec<u8>> {
        if image.starts_with(ELF_MAGIC) {
            return lacks_ptx("a module that the program loads");
        } else if !image.starts_with(&FAT_MAGIC.to_le_bytes()) {
            return Ok(image);
        }
        let Ok(all) = embedded_ptx(&image) else {
            return lacks_ptx("the program");
        };
        let fitting = all
            .iter()
            .filter(|module| module.architecture <= self.gpu().capability);
        let chosen = fitting
            .max_by_key(|module| module.architecture)
            .unwrap_or(&all[0]);
        Ok(chosen
            .unpack(&image[chosen.stored.clone()])
            .map_err(|_| INVALID_IMAGE)?)
    }

    pub fn load(
        &mut self,
        image: Vec<u8>,
        managed: &FxHashMap<String, u64>,
    ) -> Result<Arc<Loaded>> {
        let ptx = String::from_utf8_lossy(&self.ptx_of(image)?)
            .trim_end_matches('\0')
            .to_string();
        require(ptx.contains(".version"), INVALID_IMAGE)?;
        let mut parsed = Parsed::try_new(ptx, |ptx| {
            syncwise_ptx::parse(ptx).map(Program::new).map_err(|error| {
                Failure::Unsupported(format!("the program's PTX cannot be read: {error}"))
            })
        })?;
        let memory = self.process.memory_mut();
        let mut variables = FxHashMap::default();
        let objects = parsed.with_dependent_mut(|_, program| {
            program.place_variables(|name, bytes| {
                let range = match managed.get(name) {
                    Some(&start) => start..start + bytes,
                    None => {
                        let range = memory.find_room(bytes.max(1)).ok()?;
                        memory.insert(Allocation::new(range.clone(), Kind::Variable));
                        range
                    }
                };
                let start = range.start;
                variables.insert(name.to_string(), range);
                Some(start)
            })
        });
        for object in objects.ok_or(OUT_OF_MEMORY)? {
            if let Some(range) = variables.get(&object.name) {
                memory.write(range.start, &object.init)?;
            }
        }
        let loaded = Loaded { parsed, variables };
        let (needed, capability) = (loaded.architecture(), self.gpu().capability);
        if needed > capability {
            return Err(Failure::Unsupported(format!(
                "the program's PTX is for sm_{needed}, and the device is sm_{capability}: give `--arch sm_{needed}`"
            )));
        }
        Ok(Arc::new(loaded))
    }

    pub fn loaded(&mut self, handle: u64) -> Result<Arc<Loaded>> {
        let module = self
            .process
            .modules
            .modules
            .get(&handle)
            .ok_or(INVALID_HANDLE)?;
        if let Some(loaded) = &module.loaded {
            return Ok(loaded.clone());
        }
        let (image, managed) = (self.image_at(module.image)?, module.managed.clone());
        let loaded = self.load(image, &managed)?;
        self.process
            .modules
            .modules
            .entry(handle)
            .or_default()
            .loaded = Some(loaded.clone());
        Ok(loaded)
    }

    pub fn entry(&mut self, function: u64) -> Result<&mut Entry> {
        let unknown = if function == 0 {
            INVALID_FUNCTION
        } else {
            INVALID_HANDLE
        };
        Ok(self
            .process
            .modules
            .functions
            .get_mut(&function)
            .ok_or(unknown)?)
    }

    pub fn prepared(&mut self, function: u64) -> Result<Arc<Prepared>> {
        let entry = self.entry(function)?;
        if let Some(prepared) = &entry.prepared {
            return Ok(prepared.clone());
        }
        let (symbol, module) = (entry.symbol.clone(), entry.module);
        let module = self.loaded(module)?;
        let built = module
            .parsed
            .with_dependent(|_, program| program.build(&symbol));
        let kernel = built
            .map_err(|error| Failure::Unsupported(format!("`{symbol}` cannot be run: {error}")))?;
        let compiled = Compiled::new(kernel, |kernel| Executable::new(kernel));
        let prepared = Arc::new(Prepared {
            module,
            is_checked: self.shared.listener.checks(&symbol),
            publishes: compiled.borrow_dependent().can_publish(),
            compiled,
        });
        self.entry(function)?.prepared = Some(prepared.clone());
        Ok(prepared)
    }

    /// The device's copy of a variable that the host names by its own.
    pub fn symbol(&mut self, address: u64) -> Result<Range<u64>> {
        if let Some(managed) = self
            .process
            .memory
            .at(address)
            .filter(|found| found.kind == Kind::Managed)
        {
            return Ok(address..managed.range.end);
        }
        let known = self.process.modules.variables.get(&address).cloned();
        let (module, name) = known.ok_or(INVALID_SYMBOL)?;
        Ok(self
            .loaded(module)?
            .variables
            .get(&name)
            .cloned()
            .ok_or(INVALID_SYMBOL)?)
    }
}
