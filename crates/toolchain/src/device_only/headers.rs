//! Stand-ins for headers that are not on this machine.

use std::path::{Component, Path};

const TORCH: &str = include_str!("torch.h");

/// How the names of the headers start, of libraries that only host code uses. No kernel tests their macros.
const HOST_LIBRARIES: &str = "Python.h pybind11/ nanobind/ numpy/ \
    nvtx3/ nvToolsExt cuda_profiler_api.h cudaProfiler.h cupti nvml.h nvrtc.h nvjpeg.h npp \
    cublas cudnn cufft cusolver cusparse curand.h cutensor nccl.h mpi.h omp.h \
    helper_cuda helper_functions.h helper_timer.h helper_string.h helper_image.h helper_gl.h \
    GL/ GLFW/ opencv2/ gtest/ gflags/ glog/ benchmark/ catch2/ spdlog/ windows.h conio.h";

pub(super) fn is_host_library(header: &str) -> bool {
    crate::torch::owns(header)
        || HOST_LIBRARIES
            .split_whitespace()
            .any(|start| header.starts_with(start))
}

/// Whether a stand-in of this name would lie inside its folder.
pub(super) fn stays_below(header: &str) -> bool {
    Path::new(header)
        .components()
        .all(|part| matches!(part, Component::Normal(_) | Component::CurDir))
}

/// Writes an empty header, or for PyTorch one with the types that kernels take.
pub(super) fn write_stand_in(folder: &Path, header: &str) -> std::io::Result<()> {
    if !stays_below(header) {
        return Err(std::io::Error::other("its name leads out of its folder"));
    }
    let path = folder.join(header);
    std::fs::create_dir_all(path.with_file_name(""))?;
    std::fs::write(
        path,
        if crate::torch::owns(header) {
            TORCH
        } else {
            ""
        },
    )
}
