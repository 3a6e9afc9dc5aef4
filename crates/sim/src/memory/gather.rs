//! Reads a word for each lane.

use crate::lanes::Lanes;

pub(super) const WINDOW: usize = 128;

/// The word at each offset. `bytes` holds at least four more than the largest offset.
#[inline(always)]
pub(super) fn gather(bytes: &[u8], offsets: &Lanes) -> Lanes {
    // Given a plain loop, the compiler takes the arithmetic around it apart into single lanes too.
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx2") {
        // SAFETY: the processor has just been found to have the feature.
        return unsafe { gather_eights(bytes, offsets) };
    }
    gather_each(bytes, offsets)
}

#[inline(always)]
fn last_word(bytes: &[u8]) -> u32 {
    bytes
        .len()
        .checked_sub(4)
        .expect("memory is padded by a word")
        .min(i32::MAX as usize) as u32
}

#[inline(never)]
fn gather_each(bytes: &[u8], offsets: &Lanes) -> Lanes {
    let last = last_word(bytes);
    Lanes::new(|lane| super::read_le(&bytes[offsets.0[lane].min(last) as usize..][..4]) as u32)
}

#[cfg(target_arch = "x86_64")]
#[inline]
#[target_feature(enable = "avx2")]
fn gather_eights(bytes: &[u8], offsets: &Lanes) -> Lanes {
    use std::arch::x86_64::*;
    use std::mem::transmute;
    let last = _mm256_set1_epi32(last_word(bytes) as i32);
    // SAFETY: any bits are valid in both types, and each offset is clamped so that four bytes lie inside the slice.
    unsafe {
        let mut words = transmute::<Lanes, [__m256i; 4]>(*offsets);
        for eight in &mut words {
            *eight =
                _mm256_i32gather_epi32::<1>(bytes.as_ptr().cast(), _mm256_min_epu32(*eight, last));
        }
        transmute::<[__m256i; 4], Lanes>(words)
    }
}

/// Lanes mostly read words that lie close together. That is a permutation, far cheaper than a gather.
///
/// The word at each lane's offset from `start`. Gives none unless each of `lanes` reads an aligned word within the
/// window and the first `room` bytes, whose state is zero.
#[inline(always)]
#[cfg_attr(not(target_arch = "x86_64"), expect(unused_variables))]
pub(super) fn window(
    [data, states]: [&[u8; WINDOW]; 2],
    offsets: &Lanes,
    start: u32,
    room: u32,
    lanes: u32,
) -> Option<Lanes> {
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx512f") {
        // SAFETY: the processor has just been found to have the feature.
        return unsafe { permute_sixteens([data, states], offsets, start, room, lanes) };
    } else if is_x86_feature_detected!("avx2") {
        // SAFETY: as above.
        return unsafe { permute_eights([data, states], offsets, start, room, lanes) };
    }
    None
}

#[cfg(target_arch = "x86_64")]
#[inline]
#[target_feature(enable = "avx512f")]
fn permute_sixteens(
    [data, states]: [&[u8; WINDOW]; 2],
    offsets: &Lanes,
    start: u32,
    room: u32,
    lanes: u32,
) -> Option<Lanes> {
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
        let index = _mm512_ror_epi32::<2>(_mm512_sub_epi32(
            offsets[half],
            _mm512_set1_epi32(start as i32),
        ));
        let outside = _mm512_cmpge_epu32_mask(
            index,
            _mm512_set1_epi32((room.min(WINDOW as u32) / 4) as i32),
        );
        let state = _mm512_permutex2var_epi32(states[0], index, states[1]);
        unusual |= u32::from(outside | _mm512_test_epi32_mask(state, state)) << (16 * half);
        words[half] = _mm512_permutex2var_epi32(data[0], index, data[1]);
    }
    // SAFETY: as above.
    (unusual & lanes == 0).then_some(unsafe { transmute::<Halves, Lanes>(words) })
}

