//! The forms of the vector operations for AVX2 and AVX-512.

use super::{Level, Simd};
use crate::lanes::Lanes;
use std::arch::x86_64::*;
use std::mem::transmute;

pub(super) fn detect() -> Level {
    macro_rules! has {
        ($($feature:tt),*) => { $(is_x86_feature_detected!($feature))&&* };
    }
    if !has!("avx2", "fma", "f16c", "bmi1", "bmi2", "lzcnt", "popcnt") {
        Level::Baseline
    } else if has!("avx512f", "avx512bw", "avx512dq", "avx512vl") {
        Level::Avx512
    } else {
        Level::Avx2
    }
}

#[target_feature(enable = "avx2,fma,f16c,bmi1,bmi2,lzcnt,popcnt")]
pub(super) fn with_avx2<R>(work: impl FnOnce(Simd) -> R) -> R {
    work(Simd(Level::Avx2))
}

#[target_feature(enable = "avx512f,avx512bw,avx512dq,avx512vl,bmi1,bmi2,lzcnt,popcnt")]
pub(super) fn with_avx512<R>(work: impl FnOnce(Simd) -> R) -> R {
    work(Simd(Level::Avx512))
}

/// Each function needs the processor to have the features of [`with_avx2`].
pub(super) mod avx2 {
    use super::*;

    #[inline(always)]
    fn quarters(words: &Lanes) -> [__m256i; 4] {
        // SAFETY: both are 128 bytes in which any bits are valid.
        unsafe { transmute(*words) }
    }

    #[inline(always)]
    fn joined(quarters: [__m256i; 4]) -> Lanes {
        // SAFETY: as above.
        unsafe { transmute(quarters) }
    }

    #[inline(always)]
    pub unsafe fn flip(words: &Lanes, bits: u32) -> Lanes {
        let mut all = quarters(words);
        for part in &mut all {
            // SAFETY: the caller has checked the features.
            *part = unsafe { _mm256_xor_si256(*part, _mm256_set1_epi32(bits as i32)) };
        }
        joined(all)
    }

    #[inline(always)]
    pub unsafe fn nonzero(words: &Lanes) -> u32 {
        let mut zeros = 0;
        for (quarter, eight) in quarters(words).into_iter().enumerate() {
            // SAFETY: the caller has checked the features.
            let bits = unsafe {
                let is_zero = _mm256_cmpeq_epi32(eight, _mm256_setzero_si256());
                _mm256_movemask_ps(_mm256_castsi256_ps(is_zero))
            };
            zeros |= (bits as u32) << (8 * quarter);
        }
        !zeros
    }

    #[inline(always)]
    pub unsafe fn permute(words: &Lanes, indices: &Lanes) -> Lanes {
        let ([a, b, c, d], mut all) = (quarters(words), quarters(indices));
        for eight in &mut all {
            // SAFETY: the caller has checked the features.
            unsafe {
                macro_rules! from {
                    ($quarter:ident) => {
                        _mm256_permutevar8x32_ps(_mm256_castsi256_ps($quarter), *eight)
                    };
                }
                let is_odd = _mm256_castsi256_ps(_mm256_slli_epi32::<28>(*eight));
                let is_upper = _mm256_castsi256_ps(_mm256_slli_epi32::<27>(*eight));
                let lower = _mm256_blendv_ps(from!(a), from!(b), is_odd);
                let upper = _mm256_blendv_ps(from!(c), from!(d), is_odd);
                *eight = _mm256_castps_si256(_mm256_blendv_ps(lower, upper, is_upper));
            }
        }
        joined(all)
    }

    #[inline(always)]
    pub unsafe fn add_products(sums: [f64; 8], factor: f64, others: [f64; 8]) -> [f64; 8] {
        // SAFETY: the caller has checked the features, and any bits are valid in all these types.
        unsafe {
            let [[low, high], [a, b]] =
                transmute::<[[f64; 8]; 2], [[__m256d; 2]; 2]>([sums, others]);
            let factor = _mm256_set1_pd(factor);
            transmute([
                _mm256_fmadd_pd(factor, a, low),
                _mm256_fmadd_pd(factor, b, high),
            ])
        }
    }

    #[inline(always)]
    pub unsafe fn widen_halves(words: &Lanes) -> Lanes {
        let mut all = quarters(&Lanes::new(|lane| words.0[lane] & 0xffff));
        for eight in &mut all {
            // SAFETY: the caller has checked the features.
            unsafe {
                let upper = _mm256_extracti128_si256::<1>(*eight);
                let halves = _mm_packus_epi32(_mm256_castsi256_si128(*eight), upper);
                *eight = _mm256_castps_si256(_mm256_cvtph_ps(halves));
            }
        }
        joined(all)
    }
}

/// Each function needs the processor to have the features of [`with_avx512`].
pub(super) mod avx512 {
    use super::*;

    #[inline(always)]
    fn halves(words: &Lanes) -> [__m512i; 2] {
        // SAFETY: both are 128 bytes in which any bits are valid.
        unsafe { transmute(*words) }
    }

    #[inline(always)]
    fn joined(halves: [__m512i; 2]) -> Lanes {
        // SAFETY: as above.
        unsafe { transmute(halves) }
    }

    #[inline(always)]
    pub unsafe fn flip(words: &Lanes, bits: u32) -> Lanes {
        let mut all = halves(words);
        for part in &mut all {
            // SAFETY: the caller has checked the features.
            *part = unsafe { _mm512_xor_si512(*part, _mm512_set1_epi32(bits as i32)) };
        }
        joined(all)
    }

    #[inline(always)]
    pub unsafe fn nonzero(words: &Lanes) -> u32 {
        let [low, high] = halves(words);
        // SAFETY: the caller has checked the features.
        let [low, high] = unsafe {
            [
                _mm512_test_epi32_mask(low, low),
                _mm512_test_epi32_mask(high, high),
            ]
        };
        u32::from(high) << 16 | u32::from(low)
    }

    #[inline(always)]
    pub unsafe fn permute(words: &Lanes, indices: &Lanes) -> Lanes {
        let ([a, b], [low, high]) = (halves(words), halves(indices));
        // SAFETY: the caller has checked the features.
        joined(unsafe {
            [
                _mm512_permutex2var_epi32(a, low, b),
                _mm512_permutex2var_epi32(a, high, b),
            ]
        })
    }

    #[inline(always)]
    pub unsafe fn add_products(sums: [f64; 8], factor: f64, others: [f64; 8]) -> [f64; 8] {
        // SAFETY: the caller has checked the features, and any bits are valid in all these types.
        unsafe {
            let [sums, others] = transmute::<[[f64; 8]; 2], [__m512d; 2]>([sums, others]);
            transmute(_mm512_fmadd_pd(_mm512_set1_pd(factor), others, sums))
        }
    }

    #[inline(always)]
    pub unsafe fn widen_halves(words: &Lanes) -> Lanes {
        let mut all = halves(words);
        for sixteen in &mut all {
            // SAFETY: the caller has checked the features.
            *sixteen =
                unsafe { _mm512_castps_si512(_mm512_cvtph_ps(_mm512_cvtepi32_epi16(*sixteen))) };
        }
        joined(all)
    }
}
