//! A thread's local memory. The two versions lay it out differently, so it is never compared, only what is printed from it.

use crate::objects::object_at;
use syncwise_ir::Kernel;

/// The simulator allows no more.
const MAX_BYTES: usize = 1 << 24;

#[derive(Default)]
pub(crate) struct Stack(Vec<u8>);

/// A little-endian number. Bytes past the end count as zeros.
pub(crate) fn read(bytes: &[u8], offset: usize, size: u8) -> u64 {
    let part = bytes
        .get(offset..)
        .unwrap_or_default()
        .iter()
        .take(size.into());
    part.rev()
        .fold(0, |value, &byte| value << 8 | u64::from(byte))
}

/// The sizes of the arguments that a format asks for.
fn argument_sizes(format: &[u8]) -> Vec<u8> {
    let (mut sizes, mut letters) = (Vec::new(), format.iter().take_while(|&&letter| letter != 0));
    while letters.any(|&letter| letter == b'%') {
        let mut is_long = false;
        for letter in letters.by_ref() {
            match letter {
                b'*' => sizes.push(4),
                b'l' | b'z' | b'j' | b't' => is_long = true,
                b'-' | b'+' | b' ' | b'#' | b'.' | b'h' | b'0'..=b'9' => {}
                b'%' => break,
                kind => {
                    sizes.push(if b"diuxXoc".contains(kind) && !is_long {
                        4
                    } else {
                        8
                    });
                    break;
                }
            }
        }
    }
    sizes
}

impl Stack {
    pub fn load(&self, address: u64, bytes: u8) -> u64 {
        read(&self.0, address as u32 as usize, bytes)
    }

    pub fn store(&mut self, address: u64, bytes: u8, value: u64) {
        let start = address as u32 as usize;
        let end = start + usize::from(bytes);
        if end <= MAX_BYTES {
            self.0.resize(self.0.len().max(end), 0);
            self.0[start..end].copy_from_slice(&value.to_le_bytes()[..bytes.into()]);
        }
    }

    /// The format's address, then each argument. `None` if the format is not one of the patched kernel's own strings.
    pub fn printed(&self, patched: &Kernel, format: u64, mut arguments: u64) -> Option<Vec<u64>> {
        let string = object_at(patched, format)?;
        let mut values = vec![format];
        for size in argument_sizes(string.init.get((format - string.address) as usize..)?) {
            arguments = arguments.next_multiple_of(size.into());
            values.push(self.load(arguments, size));
            arguments += u64::from(size);
        }
        Some(values)
    }
}
