//! What goes into a run, and what comes out.

use crate::Device;
use crate::monitors::global::GlobalShadow;
use crate::{BlockIndex, Fault, Note, Outcome};
use std::sync::Arc;
use syncwise_ir::memory::BUFFER_BITS;
use syncwise_ir::{Kernel, Object, Space, Ty};

#[derive(Debug, Clone, PartialEq)]
pub struct Launch {
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub cluster: [u32; 3],
    pub dynamic_shared: u32,
    /// Without this there is no workspace for a grid's sync, which then traps.
    pub is_cooperative: bool,
    /// The bytes of each parameter. A pointer holds a [`buffer_address`].
    pub params: Vec<Vec<u8>>,
    pub buffers: Vec<Buffer>,
    /// What the host has put in `__device__` and `__constant__` variables, by symbol, in place of their initialisers.
    pub variables: Vec<(String, Fill)>,
    /// Global memory that the caller keeps. Pointers may then lead there too.
    pub outside: Option<crate::Outside>,
}

pub fn buffer_address(index: usize) -> u64 {
    (index as u64 + 1) << BUFFER_BITS
}

/// Only the pages that a kernel touches are ever made.
#[derive(Debug, Clone, PartialEq)]
pub struct Buffer {
    pub bytes: u64,
    pub fill: Fill,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Fill {
    Zeros,
    /// Element `i` is `start + i * step`.
    Steps {
        ty: Ty,
        start: f64,
        step: f64,
    },
    /// Uniform in `low..high`.
    Random {
        ty: Ty,
        low: f64,
        high: f64,
        seed: u64,
    },
    /// Element `i` is `i / length % period`: runs of equal values, which count up and start again.
    Runs {
        ty: Ty,
        length: u64,
        period: u64,
    },
    /// Pointer `i` points `i * step` bytes into a buffer of the launch.
    Pointers {
        buffer: usize,
        step: u64,
    },
    /// Zeros follow these bytes.
    Bytes(Arc<[u8]>),
}

pub(crate) fn unflatten(id: u64, extents: [u32; 3]) -> [u32; 3] {
    let [x, y, _] = extents.map(u64::from);
    [id % x, id / x % y, id / x / y].map(|index| index as u32)
}

/// SplitMix64's finaliser.
pub(crate) fn scramble(seed: u64, index: u64) -> u64 {
    let mixed = seed
        .wrapping_mul(0xd1b5_4a32_d192_ed03)
        .wrapping_add(index)
        .wrapping_add(1)
        .wrapping_mul(0x9e37_79b9_7f4a_7c15);
    let mixed = (mixed ^ mixed >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let mixed = (mixed ^ mixed >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
    mixed ^ mixed >> 31
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Model {
    /// Each thread has its own program counter: sm_70 and later.
    #[default]
    Volta,
    /// A warp has one program counter, and any lane arrives at a barrier for all of it.
    Pascal,
    /// As Pascal, with one barrier and no shuffles.
    Gt200,
    /// No hardware: each whole-block barrier waits only for the threads that can still reach it.
    Intended,
}

impl Model {
    pub(crate) fn is_lockstep(self) -> bool {
        matches!(self, Model::Pascal | Model::Gt200)
    }
}

#[derive(Debug, Clone, Copy)]
pub struct Options {
    pub model: Model,
    /// Chooses the order of warps and blocks. With 0 they go by number, and with an odd seed blocks start in reverse.
    pub seed: u64,
    /// A step is one IR instruction of one warp. A few kinds of instruction count as several.
    pub max_steps: u64,
    pub max_bytes: u64,
    pub threads: usize,
    /// Whether to fill [`Run::trace`].
    pub traces: bool,
    /// Whether to keep what [`Run::touches`] gives.
    pub keeps_footprint: bool,
    pub race_free: RaceFree,
}

/// The memory in which a launch need not be watched for races, as the caller knows that it has none or does not care.
///
/// All other faults are still found, and results and costs stay the same.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct RaceFree {
    pub shared: bool,
    pub global: bool,
}

impl Default for Options {
    fn default() -> Options {
        Options {
            model: Model::Volta,
            seed: 0,
            max_steps: 4_000_000_000,
            max_bytes: 8 << 30,
            threads: 1,
            traces: false,
            keeps_footprint: false,
            race_free: RaceFree::default(),
        }
    }
}

pub struct Run {
    pub outcome: Outcome,
    /// Why the run ended as it did, unless it ended well.
    pub cause: Option<Note>,
    /// After a hang, each place where threads wait.
    pub waiting: Vec<Note>,
    pub faults: Vec<Fault>,
    /// What `printf` wrote.
    pub output: String,
    pub steps: u64,
    pub divided_by_zero: bool,
    /// How much dynamic shared memory was touched.
    pub dynamic_shared: u32,
    /// For each block of the kernel, whether it is a branch's target that some thread took.
    pub taken: Vec<bool>,
    pub trace: Vec<crate::TraceEvent>,
    pub pipeline: crate::PipelineUse,
    pub(crate) device: Device,
    pub(crate) shadow: GlobalShadow,
}

impl Run {
    /// A buffer's final contents, or the instruction whose unmodelled result they depend on.
    pub fn buffer(&self, index: usize) -> Result<Vec<u8>, syncwise_ir::Value> {
        self.device.contents(buffer_address(index))
    }

    /// The same for one of the kernel's `__device__` or `__constant__` variables.
    pub fn variable(&self, variable: &Object) -> Result<Vec<u8>, syncwise_ir::Value> {
        if variable.space != Space::Const {
            return self.device.contents(variable.address);
        }
        let window = Space::Const.window();
        let constants = self.device.contents(window)?;
        Ok(constants[(variable.address - window) as usize..][..variable.bytes as usize].to_vec())
    }

    /// One past the last byte that was touched, rounded up to a page.
    pub fn extent(&self, index: usize) -> u64 {
        self.device.extent(buffer_address(index))
    }

    /// What the touched pages take with a shadow cell for each piece, however compactly the run kept those.
    pub fn bytes_used(&self) -> u64 {
        self.device.bytes_used() + self.shadow.nominal_bytes()
    }

    /// The bytes of global and constant memory that each instruction touched. Empty without [`Options::keeps_footprint`].
    pub fn touches(&self) -> Vec<crate::Touch> {
        self.shadow.touches()
    }

    /// The memory as the launch left it, for the next launch, or the instruction whose unmodelled result it holds.
    pub fn into_device(self) -> Result<Device, syncwise_ir::Value> {
        self.device.first_opaque().map_or(Ok(self.device), Err)
    }

    /// Whether both runs left the same bytes in their buffers.
    pub fn has_same_buffers(&self, other: &Run) -> bool {
        self.device.is_within(&other.device) && other.device.is_within(&self.device)
    }
}

/// Says why no GPU would launch the kernel with this block.
pub fn check_block(kernel: Option<&Kernel>, block: [u32; 3]) -> Result<(), String> {
    let ([x, y, z], threads) = (block, block.into_iter().fold(1, u32::saturating_mul));
    match kernel.map_or((None, None), |kernel| {
        (kernel.required_block, kernel.max_threads)
    }) {
        _ if threads == 0 || threads > 1024 || z > 64 => Err(format!(
            "no GPU accepts a block of {x},{y},{z}: it needs 1 to 1024 threads, and at most 64 in z"
        )),
        (Some(required @ [x, y, z]), _) if required != block => {
            Err(format!("the kernel requires a block of {x},{y},{z}"))
        }
        (_, Some(most)) if threads > most => Err(format!(
            "the kernel's launch bounds allow {most} threads, not {threads}"
        )),
        _ => Ok(()),
    }
}

impl Launch {
    /// A launch with no parameters, no clusters and no dynamic shared memory.
    pub fn new(grid: [u32; 3], block: [u32; 3]) -> Launch {
        Launch {
            grid,
            block,
            cluster: [1; 3],
            dynamic_shared: 0,
            is_cooperative: true,
            params: Vec::new(),
            buffers: Vec::new(),
            variables: Vec::new(),
            outside: None,
        }
    }

    /// Blocks are numbered cluster by cluster.
    pub fn block_index(&self, number: u32) -> BlockIndex {
        let size: u32 = self.cluster.iter().product();
        let clusters = [0, 1, 2].map(|axis| self.grid[axis] / self.cluster[axis]);
        let cluster = unflatten((number / size).into(), clusters);
        let within = unflatten((number % size).into(), self.cluster);
        BlockIndex {
            index: [0, 1, 2].map(|axis| cluster[axis] * self.cluster[axis] + within[axis]),
            grid: self.grid,
        }
    }

    /// Up to eight bytes of a parameter.
    pub(crate) fn parameter_word(&self, index: u16, offset: u32) -> u64 {
        let parameter = self.params.get(usize::from(index));
        let bytes = parameter
            .and_then(|bytes| bytes.get(offset as usize..))
            .unwrap_or_default();
        crate::memory::read_le(&bytes[..bytes.len().min(8)])
    }

    pub(crate) fn clusters(&self) -> u64 {
        let along = |axis: usize| u64::from(self.grid[axis] / self.cluster[axis]);
        along(0) * along(1) * along(2)
    }

    /// Says why no GPU would accept the launch.
    pub fn check(&self, kernel: &Kernel) -> Result<(), String> {
        check_block(Some(kernel), self.block)?;
        let [x, y, z] = self.grid;
        let is_tiled = self
            .grid
            .iter()
            .zip(self.cluster)
            .all(|(&blocks, step)| step > 0 && blocks % step == 0);
        if x.min(y).min(z) == 0 || x > i32::MAX as u32 || y.max(z) > 65535 {
            Err(format!(
                "no GPU accepts a grid of {x},{y},{z}: each extent is at least 1, and y and z at most 65535"
            ))
        } else if !is_tiled || self.cluster.into_iter().fold(1, u32::saturating_mul) > 16 {
            Err("a cluster has 1 to 16 blocks, and divides the grid along each axis".into())
        } else if let Some([x, y, z]) = kernel
            .required_cluster
            .filter(|&required| required != self.cluster)
        {
            Err(format!("the kernel requires a cluster of {x},{y},{z}"))
        } else if self.dynamic_shared > 1 << 20 {
            Err("no GPU has that much shared memory".into())
        } else if self
            .buffers
            .iter()
            .any(|buffer| buffer.bytes >= 1 << (BUFFER_BITS - 1))
        {
            Err("a buffer must be smaller than 512 GiB".into())
        } else {
            Ok(())
        }
    }
}
