//! cuBLAS's real matrix products, and what a program needs around them.

use super::copies::{TO_DEVICE, TO_HOST};
use super::{Table, accept};
use crate::call::Call;
use crate::error::*;
use crate::work::{Element, Gemm, Matrix, Region, Scalar, Stack, Transfer, Work};
use std::sync::Arc;
use syncwise_ir::Ty;

#[derive(Default, Clone, Copy)]
pub struct Blas {
    stream: u64,
    /// 1 if `alpha` and `beta` lie on the device.
    pointer_mode: u32,
    math_mode: u32,
}

pub const CALLS: Table = &[
    ("cublasCreate_v2", |call| {
        let handle = call.put_handle(call.arguments::<1>()[0])?;
        call.process.blas.insert(handle, Blas::default());
        Ok(())
    }),
    ("cublasDestroy_v2", |call| {
        let [handle] = call.arguments();
        call.process.blas.remove(&handle).ok_or(NOT_INITIALIZED)?;
        // It frees its workspace, which waits for the device.
        call.wait_for(None)
    }),
    ("cublasSetStream_v2", |call| {
        set(call, |blas, stream| blas.stream = stream)
    }),
    ("cublasSetPointerMode_v2", |call| {
        set(call, |blas, mode| blas.pointer_mode = mode as u32)
    }),
    ("cublasSetMathMode", |call| {
        set(call, |blas, mode| blas.math_mode = mode as u32)
    }),
    ("cublasSetWorkspace_v2 cublasSetAtomicsMode", |call| {
        set(call, |_, _| ())
    }),
    ("cublasGetStream_v2", |call| {
        call.put(call.arguments::<2>()[1], state(call)?.stream)
    }),
    ("cublasGetPointerMode_v2", |call| {
        call.put_int(call.arguments::<2>()[1], state(call)?.pointer_mode)
    }),
    ("cublasGetMathMode", |call| {
        call.put_int(call.arguments::<2>()[1], state(call)?.math_mode)
    }),
    ("cublasGetVersion_v2", |call| {
        call.put_int(call.arguments::<2>()[1], 130000)
    }),
    ("~cublasLoggerConfigure", accept),
    ("~cublasGetStatusName ~cublasGetStatusString", name_status),
    ("cublasSetVector cublasSetVectorAsync", |call| {
        copy_vector(call, TO_DEVICE)
    }),
    ("cublasGetVector cublasGetVectorAsync", |call| {
        copy_vector(call, TO_HOST)
    }),
    ("cublasSetMatrix cublasSetMatrixAsync", |call| {
        copy_matrix(call, TO_DEVICE)
    }),
    ("cublasGetMatrix cublasGetMatrixAsync", |call| {
        copy_matrix(call, TO_HOST)
    }),
    (
        "cublasHgemm cublasHgemmBatched cublasHgemmStridedBatched",
        |call| gemm(call, Some(Ty::F16)),
    ),
    (
        "cublasSgemm_v2 cublasSgemmBatched cublasSgemmStridedBatched cublasSgemmEx",
        |call| gemm(call, Some(Ty::F32)),
    ),
    (
        "cublasDgemm_v2 cublasDgemmBatched cublasDgemmStridedBatched",
        |call| gemm(call, Some(Ty::F64)),
    ),
    (
        "cublasGemmEx cublasGemmBatchedEx cublasGemmStridedBatchedEx",
        |call| gemm(call, None),
    ),
];

const STATUSES: [(u32, Code, &str); 6] = [
    (0, SUCCESS, "CUBLAS_STATUS_SUCCESS"),
    (1, NOT_INITIALIZED, "CUBLAS_STATUS_NOT_INITIALIZED"),
    (3, OUT_OF_MEMORY, "CUBLAS_STATUS_ALLOC_FAILED"),
    (7, INVALID_VALUE, "CUBLAS_STATUS_INVALID_VALUE"),
    (15, NOT_SUPPORTED, "CUBLAS_STATUS_NOT_SUPPORTED"),
    (13, LAUNCH_FAILED, "CUBLAS_STATUS_EXECUTION_FAILED"),
];

pub fn status(code: Code) -> u32 {
    let [.., otherwise] = &STATUSES;
    STATUSES
        .iter()
        .find(|(_, known, _)| *known == code)
        .unwrap_or(otherwise)
        .0
}

fn name_status(call: &mut Call) -> Result {
    let [number] = call.arguments();
    let known = STATUSES.iter().find(|(known, ..)| *known == number as u32);
    call.result = Some(call.constant(known.map_or("<unknown>", |(.., name)| name).as_bytes())?);
    Ok(())
}

fn state(call: &Call) -> Result<Blas> {
    Ok(*call
        .process
        .blas
        .get(&call.arguments::<1>()[0])
        .ok_or(NOT_INITIALIZED)?)
}

