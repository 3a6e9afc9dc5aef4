//! How a call fails.

/// A status of the runtime or the driver, which number theirs alike.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Code(pub u32);

#[derive(Debug)]
pub enum Failure {
    Code(Code),
    /// The program cannot be run any further, for this reason.
    Unsupported(String),
    /// A kernel hangs, or cannot be run to its end. The listener has been told.
    Stuck(syncwise_sim::Outcome),
    /// The program has ended.
    Gone,
}

pub type Result<T = ()> = std::result::Result<T, Failure>;

impl From<Code> for Failure {
    fn from(code: Code) -> Failure {
        Failure::Code(code)
    }
}

pub fn require(condition: bool, code: Code) -> Result {
    if condition { Ok(()) } else { Err(code.into()) }
}

pub fn unsupported<T>(what: impl std::fmt::Display) -> Result<T> {
    Err(Failure::Unsupported(format!("{what} is not implemented")))
}

macro_rules! codes {
    ($($constant:ident $number:literal $runtime:literal $driver:literal $text:literal)*) => {
        $(pub const $constant: Code = Code($number);)*
        /// The runtime's name, the driver's, and the message that programs print and compare.
        const NAMES: &[(Code, [&str; 3])] = &[$(($constant, [$runtime, $driver, $text]),)*];
    };
}

