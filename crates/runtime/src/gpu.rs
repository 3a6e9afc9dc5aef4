//! The simulated device: an H100's attributes, with the limits of the architecture that was asked for.

use rustc_hash::FxHashMap;

/// Number, name and value of each attribute, as an H100 gave them.
const H100: &str = include_str!("h100.tsv");
/// What this device lacks.
const ABSENT: &str = "PageableMemoryAccess PageableMemoryAccessUsesHostPageTables IpcEventSupport \
    MemoryPoolSupportedHandleTypes GPUDirectRDMASupported SparseCudaArraySupported DeferredMappingCudaArraySupported \
    TimelineSemaphoreInteropSupported";
/// The attributes that only the driver has, by number. This device has virtual memory (102), and none of the other features.
const DRIVER_ONLY: [(u32, u32); 10] = [
    (44, 0),
    (102, 1),
    (103, 0),
    (104, 0),
    (105, 0),
    (107, 0),
    (110, 0),
    (136, 0),
    (137, 0),
    (146, 0),
];
/// The PTX does not say how many registers a kernel needs. This many never limit occupancy.
pub const REGISTERS: u32 = 32;

/// By compute capability: a multiprocessor's KiB of shared memory, threads and blocks.
const LIMITS: [(u32, [u32; 3]); 12] = [
    (70, [96, 2048, 32]),
    (75, [64, 1024, 16]),
    (80, [164, 2048, 32]),
    (86, [100, 1536, 16]),
    (87, [164, 1536, 16]),
    (89, [100, 1536, 24]),
    (90, [228, 2048, 32]),
    (100, [228, 2048, 32]),
    (103, [228, 2048, 32]),
    (110, [228, 1536, 24]),
    (120, [100, 1536, 24]),
    (121, [100, 1536, 24]),
];

pub struct Gpu {
    /// Such as 90.
    pub(crate) capability: u32,
    names: FxHashMap<u32, &'static str>,
    values: FxHashMap<&'static str, u32>,
}

impl Gpu {
    pub(crate) const MEMORY: u64 = 80 << 30;

    /// For an architecture such as `sm_90a`.
    pub fn new(architecture: &str) -> Result<Gpu, String> {
        let digits = architecture.trim_matches(|letter: char| !letter.is_ascii_digit());
        let Some(&(capability, [shared, threads, blocks])) = LIMITS
            .iter()
            .find(|(known, _)| Ok(*known) == digits.parse())
        else {
            let known = LIMITS.map(|(known, _)| format!("sm_{known}"));
            return Err(format!("`{architecture}` is none of {}", known.join(", ")));
        };
        let mut gpu = Gpu {
            capability,
            names: FxHashMap::default(),
            values: FxHashMap::default(),
        };
        for line in H100.lines() {
            let [number, name, value] = line.split('\t').collect::<Vec<_>>()[..] else {
                continue;
            };
            gpu.names.insert(number.parse().unwrap_or(0), name);
            gpu.values
                .insert(name, value.parse::<i32>().unwrap_or(0) as u32);
        }
        let reserved = if capability >= 80 { 1024 } else { 0 };
        gpu.values
            .extend(ABSENT.split_whitespace().map(|name| (name, 0)));
        gpu.values.extend([
            ("ComputeCapabilityMajor", capability / 10),
            ("ComputeCapabilityMinor", capability % 10),
            ("MaxSharedMemoryPerMultiprocessor", shared << 10),
            ("MaxSharedMemoryPerBlockOptin", (shared << 10) - reserved),
            ("ReservedSharedMemoryPerBlock", reserved),
            ("MaxThreadsPerMultiProcessor", threads),
            ("MaxBlocksPerMultiprocessor", blocks),
            ("ClusterLaunch", (capability >= 90).into()),
        ]);
        Ok(gpu)
    }

    pub(crate) fn name(&self) -> String {
        format!("syncwise sm_{}", self.capability)
    }

    pub(crate) fn numbered(&self, number: u32) -> Option<u32> {
        let own = DRIVER_ONLY.iter().find(|(known, _)| *known == number);
        let named = self.names.get(&number).map(|name| self.values[name]);
        named.or(own.map(|&(_, value)| value))
    }

    /// By the name that follows `cudaDevAttr`.
    pub(crate) fn get(&self, name: &str) -> u32 {
        self.values[name]
    }

    pub(crate) fn multiprocessors(&self) -> u32 {
        self.get("MultiProcessorCount")
    }

    /// How many blocks one multiprocessor holds.
    pub(crate) fn occupancy(&self, threads: u32, shared: u64) -> u32 {
        const SHARED_UNIT: u64 = 128;
        if threads > self.get("MaxThreadsPerBlock")
            || shared > self.get("MaxSharedMemoryPerBlockOptin").into()
        {
            return 0;
        }
        let shared = (shared + u64::from(self.get("ReservedSharedMemoryPerBlock")))
            .next_multiple_of(SHARED_UNIT);
        let by_shared = u64::from(self.get("MaxSharedMemoryPerMultiprocessor")) / shared.max(1);
        let by_threads =
            self.get("MaxThreadsPerMultiProcessor") / threads.next_multiple_of(32).max(1);
        self.get("MaxBlocksPerMultiprocessor")
            .min(by_threads)
            .min(by_shared as u32)
    }

