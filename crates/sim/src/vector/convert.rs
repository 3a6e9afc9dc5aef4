//! Conversions that involve a float.

use super::approximate::TO_WHOLE;
use super::doubles::MAX_WHOLE;
use super::eight_bit::{E4m3, E5m2};
use super::float::Flush;
use super::narrow::{Brain, Half, Narrow, of_double};
use super::{Io, directed};
use syncwise_ir::{Clamp, Mode, Rounding, Ty, mask};

#[inline(always)]
pub(super) fn convert(io: &mut Io, to: Ty, from: Ty, mode: Mode) -> bool {
    let flush = Flush::new(mode.flush);
    let rounds_to_nearest = Mode {
        flush: false,
        ..mode
    } == Mode::default();
    let spare_bits = 32 - u32::from(from.bits().min(32));
    match (to, from) {
        (Ty::U64 | Ty::S64, Ty::F32) | (_, Ty::F64) if mode.integral => {
            to_wide_whole(io, to, from, mode)
        }
        (_, Ty::F32) if mode.integral => to_whole(io, to, mode, |a| flush.read(a)),
        (Ty::S32 | Ty::U32, Ty::F16) if mode.integral && !mode.flush => {
            to_whole(io, to, mode, Half::widen)
        }
        (Ty::S32 | Ty::U32, Ty::Bf16) if mode.integral && !mode.flush => {
            to_whole(io, to, mode, Brain::widen)
        }
        (Ty::F32, Ty::F32) if mode.clamp == Clamp::Saturate => lanewise!(io, words, |a| {
            let value = flush.read(a);
            (
                if value > 0.0 {
                    value.min(1.0).to_bits()
                } else {
                    0
                },
                true,
            )
        }),
        (Ty::E4m3 | Ty::E5m2, _) => {
            mode == Mode {
                clamp: Clamp::Finite,
                ..Mode::default()
            } && to_eight_bits(io, to, from)
        }
        _ if !rounds_to_nearest => {
            let Mode { rounding, .. } = mode;
            mode == Mode {
                rounding,
                ..Mode::default()
            } && directed::convert(io, to, from, rounding)
        }
        (Ty::F16, Ty::E4m3) => lanewise!(io, words, |a| (Half::narrow(E4m3::widen(a)), true)),
        (Ty::F16, Ty::E5m2) => lanewise!(io, words, |a| (Half::narrow(E5m2::widen(a)), true)),
        (Ty::F16, Ty::S32) => lanewise!(io, words, |a| (Half::narrow(a as i32 as f32), true)),
        (Ty::Bf16, Ty::S32) => lanewise!(io, words, |a| (
            Brain::narrow(a as i32 as f32),
            (a as i32).unsigned_abs() < 1 << 24
        )),
        (Ty::F32, Ty::S64) => lanewise!(io, doublewords, |a| ((a as i64 as f32).to_bits(), true)),
        (Ty::F32, Ty::U64) => lanewise!(io, doublewords, |a| ((a as f32).to_bits(), true)),
        (Ty::F64, Ty::S64) => lanewise!(io, doublewords, |a| ((a as i64 as f64).to_bits(), true)),
        (Ty::F64, Ty::U64) => lanewise!(io, doublewords, |a| ((a as f64).to_bits(), true)),
        (Ty::F32, Ty::U8 | Ty::U16 | Ty::U32) => {
            lanewise!(io, words, |a| ((a as f32).to_bits(), true))
        }
        (Ty::F32, Ty::S8 | Ty::S16 | Ty::S32) => {
            lanewise!(io, words, |a| (
                (((a << spare_bits) as i32 >> spare_bits) as f32).to_bits(),
                true
            ))
        }
        (Ty::F32, Ty::F16) => lanewise!(io, words, |a| flush.write(Half::widen(a))),
        (Ty::F32, Ty::Bf16) => lanewise!(io, words, |a| flush.write(Brain::widen(a))),
        (Ty::F32, Ty::F64) => {
            lanewise!(io, doublewords, |a| flush.write(f64::from_bits(a) as f32))
        }
        (Ty::F16, Ty::F32) => lanewise!(io, words, |a| (Half::narrow(flush.read(a)), true)),
        (Ty::Bf16, Ty::F32) => lanewise!(io, words, |a| (Brain::narrow(flush.read(a)), true)),
        (Ty::F16, Ty::F64) => lanewise!(io, doublewords, |a| of_double::<Half>(f64::from_bits(a))),
        (Ty::Bf16, Ty::F64) => {
            lanewise!(io, doublewords, |a| of_double::<Brain>(f64::from_bits(a)))
        }
        (Ty::F64, Ty::F16) => lanewise!(io, words, |a| to_double(Half::widen(a))),
        (Ty::F64, Ty::Bf16) => lanewise!(io, words, |a| to_double(Brain::widen(a))),
        (Ty::F64, Ty::F32) => lanewise!(io, words, |a| to_double(flush.read(a))),
        (Ty::F64, Ty::S32) => lanewise!(io, words, |a| (f64::from(a as i32).to_bits(), true)),
        (Ty::F64, Ty::U32) => lanewise!(io, words, |a| (f64::from(a).to_bits(), true)),
        _ => false,
    }
}

