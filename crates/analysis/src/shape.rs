//! Families of block shapes: what a proof assumes, and reports as `requires`.

use syncwise_ir::{Interval, Special};

/// The index of the thread with a linear id. x varies fastest.
pub fn thread_index(id: u32, [x, y, _]: [u32; 3]) -> [u32; 3] {
    [id % x, id / x % y, id / (x * y)]
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Layout {
    Any,
    /// One row, of any length.
    Line,
    /// Rows of whole warps.
    Rows,
    /// Rows this long, a power of two up to 32, in planes of whole warps.
    Narrow(u32),
    Exact([u32; 3]),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Family {
    pub layout: Layout,
    /// The number of threads is a multiple of this power of two.
    pub granule: u32,
    /// An upper bound on `blockDim.x`, beyond the kernel's own.
    pub widest: Option<u32>,
}

impl Family {
    pub fn of(layout: Layout) -> Family {
        Family {
            layout,
            granule: if matches!(layout, Layout::Rows | Layout::Narrow(_)) {
                32
            } else {
                1
            },
            widest: None,
        }
    }

    pub fn admits(self, [x, y, z]: [u32; 3]) -> bool {
        let fits = match self.layout {
            Layout::Any => true,
            Layout::Line => y == 1 && z == 1,
            Layout::Rows => x % 32 == 0,
            Layout::Narrow(width) => x == width && (x * y) % 32 == 0,
            Layout::Exact(block) => block == [x, y, z],
        };
        fits && (x * y * z) % self.granule == 0 && self.widest.is_none_or(|widest| x <= widest)
    }

    fn conditions(self) -> Vec<String> {
        let multiple = |what: &str, of: u32| (of > 1).then(|| format!("{what} % {of} == 0"));
        let equal = |axis: &str, to: u32| Some(format!("blockDim.{axis} == {to}"));
        let layout = match self.layout {
            Layout::Any => vec![multiple(
                "blockDim.x * blockDim.y * blockDim.z",
                self.granule,
            )],
            Layout::Line => vec![
                multiple("blockDim.x", self.granule),
                equal("y", 1),
                equal("z", 1),
            ],
            Layout::Rows => vec![multiple("blockDim.x", 32)],
            Layout::Narrow(width) => vec![equal("x", width), multiple("blockDim.y", 32 / width)],
            Layout::Exact([x, y, z]) => vec![equal("x", x), equal("y", y), equal("z", z)],
        };
        layout
            .into_iter()
            .flatten()
            .chain(self.widest.map(|widest| format!("blockDim.x <= {widest}")))
            .collect()
    }

    /// The values that a thread's index or the block's extent can take, in a kernel limited to `most` threads.
    pub fn bounds(self, special: Special, most: u32) -> Option<Interval> {
        let (Special::ThreadIdx(axis) | Special::BlockDim(axis)) = special else {
            return None;
        };
        let widest = self.widest.unwrap_or(most).min(most);
        let (least, greatest) = match (self.layout, axis) {
            (Layout::Exact(block), _) => (block[usize::from(axis)], block[usize::from(axis)]),
            (Layout::Narrow(width), 0) => (width, width),
            (Layout::Narrow(width), _) => (1, most / width),
            (Layout::Rows, 0) => (32, widest / 32 * 32),
            (Layout::Rows, _) => (1, most / 32),
            (_, 0) => (1, widest),
            (Layout::Line, _) => (1, 1),
            (Layout::Any, _) => (1, most),
        };
        let greatest = i64::from(greatest.max(least));
        Some(if matches!(special, Special::BlockDim(_)) {
            Interval::new(least.into(), greatest)
        } else {
            Interval::new(0, greatest - 1)
        })
    }
}

/// The shapes on which a proof holds: those of any of several families.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Requirement(pub(crate) Vec<Family>);

impl Requirement {
    pub fn admits(&self, block: [u32; 3]) -> bool {
        self.0.iter().any(|family| family.admits(block))
    }

    /// C expressions that must all hold.
    pub fn conditions(&self) -> Vec<String> {
        if let [only] = self.0[..] {
            return only.conditions();
        }
        let is_narrow = |family: &&Family| matches!(family.layout, Layout::Narrow(..32));
        let every_narrow = self.0.iter().filter(is_narrow).count() == 5;
        let listed = self
            .0
            .iter()
            .filter(|family| !(every_narrow && is_narrow(family)))
            .map(|family| family.conditions());
        let merged = every_narrow.then(|| {
            vec![
                "32 % blockDim.x == 0".into(),
                "blockDim.x * blockDim.y % 32 == 0".into(),
            ]
        });
        let bracketed = |parts: Vec<String>| {
            if parts.len() > 1 {
                format!("({})", parts.join(" && "))
            } else {
                parts.concat()
            }
        };
        vec![
            listed
                .chain(merged)
                .map(bracketed)
                .collect::<Vec<_>>()
                .join(" || "),
        ]
    }
}