    /// A `cudaDeviceProp`.
    pub(crate) fn properties(&self, is_runtime_12: bool) -> Vec<u8> {
        const NAME_BYTES: usize = 256;
        let mut bytes = self.name().into_bytes();
        bytes.resize(NAME_BYTES, 0);
        bytes.extend(UUID);
        // The LUID and its mask are for Windows.
        bytes.extend([0; 16]);
        bytes.extend(Gpu::MEMORY.to_le_bytes());
        for field in PROPERTIES.split_whitespace() {
            if field.starts_with("12:") && !is_runtime_12 {
                continue;
            }
            let name = field.trim_start_matches("12:");
            let size = if name.ends_with(":8") { 8 } else { 4 };
            let value = self
                .values
                .get(name.trim_end_matches(":8"))
                .copied()
                .unwrap_or(0);
            bytes.resize(bytes.len().next_multiple_of(size), 0);
            bytes.extend(&u64::from(value).to_le_bytes()[..size]);
        }
        bytes.resize(if is_runtime_12 { 1032 } else { 1008 }, 0);
        bytes
    }
}

pub const UUID: [u8; 16] = *b"syncwise-sim-gpu";

/// The attribute behind each field, from `sharedMemPerBlock` on. `:8` marks a `size_t`, `12:` a field that CUDA 13
/// dropped, and `-` a field that is 0.
const PROPERTIES: &str = "
    MaxSharedMemoryPerBlock:8 MaxRegistersPerBlock WarpSize MaxPitch:8 MaxThreadsPerBlock
    MaxBlockDimX MaxBlockDimY MaxBlockDimZ MaxGridDimX MaxGridDimY MaxGridDimZ 12:ClockRate TotalConstantMemory:8
    ComputeCapabilityMajor ComputeCapabilityMinor TextureAlignment:8 TexturePitchAlignment:8 12:GpuOverlap
    MultiProcessorCount 12:KernelExecTimeout Integrated CanMapHostMemory 12:ComputeMode
    MaxTexture1DWidth MaxTexture1DMipmappedWidth 12:MaxTexture1DLinearWidth MaxTexture2DWidth MaxTexture2DHeight
    MaxTexture2DMipmappedWidth MaxTexture2DMipmappedHeight
    MaxTexture2DLinearWidth MaxTexture2DLinearHeight MaxTexture2DLinearPitch
    MaxTexture2DGatherWidth MaxTexture2DGatherHeight MaxTexture3DWidth MaxTexture3DHeight MaxTexture3DDepth
    MaxTexture3DWidthAlt MaxTexture3DHeightAlt MaxTexture3DDepthAlt MaxTextureCubemapWidth
    MaxTexture1DLayeredWidth MaxTexture1DLayeredLayers
    MaxTexture2DLayeredWidth MaxTexture2DLayeredHeight MaxTexture2DLayeredLayers
    MaxTextureCubemapLayeredWidth MaxTextureCubemapLayeredLayers
    MaxSurface1DWidth MaxSurface2DWidth MaxSurface2DHeight MaxSurface3DWidth MaxSurface3DHeight MaxSurface3DDepth
    MaxSurface1DLayeredWidth MaxSurface1DLayeredLayers
    MaxSurface2DLayeredWidth MaxSurface2DLayeredHeight MaxSurface2DLayeredLayers
    MaxSurfaceCubemapWidth MaxSurfaceCubemapLayeredWidth MaxSurfaceCubemapLayeredLayers SurfaceAlignment:8
    ConcurrentKernels EccEnabled PciBusId PciDeviceId PciDomainId TccDriver AsyncEngineCount UnifiedAddressing
    12:MemoryClockRate GlobalMemoryBusWidth L2CacheSize MaxPersistingL2CacheSize MaxThreadsPerMultiProcessor
    StreamPrioritiesSupported GlobalL1CacheSupported LocalL1CacheSupported MaxSharedMemoryPerMultiprocessor:8
    MaxRegistersPerMultiprocessor ManagedMemory IsMultiGpuBoard MultiGpuBoardGroupID HostNativeAtomicSupported
    12:SingleToDoublePrecisionPerfRatio PageableMemoryAccess ConcurrentManagedAccess ComputePreemptionSupported
    CanUseHostPointerForRegisteredMem CooperativeLaunch 12:- MaxSharedMemoryPerBlockOptin:8
    PageableMemoryAccessUsesHostPageTables DirectManagedMemAccessFromHost MaxBlocksPerMultiprocessor
    MaxAccessPolicyWindowSize ReservedSharedMemoryPerBlock:8 HostRegisterSupported SparseCudaArraySupported
    HostRegisterReadOnlySupported TimelineSemaphoreInteropSupported MemoryPoolsSupported - - - - - - ClusterLaunch";

#[test]
fn each_property_is_an_attribute() {
    let gpu = Gpu::new("sm_90").unwrap();
    for field in PROPERTIES.split_whitespace() {
        let name = field.trim_start_matches("12:").trim_end_matches(":8");
        assert!(name == "-" || gpu.values.contains_key(name), "{name}");
    }
}
