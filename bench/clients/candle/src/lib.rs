//! candle's kernels through cudarc, against the CPU. `CANDLE_PTX` is a folder of their PTX, such as `reduce.ptx`.
#![cfg(test)]

use cudarc::cublas::{CudaBlas, Gemm, GemmConfig, sys::cublasOperation_t::CUBLAS_OP_N};
use cudarc::driver::{CudaContext, CudaFunction, CudaStream, LaunchConfig, PushKernelArg};
use cudarc::nvrtc::Ptx;
use std::sync::Arc;

type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error>>;

const ROWS: usize = 6;
const COLUMNS: usize = 200;
const COUNT: usize = ROWS * COLUMNS;
/// For the strides of a contiguous tensor.
const NULL: usize = 0;

fn load(file: &str, name: &str) -> Result<(Arc<CudaStream>, CudaFunction)> {
    let context = CudaContext::new(0)?;
    let path = format!("{}/{file}.ptx", std::env::var("CANDLE_PTX")?);
    let module = context.load_module(Ptx::from_file(path))?;
    Ok((context.new_stream()?, module.load_function(name)?))
}

fn input() -> Vec<f32> {
    (0..COUNT)
        .map(|i| (i * 37 % 1201) as f32 / 300.0 - 2.0)
        .collect()
}

fn by_rows(block_dim: (u32, u32, u32), shared_mem_bytes: u32) -> LaunchConfig {
    LaunchConfig {
        grid_dim: (ROWS as u32, 1, 1),
        block_dim,
        shared_mem_bytes,
    }
}

fn assert_close(got: &[f32], expected: impl Iterator<Item = f32>) {
    let expected: Vec<f32> = expected.collect();
    assert_eq!(got.len(), expected.len());
    for (got, expected) in got.iter().zip(expected) {
        assert!(
            (got - expected).abs() <= 1e-4 * (1.0 + expected.abs()),
            "{got} for {expected}"
        );
    }
}

#[test]
fn affine() -> Result {
    let (stream, function) = load("affine", "affine_f32")?;
    let (x, mut y) = (
        stream.clone_htod(&input())?,
        stream.alloc_zeros::<f32>(COUNT)?,
    );
    let mut launch = stream.launch_builder(&function);
    launch
        .arg(&COUNT)
        .arg(&1usize)
        .arg(&NULL)
        .arg(&x)
        .arg(&mut y)
        .arg(&3f32)
        .arg(&1f32);
    unsafe { launch.launch(LaunchConfig::for_num_elems(COUNT as u32)) }?;
    assert_close(
        &stream.clone_dtoh(&y)?,
        input().iter().map(|x| 3.0 * x + 1.0),
    );
    Ok(())
}

#[test]
fn unary() -> Result {
    let silu = |x: f32| x / (1.0 + (-x).exp());
    for (name, reference) in [
        ("uexp_f32", f32::exp as fn(f32) -> f32),
        ("utanh_f32", f32::tanh),
        ("usilu_f32", silu),
    ] {
        let (stream, function) = load("unary", name)?;
        let (x, mut y) = (
            stream.clone_htod(&input())?,
            stream.alloc_zeros::<f32>(COUNT)?,
        );
        let mut launch = stream.launch_builder(&function);
        launch
            .arg(&COUNT)
            .arg(&1usize)
            .arg(&NULL)
            .arg(&x)
            .arg(&mut y);
        unsafe { launch.launch(LaunchConfig::for_num_elems(COUNT as u32)) }?;
        assert_close(&stream.clone_dtoh(&y)?, input().into_iter().map(reference));
    }
    Ok(())
}

#[test]
fn softmax() -> Result {
    let (stream, function) = load("reduce", "softmax_f32")?;
    let (x, mut y) = (
        stream.clone_htod(&input())?,
        stream.alloc_zeros::<f32>(COUNT)?,
    );
    unsafe {
        stream
            .launch_builder(&function)
            .arg(&x)
            .arg(&mut y)
            .arg(&(COLUMNS as i32))
            .launch(by_rows((1, 32, 1), 0))
    }?;
    for (got, row) in stream
        .clone_dtoh(&y)?
        .chunks(COLUMNS)
        .zip(input().chunks(COLUMNS))
    {
        let sum: f32 = row.iter().map(|x| x.exp()).sum();
        assert_close(got, row.iter().map(|x| x.exp() / sum));
    }
    Ok(())
}

#[test]
fn rms_norm() -> Result {
    let (stream, function) = load("reduce", "rmsnorm_f32")?;
    let (x, mut y) = (
        stream.clone_htod(&input())?,
        stream.alloc_zeros::<f32>(COUNT)?,
    );
    let mut launch = stream.launch_builder(&function);
    launch
        .arg(&x)
        .arg(&mut y)
        .arg(&NULL)
        .arg(&(COLUMNS as i32))
        .arg(&1024i32)
        .arg(&0f32);
    unsafe { launch.launch(by_rows((1024, 1, 1), 0)) }?;
    for (got, row) in stream
        .clone_dtoh(&y)?
        .chunks(COLUMNS)
        .zip(input().chunks(COLUMNS))
    {
        let mean = row.iter().map(|x| x * x).sum::<f32>() / COLUMNS as f32;
        assert_close(got, row.iter().map(|x| x / mean.sqrt()));
    }
    Ok(())
}

#[test]
fn arg_sort() -> Result {
    let (stream, function) = load("sort", "asort_asc_f32")?;
    let (x, mut order) = (
        stream.clone_htod(&input())?,
        stream.alloc_zeros::<u32>(COUNT)?,
    );
    let mut launch = stream.launch_builder(&function);
    launch
        .arg(&x)
        .arg(&mut order)
        .arg(&(COLUMNS as i32))
        .arg(&256i32);
    unsafe { launch.launch(by_rows((256, 1, 1), 256 * 4)) }?;
    for (order, row) in stream
        .clone_dtoh(&order)?
        .chunks(COLUMNS)
        .zip(input().chunks(COLUMNS))
    {
        assert!(order.is_sorted_by(|&a, &b| row[a as usize] < row[b as usize]));
    }
    Ok(())
}

#[test]
fn matrix_product() -> Result {
    let stream = CudaContext::new(0)?.default_stream();
    let (a, ones) = (
        stream.clone_htod(&input())?,
        stream.clone_htod(&[1f32; ROWS])?,
    );
    let mut sums = stream.alloc_zeros::<f32>(COLUMNS)?;
    let (m, k, transa, transb) = (COLUMNS as i32, ROWS as i32, CUBLAS_OP_N, CUBLAS_OP_N);
    let shape = GemmConfig {
        transa,
        transb,
        m,
        n: 1,
        k,
        alpha: 1f32,
        lda: m,
        ldb: k,
        beta: 0f32,
        ldc: m,
    };
    unsafe { CudaBlas::new(stream.clone())?.gemm(shape, &a, &ones, &mut sums) }?;
    let expected = (0..COLUMNS).map(|column| input().iter().skip(column).step_by(COLUMNS).sum());
    assert_close(&stream.clone_dtoh(&sums)?, expected);
    Ok(())
}
