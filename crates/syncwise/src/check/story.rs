//! A witness run again for a person to look at: on each hardware model, and barrier by barrier.

use super::Subject;
use crate::findings::story::{Cell, Ending, Scene, Story};
use crate::findings::{Location, Role};
use syncwise_ir::Rule;
use syncwise_search::Witness;
use syncwise_sim::faults::{Performer, Race, RacingAccess};
use syncwise_sim::{Executable, Model, Options, Outcome, Run, ThreadSet, TraceEvent, TraceKind};

const MAX_STEPS: usize = 20;
const MAX_LANES: usize = 8;
const STEP_LIMIT: u64 = 20_000_000;

fn meaning(run: &Run, intended: &Run, rule: Rule) -> &'static str {
    let has_reference = rule <= Rule::SkippedBarrier
        && intended.outcome == Outcome::Ok
        && intended.faults.is_empty();
    match run.outcome {
        Outcome::Hang => "hangs",
        Outcome::IllegalInstruction => "stops with an illegal instruction",
        Outcome::Ok if has_reference && run.has_same_buffers(intended) => {
            "finishes with the intended result, so the bug hides"
        }
        Outcome::Ok if has_reference => "finishes with a wrong result",
        Outcome::Ok => "finishes, but nothing guarantees the result",
        _ => "does not finish",
    }
}

fn performer(access: &RacingAccess) -> String {
    let block = access.block.suffix();
    match access.performer {
        Performer::Thread(thread) => format!("thread {thread}{block}"),
        Performer::WorkOf(thread) => format!("asynchronous work of thread {thread}{block}"),
        Performer::BulkCopy => "a bulk copy".into(),
    }
}

impl Story {
    fn first_mismatch(&self) -> Option<String> {
        let barriers = (1..)
            .zip(&self.steps)
            .filter(|(_, scene)| scene.kind == "barrier");
        let calls: Vec<(u32, &String, &Cell)> = barriers
            .flat_map(|(step, scene)| {
                self.lanes
                    .iter()
                    .zip(&scene.cells)
                    .filter_map(move |(lane, cell)| Some((step, lane, cell.as_ref()?)))
            })
            .collect();
        calls.iter().find_map(|(step, lane, cell)| {
let (later, other, theirs) = calls.iter().find(|(later, _, theirs)| later > step && theirs.call == cell.call)?;
Some(format!("But the hardware only counts. Call {} is step {step} (line {}) for {lane}, and step {later} (line {}) for {other}: those two meet.", cell.call, cell.line, theirs.line)) })
    }
}

