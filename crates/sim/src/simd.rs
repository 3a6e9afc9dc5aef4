//! Compiles hot code once for each instruction set, and runs the form that suits the processor.
//!
//! Most of that code is plain loops over [`Lanes`]. Only the few operations that the compiler cannot find by itself
//! are written for each set. NEON is part of the AArch64 baseline.

#[cfg(target_arch = "x86_64")]
mod x86;

use crate::lanes::{Lanes, first};
use std::sync::LazyLock;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Level {
    Baseline,
    #[cfg(target_arch = "x86_64")]
    Avx2,
    #[cfg(target_arch = "x86_64")]
    Avx512,
}

/// An instruction set that this processor has. Within [`widest`] it is a constant, so choices on it cost nothing.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Simd(Level);

/// `SYNCWISE_SIMD` can hold it lower, so that one machine tests every form.
static WIDEST: LazyLock<Level> = LazyLock::new(|| {
    #[cfg(target_arch = "x86_64")]
    return match std::env::var("SYNCWISE_SIMD").as_deref() {
        Ok("baseline") => Level::Baseline,
        Ok("avx2") => x86::detect().min(Level::Avx2),
        _ => x86::detect(),
    };
    #[cfg(not(target_arch = "x86_64"))]
    Level::Baseline
});

/// Runs `work` with the widest vectors. It, and all that it calls, must be `#[inline(always)]` to gain from them.
#[inline(always)]
pub(crate) fn widest<R>(work: impl FnOnce(Simd) -> R) -> R {
    #[inline(never)]
    fn with_baseline<R>(work: impl FnOnce(Simd) -> R) -> R {
        work(Simd(Level::Baseline))
    }
    match *WIDEST {
        Level::Baseline => with_baseline(work),
        // SAFETY: the processor was found to have the features.
        #[cfg(target_arch = "x86_64")]
        Level::Avx2 => unsafe { x86::with_avx2(work) },
        // SAFETY: as above.
        #[cfg(target_arch = "x86_64")]
        Level::Avx512 => unsafe { x86::with_avx512(work) },
    }
}

/// Gives the result of an instruction set's own form of an operation, where there is one.
macro_rules! return_own_form {
    ($simd:ident, $name:ident($($operand:expr),*)) => {
        // SAFETY: a `Simd` is made only for a level that the processor has.
        match $simd.0 {
            Level::Baseline => {}
            #[cfg(target_arch = "x86_64")]
            Level::Avx2 => return unsafe { x86::avx2::$name($($operand),*) },
            #[cfg(target_arch = "x86_64")]
            Level::Avx512 => return unsafe { x86::avx512::$name($($operand),*) },
        }
    };
}

impl Simd {
    /// The lanes whose word is not zero.
    #[inline(always)]
    pub fn nonzero(self, words: &Lanes) -> u32 {
        return_own_form!(self, nonzero(words));
        words.mask_where(|word| word != 0)
    }

    /// Each word with some bits flipped. Given a plain loop, the compiler may take the words apart.
    #[inline(always)]
    pub fn flip(self, words: &Lanes, bits: u32) -> Lanes {
        return_own_form!(self, flip(words, bits));
        Lanes::new(|lane| words.0[lane] ^ bits)
    }

    /// The word that all of these lanes hold, if they hold the same.
    #[inline(always)]
    pub fn shared_by(self, words: &Lanes, lanes: u32) -> Option<u32> {
        let word = words.0[first(lanes)];
        (self.nonzero(&self.flip(words, word)) & lanes == 0).then_some(word)
    }

    /// Lane 0's word, if those of these lanes rise by `step` from each lane to the next.
    #[inline(always)]
    pub fn start_of_steps(self, words: &Lanes, lanes: u32, step: u32) -> Option<u32> {
        let start = words.0[first(lanes)].checked_sub(first(lanes) as u32 * step)?;
        self.rises_evenly(words, lanes, start, step)
            .then_some(start)
    }

