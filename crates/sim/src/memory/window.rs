//! Lanes mostly read words that lie close together. With AVX-512 that is a permutation, far cheaper than a gather.

use crate::lanes::Lanes;

pub(super) const WINDOW: usize = 128;

/// The word at each lane's offset from `start`. Gives none unless each of `lanes` reads an aligned word within the
/// window and the first `room` bytes, whose state is zero.
#[inline(always)]
#[cfg_attr(not(target_arch = "x86_64"), expect(unused_variables))]
pub(super) fn read(
    [data, states]: [&[u8; WINDOW]; 2],
    offsets: &Lanes,
    start: u32,
    room: u32,
    lanes: u32,
) -> Option<Lanes> {
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx512f") {
        // SAFETY: the processor has just been found to have the feature.
        return unsafe { permute([data, states], offsets, start, room, lanes) };
    }
    None
}

#[cfg(target_arch = "x86_64")]
#[inline]
#[target_feature(enable = "avx512f")]
fn permute([data, states]: [&[u8; WINDOW]; 2], offsets: &Lanes, start: u32, room: u32, lanes: u32) -> Option<Lanes> {
    use std::arch::x86_64::*;
    use std::mem::transmute;
    type Halves = [__m512i; 2];
    // SAFETY: all are 128 bytes in which any bits are valid.
    let (data, states, offsets) = unsafe {
        (
            transmute::<[u8; WINDOW], Halves>(*data),
            transmute::<[u8; WINDOW], Halves>(*states),
            transmute::<Lanes, Halves>(*offsets),
        )
    };
    let (mut words, mut unusual) = (offsets, 0);
    for half in 0..2 {
        // Rotating makes a misaligned offset too large as well.
        let index = _mm512_ror_epi32::<2>(_mm512_sub_epi32(offsets[half], _mm512_set1_epi32(start as i32)));
        let outside = _mm512_cmpge_epu32_mask(index, _mm512_set1_epi32((room.min(WINDOW as u32) / 4) as i32));
        let state = _mm512_permutex2var_epi32(states[0], index, states[1]);
        unusual |= u32::from(outside | _mm512_test_epi32_mask(state, state)) << (16 * half);
        words[half] = _mm512_permutex2var_epi32(data[0], index, data[1]);
    }
    // SAFETY: as above.
    (unusual & lanes == 0).then_some(unsafe { transmute::<Halves, Lanes>(words) })
}