impl Subject<'_> {
    pub fn story(&self, witness: &Witness) -> Story {
        let (executable, rule) = (Executable::new(self.kernel), witness.fault.rule);
        let max_steps = witness.step_limit.unwrap_or(STEP_LIMIT);
        let [volta, pascal, gt200, intended] =
            [Model::Volta, Model::Pascal, Model::Gt200, Model::Intended].map(|model| {
                executable.run(
                    &witness.launch,
                    Options {
                        model,
                        max_steps,
                        seed: witness.seed,
                        traces: true,
                        ..Options::default()
                    },
                )
            });
        let models = [
            ("volta", "sm_70 and later", &volta),
            ("pascal", "sm_20 to sm_62", &pascal),
            ("gt200", "sm_13", &gt200),
        ];
        let ending = |(model, hardware, run): (&str, &str, &Run)| Ending {
            model: model.into(),
            hardware: hardware.into(),
            outcome: run.outcome.name().into(),
            meaning: meaning(run, &intended, rule).into(),
        };
        let number = volta.faults.iter().position(|fault| {
            (fault.rule, fault.site, fault.other) == (rule, witness.fault.site, witness.fault.other)
        });
        let climax = volta
            .trace
            .iter()
            .position(|event| Some(event.kind) == number.map(TraceKind::Fault));
        let block = climax.map_or(0, |place| volta.trace[place].block);
        // A hang would cut short the calls that one side makes and the other does not.
        let past = if rule <= Rule::SkippedBarrier {
            &intended.trace[..]
        } else {
            &volta.trace[..climax.unwrap_or(volta.trace.len())]
        };
        let releases: Vec<&TraceEvent> = past
            .iter()
            .filter(|event| event.block == block && event.kind == TraceKind::Release)
            .collect();
        let hang = volta
            .trace
            .iter()
            .find(|event| event.block == block && event.kind == TraceKind::Hang);
        let end = hang.or(climax
            .map(|place| &volta.trace[place])
            .filter(|event| !event.occasions.is_empty()));
        let title = if rule <= Rule::SkippedBarrier {
            "The barrier calls that the source asks for"
        } else {
            "What leads up to it"
        }
        .into();
        let story = Story {
            models: models.map(ending).into(),
            title,
            block,
            lanes: Vec::new(),
            lanes_left_out: 0,
            steps: Vec::new(),
            steps_left_out: 0,
            pairing: None,
        };
        let stage_events = climax.map_or(0, |place| volta.trace[place].stage_events);
        if rule > Rule::SkippedBarrier
            && stage_events > 0
            && let Some(story) = self.draw_pipeline(story.clone(), witness, &volta, stage_events)
        {
            return story;
        }
        if let Some(race) = witness.fault.race() {
            return self.draw_race(story, witness, &race, &releases);
        }
        let story = self.draw(story, witness, &releases, end);
        Story {
            pairing: story
                .first_mismatch()
                .filter(|_| rule == Rule::DivergentBarrier),
            ..story
        }
    }

    /// One lane for each of the two accesses, after the last barrier that they passed.
    fn draw_race(
        &self,
        mut story: Story,
        witness: &Witness,
        race: &Race,
        releases: &[&TraceEvent],
    ) -> Story {
        let cell = |at: Location, call| Cell {
            file: at.file,
            line: at.line,
            call,
        };
        story.lanes = race.accesses.iter().map(performer).collect();
        let passed = |access: &RacingAccess| {
            let thread = access.performer.thread().filter(|_| !race.crosses_blocks)?;
            let occasion = releases
                .last()?
                .occasions
                .iter()
                .find(|occasion| occasion.threads.contains(thread))?;
            Some(
                self.module
                    .locator
                    .place(self.kernel, occasion.pos, "", Role::Site),
            )
        };
        if let [Some(first), Some(second)] = race.accesses.each_ref().map(passed) {
            story.steps_left_out = releases.len() - 1;
            story.steps.push(Scene {
                phase: None,
                kind: "barrier".into(),
                is_intended: false,
                caption: format!("the last barrier that both pass is on line {}", first.line),
                cells: [first, second]
                    .map(|at| Some(cell(at, releases.len())))
                    .into(),
            });
        }
        let places = self
            .module
            .locator
            .race(self.kernel, &witness.fault.notes());
        for (lane, (access, at)) in race.accesses.iter().zip(places).enumerate() {
            let order = if lane == 0 {
                ""
            } else {
                ", which may be before or after that"
            };
            let caption = format!("line {}: {}{order}", at.line, at.label);
            let mut cells = vec![None, None];
            cells[lane] = Some(cell(at, 0));
            let kind = if access.kind.is_write() {
                "write"
            } else {
                "read"
            };
            story.steps.push(Scene {
                phase: None,
                kind: kind.into(),
                is_intended: false,
                caption,
                cells,
            });
        }
        story
    }

    fn draw(
        &self,
        mut story: Story,
        witness: &Witness,
        releases: &[&TraceEvent],
        end: Option<&TraceEvent>,
    ) -> Story {
        let threads = witness.launch.block.iter().product::<u32>() as usize;
        let occasion_of = |event: &TraceEvent, thread: usize| {
            event
                .occasions
                .iter()
                .position(|occasion| occasion.threads.contains(thread))
        };
        let uneven = releases
            .iter()
            .position(|event| (0..threads).any(|thread| occasion_of(event, thread) != Some(0)));
        let first = uneven.map_or(releases.len().saturating_sub(MAX_STEPS), |place| {
            place.saturating_sub(2)
        });
        let events: Vec<&TraceEvent> = releases[first..]
            .iter()
            .copied()
            .take(MAX_STEPS)
            .chain(end)
            .collect();
        story.steps_left_out = releases.len() + usize::from(end.is_some()) - events.len();
        let mut lanes: Vec<(Vec<Option<usize>>, Vec<usize>)> = Vec::new();
        for thread in 0..threads {
            let history: Vec<_> = events
                .iter()
                .map(|event| occasion_of(event, thread))
                .collect();
            match lanes.iter_mut().find(|(known, _)| *known == history) {
                Some((_, members)) => members.push(thread),
                None => lanes.push((history, vec![thread])),
            }
        }
        story.lanes_left_out = lanes
            .drain((MAX_LANES - 1).min(lanes.len() - 1)..lanes.len() - 1)
            .count();
        story.lanes = lanes
            .iter()
            .map(|(_, members)| members.iter().copied().collect::<ThreadSet>().to_string())
            .collect();
        let place = |pos| self.module.locator.place(self.kernel, pos, "", Role::Site);
        for (step, event) in events.iter().enumerate() {
            let (kind, verbs) = match event.kind {
                TraceKind::Release => ("barrier", ["calls the barrier", "call the barrier"]),
                TraceKind::Hang => ("hang", ["waits for ever", "wait for ever"]),
                TraceKind::Fault(_) => ("fault", ["is", "are"]),
            };
            let cell = |(history, members): &(Vec<Option<usize>>, Vec<usize>)| {
                let at = place(event.occasions[history[step]?].pos);
                let calls = releases
                    .iter()
                    .take(first + step + 1)
                    .filter(|earlier| occasion_of(earlier, members[0]).is_some());
                Some(Cell {
                    file: at.file,
                    line: at.line,
                    call: calls.count(),
                })
            };
            let told = event.occasions.iter().take(4).map(|occasion| {
                let trips: Vec<String> = occasion.trips.iter().rev().map(u32::to_string).collect();
                let when = if trips.is_empty() {
                    String::new()
                } else {
                    format!(", in iteration {}", trips.join("."))
                };
                format!(
                    "{} on line {}{when}",
                    occasion.threads.with_verb(verbs[0], verbs[1]),
                    place(occasion.pos).line
                )
            });
            let absent: ThreadSet = (0..threads)
                .filter(|&thread| occasion_of(event, thread).is_none())
                .collect();
            let remark = match kind {
                "fault" => Some(witness.fault.message()),
                "barrier" if absent.count() > 0 => Some(absent.with_verb("does not", "do not")),
                _ => None,
            };
            story.steps.push(Scene {
                phase: None,
                kind: kind.into(),
                is_intended: kind == "barrier" && witness.fault.rule <= Rule::SkippedBarrier,
                caption: told.chain(remark).collect::<Vec<_>>().join("; "),
                cells: lanes.iter().map(cell).collect(),
            });
        }
        story
    }
}
