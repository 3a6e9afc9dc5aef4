//! Buffer contents that cross the constants which a kernel compares its data with: sentinels, thresholds, flags and NaN.

use crate::inputs::{Inputs, bit};
use crate::roles::Role;
use syncwise_ir::eval::to_f64;
use syncwise_ir::{Alu, Function, IntOp, Op, Relation, Value, signed};

const MAX_RAMPS: usize = 4;
/// The usual random contents already differ on either side of these integers.
const SMALL: std::ops::Range<f64> = 0.0..3.0;

/// The first element, and the step to each next one.
pub(crate) type Ramp = [f64; 2];

fn crossing(function: &Function, test: Value, is_float: bool) -> Option<Ramp> {
    let (relation, ty, a, b) = match function.alu(test)? {
        (Alu::Compare(relation, ty, _), &[a, b]) => (relation, ty, a, b),
        (Alu::Int(IntOp::And, _), &[flags, mask])
            if !is_float && matches!(function[flags].op, Op::Load(_)) =>
        {
            let flag = function
                .constant(mask)
                .filter(|mask| mask.is_power_of_two() && *mask > 2)?;
            return Some([0.0, flag as f64]);
        }
        _ => return None,
    };
    let is_equality = relation == relation.swapped();
    (ty.is_float() == is_float).then_some(())?;
    if !is_float {
        let constant = signed(function.constant(b)?, ty.bits()) as f64;
        let start = constant - f64::from(matches!(relation, Relation::LT | Relation::GE));
        return (!SMALL.contains(&start)).then_some([start, 1.0]);
    }
    let constant = if a == b {
        f64::NAN
    } else {
        to_f64(function.constant(b)?, ty)
    };
    match constant {
        // Zero times infinity makes the first element a NaN.
        _ if !constant.is_finite() => Some([
            0.0,
            if constant < 0.0 {
                f64::NEG_INFINITY
            } else {
                f64::INFINITY
            },
        ]),
        _ if constant.abs() >= 1.0 || (is_equality && constant != 0.0) => Some([0.0, constant]),
        _ => None,
    }
}

impl Inputs {
    pub fn find_ramps(&mut self, function: &Function) {
        for test in function.values() {
            let contents = self.sources[test.index()].contents & self.steering.contents;
            let Some(slot) = self.slots.get_mut(contents.trailing_zeros() as usize) else {
                continue;
            };
            if let Role::Buffer(ty) = slot.role
                && contents == bit(contents.trailing_zeros() as usize)
                && let Some(ramp) = crossing(function, test, ty.is_float())
                && slot.ramps.len() < MAX_RAMPS
                && !slot.ramps.contains(&ramp)
            {
                slot.ramps.push(ramp);
            }
        }
    }
}
