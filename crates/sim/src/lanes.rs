//! A register: one word for each lane of a warp. The loops here are inlined into code compiled for each instruction set.

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[repr(align(64))]
pub(crate) struct Lanes(pub [u32; 32]);

impl Lanes {
    #[inline(always)]
    pub fn new(mut word: impl FnMut(usize) -> u32) -> Lanes {
        let mut lanes = Lanes::default();
        for (lane, to) in lanes.0.iter_mut().enumerate() {
            *to = word(lane);
        }
        lanes
    }

    #[inline(always)]
    pub fn splat(word: u32) -> Lanes {
        Lanes([word; 32])
    }

    #[inline(always)]
    pub fn from_bytes(bytes: &[u8; 128]) -> Lanes {
        let (words, _) = bytes.as_chunks();
        Lanes::new(|lane| u32::from_le_bytes(words[lane]))
    }

    #[inline(always)]
    pub fn copy_to(&self, bytes: &mut [u8; 128]) {
        let (words, _) = bytes.as_chunks_mut();
        for (to, word) in words.iter_mut().zip(&self.0) {
            *to = word.to_le_bytes();
        }
    }

    /// All ones in the lanes of a mask.
    #[inline(always)]
    pub fn of_mask(mask: u32) -> Lanes {
        Lanes::new(|lane| if mask & 1 << lane == 0 { 0 } else { u32::MAX })
    }

    #[inline(always)]
    #[cfg(not(target_arch = "x86_64"))]
    pub fn mask_where(&self, test: impl Fn(u32) -> bool) -> u32 {
        Lanes::new(|lane| if test(self.0[lane]) { 1 << lane } else { 0 }).any_bits()
    }

    /// Left to itself, the compiler builds the mask a bit at a time.
    #[inline(always)]
    #[cfg(target_arch = "x86_64")]
    pub fn mask_where(&self, test: impl Fn(u32) -> bool) -> u32 {
        use std::arch::x86_64::{__m128i, _mm_movemask_epi8, _mm_packs_epi16, _mm_packs_epi32};
        let holds = Lanes::new(|lane| if test(self.0[lane]) { u32::MAX } else { 0 });
        // SAFETY: SSE2 is part of x86-64, and any bits are a valid vector.
        unsafe {
            let [low, high] = std::mem::transmute::<Lanes, [[__m128i; 4]; 2]>(holds);
            let bits = |[a, b, c, d]: [__m128i; 4]| {
                _mm_movemask_epi8(_mm_packs_epi16(
                    _mm_packs_epi32(a, b),
                    _mm_packs_epi32(c, d),
                )) as u32
            };
            bits(low) | bits(high) << 16
        }
    }

    #[inline(always)]
    pub fn any_bits(&self) -> u32 {
        self.0.iter().fold(0, |all, word| all | word)
    }

    #[inline(always)]
    pub fn blend(&mut self, new: &Lanes, active: &Lanes) {
        let mut merged = *self;
        for lane in 0..32 {
            merged.0[lane] = new.0[lane] & active.0[lane] | merged.0[lane] & !active.0[lane];
        }
        *self = merged;
    }

    /// The word that all of these lanes hold, if they hold the same.
    #[inline(always)]
    pub fn shared_by(&self, lanes: u32) -> Option<u32> {
        let first = self.0[first(lanes)];
        (self.mask_where(|word| word == first) & lanes == lanes).then_some(first)
    }
}

#[inline(always)]
pub(crate) fn first(lanes: u32) -> usize {
    lanes.trailing_zeros() as usize % 32
}

#[inline(always)]
pub(crate) fn each(mut lanes: u32) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lane = (lanes != 0).then(|| first(lanes));
        lanes &= lanes.wrapping_sub(1);
        lane
    })
}

/// Splits lanes into groups that have the same key.
pub(crate) fn groups<K: PartialEq>(
    mut lanes: u32,
    key: impl Fn(usize) -> K,
) -> impl Iterator<Item = (K, u32)> {
    std::iter::from_fn(move || {
        let wanted = (lanes != 0).then(|| key(first(lanes)))?;
        let group = each(lanes)
            .filter(|&lane| key(lane) == wanted)
            .fold(0, |group, lane| group | 1 << lane);
        lanes &= !group;
        Some((wanted, group))
    })
}
