//! A kernel with everything inlined, and the steps that build it.

use crate::decode::{byte_size, literal, type_bits};
use crate::memory::{BUFFER_BITS, FIRST_VARIABLE_BUFFER, RESERVED_SHARED};
use crate::passes::pair_addresses::map_masked_addresses;
use crate::passes::promote::promote;
use crate::position::Calls;
use crate::program::{Error, Program, function_address};
use crate::{Cfg, Frame, Function, Object, ObjectId, Op, Pointers, Pos, Scope, Space, Ty, inline};
use rustc_hash::FxHashMap;
use syncwise_ptx::{self as ptx, Operand};

/// Promoting a pointer can expose the next one. Real code settles in three or four rounds.
const MAX_ROUNDS: usize = 12;
/// No variable is larger, so offsets and sizes fit 32 bits.
const MAX_OBJECT_BYTES: u64 = 1 << 31;

/// The one place where a name matters: toolkit functions whose barrier means more than its instruction says.
/// Each is part of a mangled name, with the group that it synchronises. All threads of that group must reach the same call.
const TOOLKIT_BARRIERS: [(&str, &str, Scope); 5] = [
    ("18cooperative_groups", "sync_grids", Scope::Grid),
    ("18cooperative_groups", "10grid_group4sync", Scope::Grid),
    ("18cooperative_groups", "3cta4sync", Scope::Block),
    ("18cooperative_groups", "12thread_block4sync", Scope::Block),
    (
        "18cooperative_groups",
        "13cluster_group4sync",
        Scope::Cluster,
    ),
];

/// The collectives of a tile of several warps. They guard their own scratch memory, where one lane acquires and a
/// shuffle tells the others. That is formally a race, and no caller can mend it.
const TOOLKIT_SELF_ORDERING: (&str, &str) = ("18cooperative_groups", "collectives_scheme");

#[derive(Debug, Clone)]
pub struct Param {
    pub name: String,
    /// `None` for a struct, which PTX shows as an array of bytes.
    pub ty: Option<Ty>,
    pub bytes: u32,
    /// Its place in the parameter window.
    pub offset: u32,
    pub is_pointer: bool,
}

#[derive(Debug, Clone)]
pub struct Kernel {
    pub symbol: String,
    pub params: Vec<Param>,
    pub max_threads: Option<u32>,
    pub required_block: Option<[u32; 3]>,
    pub required_cluster: Option<[u32; 3]>,
    /// How many registers each thread starts with. Where that is not fixed, ptxas ignores `setmaxnreg`.
    pub registers_at_entry: Option<u32>,
    pub function: Function,
    pub cfg: Cfg,
    pub objects: Vec<Object>,
    pub pointers: Pointers,
    /// What each `Op::Unmodelled` stands for, as a phrase.
    pub unmodelled: Vec<String>,
    calls: Calls,
}

impl Kernel {
    /// The call chain of a position, innermost first.
    pub fn frames(&self, pos: Pos) -> impl Iterator<Item = Frame<'_>> {
        self.calls.chain(pos)
    }

    /// Where the kernel is defined.
    pub fn start(&self) -> Pos {
        Pos {
            call: 0,
            loc: u32::from(self.calls.0[0].0.locs.len() > 1),
        }
    }

    /// The group that the toolkit function around a position synchronises, if there is one.
    pub fn toolkit_scope(&self, pos: Pos) -> Option<Scope> {
        let scope = |frame: Frame| {
            let entry = TOOLKIT_BARRIERS.iter().find(|(space, name, _)| {
                frame.function.contains(space) && frame.function.contains(name)
            });
            entry.map(|&(.., scope)| scope)
        };
        self.frames(pos).filter_map(scope).max()
    }

    /// Whether a position lies in a toolkit function that is trusted to order its own accesses.
    pub fn orders_itself(&self, pos: Pos) -> bool {
        let (space, name) = TOOLKIT_SELF_ORDERING;
        self.frames(pos)
            .any(|frame| frame.function.contains(space) && frame.function.contains(name))
    }

    /// Whether a parameter is a pointer that the kernel goes through.
    pub fn accesses_buffer(&self, index: u16) -> bool {
        let buffer = crate::Target::Argument { index, offset: 0 };
        self.function.values().any(|value| {
            let inst = &self.function[value];
            let effects = inst.op.effects();
            let mut addresses = [effects.reads, effects.writes]
                .into_iter()
                .filter_map(|region| region?.operand);
            addresses.any(|place| self.pointers.targets(inst.args[place]).contains(&buffer))
        })
    }

    pub fn ops(&self) -> impl Iterator<Item = Op> {
        self.function.values().map(|value| self.function[value].op)
    }
}