codes! {
    SUCCESS 0 "cudaSuccess" "CUDA_SUCCESS" "no error"
    INVALID_VALUE 1 "cudaErrorInvalidValue" "CUDA_ERROR_INVALID_VALUE" "invalid argument"
    OUT_OF_MEMORY 2 "cudaErrorMemoryAllocation" "CUDA_ERROR_OUT_OF_MEMORY" "out of memory"
    NOT_INITIALIZED 3 "cudaErrorInitializationError" "CUDA_ERROR_NOT_INITIALIZED" "initialization error"
    INVALID_CONFIGURATION 9 "cudaErrorInvalidConfiguration" "" "invalid configuration argument"
    INVALID_PITCH 12 "cudaErrorInvalidPitchValue" "" "invalid pitch argument"
    INVALID_SYMBOL 13 "cudaErrorInvalidSymbol" "" "invalid device symbol"
    INVALID_DIRECTION 21 "cudaErrorInvalidMemcpyDirection" "" "invalid copy direction for memcpy"
    UNAVAILABLE 46 "cudaErrorDevicesUnavailable" "CUDA_ERROR_DEVICE_UNAVAILABLE" "CUDA-capable device(s) is/are busy or unavailable"
    INVALID_FUNCTION 98 "cudaErrorInvalidDeviceFunction" "" "invalid device function"
    NO_DEVICE 100 "cudaErrorNoDevice" "CUDA_ERROR_NO_DEVICE" "no CUDA-capable device is detected"
    INVALID_DEVICE 101 "cudaErrorInvalidDevice" "CUDA_ERROR_INVALID_DEVICE" "invalid device ordinal"
    INVALID_IMAGE 200 "cudaErrorInvalidKernelImage" "CUDA_ERROR_INVALID_IMAGE" "device kernel image is invalid"
    INVALID_CONTEXT 201 "cudaErrorDeviceUninitialized" "CUDA_ERROR_INVALID_CONTEXT" "invalid device context"
    UNSUPPORTED_LIMIT 215 "cudaErrorUnsupportedLimit" "CUDA_ERROR_UNSUPPORTED_LIMIT" "limit is not supported on this architecture"
    INVALID_PTX 218 "cudaErrorInvalidPtx" "CUDA_ERROR_INVALID_PTX" "a PTX JIT compilation failed"
    FILE_NOT_FOUND 301 "cudaErrorFileNotFound" "CUDA_ERROR_FILE_NOT_FOUND" "file not found"
    INVALID_HANDLE 400 "cudaErrorInvalidResourceHandle" "CUDA_ERROR_INVALID_HANDLE" "invalid resource handle"
    ILLEGAL_STATE 401 "cudaErrorIllegalState" "CUDA_ERROR_ILLEGAL_STATE" "the operation cannot be performed in the present state"
    NOT_FOUND 500 "cudaErrorSymbolNotFound" "CUDA_ERROR_NOT_FOUND" "named symbol not found"
    NOT_READY 600 "cudaErrorNotReady" "CUDA_ERROR_NOT_READY" "device not ready"
    ILLEGAL_ADDRESS 700 "cudaErrorIllegalAddress" "CUDA_ERROR_ILLEGAL_ADDRESS" "an illegal memory access was encountered"
    OUT_OF_RESOURCES 701 "cudaErrorLaunchOutOfResources" "CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES" "too many resources requested for launch"
    ASSERT 710 "cudaErrorAssert" "CUDA_ERROR_ASSERT" "device-side assert triggered"
    ALREADY_REGISTERED 712 "cudaErrorHostMemoryAlreadyRegistered" "CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED" "part or all of the requested memory range is already mapped"
    NOT_REGISTERED 713 "cudaErrorHostMemoryNotRegistered" "CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED" "pointer does not correspond to a registered memory region"
    ILLEGAL_INSTRUCTION 715 "cudaErrorIllegalInstruction" "CUDA_ERROR_ILLEGAL_INSTRUCTION" "an illegal instruction was encountered"
    MISALIGNED_ADDRESS 716 "cudaErrorMisalignedAddress" "CUDA_ERROR_MISALIGNED_ADDRESS" "misaligned address"
    LAUNCH_FAILED 719 "cudaErrorLaunchFailure" "CUDA_ERROR_LAUNCH_FAILED" "unspecified launch failure"
    COOPERATIVE_TOO_LARGE 720 "cudaErrorCooperativeLaunchTooLarge" "CUDA_ERROR_COOPERATIVE_LAUNCH_TOO_LARGE" "too many blocks in cooperative launch"
    NOT_PERMITTED 800 "cudaErrorNotPermitted" "CUDA_ERROR_NOT_PERMITTED" "operation not permitted"
    NOT_SUPPORTED 801 "cudaErrorNotSupported" "CUDA_ERROR_NOT_SUPPORTED" "operation not supported"
    CAPTURE_UNSUPPORTED 900 "cudaErrorStreamCaptureUnsupported" "CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED" "operation not permitted when stream is capturing"
    CAPTURE_INVALIDATED 901 "cudaErrorStreamCaptureInvalidated" "CUDA_ERROR_STREAM_CAPTURE_INVALIDATED" "operation failed due to a previous error during capture"
    CAPTURE_MERGE 902 "cudaErrorStreamCaptureMerge" "CUDA_ERROR_STREAM_CAPTURE_MERGE" "operation would result in a merge of separate capture sequences"
    CAPTURE_UNMATCHED 903 "cudaErrorStreamCaptureUnmatched" "CUDA_ERROR_STREAM_CAPTURE_UNMATCHED" "capture was not ended in the same stream as it began"
    CAPTURE_UNJOINED 904 "cudaErrorStreamCaptureUnjoined" "CUDA_ERROR_STREAM_CAPTURE_UNJOINED" "capturing stream has unjoined work"
    CAPTURE_ISOLATION 905 "cudaErrorStreamCaptureIsolation" "CUDA_ERROR_STREAM_CAPTURE_ISOLATION" "dependency created on uncaptured work in another stream"
    CAPTURE_IMPLICIT 906 "cudaErrorStreamCaptureImplicit" "CUDA_ERROR_STREAM_CAPTURE_IMPLICIT" "operation would make the legacy stream depend on a capturing blocking stream"
    CAPTURED_EVENT 907 "cudaErrorCapturedEvent" "CUDA_ERROR_CAPTURED_EVENT" "operation not permitted on an event last recorded in a capturing stream"
    UPDATE_FAILED 910 "cudaErrorGraphExecUpdateFailure" "CUDA_ERROR_GRAPH_EXEC_UPDATE_FAILURE" "the graph update was not performed because it included changes which violated constraints specific to instantiated graph update"
    INVALID_CLUSTER_SIZE 912 "cudaErrorInvalidClusterSize" "CUDA_ERROR_INVALID_CLUSTER_SIZE" "a kernel launch error has occurred due to cluster misconfiguration"
    UNKNOWN 999 "cudaErrorUnknown" "CUDA_ERROR_UNKNOWN" "unknown error"
}

impl Code {
    pub fn names(self) -> Option<[&'static str; 3]> {
        NAMES
            .iter()
            .find(|(code, _)| *code == self)
            .map(|(_, names)| *names)
    }

    /// The driver lacks the runtime's finer complaints about arguments.
    pub fn for_driver(self) -> Code {
        match self {
            INVALID_CONFIGURATION | INVALID_PITCH | INVALID_DIRECTION => INVALID_VALUE,
            INVALID_FUNCTION => INVALID_HANDLE,
            other => other,
        }
    }
}
