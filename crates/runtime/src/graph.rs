//! Graphs: building one by capture, and running one with only its edges for order.

use crate::call::Call;
use crate::error::*;
use crate::order::{Clock, Stamp};
use crate::streams::Capture;
use crate::work::{Origin, Place, Work};
use rustc_hash::FxHashMap;
use std::sync::Arc;

/// `cudaStreamCaptureModeGlobal` and `cudaStreamCaptureModeRelaxed`
const GLOBAL: u32 = 0;
pub const RELAXED: u32 = 2;

#[derive(Clone)]
pub struct Node {
    pub handle: u64,
    pub work: Work,
    pub origin: Arc<Origin>,
    pub after: Vec<u64>,
}

#[derive(Clone, Copy)]
pub struct Recording {
    /// Where the capture began.
    pub stream: u64,
    pub mode: u32,
    pub thread: std::thread::ThreadId,
    pub is_invalidated: bool,
}

/// A graph's nodes, each after those that it depends on.
#[derive(Clone)]
pub struct Plan(pub Vec<Step>);

#[derive(Clone)]
pub struct Step {
    pub node: Node,
    pub after: Vec<usize>,
    lane: u64,
    pub is_enabled: bool,
}

pub struct Instance {
    pub plan: Arc<Plan>,
    /// Its launches come after each other, whatever their streams.
    pub clock: Clock,
}

#[derive(Default)]
pub struct Graphs {
    pub all: FxHashMap<u64, Vec<Node>>,
    /// The graph of each node.
    pub owners: FxHashMap<u64, u64>,
    pub recordings: FxHashMap<u64, Recording>,
    pub instances: FxHashMap<u64, Instance>,
}

impl Graphs {
    pub fn nodes(&mut self, graph: u64) -> Result<&mut Vec<Node>> {
        Ok(self.all.get_mut(&graph).ok_or(INVALID_VALUE)?)
    }

    pub fn node(&mut self, handle: u64) -> Result<&mut Node> {
        let nodes = self.nodes(*self.owners.get(&handle).ok_or(INVALID_VALUE)?)?;
        // Handles only grow.
        let place = nodes.binary_search_by_key(&handle, |node| node.handle);
        Ok(&mut nodes[place.map_err(|_| INVALID_VALUE)?])
    }

    pub fn require_within(&self, graph: u64, nodes: &[u64]) -> Result {
        require(
            nodes
                .iter()
                .all(|node| self.owners.get(node) == Some(&graph)),
            INVALID_VALUE,
        )
    }

    pub fn destroy(&mut self, graph: u64) -> Result {
        for node in self.all.remove(&graph).ok_or(INVALID_VALUE)? {
            self.owners.remove(&node.handle);
        }
        Ok(())
    }

    pub fn invalidate(&mut self, graph: u64) {
        if let Some(recording) = self.recordings.get_mut(&graph) {
            recording.is_invalidated = true;
        }
    }

    /// Says whether there were any.
    pub fn invalidate_captures(&mut self, is_hit: impl Fn(&Recording) -> bool) -> bool {
        let mut any = false;
        for recording in self
            .recordings
            .values_mut()
            .filter(|recording| is_hit(recording))
        {
            (recording.is_invalidated, any) = (true, true);
        }
        any
    }

    pub fn require_valid(&self, capture: &Capture) -> Result {
        let recording = self.recordings.get(&capture.graph);
        require(
            recording.is_some_and(|recording| !recording.is_invalidated),
            CAPTURE_INVALIDATED,
        )
    }
}

impl Call<'_> {
    /// For a call such as `cudaMalloc`, which a graph could not repeat.
    pub fn refuse_during_capture(&mut self) -> Result {
        let (own_mode, this) = (self.thread.capture_mode, std::thread::current().id());
        let forbids = |recording: &Recording| match recording.thread == this {
            true => own_mode != RELAXED && recording.mode != RELAXED,
            false => own_mode == GLOBAL && recording.mode == GLOBAL,
        };
        require(
            !self.process.graphs.invalidate_captures(forbids),
            CAPTURE_UNSUPPORTED,
        )
    }

    pub fn add_node(&mut self, graph: u64, after: Vec<u64>, work: Work) -> Result<u64> {
        self.process.graphs.require_within(graph, &after)?;
        let (handle, origin) = (self.process.new_handle(), self.origin());
        self.process.graphs.nodes(graph)?.push(Node {
            handle,
            work,
            origin,
            after,
        });
        self.process.graphs.owners.insert(handle, graph);
        Ok(handle)
    }

    pub fn capture(&mut self, stream: u64, work: Work) -> Result {
        let capture = self.stream(stream)?.capture.clone().ok_or(ILLEGAL_STATE)?;
        self.process.graphs.require_valid(&capture)?;
        let graph = capture.graph;
        let after = vec![self.add_node(graph, capture.after, work)?];
        self.stream(stream)?.capture = Some(Capture { graph, after });
        Ok(())
    }

    /// Fails on a cycle.
    pub fn plan(&mut self, graph: u64) -> Result<Plan> {
        let mut rest = self.process.graphs.nodes(graph)?.clone();
        let (mut steps, mut places) = (Vec::<Step>::new(), FxHashMap::<u64, usize>::default());
        // The last step of each lane so far.
        let mut ends = FxHashMap::<u64, usize>::default();
        while !rest.is_empty() {
            let count = steps.len();
            for node in std::mem::take(&mut rest) {
                let after: Option<Vec<usize>> = node
                    .after
                    .iter()
                    .map(|other| places.get(other).copied())
                    .collect();
                let Some(after) = after else {
                    rest.push(node);
                    continue;
                };
                let continued = after
                    .iter()
                    .find(|&&place| ends[&steps[place].lane] == place);
                let lane =
                    continued.map_or_else(|| self.process.new_handle(), |&place| steps[place].lane);
                ends.insert(lane, steps.len());
                places.insert(node.handle, steps.len());
                steps.push(Step {
                    node,
                    after,
                    lane,
                    is_enabled: true,
                });
            }
            require(steps.len() > count, INVALID_VALUE)?;
        }
        Ok(Plan(steps))
    }

    /// Each node comes after `clock`, which then comes after them all.
    pub fn run_plan(&mut self, plan: &Plan, clock: &mut Clock) -> Result {
        let mut done: Vec<(Clock, Option<Stamp>)> = Vec::with_capacity(plan.0.len());
        for step in &plan.0 {
            let mut own = clock.clone();
            step.after
                .iter()
                .for_each(|&place| own.join(&done[place].0));
            let primary = step.after.first().and_then(|&place| done[place].1);
            let work = if step.is_enabled {
                &step.node.work
            } else {
                &Work::Nothing
            };
            let stamp = self.perform(
                work,
                &step.node.origin,
                (Place::Graph, step.lane),
                &mut own,
                primary,
            )?;
            done.push((own, stamp.filter(|_| matches!(work, Work::Kernel(_)))));
        }
        done.iter().for_each(|(own, _)| clock.join(own));
        Ok(())
    }
}
