//! Turns 32 numbers of any type into `f64`, and back.

use super::approximate::TO_WHOLE;
use super::eight_bit::E4m3;
use super::float::canonical;
use super::narrow::{Brain, Half, Narrow, odd_single};
use crate::lanes::Lanes;
use crate::simd::Simd;
use syncwise_ir::eval::{from_f64, number, to_f64};
use syncwise_ir::{Rounding, Ty};

pub(crate) type Doubles = [f64; 32];

/// [`encode`] takes the whole numbers whose magnitude is below this.
pub(crate) const MAX_WHOLE: f64 = (1u64 << 51) as f64;

/// The low and high words of each lane's value.
#[inline(always)]
pub(crate) fn split(value: impl Fn(usize) -> u64) -> [Lanes; 2] {
    let [mut low, mut high] = [Lanes::default(); 2];
    for lane in 0..32 {
        let value = value(lane);
        (low.0[lane], high.0[lane]) = (value as u32, (value >> 32) as u32);
    }
    [low, high]
}

#[inline(always)]
fn doubles(value: impl Fn(usize) -> f64) -> Doubles {
    let mut values = [0.0; 32];
    for (lane, to) in values.iter_mut().enumerate() {
        *to = value(lane);
    }
    values
}

/// The exact value of each lane's bits.
#[inline(always)]
pub(crate) fn decode(simd: Simd, words: &[Lanes; 2], ty: Ty) -> Doubles {
    let [low, _] = words;
    let singles = match ty {
        Ty::F32 => *low,
        Ty::Tf32 => Lanes::new(|lane| low.0[lane] >> 13 << 13),
        Ty::F16 => simd.widen_halves(low),
        Ty::Bf16 => Lanes::new(|lane| low.0[lane] << 16),
        Ty::E5m2 => simd.widen_halves(&Lanes::new(|lane| low.0[lane] << 8)),
        Ty::E4m3 => Lanes::new(
            #[inline(always)]
            |lane| E4m3::widen(low.0[lane]).to_bits(),
        ),
        Ty::S8 => return doubles(|lane| (low.0[lane] as i8).into()),
        Ty::U8 | Ty::S32 => return doubles(|lane| (low.0[lane] as i32).into()),
        _ => return decode_each(*words, ty),
    };
    doubles(|lane| f32::from_bits(singles.0[lane]).into())
}

#[inline(never)]
fn decode_each([low, high]: [Lanes; 2], ty: Ty) -> Doubles {
    doubles(|lane| {
        let bits = u64::from(high.0[lane]) << 32 | u64::from(low.0[lane]);
        if ty.is_float() {
            to_f64(bits, ty)
        } else {
            number(bits, ty) as i64 as f64
        }
    })
}

/// A float type rounds to nearest. An integer type takes whole numbers, and gives their low 32 bits.
///
/// With `saturates`, what is too large becomes the largest float, or the largest `i32`.
#[inline(always)]
pub(crate) fn encode(values: &Doubles, ty: Ty, saturates: bool) -> [Lanes; 2] {
    let low = match (ty, saturates) {
        (Ty::F32, false) => Lanes::new(|lane| canonical(values[lane] as f32)),
        (Ty::F16, false) => Lanes::new(
            #[inline(always)]
            |lane| Half::narrow(odd_single(values[lane])),
        ),
        (Ty::Bf16, false) => Lanes::new(
            #[inline(always)]
            |lane| Brain::narrow(odd_single(values[lane])),
        ),
        _ if ty.is_float() => return encode_each(*values, ty, saturates),
        (_, false) => Lanes::new(|lane| (values[lane] + TO_WHOLE).to_bits() as u32),
        (_, true) => Lanes::new(|lane| values[lane] as i32 as u32),
    };
    [low, Lanes::default()]
}

#[inline(never)]
fn encode_each(values: Doubles, ty: Ty, saturates: bool) -> [Lanes; 2] {
    split(|lane| from_f64(values[lane], ty, Rounding::Nearest, saturates))
}