#[inline(always)]
fn to_double(value: f32) -> (u64, bool) {
    (f64::from(value).to_bits(), !value.is_nan())
}

#[inline(always)]
fn to_eight_bits(io: &mut Io, to: Ty, from: Ty) -> bool {
    match (to, from) {
        (Ty::E4m3, Ty::F32) => lanewise!(io, words, |a| (E4m3::narrow(f32::from_bits(a)), true)),
        (Ty::E5m2, Ty::F32) => lanewise!(io, words, |a| (E5m2::narrow(f32::from_bits(a)), true)),
        (Ty::E4m3, Ty::F16) => lanewise!(io, words, |a| (E4m3::narrow(Half::widen(a)), true)),
        (Ty::E5m2, Ty::F16) => lanewise!(io, words, |a| (E5m2::narrow(Half::widen(a)), true)),
        _ => false,
    }
}

/// Rounds an `f32` to a whole number, in an `f32` or in an integer that holds it.
#[inline(always)]
fn to_whole(io: &mut Io, to: Ty, mode: Mode, read: impl Fn(u32) -> f32) -> bool {
    let is_integer = !to.is_float() && to.bits() <= 32;
    if !is_integer && (to != Ty::F32 || mode.clamp != Clamp::None) {
        return false;
    }
    let (flush, kept) = (Flush::new(mode.flush), mask(to.bits()) as u32);
    let end = (1u64 << (to.bits() - u8::from(to.is_signed()))) as f32;
    let start = if to.is_signed() { -end } else { 0.0 };
    macro_rules! by {
        ($round:ident) => {
            lanewise!(io, words, |a| {
                let whole = read(a).$round();
                let integer = (f64::from(whole) + TO_WHOLE).to_bits() as u32 & kept;
                if is_integer {
                    (integer, (whole >= start) & (whole < end))
                } else {
                    flush.write(whole)
                }
            })
        };
    }
    match mode.rounding {
        Rounding::Nearest => by!(round_ties_even),
        Rounding::Zero => by!(trunc),
        Rounding::Down => by!(floor),
        Rounding::Up => by!(ceil),
        Rounding::NearestAway => false,
    }
}

/// The same by way of an `f64`, from one or to a 64-bit integer.
#[inline(always)]
fn to_wide_whole(io: &mut Io, to: Ty, from: Ty, mode: Mode) -> bool {
    if to.is_float() && to != Ty::F64 || mode.clamp != Clamp::None || mode.flush {
        return false;
    }
    let end = 2f64
        .powi(i32::from(to.bits() - u8::from(to.is_signed())))
        .min(MAX_WHOLE);
    let start = if to.is_signed() { -end } else { 0.0 };
    let (is_single, is_integer, kept) = (from == Ty::F32, !to.is_float(), mask(to.bits()));
    macro_rules! by {
        ($round:ident) => {
            lanewise!(io, doublewords, |a| {
                let value = if is_single {
                    f32::from_bits(a as u32).into()
                } else {
                    f64::from_bits(a)
                };
                let whole = value.$round();
                let integer = (whole + TO_WHOLE)
                    .to_bits()
                    .wrapping_sub(TO_WHOLE.to_bits());
                if is_integer {
                    (integer & kept, (whole >= start) & (whole < end))
                } else {
                    (whole.to_bits(), !whole.is_nan())
                }
            })
        };
    }
    match mode.rounding {
        Rounding::Nearest => by!(round_ties_even),
        Rounding::Zero => by!(trunc),
        Rounding::Down => by!(floor),
        Rounding::Up => by!(ceil),
        Rounding::NearestAway => false,
    }
}
