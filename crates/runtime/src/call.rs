//! One call from the program, and the state that it acts on.

use crate::api::{self, Api, Blas, Function};
use crate::channel::{Channel, Order, Output, Request, Subject};
use crate::error::*;
use crate::graph::Graphs;
use crate::guest::{Guest, HOST_PAGE};
use crate::listener::Issued;
use crate::memory::{Memory, Storage};
use crate::modules::Modules;
use crate::order::{Clock, Guard, History};
use crate::streams::Streams;
use crate::work::{Operation, Origin};
use crate::{Gpu, Server};
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::VecDeque;
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

const FOUND_ERRORS: u8 = 1;
pub const NOT_DONE: u8 = 2;
/// Handles look like addresses, and are neither the program's nor the device's.
const FIRST_HANDLE: u64 = 0x1f00_0000_0000;

pub struct Process {
    pub guest: Arc<Guest>,
    /// Shared only while a launch runs.
    pub memory: Arc<Memory>,
    /// What `cuMemCreate` made, with its size.
    pub physical: FxHashMap<u64, (Storage, u64)>,
    /// Pooled memory whose free is pending, oldest first.
    pub pending_frees: VecDeque<u64>,
    /// The bytes that all pools have handed out, now and at most.
    pub pooled: u64,
    pub most_pooled: u64,
    pub modules: Modules,
    pub streams: Streams,
    pub graphs: Graphs,
    pub blas: FxHashMap<u64, Blas>,
    /// What is set and read back, and has no effect here: by its owner and its number.
    pub options: FxHashMap<(u64, u32), u64>,
    pub history: History,
    pub guard: Guard,
    /// What callbacks came after. One may have told the host so, by a flag or a semaphore.
    pub called_back: Clock,
    pub reported: FxHashSet<(u64, u64)>,
    /// A kernel has failed. The program learns of it when it next waits, and from then on the error is sticky.
    pub failure: Option<Code>,
    pub knows_of_failure: bool,
    pub is_initialised: bool,
    /// What kernels have printed since the host last waited.
    pub printed: String,
    /// The address of the library's first function.
    pub stubs: u64,
    last_handle: u64,
    /// What has been put in the program's memory for it to keep, and the room for more.
    constants: FxHashMap<Vec<u8>, u64>,
    room: Range<u64>,
}

impl Process {
    pub fn new(guest: Guest, stubs: u64) -> Process {
        let guest = Arc::new(guest);
        Process {
            memory: Arc::new(Memory::new(guest.clone())),
            guest,
            physical: FxHashMap::default(),
            pending_frees: VecDeque::new(),
            pooled: 0,
            most_pooled: 0,
            modules: Modules::default(),
            streams: Streams::default(),
            graphs: Graphs::default(),
            blas: FxHashMap::default(),
            options: FxHashMap::default(),
            history: History::default(),
            guard: Guard::default(),
            called_back: Clock::default(),
            reported: FxHashSet::default(),
            failure: None,
            knows_of_failure: false,
            is_initialised: false,
            printed: String::new(),
            stubs,
            last_handle: FIRST_HANDLE,
            constants: FxHashMap::default(),
            room: 0..0,
        }
    }

    /// A forked child keeps what nvcc's start-up code registered, with its own copy of each `__managed__` variable.
    pub fn inherit(&mut self, parent: &Process) {
        self.modules = parent.modules.as_registered();
        for allocation in parent
            .modules
            .managed()
            .filter_map(|address| parent.memory.at(address))
        {
            self.memory_mut().insert(allocation.clone());
        }
    }

    pub fn new_handle(&mut self) -> u64 {
        self.last_handle += 16;
        self.last_handle
    }

    pub fn memory_mut(&mut self) -> &mut Memory {
        Arc::make_mut(&mut self.memory)
    }
}

pub struct Thread {
    pub channel: Channel,
    pub last_error: Code,
    /// The current one is last. All share one device.
    pub contexts: Vec<u64>,
    /// Its per-thread default stream, or 0 until that is used.
    pub own_stream: u64,
    pub capture_mode: u32,
    /// The host callback that it is running.
    pub callback: Option<Arc<Operation>>,
}

impl Thread {
    pub fn new(channel: Channel) -> Thread {
        Thread {
            channel,
            last_error: SUCCESS,
            contexts: Vec::new(),
            own_stream: 0,
            capture_mode: 0,
            callback: None,
        }
    }
}

pub struct Call<'a> {
    pub shared: &'a Server,
    pub process: &'a mut Process,
    pub thread: &'a mut Thread,
    pub request: &'a Request,
    pub function: &'static Function,
    /// For the few functions that return no status.
    pub result: Option<u64>,
}

impl<'a> Call<'a> {
    pub fn new(
        shared: &'a Server,
        process: &'a mut Process,
        thread: &'a mut Thread,
        request: &'a Request,
    ) -> Self {
        Call {
            shared,
            process,
            thread,
            request,
            function: api::function(request.subject()),
            result: None,
        }
    }

    pub fn answer(mut self) {
        let outcome = catch_unwind(AssertUnwindSafe(|| self.dispatch())).unwrap_or_else(|_| {
            Err(Failure::Unsupported(format!(
                "internal error in `{}`",
                self.function.name
            )))
        });
        let order = match outcome {
            Ok(()) => Order::Return(self.result.unwrap_or(0)),
            Err(Failure::Code(code)) => Order::Return(self.status(code).into()),
            Err(Failure::Unsupported(reason)) => {
                let frames = self.process.guest.frames(self.request.frames());
                self.shared.listener.stopped(&reason, &frames);
                Order::Exit(NOT_DONE)
            }
            Err(Failure::Stuck(syncwise_sim::Outcome::Hang)) => Order::Exit(FOUND_ERRORS),
            Err(Failure::Stuck(_) | Failure::Gone) => Order::Exit(NOT_DONE),
        };
        if matches!(order, Order::Exit(_)) {
            self.flush_printed();
        }
        self.thread.channel.order(order);
    }