#[cfg(target_arch = "x86_64")]
#[inline]
#[target_feature(enable = "avx2")]
fn permute_eights(
    [data, states]: [&[u8; WINDOW]; 2],
    offsets: &Lanes,
    start: u32,
    room: u32,
    lanes: u32,
) -> Option<Lanes> {
    use std::arch::x86_64::*;
    use std::mem::transmute;
    // SAFETY: all are 128 bytes in which any bits are valid.
    let (data, states, mut words) = unsafe {
        (
            transmute::<[u8; WINDOW], [__m256i; 4]>(*data),
            transmute::<[u8; WINDOW], [__m256i; 4]>(*states),
            transmute::<Lanes, [__m256i; 4]>(*offsets),
        )
    };
    let signs = |words: __m256i| _mm256_movemask_ps(_mm256_castsi256_ps(words)) as u32;
    let by_sign = |signs: __m256i, clear: __m256i, set: __m256i| {
        let [signs, clear, set] = [
            _mm256_castsi256_ps(signs),
            _mm256_castsi256_ps(clear),
            _mm256_castsi256_ps(set),
        ];
        _mm256_castps_si256(_mm256_blendv_ps(clear, set, signs))
    };
    let (mut readable, mut usual) = (0, 0);
    for (quarter, states) in states.into_iter().enumerate() {
        readable |= signs(_mm256_cmpeq_epi32(states, _mm256_setzero_si256())) << (8 * quarter);
    }
    let readable = _mm256_set1_epi32((readable & !u32::MAX.unbounded_shl(room / 4)) as i32);
    for (quarter, eight) in words.iter_mut().enumerate() {
        let distance = _mm256_sub_epi32(*eight, _mm256_set1_epi32(start as i32));
        // Rotating makes a misaligned offset too large as well, and a shift by too much gives zero.
        let index = _mm256_or_si256(
            _mm256_srli_epi32::<2>(distance),
            _mm256_slli_epi32::<30>(distance),
        );
        usual |=
            signs(_mm256_slli_epi32::<31>(_mm256_srlv_epi32(readable, index))) << (8 * quarter);
        let from = |part: usize| _mm256_permutevar8x32_epi32(data[part], index);
        let (is_odd, is_upper) = (
            _mm256_slli_epi32::<28>(index),
            _mm256_slli_epi32::<27>(index),
        );
        *eight = by_sign(
            is_upper,
            by_sign(is_odd, from(0), from(1)),
            by_sign(is_odd, from(2), from(3)),
        );
    }
    // SAFETY: as above.
    (lanes & !usual == 0).then_some(unsafe { transmute::<[__m256i; 4], Lanes>(words) })
}

#[cfg(all(test, target_arch = "x86_64"))]
mod tests {
    use super::*;
    use crate::lanes::each;
    use crate::launch::scramble;

    #[test]
    fn the_vector_forms_read_what_a_plain_loop_reads() {
        let mut read = 0;
        for seed in 0..4000 {
            let random = |place: usize| scramble(seed, place as u64) as u32;
            let data: [u8; WINDOW] = std::array::from_fn(|place| random(place) as u8);
            let states: [u8; WINDOW] =
                std::array::from_fn(|place| (random(200 + place) % 256 == 0).into());
            let (start, room, lanes) = (
                1024,
                random(400) % 256,
                random(401) & random(402) & random(403),
            );
            // A few lanes are misaligned, or outside the window on either side.
            let stray = |lane: usize| {
                [1, 2, 128, 1 << 30, -128]
                    .get(random(500 + lane) as usize % 100)
                    .unwrap_or(&0)
            };
            let distances =
                Lanes::new(|lane| (random(600 + lane) % 32 * 4).wrapping_add_signed(*stray(lane)));
            let words = gather_each(&data, &distances);
            assert_eq!(gather(&data, &distances), words);

            let is_readable = |lane: usize| {
                let at = distances.0[lane] as usize;
                at.is_multiple_of(4)
                    && at + 4 <= WINDOW.min(room as usize)
                    && states[at..at + 4] == [0; 4]
            };
            let offsets = Lanes::new(|lane| distances.0[lane].wrapping_add(start));
            if let Some(found) = window([&data, &states], &offsets, start, room, lanes) {
                assert!(
                    each(lanes).all(|lane| is_readable(lane) && found.0[lane] == words.0[lane]),
                    "seed {seed}"
                );
                read += 1;
            }
        }
        assert!(
            read > 1000 || !is_x86_feature_detected!("avx2"),
            "only {read} windows were read"
        );
    }
}
