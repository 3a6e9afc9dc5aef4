//! Random jump graphs, whose loops have several entries, must mean the same in the IR as when they are walked directly.

use cranelift_entity::SecondaryMap;
use fastrand::Rng;
use syncwise_ir::eval::eval;
use syncwise_ir::{Block, Kernel, Op, Program, Terminator, Value};

const FUEL: u32 = 40;

/// Mixes its number into the state, then goes to `taken` if a bit of the state is set, and else to `otherwise`.
struct Node {
    bit: u32,
    taken: usize,
    otherwise: usize,
}

/// The number of nodes stands for the exit.
fn graph(rng: &mut Rng) -> Vec<Node> {
    let count = rng.usize(2..14);
    let node = |number: usize| Node {
        bit: 1 << rng.u32(3..12),
        taken: rng.usize(..=count),
        otherwise: if rng.bool() {
            number + 1
        } else {
            rng.usize(..count)
        },
    };
    (0..count).map(node).collect()
}

fn walk(graph: &[Node], mut state: u32) -> u32 {
    let mut at = 0;
    for _ in 1..FUEL {
        let Some(node) = graph.get(at) else { break };
        state = state.wrapping_mul(77).wrapping_add(at as u32 + 1);
        at = if state & node.bit != 0 {
            node.taken
        } else {
            node.otherwise
        };
    }
    state
}

fn ptx(graph: &[Node]) -> String {
    let exit = graph.len();
    let mut text = format!(
        ".version 8.0\n.target sm_90\n.address_size 64\n.visible .entry k(.param .u32 seed) {{
.reg .b32 %state, %fuel, %r; .reg .pred %p;\nld.param.u32 %state, [seed]; mov.u32 %fuel, {FUEL};\n"
    );
    for (
        number,
        Node {
            bit,
            taken,
            otherwise,
        },
    ) in graph.iter().enumerate()
    {
        text += &format!(
            "N{number}: sub.u32 %fuel, %fuel, 1; setp.eq.u32 %p, %fuel, 0; @%p bra N{exit};
mad.lo.u32 %state, %state, 77, {}; and.b32 %r, %state, {bit}; setp.ne.u32 %p, %r, 0; @%p bra N{taken}; bra N{otherwise};\n",
            number + 1
        );
    }
    text + &format!("N{exit}: st.global.u32 [8], %state; ret;\n}}\n")
}

/// What the kernel stores.
fn interpret(kernel: &Kernel, seed: u32) -> u32 {
    let function = &kernel.function;
    let mut values = SecondaryMap::<Value, u64>::new();
    let (mut from, mut block) = (Block::ENTRY, Block::ENTRY);
    loop {
        let way = function[block]
            .preds
            .iter()
            .position(|&pred| pred == from)
            .unwrap_or(0);
        let before = values.clone();
        for &value in &function[block].insts {
            let inst = &function[value];
            values[value] = match inst.op {
                Op::Const(bits) => bits,
                Op::Param { .. } => seed.into(),
                Op::Phi => before[inst.args[way]],
                Op::Alu(alu) => eval(
                    alu,
                    std::array::from_fn(|place| inst.args.get(place).map_or(0, |&arg| values[arg])),
                ),
                Op::Store(_) => return values[inst.args[1]] as u32,
                other => panic!("unexpected {other:?}"),
            };
        }
        from = block;
        block = match function[block].end {
            Terminator::Jump(target) => target,
            Terminator::Branch(condition, [yes, no]) => {
                if values[condition] == 1 {
                    yes
                } else {
                    no
                }
            }
            end => panic!("{end:?} before the store"),
        };
    }
}

#[test]
fn jump_graphs_keep_their_meaning() {
    for seed in 0..1000 {
        let mut rng = Rng::with_seed(seed);
        let graph = graph(&mut rng);
        let text = ptx(&graph);
        let kernel = Program::new(syncwise_ptx::parse(&text).unwrap())
            .build("k")
            .unwrap();
        assert_eq!(
            syncwise_ir::verify(&kernel.function),
            [] as [&str; 0],
            "{text}"
        );
        for state in std::iter::repeat_with(|| rng.u32(..)).take(4) {
            assert_eq!(
                interpret(&kernel, state),
                walk(&graph, state),
                "from {state}:\n{text}"
            );
        }
    }
}