fn set(call: &mut Call, change: fn(&mut Blas, u64)) -> Result {
    let [handle, value] = call.arguments();
    change(
        call.process.blas.get_mut(&handle).ok_or(NOT_INITIALIZED)?,
        value,
    );
    Ok(())
}

/// An `int` that may not be negative.
fn count(word: u64) -> Result<u64> {
    Ok(u64::try_from(word as i32).map_err(|_| INVALID_VALUE)?)
}

fn copy_vector(call: &mut Call, direction: u64) -> Result {
    let [length, size, from, from_step, to, to_step, stream] = call.arguments();
    copy_columns(
        call,
        [1, length, size, from, from_step, to, to_step, stream],
        direction,
    )
}

fn copy_matrix(call: &mut Call, direction: u64) -> Result {
    copy_columns(call, call.arguments(), direction)
}

fn copy_columns(call: &mut Call, arguments: [u64; 8], direction: u64) -> Result {
    let [
        rows,
        columns,
        size,
        from,
        from_leading,
        to,
        to_leading,
        stream,
    ] = arguments;
    let (width, columns, size) = (count(rows)? * count(size)?, count(columns)?, count(size)?);
    let (from_pitch, to_pitch) = (count(from_leading)? * size, count(to_leading)? * size);
    let transfer = match [from_pitch, to_pitch] == [width; 2] {
        true => Transfer::line(to, from, width.saturating_mul(columns)),
        false => Transfer {
            to: Region::plane(to, to_pitch, [width, columns]),
            from: Region::plane(from, from_pitch, [width, columns]),
        },
    };
    super::copies::copy(call, transfer, direction, stream)
}

fn data_type(number: u64) -> Result<Ty> {
    Ok(match number as u32 {
        0 => Ty::F32,
        1 => Ty::F64,
        2 => Ty::F16,
        3 => Ty::S8,
        10 => Ty::S32,
        14 => Ty::Bf16,
        other => return unsupported(format_args!("a matrix product of `cudaDataType` {other}")),
    })
}

/// The type of `alpha` and `beta`, from a `cublasComputeType_t`.
fn scale_type(number: u64) -> Result<Ty> {
    Ok(match number as u32 {
        64 | 65 => Ty::F16,
        68 | 69 | 74 | 75 | 77 | 78 => Ty::F32,
        70 | 71 | 79 => Ty::F64,
        72 | 73 => Ty::S32,
        _ => return data_type(number),
    })
}

/// The variants differ in what follows each matrix's address: `Ex` adds a type, and `Strided` a stride.
fn gemm(call: &mut Call, fixed: Option<Ty>) -> Result {
    let (name, blas) = (call.function.name, state(call)?);
    let [_, transposes_a, transposes_b, m, n, k, alpha, rest @ ..] = call.arguments::<23>();
    let (m, n, k) = (count(m)?, count(n)?, count(k)?);
    let mut rest = rest.into_iter();
    let mut next = || rest.next().unwrap_or(0);
    let matrix = |next: &mut dyn FnMut() -> u64,
                  operation: u64,
                  [rows, columns]: [u64; 2]|
     -> Result<Matrix> {
        let (address, is_transposed) = (next(), operation as u32 != 0);
        let element = match fixed {
            Some(ty) if !name.ends_with("Ex") => Element(ty),
            _ => Element(data_type(next())?),
        };
        let (leading, [rows, columns]) = (
            count(next())?,
            if is_transposed {
                [columns, rows]
            } else {
                [rows, columns]
            },
        );
        require(
            operation as u32 <= 2 && leading >= rows.max(1),
            INVALID_VALUE,
        )?;
        let stack = match (name.contains("Strided"), name.contains("Batched")) {
            (true, _) => Stack::Strided(address, next()),
            (false, true) => Stack::Listed(address),
            (false, false) => Stack::Strided(address, 0),
        };
        Ok(Matrix {
            stack,
            element,
            leading,
            rows,
            columns,
            is_transposed,
        })
    };
    let (a, b) = (
        matrix(&mut next, transposes_a, [m, k])?,
        matrix(&mut next, transposes_b, [k, n])?,
    );
    let (beta, c) = (next(), matrix(&mut next, 0, [m, n])?);
    let batch = if name.contains("Batched") {
        count(next())?
    } else {
        1
    };
    let scale = Element(fixed.map_or_else(|| scale_type(next()), Ok)?);
    if m == 0 || n == 0 {
        return Ok(());
    }
    let scalar = |address: u64| -> Result<Scalar> {
        Ok(match blas.pointer_mode {
            0 => Scalar::Known(scale.decode(&call.guest().bytes(address, scale.bytes())?)),
            _ => Scalar::OnDevice(address, scale),
        })
    };
    let (alpha, beta) = (scalar(alpha)?, scalar(beta)?);
    call.submit(
        blas.stream,
        Work::Gemm(Arc::new(Gemm {
            a,
            b,
            c,
            alpha,
            beta,
            batch,
        })),
    )
}
