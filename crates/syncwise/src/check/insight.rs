//! Works out who agrees on each line, loop and barrier of a kernel.

use super::Subject;
use super::prove::Proved;
use crate::findings::insight::{Barrier, Insight, Line, Loop, SPREADS_THREADS};
use crate::findings::{Finding, Location, Role, Verdict};
use std::collections::{BTreeMap, HashMap};
use syncwise_analysis::{Explanation, Level, Step};
use syncwise_ir::{Block, Op, Pos, Value};

/// What decides a line's level: its least uniform value, and its least uniform block.
struct Worst {
    value: Option<(Level, Value, Block)>,
    block: (Level, Block),
}

impl Worst {
    fn note<K: Ord>(self, known: &mut BTreeMap<K, Worst>, key: K) {
        let entry = known.entry(key).or_insert(Worst { ..self });
        (entry.value, entry.block) = (entry.value.max(self.value), entry.block.max(self.block));
    }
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
        proved: &Proved,
        findings: &[Finding],
    ) -> Insight {
        let loops = explanation.loops().into_iter();
        let own_loops = loops.filter(|this| self.is_users(this.pos));
        Insight::merged([Insight {
            loops: own_loops.map(|this| self.described_loop(&this)).collect(),
            lines: self.lines(explanation),
            barriers: self.barriers(proved, findings),
        }])
    }

    fn is_users(&self, pos: Pos) -> bool {
        let file = self.kernel.frames(pos).next().and_then(|frame| frame.file);
        file.is_none_or(|file| !self.module.locator.is_toolkit(file))
    }

    fn described_loop(&self, this: &syncwise_analysis::LoopFacts) -> Loop {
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
        };
        Loop {
            file,
            line,
            trip_count: this.trip_count,
            has_barrier: this.has_barrier,
            unroll: unroll.into(),
            reason,
            causes: self.located(&this.objection),
        }
    }

    /// What a block works out at each position: results, stored operands, and its branch's condition.
    fn values_of(&self, block: Block) -> Vec<(Pos, Vec<Value>)> {
        let (function, mut all) = (&self.kernel.function, Vec::new());
        for &value in &function[block].insts {
            let inst = &function[value];
            let mut values = match inst.op {
                Op::Phi | Op::Const(_) => continue,
                Op::Store(_) => inst.args.to_vec(),
                _ => Vec::new(),
            };
            values.extend((inst.bits > 0).then_some(value));
            all.push((inst.pos, values));
        }
        if let Some(test) = function[block].end.condition() {
            all.push((function[block].end_pos, vec![test]));
        }
        all
    }

    fn lines(&self, explanation: &mut Explanation) -> Vec<Line> {
        let mut by_position = BTreeMap::new();
        for id in self.kernel.function.block_ids() {
            if !explanation.is_live(id) {
                continue;
            }
            let block = (explanation.block_level(id), id);
            for (pos, values) in self.values_of(id) {
                let levels = values
                    .into_iter()
                    .map(|value| (explanation.value_level(value, id), value, id));
                Worst {
                    value: levels.max(),
                    block,
                }
                .note(&mut by_position, pos);
            }
        }
        let mut by_line = BTreeMap::new();
        for (pos, worst) in by_position {
            worst.note(&mut by_line, self.line_of(pos));
        }
        let describe = |(place, worst)| self.described_line(explanation, place, worst);
        by_line.into_iter().map(describe).collect()
    }

    fn described_line(
        &self,
        explanation: &mut Explanation,
        (file, line): (String, u32),
        worst: Worst,
    ) -> Line {
        let ((reached_by, block), mut steps) = (worst.block, Vec::new());
        if reached_by > Level::Cluster {
            steps = explanation.block_causes(block);
        }
        if let Some((_, value, block)) = worst.value.filter(|(level, ..)| *level > Level::Cluster) {
            steps.extend(explanation.value_causes(value, block));
        }
        let value = worst.value.map(|(level, ..)| level);
        Line {
            file,
            line,
            level: value.unwrap_or(reached_by),
            value,
            reached_by,
            causes: self.located(&steps),
        }
    }

    fn barriers(&self, proved: &Proved, findings: &[Finding]) -> Vec<Barrier> {
        let (sites, proof) = (proved.analysis.sites(), &proved.proof);
        let function = &self.kernel.function;
        let placed: Vec<_> = sites
            .iter()
            .map(|&site| (site, self.line_of(function[site].pos)))
            .collect();
        let mut copies = HashMap::<(&str, u32), usize>::new();
        for (_, (file, line)) in &placed {
            *copies.entry((file, *line)).or_default() += 1;
        }
        let witnessed = findings
            .iter()
            .rev()
            .filter(|finding| finding.witness.is_some() && finding.rule.is_convergence());
        let faults: HashMap<_, _> = witnessed
            .map(|finding| (finding.locations[0].line_key(), finding))
            .collect();
        let doubts: HashMap<_, _> = proof
            .doubts
            .iter()
            .rev()
            .map(|doubt| (doubt.site, doubt))
            .collect();
        let barrier = |(site, (file, line)): &(Value, (String, u32))| {
            let place = (file.as_str(), *line);
            let (verdict, reason) = match (faults.get(&place), doubts.get(site)) {
                (Some(fault), _) => (Verdict::Fault, Some(fault.message.clone())),
                (_, Some(doubt)) => (Verdict::Unproven, Some(doubt.reason.clone())),
                _ => (Verdict::Proved, None),
            };
            let kind = match function[*site].op {
                Op::Warp(_) | Op::Matrix(_) => "collective",
                op if op.is_sync() => "barrier",
                _ => "wait",
            };
            Barrier {
                file: file.clone(),
                line: *line,
                kind: kind.into(),
                verdict,
                reason,
                need: self.need_for(proved, *site),
                copies: copies[&place],
                optimised_copies: None,
            }
        };
        placed.iter().map(barrier).collect()
    }
}
