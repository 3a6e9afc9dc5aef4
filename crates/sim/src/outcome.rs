//! How a run ends.

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Outcome {
    Ok,
    Hang,
    IllegalInstruction,
    Trap,
    MemoryFault,
    Limit,
    Unsupported,
}

impl Outcome {
    pub fn name(self) -> &'static str {
        match self {
            Outcome::Ok => "ok",
            Outcome::Hang => "hang",
            Outcome::IllegalInstruction => "illegal-instruction",
            Outcome::Trap => "trap",
            Outcome::MemoryFault => "memory-fault",
            Outcome::Limit => "limit",
            Outcome::Unsupported => "unsupported",
        }
    }
}
