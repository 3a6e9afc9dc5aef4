//! What the host guarantees about a kernel's launches.

use crate::words::nearest;
use crate::{Error, Result};

use syncwise_analysis::ParamFact;
use syncwise_ir::Interval;
use syncwise_source::Expression;

#[derive(Debug, Default, Clone, serde::Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct Guarantees {
    pub blocks: Vec<Shape>,
    pub assume: Vec<Assumption>,
}

#[derive(Debug, Clone, Copy, serde::Deserialize)]
#[serde(untagged, expecting = "a block such as 256 or [32, 4]")]
pub enum Shape {
    Threads(u32),
    Line([u32; 1]),
    Plane([u32; 2]),
    Volume([u32; 3]),
}

#[derive(Debug, Clone, serde::Deserialize)]
#[serde(try_from = "String")]
pub struct Assumption(Expression);

impl TryFrom<String> for Assumption {
    type Error = String;
    fn try_from(text: String) -> std::result::Result<Self, String> {
        Expression::parse(&text)
            .map(Assumption)
            .ok_or(format!("`{text}` is not a C expression over integers"))
    }
}

const AXES: [&str; 3] = ["blockDim.x", "blockDim.y", "blockDim.z"];

impl Guarantees {
    pub fn check_names(&self, params: &[&str]) -> Result<()> {
        let known = || params.iter().copied().chain(AXES);
        match self
            .assume
            .iter()
            .flat_map(|assumption| assumption.0.names())
            .find(|name| known().all(|other| other != *name))
        {
            Some(name) => Err(Error(format!(
                "an assumption names `{name}`, which is not a parameter{}",
                nearest(name, known())
            ))),
            None => Ok(()),
        }
    }

    /// An assumption about a parameter that the kernel never reads is met.
    pub fn admits(&self, params: &[&str], values: &[Option<i64>], block: [u32; 3]) -> bool {
        let pairs = || {
            params
                .iter()
                .zip(values.iter().copied())
                .chain(AXES.iter().zip(block.map(|extent| Some(extent.into()))))
        };
        self.assume.iter().all(|assumption| {
            assumption
                .0
                .evaluate(&|name| pairs().find(|(other, _)| **other == name)?.1)
                != Some(0)
        })
    }

    /// The conjuncts that compare a name, or its remainder, with a constant.
    fn bounds(&self, name: &str) -> (Interval, u64) {
        let (mut range, mut multiple_of) = (Interval::all(64), 1);
        let mut work: Vec<&Expression> =
            self.assume.iter().map(|assumption| &assumption.0).collect();
        let is_name = |side: &Expression| matches!(side, Expression::Name(other) if other == name);
        while let Some(expression) = work.pop() {
            let Expression::Binary(operator, sides) = expression else {
                continue;
            };
            let [left, right] = sides.each_ref().map(|side| side.evaluate(&|_| None));
            match (*operator, &sides[0], left, right) {
                ("&&", ..) => work.extend(sides.iter()),
                ("==", Expression::Binary("%", parts), _, Some(0)) if is_name(&parts[0]) => {
                    let step = parts[1]
                        .evaluate(&|_| None)
                        .map_or(1, i64::unsigned_abs)
                        .clamp(1, 1 << 30);
                    multiple_of = (1..=step.min(4096))
                        .map(|times| times * multiple_of)
                        .find(|both| both % step == 0)
                        .unwrap_or(step);
                }
                (_, _, _, Some(bound)) if is_name(&sides[0]) => {
                    range = range.within(bounded(operator, bound, ['<', '>']))
                }
                (_, _, Some(bound), _) if is_name(&sides[1]) => {
                    range = range.within(bounded(operator, bound, ['>', '<']))
                }
                _ => {}
            }
        }
        (range, multiple_of)
    }

    pub fn facts(&self, params: &[&str]) -> Vec<ParamFact> {
        let facts = (0..)
            .zip(params)
            .map(|(index, name)| (index, self.bounds(name)));
        facts
            .filter(|(_, bounds)| *bounds != (Interval::all(64), 1))
            .map(|(index, (range, multiple_of))| ParamFact {
                index,
                range,
                multiple_of,
            })
            .collect()
    }

    /// The listed shapes, or the one that assumptions fix along all three axes.
    pub fn shapes(&self) -> Vec<[u32; 3]> {
        let listed = self.blocks.iter().map(|shape| match *shape {
            Shape::Threads(x) | Shape::Line([x]) => [x, 1, 1],
            Shape::Plane([x, y]) => [x, y, 1],
            Shape::Volume(block) => block,
        });
        match AXES.map(|axis| {
            self.bounds(axis)
                .0
                .single()
                .and_then(|extent| u32::try_from(extent).ok())
        }) {
            [Some(x), Some(y), Some(z)] => vec![[x, y, z]],
            _ => {
                let mut seen = std::collections::HashSet::new();
                listed.filter(|&block| seen.insert(block)).collect()
            }
        }
    }
}

fn bounded(operator: &str, bound: i64, [below, above]: [char; 2]) -> Interval {
    let strict = i64::from(!operator.ends_with('='));
    match operator {
        "==" => Interval::exactly(bound),
        "<" | "<=" | ">" | ">=" if operator.starts_with(below) => {
            Interval::new(i64::MIN, bound.saturating_sub(strict))
        }
        "<" | "<=" | ">" | ">=" if operator.starts_with(above) => {
            Interval::new(bound.saturating_add(strict), i64::MAX)
        }
        _ => Interval::all(64),
    }
}
