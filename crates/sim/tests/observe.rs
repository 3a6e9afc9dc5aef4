//! What an observer is shown.

use syncwise_ir::eval::eval;
use syncwise_ir::{Block, Kernel, Op, Program, Value};
use syncwise_sim::{
    ActiveLanes, Buffer, Executable, Executed, Fill, Launch, Observable, Observer, Options,
    buffer_address,
};

/// A divergent loop with an invariant part, a scaled index, a shuffle, a barrier, an atomic and an unwritten slot.
const KERNEL: &str = "
.version 8.0
.target sm_90
.address_size 64
.global .u32 total;
.entry k(.param .u64 out) {
    .reg .u32 t, i, sum, other, old, junk;
    .reg .u64 p, offset;
    .reg .pred more;
    .shared .u32 unwritten;
    mov.u32 t, %tid.x;
    mov.u32 i, 0;
    mov.u32 sum, 0;
again:
    mul.lo.u32 other, t, 3;
    add.u32 sum, sum, other;
    add.u32 i, i, 1;
    setp.lt.u32 more, i, t;
    @more bra again;
    shfl.sync.bfly.b32 other, sum, 1, 31, -1;
    bar.sync 0;
    ld.shared.u32 junk, [unwritten];
    atom.global.add.u32 old, [total], 1;
    ld.param.u64 p, [out];
    mul.wide.u32 offset, t, 4;
    add.u64 p, p, offset;
    st.global.u32 [p], other;
    ret;
}";

/// Keeps each thread's values, and checks each instruction against those of its arguments.
struct Checker<'k> {
    kernel: &'k Kernel,
    values: Vec<Vec<u64>>,
    /// For each thread, the instructions of its block that are still to come.
    expected: Vec<Vec<Value>>,
    undefined: Vec<Op>,
    stored: Vec<u64>,
}

impl Observer for Checker<'_> {
    fn enter_block(&mut self, threads: ActiveLanes, block: Block) {
        let function = &self.kernel.function;
        for lane in threads.each_lane() {
            let expected = &mut self.expected[32 * threads.warp + lane];
            assert_eq!(*expected, []);
            expected.extend(function[block].insts.iter().rev());
            expected.retain(|&value| function.constant(value).is_none());
        }
    }

    fn instruction(&mut self, executed: &Executed) {
        let function = &self.kernel.function;
        let inst = &function[executed.value];
        for lane in executed.threads.each_lane() {
            let thread = 32 * executed.threads.warp + lane;
            assert_eq!(self.expected[thread].pop(), Some(executed.value));
            let values = &mut self.values[thread];
            let mut operands = [0; 4];
            for (place, &arg) in inst.args.iter().enumerate() {
                if let Some(shown) = executed.argument(place) {
                    operands[place] = function.constant(arg).unwrap_or(values[arg.index()]);
                    assert_eq!(shown.bits(lane), operands[place]);
                }
            }
            if let Some(result) = executed.result() {
                values[executed.value.index()] = result.bits(lane);
            }
            match inst.op {
                Op::Alu(alu) => assert_eq!(values[executed.value.index()], eval(alu, operands)),
                Op::Store(_) => self.stored[thread] = operands[1],
                _ => {}
            }
        }
        if executed
            .result()
            .is_some_and(|result| result.undefined_lanes() != 0)
        {
            self.undefined.push(inst.op);
        }
    }
}

#[test]
fn each_thread_shows_every_instruction_in_order() {
    let kernel = Program::new(syncwise_ptx::parse(KERNEL).unwrap())
        .build("k")
        .unwrap();
    let launch = Launch {
        is_cooperative: true,
        grid: [1; 3],
        block: [64, 1, 1],
        variables: Vec::new(),
        outside: None,
        cluster: [1; 3],
        dynamic_shared: 0,
        params: vec![buffer_address(0).to_le_bytes().into()],
        buffers: vec![Buffer {
            bytes: 256,
            fill: Fill::Zeros,
        }],
    };
    let mut checker = Checker {
        kernel: &kernel,
        values: vec![vec![0; kernel.function.insts.len()]; 64],
        expected: vec![Vec::new(); 64],
        undefined: Vec::new(),
        stored: vec![0; 64],
    };
    let observed = Observable::new(&kernel).run(&launch, Options::default(), &mut checker);

    let sums: Vec<u64> = (0..64)
        .map(|thread| 3 * (thread ^ 1) * (thread ^ 1))
        .collect();
    assert_eq!(checker.stored, sums);
    assert!(checker.expected.iter().all(Vec::is_empty));
    assert!(matches!(checker.undefined[..], [Op::Load(_), Op::Load(_)]));
    let total = kernel
        .objects
        .iter()
        .find(|object| object.name == "total")
        .unwrap();
    assert_eq!(observed.variable(total), Ok(vec![64, 0, 0, 0]));
    let plain = Executable::new(&kernel).run(&launch, Options::default());
    assert!(plain.has_same_buffers(&observed));
    assert_eq!(
        plain.steps, observed.steps,
        "the cost depends on the IR alone"
    );
}
