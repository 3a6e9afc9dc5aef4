//! Streams and events: the order that they put work in, and what the host learns by waiting for them.

use crate::call::Call;
use crate::error::*;
use crate::order::{Clock, Stamp};
use crate::work::{Place, Work};
use rustc_hash::FxHashMap;
use std::time::Instant;

/// `cudaStreamLegacy` and `cudaStreamPerThread`
pub const LEGACY: u64 = 1;
const PER_THREAD: u64 = 2;
pub const NON_BLOCKING: u32 = 1;

/// Where in a graph the next captured work goes.
#[derive(Clone)]
pub struct Capture {
    pub graph: u64,
    pub after: Vec<u64>,
}

#[derive(Default)]
pub struct Stream {
    /// Counts the streams that the program has made, from 1.
    pub number: u64,
    pub flags: u32,
    pub priority: i32,
    pub clock: Clock,
    /// Its last work, if that is a kernel.
    pub last_kernel: Option<Stamp>,
    pub capture: Option<Capture>,
}

impl Stream {
    fn is_blocking(&self) -> bool {
        self.flags & NON_BLOCKING == 0
    }
}

#[derive(Default)]
pub struct Event {
    pub flags: u32,
    pub clock: Clock,
    pub time: Option<Instant>,
    pub capture: Option<Capture>,
}

pub struct Streams {
    pub all: FxHashMap<u64, Stream>,
    pub events: FxHashMap<u64, Event>,
    /// The legacy stream still waits for what destroyed streams left.
    orphaned: Clock,
    made: u64,
}

impl Default for Streams {
    fn default() -> Streams {
        Streams {
            all: FxHashMap::from_iter([(LEGACY, Stream::default())]),
            events: FxHashMap::default(),
            orphaned: Clock::default(),
            made: 0,
        }
    }
}

impl Streams {
    pub fn add(&mut self, handle: u64, flags: u32, priority: i32) {
        self.made += 1;
        let stream = Stream {
            number: self.made,
            flags,
            priority,
            ..Stream::default()
        };
        self.all.insert(handle, stream);
    }

    pub fn forget(&mut self, handle: u64) {
        if let Some(stream) = self.all.remove(&handle).filter(Stream::is_blocking) {
            self.orphaned.join(&stream.clock);
        }
    }
}

impl Call<'_> {
    /// Settles which stream a default one is, and checks that it exists.
    pub fn resolve(&mut self, stream: u64) -> Result<u64> {
        if stream == PER_THREAD || (stream == 0 && self.function.is_per_thread) {
            if !self
                .process
                .streams
                .all
                .contains_key(&self.thread.own_stream)
            {
                self.thread.own_stream = self.process.new_handle();
                self.process.streams.add(self.thread.own_stream, 0, 0);
            }
            return Ok(self.thread.own_stream);
        }
        let stream = stream.max(LEGACY);
        require(
            self.process.streams.all.contains_key(&stream),
            INVALID_HANDLE,
        )?;
        Ok(stream)
    }

    pub fn stream(&mut self, stream: u64) -> Result<&mut Stream> {
        let stream = self.resolve(stream)?;
        Ok(self
            .process
            .streams
            .all
            .get_mut(&stream)
            .ok_or(INVALID_HANDLE)?)
    }

    pub fn event(&mut self, event: u64) -> Result<&mut Event> {
        Ok(self
            .process
            .streams
            .events
            .get_mut(&event)
            .ok_or(INVALID_HANDLE)?)
    }

    /// What the next work of a resolved stream comes after. The legacy stream and blocking ones wait for each other.
    pub fn clock_of(&mut self, id: u64) -> Result<Clock> {
        let (streams, history) = (&mut self.process.streams, &self.process.history);
        let mut clock = streams.all[&id].clock.clone();
        if id == LEGACY {
            streams.orphaned.retain(|stamp| history.is_pending(stamp));
            clock.join(&streams.orphaned);
            for stream in streams.all.values().filter(|stream| stream.is_blocking()) {
                if let Some(capture) = &stream.capture {
                    self.process.graphs.invalidate(capture.graph);
                    return Err(CAPTURE_IMPLICIT.into());
                }
                clock.join(&stream.clock);
            }
        } else if streams.all[&id].is_blocking() {
            clock.join(&streams.all[&LEGACY].clock);
        }
        clock.retain(|stamp| history.is_pending(stamp));
        Ok(clock)
    }

    /// Runs work in a stream's order, or adds it to the graph that the stream is captured into.
    pub fn submit(&mut self, stream: u64, work: Work) -> Result {
        let id = self.resolve(stream)?;
        if self.stream(id)?.capture.is_some() {
            return self.capture(id, work);
        }
        let mut clock = self.clock_of(id)?;
        let stream = self.stream(id)?;
        let (place, primary) = (Place::Stream(stream.number), stream.last_kernel);
        let origin = self.origin();
        let stamp = self.perform(&work, &origin, (place, id), &mut clock, primary)?;
        let stream = self.stream(id)?;
        stream.clock = clock;
        stream.last_kernel = stamp.filter(|_| matches!(work, Work::Kernel(_)));
        Ok(())
    }

    pub fn wait_for_stream(&mut self, stream: u64) -> Result {
        let id = self.resolve(stream)?;
        if let Some(capture) = self.stream(id)?.capture.clone() {
            self.process.graphs.invalidate(capture.graph);
            return Err(CAPTURE_UNSUPPORTED.into());
        }
        let clock = self.clock_of(id)?;
        self.wait_for(Some(&clock))
    }

    pub fn wait_for_device(&mut self) -> Result {
        if self.process.graphs.invalidate_captures(|_| true) {
            return Err(CAPTURE_UNSUPPORTED.into());
        }
        self.wait_for(None)
    }

    /// The host waits for what a clock comes after, or with `None` for everything.
    pub fn wait_for(&mut self, clock: Option<&Clock>) -> Result {
        self.check_snapshots();
        match clock {
            Some(clock) => self.process.history.finish(clock),
            None => self.process.history.finish_all(),
        }
        self.protect();
        self.release_finished_frees();
        self.flush_printed();
        self.process.knows_of_failure = self.process.failure.is_some();
        self.process.failure.map_or(Ok(()), |code| Err(code.into()))
    }
}
