//! Reads and writes a value for each lane, at offsets that have been checked.

use super::write_le;
use crate::lanes::{Lanes, each, first};
use crate::simd::Simd;
use syncwise_ir::mask;

/// As many bytes as one register holds. Memory is padded to whole lines.
pub(super) const LINE: usize = size_of::<Lanes>();

/// The line of memory with a number.
#[inline(always)]
pub(super) fn line(memory: &[u8], number: u32) -> Option<Lanes> {
    let (lines, _) = memory.as_chunks::<LINE>();
    Some(Lanes::from_bytes(lines.get(number as usize)?))
}

/// The word that holds the byte at each of these lanes' offsets.
#[inline(always)]
fn read_words(simd: Simd, memory: &[u8], offsets: &Lanes, lanes: u32) -> Lanes {
    match read_nearby_words(simd, memory, offsets, lanes) {
        Some(words) => words,
        None => read_each_word(memory, offsets),
    }
}

/// Lanes mostly read from a few lines, between the first lane's and the last one's. Each takes one permutation.
#[inline(always)]
fn read_nearby_words(simd: Simd, memory: &[u8], offsets: &Lanes, lanes: u32) -> Option<Lanes> {
    let lines = Lanes::new(|lane| offsets.0[lane] / LINE as u32);
    let start = offsets.0[first(lanes)] / LINE as u32;
    let further = (offsets.0[(lanes | 1).ilog2() as usize] / LINE as u32).wrapping_sub(start);
    let strays = Lanes::new(|lane| (lines.0[lane].wrapping_sub(start) > further).into());
    if further >= simd.cheap_permutations() || simd.nonzero(&strays) & lanes != 0 {
        return None;
    }
    let indices = Lanes::new(|lane| offsets.0[lane] / 4);
    let mut words = simd.permute(&line(memory, start)?, &indices);
    for number in start + 1..start + 1 + further {
        let is_here = Lanes::new(|lane| if lines.0[lane] == number { u32::MAX } else { 0 });
        words.blend(&simd.permute(&line(memory, number)?, &indices), &is_here);
    }
    Some(words)
}

/// Out of line, since the compiler would take the arithmetic around it apart into single lanes too.
#[inline(never)]
fn read_each_word(memory: &[u8], offsets: &Lanes) -> Lanes {
    let (words, _) = memory.as_chunks::<4>();
    Lanes::new(|lane| {
        let word = words.get(offsets.0[lane] as usize / 4);
        word.map_or(0, |&word| u32::from_le_bytes(word))
    })
}

/// The low and high words of the value at each of these lanes' offsets. None may straddle a word that it does not fill.
#[inline(always)]
pub(super) fn gather(
    simd: Simd,
    memory: &[u8],
    offsets: &Lanes,
    lanes: u32,
    bytes: u8,
) -> [Lanes; 2] {
    let low = read_words(simd, memory, offsets, lanes);
    if bytes == 8 {
        let next = Lanes::new(|lane| offsets.0[lane].wrapping_add(4));
        return [low, read_words(simd, memory, &next, lanes)];
    }
    let kept = mask(8 * bytes) as u32;
    let value = Lanes::new(|lane| low.0[lane] >> (offsets.0[lane] % 4 * 8) & kept);
    [value, Lanes::default()]
}

/// Writes these lanes' values, in the order of the lanes.
#[inline(always)]
pub(super) fn scatter(
    simd: Simd,
    memory: &mut [u8],
    offsets: &Lanes,
    lanes: u32,
    bytes: u8,
    value: [&Lanes; 2],
) {
    if bytes == 4
        && let Some(start) = simd.start_of_steps(offsets, lanes, 4)
        && write_line(memory, start, value[0], &Lanes::of_mask(lanes)).is_some()
    {
        return;
    }
    match bytes {
        1 => write_each::<1>(memory, offsets, lanes, value),
        2 => write_each::<2>(memory, offsets, lanes, value),
        4 => write_each::<4>(memory, offsets, lanes, value),
        _ => write_each::<8>(memory, offsets, lanes, value),
    }
}

/// Writes the active ones of 32 consecutive words, if memory has room for all.
#[inline(always)]
pub(super) fn write_line(
    memory: &mut [u8],
    start: u32,
    words: &Lanes,
    active: &Lanes,
) -> Option<()> {
    let bytes = memory.get_mut(start as usize..)?.first_chunk_mut()?;
    let mut merged = Lanes::from_bytes(bytes);
    merged.blend(words, active);
    merged.copy_to(bytes);
    Some(())
}

#[inline(never)]
fn write_each<const BYTES: usize>(
    memory: &mut [u8],
    offsets: &Lanes,
    lanes: u32,
    [low, high]: [&Lanes; 2],
) {
    for lane in each(lanes) {
        let value = u64::from(high.0[lane]) << 32 | u64::from(low.0[lane]);
        write_le(&mut memory[offsets.0[lane] as usize..][..BYTES], value);
    }
}
