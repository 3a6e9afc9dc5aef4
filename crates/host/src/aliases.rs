//! Whether two pointers that a launch passes may lead into one buffer.

use crate::expression::{Binary, Expr, Graph, Node, Unary};
use crate::launch::{Launch, Part};
use rustc_hash::FxHashSet;

/// The pointer that another is an offset from.
fn without_offsets(graph: &Graph, pointer: Expr) -> Expr {
    match graph.node(pointer) {
        // GCC writes the pointer of a sum first.
        Node::Binary(Binary::Add, inner, _) | Node::Unary(Unary::Convert, inner) => {
            without_offsets(graph, inner)
        }
        _ => pointer,
    }
}

/// A loop's variable on the first trip, and on the next one.
fn values_of(graph: &Graph, header: usize, number: usize) -> [Expr; 2] {
    let [_, first, next] = graph.loops[&header].variables[number];
    [first, next]
}

/// The values that a pointer may be based on, on any path and any trip.
fn bases(graph: &Graph, pointer: Expr) -> FxHashSet<Expr> {
    let (mut work, mut seen, mut found) =
        (vec![pointer], FxHashSet::default(), FxHashSet::default());
    while let Some(expr) = work.pop() {
        let expr = without_offsets(graph, expr);
        match graph.node(expr) {
            _ if !seen.insert(expr) => {}
            Node::Select(_, yes, no) => work.extend([yes, no]),
            Node::Carried { header, number } => work.extend(values_of(graph, header, number)),
            Node::Integer(_) => {}
            _ => _ = found.insert(expr),
        }
    }
    found
}

impl Launch {
    /// As `data` and `data + 1` do. Two buffers that a loop swaps do not.
    ///
    /// Both pointers are followed back in step, so a loop keeps them apart if they start so and each trip leaves them so.
    pub fn shares_buffer(&self, one: Part, other: Part) -> bool {
        let [Some(one), Some(other)] = [one, other].map(|part| self.parts.get(part.index())) else {
            return false;
        };
        let graph = &*self.graph;
        let (mut work, mut seen) = (vec![[one.expr, other.expr]], FxHashSet::default());
        while let Some(pair) = work.pop() {
            let [one, other] = pair.map(|pointer| without_offsets(graph, pointer));
            if !seen.insert([one, other]) || bases(graph, one).is_disjoint(&bases(graph, other)) {
                continue;
            }
            work.extend(match (graph.node(one), graph.node(other)) {
                (Node::Select(test, yes, no), Node::Select(same, their_yes, their_no))
                    if test == same =>
                {
                    [[yes, their_yes], [no, their_no]]
                }
                (Node::Select(_, yes, no), _) => [[yes, other], [no, other]],
                (_, Node::Select(_, yes, no)) => [[one, yes], [one, no]],
                (
                    Node::Carried { header, number },
                    Node::Carried {
                        header: same,
                        number: theirs,
                    },
                ) if header == same => {
                    let [mine, theirs] =
                        [number, theirs].map(|number| values_of(graph, header, number));
                    [[mine[0], theirs[0]], [mine[1], theirs[1]]]
                }
                _ => return true,
            });
        }
        false
    }
}
