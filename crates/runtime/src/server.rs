//! Serves each thread of each process that loads the library.

use crate::call::{Call, Process, Thread};
use crate::channel::{Channel, Order, Output, Subject};
use crate::guest::Guest;
use crate::{Gpu, Library, Listener};
use std::io;
use std::os::unix::net::{UnixListener, UnixStream};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

/// Inlining recurses once for each nested call.
const STACK_BYTES: usize = 64 << 20;

pub struct Settings {
    pub gpu: Gpu,
    /// Whether to look for races between pieces of work, and with the host.
    pub checks_order: bool,
    /// For one launch.
    pub threads: usize,
    pub max_steps: u64,
    /// The program was compiled with CUDA 12's headers, whatever it was linked with.
    pub is_runtime_12: bool,
}

pub struct Server {
    pub(crate) settings: Settings,
    pub(crate) listener: Arc<dyn Listener>,
    /// A process's session is its place here, counted from 1. It lasts while any of its connections does.
    sessions: Mutex<Vec<Weak<Mutex<Process>>>>,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Server {
    /// Serves in the background, until this process ends.
    pub fn start(
        library: &Library,
        settings: Settings,
        listener: Arc<dyn Listener>,
    ) -> io::Result<()> {
        let socket = UnixListener::bind(library.socket())?;
        let server = Arc::new(Server {
            settings,
            listener,
            sessions: Mutex::default(),
        });
        std::thread::Builder::new().spawn(move || {
            for connection in socket.incoming().flatten() {
                let server = server.clone();
                let builder = std::thread::Builder::new().stack_size(STACK_BYTES);
                // If there is no thread for it the connection closes, which the program reports.
                let _ = builder.spawn(move || server.serve(connection));
            }
        })?;
        Ok(())
    }

    fn serve(&self, connection: UnixStream) -> io::Result<()> {
        let mut channel = Channel::new(connection);
        let hello = channel.receive()?;
        if hello.subject() != Subject::Hello {
            return Ok(());
        }
        let (session, process) = match self.join(hello.arguments()) {
            Ok(joined) => joined,
            Err(error) => {
                let reason =
                    format!("the program's memory cannot be reached through /proc: {error}");
                self.listener.stopped(&reason, &[]);
                channel.order(Order::Print(Output::Error, &format!("error: {reason}\n")));
                channel.order(Order::Exit(crate::call::NOT_DONE));
                return channel.receive().map(drop);
            }
        };
        channel.order(Order::Return(session));
        let mut thread = Thread::new(channel);
        while let Ok(request) = thread.channel.receive() {
            Call::new(self, &mut lock(&process), &mut thread, &request).answer();
        }
        lock(&process).streams.forget(thread.own_stream);
        Ok(())
    }

    fn join(
        &self,
        [session, parent, id, stubs]: [u64; 4],
    ) -> io::Result<(u64, Arc<Mutex<Process>>)> {
        let find = |session: u64| {
            lock(&self.sessions)
                .get((session as usize).checked_sub(1)?)?
                .upgrade()
        };
        if let Some(process) = find(session) {
            return Ok((session, process));
        }
        let mut process = Process::new(Guest::open(id)?, stubs);
        if let Some(parent) = find(parent) {
            process.inherit(&lock(&parent));
        }
        let (process, mut sessions) = (Arc::new(Mutex::new(process)), lock(&self.sessions));
        sessions.push(Arc::downgrade(&process));
        Ok((sessions.len() as u64, process))
    }
}