    fn dispatch(&mut self) -> Result {
        if self.request.subject() == Subject::Fault {
            self.result = Some(self.judge_fault());
            return Ok(());
        }
        let Some(handler) = self.function.handler else {
            return unsupported(format_args!("`{}`", self.function.name));
        };
        // The runtime starts the driver at its first call, but for those of nvcc's start-up code.
        self.process.is_initialised |= self.function.name.starts_with("cuda");
        if self.function.needs_device {
            self.require_device()?;
        }
        handler(self)
    }

    fn require_device(&mut self) -> Result {
        require(self.thread.callback.is_none(), NOT_PERMITTED)?;
        if self.function.api == Api::Driver {
            require(self.process.is_initialised, NOT_INITIALIZED)?;
            // What is released knows its own context, so any thread may drop it.
            let releases = ["Destroy", "Free", "Unload"]
                .iter()
                .any(|verb| self.function.name.contains(verb));
            require(
                releases || !self.thread.contexts.is_empty(),
                INVALID_CONTEXT,
            )?;
        } else {
            self.enter_primary_context();
        }
        match self.process.failure {
            Some(code) if self.process.knows_of_failure => Err(code.into()),
            _ => Ok(()),
        }
    }

    pub fn enter_primary_context(&mut self) {
        self.process.is_initialised = true;
        if self.thread.contexts.is_empty() {
            self.thread.contexts.push(api::PRIMARY_CONTEXT);
        }
    }

    fn status(&mut self, code: Code) -> u32 {
        match self.function.api {
            Api::Runtime => {
                self.thread.last_error = code;
                code.0
            }
            Api::Driver => code.for_driver().0,
            Api::Blas => api::blas_status(code),
        }
    }

    pub fn arguments<const N: usize>(&self) -> [u64; N] {
        self.request.arguments()
    }

    pub fn gpu(&self) -> &'a Gpu {
        &self.shared.settings.gpu
    }

    pub fn guest(&self) -> &Guest {
        &self.process.guest
    }

    pub fn is_driver(&self) -> bool {
        self.function.api == Api::Driver
    }

    pub fn is_runtime_12(&self) -> bool {
        self.request.is_from_runtime_12() || self.shared.settings.is_runtime_12
    }

    pub fn put(&self, address: u64, word: u64) -> Result {
        self.guest().write(address, &word.to_le_bytes())
    }

    pub fn put_int(&self, address: u64, value: u32) -> Result {
        self.guest().write(address, &value.to_le_bytes())
    }

    /// The address may be null.
    pub fn offer(&self, address: u64, bytes: impl AsRef<[u8]>) -> Result {
        match address {
            0 => Ok(()),
            _ => self.guest().write(address, bytes.as_ref()),
        }
    }

    pub fn put_handle(&mut self, address: u64) -> Result<u64> {
        let handle = self.process.new_handle();
        self.put(address, handle).map(|()| handle)
    }

    /// Cut to fit, and ended with a zero.
    pub fn put_text(&self, address: u64, room: u32, text: &str) -> Result {
        let room = (room as i32)
            .checked_sub(1)
            .and_then(|room| usize::try_from(room).ok());
        let kept = &text.as_bytes()[..text.len().min(room.ok_or(INVALID_VALUE)?)];
        self.guest().write(address, &[kept, &[0]].concat())
    }

    /// The address, in the program, of a lasting copy that ends with a zero.
    pub fn constant(&mut self, bytes: &[u8]) -> Result<u64> {
        if let Some(&address) = self.process.constants.get(bytes) {
            return Ok(address);
        }
        let size = (bytes.len() as u64 + 1).next_multiple_of(8);
        if self.process.room.end - self.process.room.start < size {
            self.process.room = self.map(size.max(16 * HOST_PAGE))?;
        }
        let address = self.process.room.start;
        self.process.room.start += size;
        self.guest().write(address, bytes)?;
        self.process.constants.insert(bytes.into(), address);
        Ok(address)
    }

    /// Fresh pages in the program.
    pub fn map(&mut self, bytes: u64) -> Result<Range<u64>> {
        self.thread.channel.order(Order::Map(bytes));
        let start = self.await_done()?;
        require(start != u64::MAX, OUT_OF_MEMORY)?;
        Ok(start..start + bytes)
    }

    /// A callback may touch protected pages, or make calls, before it returns.
    pub fn await_done(&mut self) -> Result<u64> {
        loop {
            let request = self.thread.channel.receive().map_err(|error| match error.kind() {
                std::io::ErrorKind::WouldBlock => Failure::Unsupported(
                    "a host callback has not returned. It runs as soon as it is issued, so it cannot wait for the thread that issued it".into(),
                ),
                _ => Failure::Gone,
            })?;
            if request.subject() == Subject::Done {
                return Ok(request.arguments::<1>()[0]);
            }
            Call::new(self.shared, self.process, self.thread, &request).answer();
        }
    }

    pub fn flush_printed(&mut self) {
        let text = std::mem::take(&mut self.process.printed);
        if !text.is_empty() {
            self.thread
                .channel
                .order(Order::Print(Output::Standard, &text));
        }
    }

    pub fn origin(&self) -> Arc<Origin> {
        Arc::new(Origin {
            call: self.function.name,
            frames: self.request.frames().into(),
            within: None,
        })
    }

    pub fn issued(&self, origin: &Origin) -> Issued {
        Issued {
            call: origin.call,
            frames: self.guest().frames(&origin.frames),
        }
    }
}
