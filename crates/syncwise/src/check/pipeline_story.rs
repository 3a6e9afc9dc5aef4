//! A pipeline's witness with one lane for each role: the waits, copies and arrivals that lead up to the fault.

use super::Subject;
use crate::findings::Role;
use crate::findings::story::{Cell, Scene, Story};
use std::collections::{BTreeMap, BTreeSet};
use syncwise_ir::{Pos, Value};
use syncwise_search::Witness;
use syncwise_sim::{Run, StageAction, StageEvent, ThreadSet};

const MAX_STEPS: usize = 24;

/// Warps that take the same steps in the source.
struct WarpRole {
    places: BTreeSet<Pos>,
    warps: Vec<usize>,
    threads: ThreadSet,
    actions: Vec<StageAction>,
}

impl WarpRole {
    fn title(&self) -> String {
        let does = |action| self.actions.contains(&action);
        let work = [
            (StageAction::Load, "load"),
            (StageAction::Multiply, "multiply"),
            (StageAction::Store, "store"),
        ];
        let words: Vec<&str> = work
            .into_iter()
            .filter(|&(action, _)| does(action))
            .map(|(_, word)| word)
            .collect();
        match words[..] {
            [] => self.threads.to_string(),
            _ => format!("{} ({})", self.threads, words.join(", ")),
        }
    }
}

/// The scene's kind, and what a role does in it.
fn words(action: StageAction) -> (&'static str, &'static str) {
    match action {
        StageAction::Wait => ("wait", "the wait ends"),
        StageAction::Stuck => ("hang", "the wait never ends"),
        StageAction::Arrive => ("arrive", "an arrival"),
        StageAction::Load => ("load", "a copy starts"),
        StageAction::Store => ("store", "a store starts"),
        StageAction::Multiply => ("multiply", "a multiplication starts"),
    }
}

impl Subject<'_> {
    fn pos_of(&self, site: Value) -> Pos {
        self.kernel.function[site].pos
    }

    fn roles(&self, events: &[StageEvent]) -> Vec<WarpRole> {
        let mut by_warp = BTreeMap::<usize, Vec<&StageEvent>>::new();
        events
            .iter()
            .for_each(|event| by_warp.entry(event.warp).or_default().push(event));
        let mut roles: Vec<WarpRole> = Vec::new();
        for (warp, events) in by_warp {
            let places: BTreeSet<Pos> =
                events.iter().map(|event| self.pos_of(event.site)).collect();
            let known = roles
                .iter()
                .position(|role| role.places == places)
                .unwrap_or(roles.len());
            if known == roles.len() {
                let actions = events.iter().map(|event| event.action).collect();
                roles.push(WarpRole {
                    places,
                    warps: Vec::new(),
                    threads: ThreadSet::default(),
                    actions,
                });
            }
            roles[known].warps.push(warp);
            events
                .iter()
                .for_each(|event| roles[known].threads.add(warp, event.lanes));
        }
        roles
    }

    /// A scene in one lane. A helper that every role calls says little, so its place is the outermost call.
    fn scene(&self, (lane, lanes): (usize, usize), pos: Pos, kind: &str, what: &str) -> Scene {
        let at = self
            .module
            .locator
            .chain(self.kernel, pos, "", Role::Site)
            .pop();
        let at = at.unwrap_or_else(|| self.module.locator.place(self.kernel, pos, "", Role::Site));
        let (caption, mut cells) = (format!("line {}: {what}", at.line), vec![None; lanes]);
        cells[lane] = Some(Cell {
            file: at.file,
            line: at.line,
            call: 0,
        });
        Scene {
            kind: kind.into(),
            is_intended: false,
            caption,
            cells,
            phase: None,
        }
    }

    fn stage_scene(&self, run: &Run, event: &StageEvent, lane: (usize, usize)) -> Scene {
        let (kind, what) = words(event.action);
        let phase = event
            .phase
            .map(|(offset, phase)| (run.pipeline.mbarrier_name(self.kernel, offset), phase));
        let caption = phase.as_ref().map_or(what.into(), |(name, phase)| {
            format!("{what}, for phase {phase} of `{name}`")
        });
        Scene {
            phase: phase.map(|(name, phase)| format!("{name} #{phase}")),
            ..self.scene(lane, self.pos_of(event.site), kind, &caption)
        }
    }

    /// `None` unless the block has several roles. `end` is how many of the run's stage events came before the fault.
    pub(super) fn draw_pipeline(
        &self,
        mut story: Story,
        witness: &Witness,
        run: &Run,
        end: usize,
    ) -> Option<Story> {
        let in_block = |events: &[StageEvent]| {
            Vec::from_iter(
                events
                    .iter()
                    .copied()
                    .filter(|event| event.block == story.block),
            )
        };
        let roles =
            Some(self.roles(&in_block(&run.pipeline.events))).filter(|roles| roles.len() > 1)?;
        let lane_of = |warp: usize| roles.iter().position(|role| role.warps.contains(&warp));

        // A role's first warp stands for all of it, and a run of like steps is drawn once.
        let mut past = in_block(&run.pipeline.events[..end]);
        past.retain(|event| roles.iter().any(|role| role.warps[0] == event.warp));
        past.dedup_by_key(|event| (event.warp, event.action, event.phase));
        story.steps_left_out = past.len().saturating_sub(MAX_STEPS);
        for event in &past[story.steps_left_out..] {
            story
                .steps
                .push(self.stage_scene(run, event, (lane_of(event.warp)?, roles.len())));
        }

        let accesses = witness
            .fault
            .race()
            .into_iter()
            .flat_map(|race| race.accesses);
        for (access, note) in accesses.zip(witness.fault.notes()) {
            let starter = roles
                .iter()
                .position(|role| role.places.contains(&access.pos));
            let lane = access
                .performer
                .thread()
                .and_then(|thread| lane_of(thread / 32))
                .or(starter)?;
            let kind = if access.kind.is_write() {
                "write"
            } else {
                "read"
            };
            story
                .steps
                .push(self.scene((lane, roles.len()), access.pos, kind, &note.label));
        }
        story.lanes = roles.iter().map(WarpRole::title).collect();
        story.title = "What each role does".into();
        Some(story)
    }
}
