//! Copies and fills, of up to three dimensions.

use crate::error::{INVALID_PITCH, INVALID_VALUE, Result, require};
use crate::memory::Memory;
use crate::order::Use;

const PIECE: u64 = 1 << 20;

#[derive(Debug, Clone, Copy)]
pub struct Region {
    pub address: u64,
    /// The bytes from one row to the next, and from one slice to the next.
    pub pitch: u64,
    pub slice: u64,
    /// A row's bytes, a slice's rows, and the slices.
    pub extent: [u64; 3],
}

impl Region {
    pub fn line(address: u64, bytes: u64) -> Region {
        Region::plane(address, bytes, [bytes, 1])
    }

    pub fn plane(address: u64, pitch: u64, [width, height]: [u64; 2]) -> Region {
        Region {
            address,
            pitch,
            slice: 0,
            extent: [width, height, 1],
        }
    }

    /// A box at a position within slices of `height` rows.
    pub fn within(
        base: u64,
        [x, y, z]: [u64; 3],
        [pitch, height]: [u64; 2],
        extent: [u64; 3],
    ) -> Region {
        let row = z.saturating_mul(height).saturating_add(y);
        Region {
            address: row
                .saturating_mul(pitch)
                .saturating_add(x)
                .saturating_add(base),
            pitch,
            slice: pitch.saturating_mul(height),
            extent,
        }
    }

    pub fn is_empty(&self) -> bool {
        self.extent.contains(&0)
    }

    /// From its first byte to its last. It must not be empty.
    pub fn span(&self) -> Result<u64> {
        let [width, height, depth] = self.extent;
        require(
            width <= self.pitch || height * depth.min(2) == 1,
            INVALID_PITCH,
        )?;
        let rows = (height - 1).saturating_mul(self.pitch);
        let span = (depth - 1)
            .saturating_mul(self.slice)
            .saturating_add(rows)
            .saturating_add(width);
        require(
            self.address
                .checked_add(span)
                .is_some_and(|end| end < 1 << 63),
            INVALID_VALUE,
        )?;
        Ok(span)
    }

    /// The address and size of each row, or of each piece of a long one.
    fn runs(self) -> impl Iterator<Item = (u64, u64)> {
        let [width, height, depth] = self.extent;
        let rows = (0..depth * height)
            .map(move |row| self.address + row / height * self.slice + row % height * self.pitch);
        rows.flat_map(move |row| {
            let offsets = (0..width).step_by(PIECE as usize);
            offsets.map(move |offset| (row + offset, PIECE.min(width - offset)))
        })
    }

    /// Pageable memory is done with by the time that the call returns.
    pub fn add_uses(self, memory: &Memory, is_write: bool, uses: &mut Vec<Use>) {
        if memory.at(self.address).is_none() {
            return;
        }
        for (address, bytes) in self.runs() {
            match uses.last_mut() {
                Some(last) if (last.bytes.end, last.access.is_write) == (address, is_write) => {
                    last.bytes.end += bytes
                }
                _ => uses.push(Use::plain(address..address + bytes, is_write)),
            }
        }
    }
}

/// Both have the same extent.
#[derive(Debug, Clone, Copy)]
pub struct Transfer {
    pub to: Region,
    pub from: Region,
}

impl Transfer {
    pub fn line(to: u64, from: u64, bytes: u64) -> Transfer {
        let [to, from] = [to, from].map(|address| Region::line(address, bytes));
        Transfer { to, from }
    }

    pub(super) fn run(&self, memory: &Memory) -> Result<Vec<Use>> {
        let mut buffer = vec![0; self.to.extent[0].min(PIECE) as usize];
        for ((to, bytes), (from, _)) in self.to.runs().zip(self.from.runs()) {
            let piece = &mut buffer[..bytes as usize];
            memory.read(from, piece)?;
            memory.write(to, piece)?;
        }
        let mut uses = Vec::new();
        self.from.add_uses(memory, false, &mut uses);
        self.to.add_uses(memory, true, &mut uses);
        Ok(uses)
    }
}

#[derive(Debug, Clone, Copy)]
pub struct Fill {
    pub to: Region,
    pub value: u64,
    /// How many of the value's bytes repeat.
    pub size: u64,
}

impl Fill {
    pub(super) fn run(&self, memory: &Memory) -> Result<Vec<Use>> {
        let count = self.to.extent[0].min(PIECE) / self.size;
        let pattern = self.value.to_le_bytes()[..self.size as usize].repeat(count as usize);
        for (address, bytes) in self.to.runs() {
            memory.write(address, &pattern[..bytes as usize])?;
        }
        let mut uses = Vec::new();
        self.to.add_uses(memory, true, &mut uses);
        Ok(uses)
    }
}
