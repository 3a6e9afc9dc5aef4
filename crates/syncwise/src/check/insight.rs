//! Works out who agrees on each line, loop and barrier of a kernel.

use super::Subject;
use crate::findings::insight::{Barrier, Insight, Line, Loop, SPREADS_THREADS};
use crate::findings::{Finding, Location, Role, Verdict};
use std::collections::BTreeMap;
use syncwise_analysis::{Explanation, Level, Proof, Step};
use syncwise_ir::{Block, Op, Pos, Value};

/// What decides a line's level: its least uniform value, and its least uniform block.
struct Worst {
    value: Option<(Level, Value, Block)>,
    block: (Level, Block),
}

impl Subject<'_> {
    fn line_of(&self, pos: Pos) -> (String, u32) {
        let at = self.module.locator.place(self.kernel, pos, "", Role::Site);
        (at.file, at.line)
    }

    fn located(&self, steps: &[Step]) -> Vec<Location> {
        let mut places: Vec<Location> = self.module.locator.steps(self.kernel, steps).collect();
        places.dedup();
        places
    }

    pub fn insight(
        &self,
        explanation: &mut Explanation,
        sites: &[Value],
        proof: &Proof,
        findings: &[Finding],
    ) -> Insight {
        let is_users = |pos: Pos| {
            self.kernel
                .frames(pos)
                .next()
                .and_then(|frame| frame.file)
                .is_none_or(|file| !self.module.locator.is_toolkit(file))
        };
        let loops = explanation
            .loops()
            .into_iter()
            .filter(|this| is_users(this.pos))
            .map(|this| {
                let (file, line) = self.line_of(this.pos);
                let reason = match (this.has_barrier, this.is_safe_to_unroll) {
                    (false, _) => "it holds no barrier or collective".into(),
                    (true, true) => {
                        "all threads concerned agree on entering it and on its trip count".into()
                    }
                    (true, false) if this.trip_count <= Level::Block => {
                        format!("some threads may bypass it or its barrier, so {SPREADS_THREADS}")
                    }
                    (true, false) => format!("trip counts differ, so {SPREADS_THREADS}"),
                };
                let unroll = if this.is_safe_to_unroll {
                    "safe"
                } else {
                    "unsafe"
                }
                .into();
                Loop {
                    file,
                    line,
                    trip_count: this.trip_count,
                    has_barrier: this.has_barrier,
                    unroll,
                    reason,
                    causes: self.located(&this.objection),
                }
            });
        let loops = loops.collect();
        Insight::merged([Insight {
            lines: self.lines(explanation),
            loops,
            barriers: self.barriers(sites, proof, findings),
        }])
    }

    fn lines(&self, explanation: &mut Explanation) -> Vec<Line> {
        let (function, mut worst) = (&self.kernel.function, BTreeMap::<Pos, Worst>::new());
        for id in function
            .block_ids()
            .filter(|&block| explanation.is_live(block))
            .collect::<Vec<_>>()
        {
            let block = (explanation.block_level(id), id);
            let own = function[id]
                .insts
                .iter()
                .filter(|&&value| !matches!(function[value].op, Op::Phi | Op::Const(_)))
                .map(|&value| {
                    let inst = &function[value];
                    let stored = if matches!(inst.op, Op::Store(_)) {
                        &inst.args[..]
                    } else {
                        &[]
                    };
                    (
                        inst.pos,
                        stored
                            .iter()
                            .copied()
                            .chain((inst.bits > 0).then_some(value))
                            .collect::<Vec<_>>(),
                    )
                });
            for (pos, values) in own.chain(
                function[id]
                    .end
                    .condition()
                    .map(|test| (function[id].end_pos, vec![test])),
            ) {
                let value = values
                    .into_iter()
                    .map(|value| (explanation.value_level(value, id), value, id))
                    .max();
                let known = worst.entry(pos).or_insert(Worst { value, block });
                *known = Worst {
                    value: known.value.max(value),
                    block: known.block.max(block),
                };
            }
        }
        let mut by_line = BTreeMap::<(String, u32), Worst>::new();
        for (pos, Worst { value, block }) in worst {
            let known = by_line
                .entry(self.line_of(pos))
                .or_insert(Worst { value, block });
            *known = Worst {
                value: known.value.max(value),
                block: known.block.max(block),
            };
        }
        let line = |((file, line), Worst { value, block }): ((String, u32), Worst)| {
            let mut steps = if block.0 > Level::Cluster {
                explanation.block_causes(block.1)
            } else {
                Vec::new()
            };
            steps.extend(
                value
                    .filter(|value| value.0 > Level::Cluster)
                    .into_iter()
                    .flat_map(|value| explanation.value_causes(value.1, value.2)),
            );
            Line {
                file,
                line,
                level: value.map_or(block.0, |value| value.0),
                value: value.map(|value| value.0),
                reached_by: block.0,
                causes: self.located(&steps),
            }
        };
        by_line.into_iter().map(line).collect()
    }

    pub fn barriers(&self, sites: &[Value], proof: &Proof, findings: &[Finding]) -> Vec<Barrier> {
        let function = &self.kernel.function;
        let placed: Vec<_> = sites
            .iter()
            .map(|&site| (site, self.line_of(function[site].pos)))
            .collect();
        let barrier = |(site, (file, line)): &(Value, (String, u32))| {
            let is_fault = |finding: &&Finding| {
                finding.witness.is_some()
                    && finding.rule.is_convergence()
                    && finding.locations[0].line_key() == (file, *line)
            };
            let (fault, doubt) = (
                findings.iter().find(is_fault),
                proof.doubts.iter().find(|doubt| doubt.site == *site),
            );
            let kind = match function[*site].op {
                Op::Warp(_) | Op::Matrix(_) => "collective",
                op if op.is_sync() => "barrier",
                _ => "wait",
            };
            Barrier {
                file: file.clone(),
                line: *line,
                kind: kind.into(),
                verdict: fault
                    .map(|_| Verdict::Fault)
                    .or(doubt.map(|_| Verdict::Unproven))
                    .unwrap_or(Verdict::Proved),
                reason: fault
                    .map(|finding| finding.message.clone())
                    .or(doubt.map(|doubt| doubt.reason.clone())),
                copies: placed
                    .iter()
                    .filter(|(_, other)| (&other.0, other.1) == (file, *line))
                    .count(),
                optimised_copies: None,
            }
        };
        placed.iter().map(barrier).collect()
    }
}
