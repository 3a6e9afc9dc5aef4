//! Source positions with their call chains.

use std::sync::Arc;

/// A `.loc` of one routine, in one of its inlined calls.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Pos {
    pub(crate) call: u32,
    /// 0 where the routine has none yet.
    pub(crate) loc: u32,
}

/// One link of a call chain.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Frame<'a> {
    /// `None` for a line of the PTX itself, where that has no line information.
    pub file: Option<&'a str>,
    pub line: u32,
    pub column: u32,
    /// Mangled.
    pub function: &'a str,
}

#[derive(Debug, Clone, Default)]
pub(crate) struct Loc {
    pub file: Option<Arc<str>>,
    pub line: u32,
    pub column: u32,
    /// The function that the compiler inlined here, and the `Loc` of its call.
    pub inlined: Option<(Arc<str>, u32)>,
}

#[derive(Debug, Default)]
pub(crate) struct LocTable {
    pub function: String,
    pub locs: Vec<Loc>,
}

#[derive(Debug, Default, Clone)]
pub(crate) struct Calls(pub Vec<(Arc<LocTable>, Option<Pos>)>);

impl Calls {
    /// Innermost first. A routine without positions is left out, so its instructions belong to the call.
    pub fn chain(&self, pos: Pos) -> impl Iterator<Item = Frame<'_>> {
        let mut next = Some(pos);
        std::iter::from_fn(move || {
            loop {
                let pos = next?;
                let (table, caller) = &self.0[pos.call as usize];
                let loc = &table.locs[pos.loc as usize];
                next = loc
                    .inlined
                    .as_ref()
                    .map(|&(_, loc)| Pos { loc, ..pos })
                    .or(*caller);
                if loc.line != 0 {
                    let function = loc
                        .inlined
                        .as_ref()
                        .map_or(&*table.function, |(name, _)| name);
                    return Some(Frame {
                        file: loc.file.as_deref(),
                        line: loc.line,
                        column: loc.column,
                        function,
                    });
                }
            }
        })
    }
}