pub(crate) fn build(program: &Program, index: usize) -> Result<Kernel, Error> {
    let source = &program.module.functions[index];
    let mut end = 0u32;
    let params = source.params.iter().map(|param| {
        let bytes = byte_size(param).min(1 << 16) as u32;
        let offset = end.next_multiple_of(
            param
                .align
                .max(type_bits(param.ty).div_ceil(8).into())
                .clamp(1, 256),
        );
        end = (offset + bytes).min(1 << 24);
        Param {
            name: param.name.into(),
            ty: param.length.is_none().then(|| element_type(param)),
            bytes,
            offset,
            is_pointer: param.is_pointer,
        }
    });
    let params: Vec<Param> = params.collect();
    let inline::Inlined {
        mut function,
        mut objects,
        unmodelled,
        calls,
    } = inline::flatten(program, index, &params)?;
    let mut has_promoted = true;
    for round in 1..=MAX_ROUNDS {
        let before = (function.insts.len(), function.blocks.len());
        function = inline::simplify(function);
        let settled = before == (function.insts.len(), function.blocks.len());
        if round == MAX_ROUNDS || settled && !has_promoted {
            break;
        }
        has_promoted = promote(&mut function, &objects, &params);
        if settled && !has_promoted {
            break;
        }
    }
    if map_masked_addresses(&mut function) {
        function = inline::simplify(function);
    }
    place_objects(&function, &mut objects)?;
    let cfg = Cfg::new(&function);
    let mut kernel = Kernel {
        symbol: source.name.into(),
        params,
        max_threads: source
            .max_threads
            .map(|extents| extents.into_iter().fold(1, u32::saturating_mul)),
        required_block: source.required_threads,
        required_cluster: source.required_cluster,
        registers_at_entry: registers_at_entry(source),
        pointers: Pointers::new(&function, &cfg, &objects),
        function,
        cfg,
        objects,
        unmodelled,
        calls,
    };
    mark_toolkit_barriers(&mut kernel);
    debug_assert_eq!(
        crate::verify(&kernel.function),
        Vec::<String>::new(),
        "in {}",
        kernel.symbol
    );
    Ok(kernel)
}

/// The count that ptxas gives a kernel that uses `setmaxnreg`: the most that its bounds allow, in steps of 8.
fn registers_at_entry(source: &ptx::Function) -> Option<u32> {
    /// Each of a multiprocessor's four partitions has this many registers for each lane of its warps.
    const PARTITION_REGISTERS: u32 = 512;
    const MOST: u32 = 256;
    if let Some(registers) = source.max_registers {
        return Some(registers.min(MOST).next_multiple_of(8));
    }
    let extents = source.max_threads.or(source.required_threads)?;
    let threads = extents.into_iter().fold(1, u32::saturating_mul);
    let warps = threads.div_ceil(32).saturating_mul(source.min_blocks?);
    let registers = PARTITION_REGISTERS.checked_div(warps.div_ceil(4))?;
    Some(registers.min(MOST) / 8 * 8)
}

fn mark_toolkit_barriers(kernel: &mut Kernel) {
    for value in kernel.function.insts.keys() {
        let inst = &kernel.function[value];
        if let Op::Barrier(barrier) = inst.op
            && let Some(scope) = kernel.toolkit_scope(inst.pos)
        {
            kernel.function[value].op = Op::Barrier(crate::Barrier {
                scope,
                is_group_sync: true,
                ..barrier
            });
        }
    }
}

/// Gives addresses to the objects whose layout waits for promotion. Dynamic shared memory follows the static.
fn place_objects(function: &Function, objects: &mut [Object]) -> Result<(), Error> {
    let mut used: Vec<usize> = function
        .values()
        .filter_map(|value| match function[value].op {
            Op::Address(object) if objects[object.index()].address == 0 => Some(object.index()),
            _ => None,
        })
        .collect();
    used.sort_unstable_by_key(|&index| (objects[index].is_dynamic, index));
    let (mut shared_end, mut local_end) = (u64::from(RESERVED_SHARED), 0);
    for index in used {
        let object = &mut objects[index];
        let (end, most) = if object.space == Space::Shared {
            (&mut shared_end, 1 << 23)
        } else {
            (&mut local_end, 1 << 24)
        };
        let start = end.next_multiple_of(
            object
                .align
                .max(if object.is_dynamic { 1024 } else { 16 })
                .into(),
        );
        object.address = object.space.window() + start;
        *end = start.saturating_add(object.bytes);
        if *end > most {
            return Err(Error(
                format!(
                    "it needs more than {} MiB of {:?} memory",
                    most >> 20,
                    object.space
                )
                .to_lowercase(),
            ));
        }
    }
    Ok(())
}

