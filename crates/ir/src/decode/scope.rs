//! What names mean. Braces scope registers and labels alike.

use super::{Decoder, Symbol};
use crate::{Block, Function, ObjectId, Op, Value};
use rustc_hash::FxHashMap;
use syncwise_ptx::{self as ptx, Operand, Statement};

#[derive(Clone, Copy)]
pub(super) enum Binding {
    /// `id` tells declarations of one name apart.
    Register {
        id: u32,
        bits: u8,
        family: Option<u32>,
    },
    Symbol(ObjectId),
    /// The function's own parameter.
    Param(u16),
    /// A `.param` variable that carries an argument or a result: an index into `Scopes::slots`.
    Slot(usize),
    /// nvcc's stack frame, and the registers that point at it.
    Frame,
}

/// The pieces stored in a `.param` variable, or the call that filled it.
#[derive(Default)]
pub(super) struct Slot {
    pub bytes: u64,
    /// Byte offset and variable.
    pub pieces: Vec<(u32, u32)>,
    pub call: Option<Value>,
}

#[derive(Default)]
pub(super) struct Scopes<'a> {
    names: FxHashMap<&'a str, Binding>,
    shadowed: Vec<(&'a str, Option<Binding>)>,
    /// For each open scope, its number and the length of `shadowed` at its start.
    open: Vec<(u32, usize)>,
    opened: u32,
    labels: FxHashMap<(u32, &'a str), Block>,
    lists: FxHashMap<&'a str, Vec<&'a str>>,
    registers: FxHashMap<(u32, u32), u32>,
    declared: u32,
    pub slots: Vec<Slot>,
    /// Start and object of each part of the frame, in order.
    frame: Vec<(i64, ObjectId)>,
}

/// 0 for a type that is no number, such as a texture reference.
pub(crate) fn type_bits(ty: &str) -> u8 {
    match ty {
        "pred" => 1,
        "f16x2" | "bf16x2" => 32,
        _ => ty
            .trim_start_matches(char::is_alphabetic)
            .parse()
            .ok()
            .filter(|bits| matches!(bits, 8 | 16 | 32 | 64 | 128))
            .unwrap_or(0),
    }
}

pub(crate) fn byte_size(variable: &ptx::Variable) -> u64 {
    let length = variable.length.map_or(1, |length| {
        if length == 0 {
            variable.init.len() as u64
        } else {
            length
        }
    });
    length
        .saturating_mul(u64::from(type_bits(variable.ty).div_ceil(8)) * u64::from(variable.vector))
}

impl<'a> Scopes<'a> {
    pub fn new(body: &ptx::Body<'a>, function: &mut Function) -> Result<Self, String> {
        let mut scopes = Scopes {
            open: vec![(0, 0)],
            ..Scopes::default()
        };
        let mut last_label = "";
        for statement in &body.statements {
            match statement {
                Statement::Open => scopes.open(),
                Statement::Close => scopes.close(),
                Statement::Label(name) => {
                    last_label = name;
                    if scopes
                        .labels
                        .insert(
                            (scopes.open[scopes.open.len() - 1].0, name),
                            function.add_block(),
                        )
                        .is_some()
                    {
                        return Err(format!("the label `{name}` is defined twice"));
                    }
                }
                Statement::BranchTargets(labels) => {
                    drop(scopes.lists.insert(last_label, labels.clone()))
                }
                _ => {}
            }
        }
        Ok(Scopes {
            opened: 0,
            ..scopes
        })
    }

    pub fn open(&mut self) {
        self.opened += 1;
        self.open.push((self.opened, self.shadowed.len()));
    }

    pub fn close(&mut self) {
        let (_, start) = self.open.pop().expect("the parser matches braces");
        for (name, earlier) in self.shadowed.drain(start..).rev() {
            match earlier {
                Some(binding) => self.names.insert(name, binding),
                None => self.names.remove(name),
            };
        }
    }

    pub fn bind(&mut self, name: &'a str, binding: Binding) {
        let earlier = self.names.insert(name, binding);
        self.shadowed.push((name, earlier));
    }

    pub fn bind_slot(&mut self, variable: &ptx::Variable<'a>) {
        self.slots.push(Slot {
            bytes: byte_size(variable),
            ..Slot::default()
        });
        self.bind(variable.name, Binding::Slot(self.slots.len() - 1));
    }

    pub fn bind_register(&mut self, variable: &ptx::Variable<'a>) {
        self.declared += 1;
        self.bind(
            variable.name,
            Binding::Register {
                id: self.declared,
                bits: type_bits(variable.ty),
                family: variable.family,
            },
        );
    }

    pub fn lookup(&self, name: &str) -> Option<Binding> {
        self.names.get(name).copied()
    }

    pub fn label(&self, name: &'a str) -> Option<Block> {
        self.open
            .iter()
            .rev()
            .find_map(|&(scope, _)| self.labels.get(&(scope, name)).copied())
    }

    pub fn branch_targets(&self, list: &str) -> Option<Vec<Block>> {
        self.lists
            .get(list)?
            .iter()
            .map(|label| self.label(label))
            .collect()
    }

    /// The declaration, the number within it, and the width of a register.
    fn find_register(&self, name: &str) -> Option<(u32, u32, u8)> {
        let stem = name.trim_end_matches(|letter: char| letter.is_ascii_digit());
        if let Some(Binding::Register {
            id,
            bits,
            family: Some(count),
        }) = self.lookup(stem)
            && let Some(number) = name[stem.len()..]
                .parse()
                .ok()
                .filter(|&number: &u32| number < count)
            && (self.open.len() == 1 || self.lookup(name).is_none())
        {
            return Some((id, number, bits));
        }
        let (name, component) = match name.split_once('.') {
            Some((vector, axis)) => (
                vector,
                "xyzwrgba".find(axis).filter(|_| axis.len() == 1)? as u32 % 4,
            ),
            None => (name, 0),
        };
        match self.lookup(name)? {
            Binding::Register {
                id,
                bits,
                family: None,
            } => Some((id, component, bits)),
            _ => None,
        }
    }
}

fn is_frame_pointer(name: &str) -> bool {
    name == "%SP" || name == "%SPL"
}

/// Where the objects of a compiler-made frame start: the compiler takes each one's address as `%SP` plus a constant.
/// `None` if the frame is used in any other way, and must then stay whole.
fn frame_starts(body: &ptx::Body, frame: &str) -> Option<Vec<i64>> {
    let mut starts = vec![0];
    for statement in &body.statements {
        let Statement::Instruction(instruction) = statement else {
            continue;
        };
        let names_frame = |operand: &Operand| matches!(operand, Operand::Name(name) if is_frame_pointer(name) || *name == frame);
        match body.operands(instruction) {
            [Operand::Name("%SPL"), Operand::Name(name)] if *name == frame => {}
            [Operand::Name("%SP"), Operand::Name("%SPL")] => {}
            [to, from, Operand::Int(start)]
                if names_frame(from)
                    && !names_frame(to)
                    && instruction.opcode.starts_with("add.") =>
            {
                starts.push(*start)
            }
            operands if operands.iter().any(names_frame) => return None,
            _ => {}
        }
    }
    starts.sort_unstable();
    starts.dedup();
    Some(starts)
}

impl<'a> Decoder<'_, 'a> {
    pub(super) fn symbol(&mut self, symbol: Symbol) -> ObjectId {
        let is_shared = !matches!(symbol, Symbol::Stack { .. });
        let known = self
            .symbols
            .iter()
            .position(|&other| is_shared && other == symbol);
        ObjectId(known.unwrap_or_else(|| {
            self.symbols.push(symbol);
            self.symbols.len() - 1
        }) as u32)
    }

    pub(super) fn declare(&mut self, body: &ptx::Body<'a>, function: u32, index: u32) {
        let variable = &body.variables[index as usize];
        let symbol = match variable.space {
            ptx::Space::Reg if is_frame_pointer(variable.name) && !self.scopes.frame.is_empty() => {
                return self.scopes.bind(variable.name, Binding::Frame);
            }
            ptx::Space::Reg => return self.scopes.bind_register(variable),
            ptx::Space::Param => return self.scopes.bind_slot(variable),
            ptx::Space::Local if self.split_frame(body, variable) => {
                return self.scopes.bind(variable.name, Binding::Frame);
            }
            ptx::Space::Local => Symbol::Stack {
                bytes: byte_size(variable),
                align: variable.align.max(8),
            },
            _ => Symbol::Variable {
                function: Some(function),
                index,
            },
        };
        let symbol = self.symbol(symbol);
        self.scopes.bind(variable.name, Binding::Symbol(symbol));
    }

    fn split_frame(&mut self, body: &ptx::Body<'a>, variable: &ptx::Variable<'a>) -> bool {
        let bytes = byte_size(variable) as i64;
        let is_frame = variable.name.starts_with("__local_depot") && self.scopes.frame.is_empty();
        let starts = is_frame
            .then(|| frame_starts(body, variable.name))
            .flatten();
        let Some(starts) =
            starts.filter(|starts| starts.iter().all(|start| (0..=bytes).contains(start)))
        else {
            return false;
        };
        for (&start, &end) in starts.iter().zip(starts[1..].iter().chain([&bytes])) {
            // Slots that are only named directly may follow, so the part keeps its place within the frame's alignment.
            let align = variable.align.max(8);
            let lead = start % i64::from(align);
            let object = self.symbol(Symbol::Stack {
                bytes: (lead + end - start) as u64,
                align,
            });
            self.scopes.frame.push((start, object));
        }
        self.frame_align = variable.align.max(8).into();
        true
    }

    pub(super) fn frame_address(&mut self, offset: i64) -> Value {
        let part = self
            .scopes
            .frame
            .partition_point(|&(start, _)| start <= offset)
            .saturating_sub(1);
        let (start, object) = self.scopes.frame[part];
        let base = self.emit(Op::Address(object), &[], 64);
        self.offset_by(base, offset.wrapping_sub(start - start % self.frame_align))
    }

    /// The variable behind a register. One of 128 bits has two, the second of which `high` selects.
    pub(super) fn register_half(&mut self, name: &str, high: bool) -> Option<u32> {
        let (id, number, bits) = self
            .scopes
            .find_register(name)
            .filter(|&(.., bits)| bits == 128 || (bits > 0 && !high))?;
        let fresh = self.widths.len() as u32;
        let variable = *self
            .scopes
            .registers
            .entry((id << 1 | u32::from(high), number))
            .or_insert(fresh);
        Some(if variable == fresh {
            self.variable(bits.min(64))
        } else {
            variable
        })
    }

    pub(super) fn register(&mut self, name: &str) -> Option<u32> {
        self.register_half(name, false)
    }
}