    /// Whether the word of each of these lanes is `start + lane * step`.
    #[inline(always)]
    pub fn rises_evenly(self, words: &Lanes, lanes: u32, start: u32, step: u32) -> bool {
        // With nothing to subtract in lane 0, the compiler would treat that lane apart.
        let before = start.wrapping_sub(step);
        let errors = Lanes::new(|lane| {
            words.0[lane].wrapping_sub(step.wrapping_mul(lane as u32 + 1)) ^ before
        });
        self.nonzero(&errors) & lanes == 0
    }

    /// The word that each index names, modulo 32.
    #[inline(always)]
    pub fn permute(self, words: &Lanes, indices: &Lanes) -> Lanes {
        return_own_form!(self, permute(words, indices));
        Lanes::new(|lane| words.0[indices.0[lane] as usize % 32])
    }

    /// How many permutations take less time than fetching each lane's word by itself.
    #[inline(always)]
    pub fn cheap_permutations(self) -> u32 {
        match self.0 {
            #[cfg(target_arch = "x86_64")]
            Level::Avx512 => 4,
            _ => 1,
        }
    }

    /// `sums + factor * others`, rounded once. `are_exact` says that an `f64` holds each product.
    #[inline(always)]
    pub fn add_products(
        self,
        mut sums: [f64; 8],
        factor: f64,
        others: [f64; 8],
        are_exact: bool,
    ) -> [f64; 8] {
        return_own_form!(self, add_products(sums, factor, others));
        for (sum, other) in sums.iter_mut().zip(others) {
            // A processor without a fused operation takes long over one.
            *sum = if are_exact {
                factor * other + *sum
            } else {
                factor.mul_add(other, *sum)
            };
        }
        sums
    }

    /// The value of each word's low half, as an `f32`. A NaN may have any payload.
    #[inline(always)]
    pub fn widen_halves(self, words: &Lanes) -> Lanes {
        use crate::vector::narrow::{Half, Narrow};
        return_own_form!(self, widen_halves(words));
        Lanes::new(|lane| Half::widen(words.0[lane]).to_bits())
    }
}

#[test]
fn each_instruction_set_gives_what_the_baseline_does() {
    use crate::launch::scramble;
    #[cfg(target_arch = "x86_64")]
    let levels = [Level::Avx2, Level::Avx512];
    #[cfg(not(target_arch = "x86_64"))]
    let levels = [Level::Baseline];
    let plain = Simd(Level::Baseline);
    let usable = levels.into_iter().filter(|&level| level <= *WIDEST);
    for simd in usable.map(Simd) {
        for seed in 0..2048 {
            let random = |place: usize| scramble(seed, place as u64) as u32;
            let words = Lanes::new(|lane| random(lane).unbounded_shl(random(32 + lane) % 64));
            let indices = Lanes::new(|lane| random(64 + lane));
            assert_eq!(simd.nonzero(&words), plain.nonzero(&words));
            assert_eq!(
                simd.flip(&words, random(96)),
                plain.flip(&words, random(96))
            );
            assert_eq!(
                simd.permute(&words, &indices),
                plain.permute(&words, &indices)
            );

            let doubles =
                |first: usize| std::array::from_fn(|place| f64::from(random(first + place)) / 7.0);
            let (sums, others) = (doubles(96), doubles(104));
            let [own, expected] =
                [simd, plain].map(|simd| simd.add_products(sums, 0.3, others, false));
            assert_eq!(own, expected);

            let halves = Lanes::new(|lane| random(lane) << 16 | (32 * seed as u32 + lane as u32));
            let [own, expected] = [simd, plain].map(|simd| {
                let widened = simd.widen_halves(&halves).0;
                widened.map(|bits| crate::vector::float::canonical(f32::from_bits(bits)))
            });
            assert_eq!(own, expected);
        }
    }
}
