//! The connection to one thread of the program. `library/calls.c` has the other side.

use std::io::{self, ErrorKind, Read, Write};
use std::ops::Range;
use std::os::unix::net::UnixStream;
use std::time::Duration;

pub const ARGUMENTS: usize = 24;
const FRAMES: usize = 38;
const WORDS: usize = 1 + ARGUMENTS + 1 + FRAMES;
const RUNTIME_12: u64 = 0x20000;
/// The next call often comes sooner than a sleeping thread can be woken.
const POLLS: usize = 40;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Subject {
    /// By its line in `exports.txt`.
    Function(usize),
    Hello,
    /// An order has been carried out.
    Done,
    /// The thread has touched a protected page, or is about to in a system call.
    Fault,
}

pub struct Request([u64; WORDS]);

impl Request {
    pub fn subject(&self) -> Subject {
        match self.0[0] as u16 {
            0xffff => Subject::Hello,
            0xfffe => Subject::Done,
            0xfffd => Subject::Fault,
            number => Subject::Function(number.into()),
        }
    }

    pub fn is_from_runtime_12(&self) -> bool {
        self.0[0] & RUNTIME_12 != 0
    }

    /// The six registers, then the stack. The upper half of a 32-bit argument may hold anything.
    pub fn arguments<const N: usize>(&self) -> [u64; N] {
        std::array::from_fn(|index| self.0[1 + index])
    }

    /// Return addresses, innermost first.
    pub fn frames(&self) -> &[u64] {
        let depth = (self.0[1 + ARGUMENTS] as usize).min(FRAMES);
        &self.0[2 + ARGUMENTS..][..depth]
    }
}

/// As `mprotect` numbers them.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Protection {
    Closed = 0,
    ReadOnly = 1,
    Open = 3,
}

#[derive(Clone, Copy)]
pub enum Output {
    Standard = 1,
    Error = 2,
}

pub enum Order<'a> {
    Return(u64),
    /// This many bytes. The thread answers with their address.
    Map(u64),
    /// The addresses stay taken, so that a later access faults.
    Unmap(Range<u64>),
    Protect(Range<u64>, Protection),
    /// The thread answers when the function has returned.
    Call(u64, [u64; 3]),
    Print(Output, &'a str),
    Exit(u8),
}

pub struct Channel {
    socket: UnixStream,
    unsent: Vec<u8>,
}

impl Channel {
    pub fn new(socket: UnixStream) -> Channel {
        Channel {
            socket,
            unsent: Vec::new(),
        }
    }

    /// Orders go out together, when the next request is awaited.
    pub fn order(&mut self, order: Order) {
        let words = match &order {
            Order::Return(value) => [0, *value, 0, 0, 0],
            Order::Map(bytes) => [1, *bytes, 0, 0, 0],
            Order::Unmap(range) => [2, range.start, range.end - range.start, 0, 0],
            Order::Protect(range, how) => [3, range.start, range.end - range.start, *how as u64, 0],
            Order::Call(function, [a, b, c]) => [4, *function, *a, *b, *c],
            Order::Print(output, text) => [5, *output as u64, text.len() as u64, 0, 0],
            Order::Exit(status) => [6, u64::from(*status), 0, 0, 0],
        };
        self.unsent
            .extend(words.map(u64::to_le_bytes).as_flattened());
        if let Order::Print(_, text) = order {
            self.unsent.extend(text.as_bytes());
        }
    }

    pub fn set_patience(&self, patience: Option<Duration>) -> io::Result<()> {
        self.socket.set_read_timeout(patience)
    }

    pub fn receive(&mut self) -> io::Result<Request> {
        self.socket.write_all(&self.unsent)?;
        self.unsent.clear();
        let mut bytes = [[0; 8]; WORDS];
        let received = self.poll(bytes.as_flattened_mut())?;
        self.socket
            .read_exact(&mut bytes.as_flattened_mut()[received..])?;
        Ok(Request(bytes.map(u64::from_le_bytes)))
    }

    fn poll(&mut self, into: &mut [u8]) -> io::Result<usize> {
        self.socket.set_nonblocking(true)?;
        let mut received = 0;
        for _ in 0..POLLS {
            match self.socket.read(into) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => std::thread::yield_now(),
                other => {
                    received = other.unwrap_or(0);
                    break;
                }
            }
        }
        self.socket.set_nonblocking(false)?;
        Ok(received)
    }
}
