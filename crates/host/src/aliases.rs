//! Whether two pointers that a launch passes may lead into one buffer.

use crate::expression::{Binary, Expr, Graph, Node, Unary};
use crate::launch::{Launch, Part};

/// Buffers are taken to lie this far apart when a loop's trips are played through.
const BUFFER_BITS: u32 = 40;
const PLAYED_TRIPS: i128 = 4;
/// What every other unknown is meanwhile.
const SOME_SIZE: i128 = 64;

/// The values that a pointer may be based on, and whether a loop picks among them.
fn bases(graph: &Graph, pointer: Expr) -> (Vec<Expr>, bool) {
    let (mut work, mut seen) = (vec![pointer], Vec::new());
    let (mut found, mut is_carried) = (Vec::new(), false);
    while let Some(expr) = work.pop() {
        if seen.contains(&expr) {
            continue;
        }
        seen.push(expr);
        match graph.node(expr) {
            // GCC writes the pointer of a sum first.
            Node::Binary(Binary::Add, inner, _) | Node::Unary(Unary::Convert, inner) => {
                work.push(inner)
            }
            Node::Select(_, yes, no) => work.extend([yes, no]),
            Node::Carried { header, number } => {
                is_carried = true;
                work.extend(&graph.loops[&header].variables[number][1..]);
            }
            Node::Integer(_) => {}
            _ => found.push(expr),
        }
    }
    (found, is_carried)
}

impl Launch {
    /// As `data` and `data + 1` do. Two buffers that a loop swaps do not.
    pub fn shares_buffer(&self, one: Part, other: Part) -> bool {
        let [Some(one), Some(other)] = [one, other].map(|part| self.parts.get(part.index())) else {
            return false;
        };
        let (own, is_carried) = bases(&self.graph, one.expr);
        let (theirs, is_other_carried) = bases(&self.graph, other.expr);
        if !own.iter().any(|base| theirs.contains(base)) {
            return false;
        }
        if !is_carried && !is_other_carried {
            return true;
        }
        let addresses = (1..).map(|number: i128| (2 * number + 1) << (BUFFER_BITS - 1));
        let mut buffers = [own, theirs].concat();
        buffers.sort_unstable();
        buffers.dedup();
        let placed: Vec<(Expr, i128)> = buffers.into_iter().zip(addresses).collect();
        let sizes = vec![SOME_SIZE; self.graph.variable_count];
        (1..=PLAYED_TRIPS).any(|number| {
            let trips = self
                .graph
                .loops
                .values()
                .filter_map(|around| Some((around.trip?, number)));
            let fixed: Vec<(Expr, i128)> = placed.iter().copied().chain(trips).collect();
            let buffer = |expr| Some(self.graph.evaluate(expr, &sizes, &fixed)? >> BUFFER_BITS);
            let pair = buffer(one.expr).zip(buffer(other.expr));
            pair.is_none_or(|(one, other)| one == other)
        })
    }
}