pub(crate) fn space_of(variable: &ptx::Variable) -> Space {
    match variable.space {
        ptx::Space::Shared => Space::Shared,
        ptx::Space::Const => Space::Const,
        ptx::Space::Global => Space::Global,
        ptx::Space::Reg | ptx::Space::Param | ptx::Space::Local => Space::Local,
    }
}

fn element_type(variable: &ptx::Variable) -> Ty {
    match variable.ty {
        "f16" => Ty::F16,
        "f32" => Ty::F32,
        "f64" => Ty::F64,
        other => Ty::integer(type_bits(other).max(8), other.starts_with('s')),
    }
}

pub(crate) fn named_address<'a>(operand: &Operand<'a>) -> Option<(&'a str, i64)> {
    match *operand {
        Operand::Name(name) => Some((name, 0)),
        Operand::Offset(name, offset) | Operand::Generic(name, offset) => Some((name, offset)),
        _ => None,
    }
}

/// The objects of one kernel, made as its code names them.
#[derive(Default)]
pub(crate) struct Objects {
    pub list: Vec<Object>,
    variables: FxHashMap<(Option<u32>, u32), ObjectId>,
    dynamic: Option<ObjectId>,
    const_end: u64,
    /// Variables whose initialisers are still to be read.
    unfilled: Vec<(ObjectId, Option<u32>, u32)>,
}

impl Objects {
    pub fn add(&mut self, name: &str, space: Space, bytes: u64, align: u32) -> ObjectId {
        let (bytes, align) = (bytes.min(MAX_OBJECT_BYTES), align.clamp(1, 1 << 16));
        self.list.push(Object {
            name: name.into(),
            space,
            bytes,
            align,
            is_dynamic: false,
            address: 0,
            init: Vec::new(),
        });
        ObjectId(self.list.len() as u32 - 1)
    }

    pub fn variable(&mut self, program: &Program, function: Option<u32>, index: u32) -> ObjectId {
        let variable = program.variable(function, index);
        let space = space_of(variable);
        // All dynamic arrays start at the same address.
        let is_dynamic = space == Space::Shared && variable.is_extern && byte_size(variable) == 0;
        if let Some(&id) = self
            .variables
            .get(&(function, index))
            .or(self.dynamic.as_ref().filter(|_| is_dynamic))
        {
            return id;
        }
        let id = self.add(
            variable.name,
            space,
            byte_size(variable),
            variable.align.max((type_bits(variable.ty) / 8).into()),
        );
        self.variables.insert((function, index), id);
        self.unfilled.push((id, function, index));
        let object = &mut self.list[id.index()];
        match space {
            Space::Global => {
                // A variable of the module has the same address in all of its kernels.
                let number = match function {
                    None => index as usize,
                    Some(_) => program.module.variables.len() + self.variables.len(),
                };
                let own = (FIRST_VARIABLE_BUFFER + number as u64) << BUFFER_BITS;
                let placed = program.places.get(&index).filter(|_| function.is_none());
                object.address = placed.copied().unwrap_or(own);
            }
            Space::Const => {
                let start = self.const_end.next_multiple_of(object.align.max(16).into());
                object.bytes = object.bytes.min(1 << 20);
                (object.address, self.const_end) = (space.window() + start, start + object.bytes);
            }
            _ if is_dynamic => (object.is_dynamic, self.dynamic) = (true, Some(id)),
            _ => {}
        }
        id
    }

    pub fn finish(mut self, program: &Program) -> Vec<Object> {
        while let Some((id, function, index)) = self.unfilled.pop() {
            let variable = program.variable(function, index);
            let ty = element_type(variable);
            let mut init = Vec::new();
            for item in &variable.init {
                let (mask, item) = if let Operand::Masked(mask, inner) = item {
                    (*mask, &**inner)
                } else {
                    (u64::MAX, item)
                };
                let value = literal(item, ty)
                    .or_else(|| self.address_of(program, item))
                    .unwrap_or(0);
                init.extend(
                    &((value & mask) >> (mask.trailing_zeros() % 64)).to_le_bytes()
                        [..usize::from(ty.bits() / 8)],
                );
            }
            init.truncate(self.list[id.index()].bytes as usize);
            self.list[id.index()].init = init;
        }
        self.list
    }

    fn address_of(&mut self, program: &Program, item: &Operand) -> Option<u64> {
        let (name, offset) = named_address(item)?;
        let Some(&index) = program.variables.get(name) else {
            return program.function_index(name).map(function_address);
        };
        let id = self.variable(program, None, index);
        Some(self.list[id.index()].address.wrapping_add_signed(offset))
    }
}
