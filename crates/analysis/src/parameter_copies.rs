//! A struct parameter that the kernel indexes is first copied to the stack. There it shares one frame with variables that
//! differ between threads, though an index into the copy stays inside the copy.

use syncwise_ir::{Alu, Block, IntOp, Kernel, ObjectId, Op, Value};

/// How many sums an address is followed through.
const MAX_DEPTH: u32 = 4;

/// The object that an address is derived from, and the sum of the constants that are added to it.
fn constant_part(kernel: &Kernel, address: Value, depth: u32) -> Option<(ObjectId, u64)> {
    let function = &kernel.function;
    if let Op::Address(object) = function[address].op {
        return Some((object, 0));
    }
    let (Alu::Int(IntOp::Add, _), &[left, right]) = function.alu(address)? else {
        return None;
    };
    [[left, right], [right, left]]
        .into_iter()
        .find_map(|[base, added]| {
            let (object, offset) = constant_part(kernel, base, depth.checked_sub(1)?)?;
            Some((
                object,
                offset.wrapping_add(function.constant(added).unwrap_or(0)),
            ))
        })
}

/// Whether a load indexes a copy of a parameter that nothing changes. `writers` may write what it reads.
pub(crate) fn reads_copied_parameter(kernel: &Kernel, load: Value, writers: &[Value]) -> bool {
    copied_parameter(kernel, load, writers).is_some()
}

fn copied_parameter(kernel: &Kernel, load: Value, writers: &[Value]) -> Option<u16> {
    let function = &kernel.function;
    let (frame, start) = constant_part(kernel, function[load].args[0], MAX_DEPTH)?;
    let (mut copied, mut others) = (0, Vec::new());
    let mut parameter = None;
    for &writer in writers {
        let inst = &function[writer];
        let Op::Store(access) = inst.op else {
            return None;
        };
        let (object, place) = constant_part(kernel, inst.args[0], MAX_DEPTH)?;
        let is_next = object == frame
            && kernel.pointers.of(inst.args[0]).offset.single()
                == Some(start.wrapping_add(copied) as i64)
            && inst.block == Block::ENTRY
            && writer < load;
        match function[inst.args[1]].op {
            Op::Param { index, offset }
                if is_next
                    && u64::from(offset) == copied
                    && *parameter.get_or_insert(index) == index =>
            {
                copied += u64::from(access.bytes)
            }
            _ => others.push(place..place.saturating_add(access.bytes.into())),
        }
    }
    let is_whole = copied == kernel.params[usize::from(parameter?)].bytes.into();
    let is_apart = |other: &std::ops::Range<u64>| {
        other.end <= start || start.saturating_add(copied) <= other.start
    };
    (is_whole && others.iter().all(is_apart)).then_some(parameter?)
}
