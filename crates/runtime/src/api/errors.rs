//! The last error, and the names of errors.

use super::Table;
use crate::call::Call;
use crate::error::*;

pub const CALLS: Table = &[
    ("~cudaPeekAtLastError", peek),
    ("~cudaGetLastError", |call| {
        peek(call).map(|()| call.thread.last_error = SUCCESS)
    }),
    ("~cudaGetErrorName", |call| return_text(call, 0)),
    ("~cudaGetErrorString", |call| return_text(call, 2)),
    ("~cuGetErrorName", |call| put_text(call, 1)),
    ("~cuGetErrorString", |call| put_text(call, 2)),
];

fn peek(call: &mut Call) -> Result {
    call.result = Some(call.thread.last_error.0.into());
    Ok(())
}

fn return_text(call: &mut Call, column: usize) -> Result {
    let [code] = call.arguments();
    let text = Code(code as u32)
        .names()
        .map_or("unrecognized error code", |names| names[column]);
    call.result = Some(call.constant(text.as_bytes())?);
    Ok(())
}

fn put_text(call: &mut Call, column: usize) -> Result {
    let [code, out] = call.arguments();
    let Some(names) = Code(code as u32)
        .names()
        .filter(|[_, driver, _]| !driver.is_empty())
    else {
        return call.put(out, 0).and(Err(INVALID_VALUE.into()));
    };
    let address = call.constant(names[column].as_bytes())?;
    call.put(out, address)
}
