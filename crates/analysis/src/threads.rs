//! The threads that the analysis reasons over, tables of their values, and partitions of those that agree.
//!
//! With a known shape these are all threads of the block. Otherwise they are the 32 lanes of any one warp.

use crate::form::common_factor;
use crate::shape::Layout;
use cranelift_entity::{PrimaryMap, entity_impl};
use rustc_hash::{FxBuildHasher, FxHashMap};
use std::hash::Hash;
use std::rc::Rc;
use syncwise_ir::Interval;

/// The widest group that agrees.
#[derive(
    Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, serde::Serialize, serde::Deserialize,
)]
#[serde(rename_all = "lowercase")]
pub enum Level {
    Grid,
    Cluster,
    Block,
    Warp,
    Thread,
}

impl Level {
    pub fn name(self) -> &'static str {
        ["grid", "cluster", "block", "warp", "thread"][self as usize]
    }
}

/// Threads in one class agree, whenever they compute the value together.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct Agreement(u32);

impl Agreement {
    pub const GRID: Agreement = Agreement(0);
    pub const CLUSTER: Agreement = Agreement(1);
    pub const BLOCK: Agreement = Agreement(2);
    const FIRST_PARTITION: u32 = 3;
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct TableId(u32);
entity_impl!(TableId, "table");

/// What holds for all of a table's entries.
pub(crate) struct Summary {
    pub range: Interval,
    /// Their greatest common divisor.
    pub factor: u64,
}

/// A set of threads: a lane mask for each warp.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) struct ThreadSet(pub smallvec::SmallVec<[u32; 4]>);

impl ThreadSet {
    pub fn contains(&self, thread: usize) -> bool {
        self.0[thread / 32] >> (thread % 32) & 1 == 1
    }

    pub fn is_empty(&self) -> bool {
        self.0.iter().all(|&lanes| lanes == 0)
    }

    pub fn iter(&self) -> impl Iterator<Item = usize> {
        let (mut warps, mut start, mut lanes) = ((0..).step_by(32).zip(&self.0), 0, 0u32);
        std::iter::from_fn(move || {
            while lanes == 0 {
                (start, lanes) = warps.next().map(|(start, &lanes)| (start, lanes))?;
            }
            let lane = lanes.trailing_zeros() as usize;
            lanes &= lanes - 1;
            Some(start + lane)
        })
    }

    /// Its first thread and its last.
    pub fn ends(&self) -> Option<[usize; 2]> {
        let last = self.0.iter().rposition(|&lanes| lanes != 0)?;
        Some([
            self.iter().next()?,
            32 * last + self.0[last].ilog2() as usize,
        ])
    }

    pub fn len(&self) -> usize {
        self.0.iter().map(|lanes| lanes.count_ones() as usize).sum()
    }

    pub fn union(&self, other: &ThreadSet) -> ThreadSet {
        ThreadSet(self.0.iter().zip(&other.0).map(|(a, b)| a | b).collect())
    }

    pub fn intersection(&self, other: &ThreadSet) -> ThreadSet {
        ThreadSet(self.0.iter().zip(&other.0).map(|(a, b)| a & b).collect())
    }
}

struct Interner<T> {
    items: Vec<Rc<[T]>>,
    ids: FxHashMap<Rc<[T]>, u32>,
}

impl<T: Hash + Eq> Interner<T> {
    fn new() -> Self {
        Interner {
            items: Vec::new(),
            ids: FxHashMap::default(),
        }
    }

    fn intern(&mut self, item: Vec<T>) -> u32 {
        if let Some(&id) = self.ids.get(&item[..]) {
            return id;
        }
        let (item, id) = (Rc::<[T]>::from(item), self.items.len() as u32);
        self.items.push(item.clone());
        self.ids.insert(item, id);
        id
    }
}

pub(crate) struct Threads {
    pub count: usize,
    pub is_whole_block: bool,
    pub warp: Agreement,
    pub nobody: Agreement,
    tables: Interner<i64>,
    summaries: PrimaryMap<TableId, Summary>,
    /// For each thread, the first thread of its class.
    partitions: Interner<u16>,
    /// How many classes each has.
    class_counts: Vec<usize>,
    sums: FxHashMap<(Option<TableId>, i64, TableId), Option<TableId>>,
    meets: FxHashMap<(Agreement, Agreement), Agreement>,
    by_value: FxHashMap<TableId, Agreement>,
}

impl Threads {
    pub fn new(layout: Layout) -> Threads {
        let count = if let Layout::Exact([x, y, z]) = layout {
            (x * y * z) as usize
        } else {
            32
        };
        let mut threads = Threads {
            count,
            is_whole_block: matches!(layout, Layout::Exact(_)),
            warp: Agreement::BLOCK,
            nobody: Agreement::BLOCK,
            tables: Interner::new(),
            summaries: PrimaryMap::new(),
            partitions: Interner::new(),
            class_counts: Vec::new(),
            sums: FxHashMap::default(),
            meets: FxHashMap::default(),
            by_value: FxHashMap::default(),
        };
        let numbers = 0..count as u16;
        let leaders = numbers.clone().map(|thread| thread / 32 * 32);
        threads.warp = threads.of_classes(leaders.collect(), count.div_ceil(32));
        threads.nobody = threads.of_classes(numbers.collect(), count);
        threads
    }

    pub fn set(&self, contains: impl Fn(usize) -> bool) -> ThreadSet {
        let lanes = |warp: usize| {
            (warp * 32..self.count.min(warp * 32 + 32)).fold(0, |lanes, thread| {
                lanes | u32::from(contains(thread)) << (thread % 32)
            })
        };
        ThreadSet((0..self.count.div_ceil(32)).map(lanes).collect())
    }

    /// `None` for a table of zeros.
    pub fn intern(&mut self, entries: Vec<i64>) -> Option<TableId> {
        if entries.iter().all(|&entry| entry == 0) {
            return None;
        }
        let id = TableId(self.tables.intern(entries));
        if !self.summaries.is_valid(id) {
            let entries = self.table(id);
            let range = entries.iter().map(|&entry| Interval::exactly(entry));
            self.summaries.push(Summary {
                range: range.fold(Interval::exactly(0), Interval::hull),
                factor: common_factor(entries),
            });
        }
        Some(id)
    }

    /// `first + scale * second`. Unrolled code and later sweeps ask for the same few again and again.
    pub fn sum(&mut self, first: Option<TableId>, scale: i64, second: TableId) -> Option<TableId> {
        if let Some(&known) = self.sums.get(&(first, scale, second)) {
            return known;
        }
        let scaled = self
            .table(second)
            .iter()
            .map(|entry| entry.wrapping_mul(scale));
        let mut entries: Vec<i64> = scaled.collect();
        if let Some(first) = first {
            for (sum, entry) in entries.iter_mut().zip(self.table(first).iter()) {
                *sum = sum.wrapping_add(*entry);
            }
        }
        let sum = self.intern(entries);
        self.sums.insert((first, scale, second), sum);
        sum
    }

    pub fn summary(&self, id: TableId) -> &Summary {
        &self.summaries[id]
    }

    pub fn table(&self, id: TableId) -> &Rc<[i64]> {
        &self.tables.items[id.0 as usize]
    }

    /// Threads with equal keys agree.
    pub fn partition<K: Hash + Eq>(&mut self, key: impl Fn(usize) -> K) -> Agreement {
        let mut first = FxHashMap::with_capacity_and_hasher(self.count, FxBuildHasher);
        let classes: Vec<u16> = (0..self.count)
            .map(|thread| *first.entry(key(thread)).or_insert(thread as u16))
            .collect();
        self.of_classes(classes, first.len())
    }

    fn of_classes(&mut self, classes: Vec<u16>, count: usize) -> Agreement {
        if self.is_whole_block && count == 1 {
            return Agreement::BLOCK;
        }
        let id = self.partitions.intern(classes);
        if id as usize == self.class_counts.len() {
            self.class_counts.push(count);
        }
        Agreement(Agreement::FIRST_PARTITION + id)
    }

    pub fn of_table(&mut self, id: TableId) -> Agreement {
        if let Some(&known) = self.by_value.get(&id) {
            return known;
        }
        let table = self.table(id).clone();
        let agreement = match table.is_sorted_by(|a, b| a < b) {
            true => self.nobody,
            false => self.partition(|thread| table[thread]),
        };
        self.by_value.insert(id, agreement);
        agreement
    }

    pub fn classes(&self, agreement: Agreement) -> Option<&Rc<[u16]>> {
        agreement
            .0
            .checked_sub(Agreement::FIRST_PARTITION)
            .map(|id| &self.partitions.items[id as usize])
    }

    pub fn same_class(&self, agreement: Agreement, a: usize, b: usize) -> bool {
        self.classes(agreement)
            .is_none_or(|classes| classes[a] == classes[b])
    }

    #[inline]
    pub fn meet(&mut self, a: Agreement, b: Agreement) -> Agreement {
        let (a, b) = (a.min(b), a.max(b));
        match a == b || a <= Agreement::BLOCK {
            true => b,
            false => self.meet_partitions(a, b),
        }
    }

    fn meet_partitions(&mut self, a: Agreement, b: Agreement) -> Agreement {
        if let Some(&known) = self.meets.get(&(a, b)) {
            return known;
        }
        let [left, right] = [a, b].map(|side| self.classes(side).cloned().unwrap_or_default());
        let met = self.partition(|thread| (left[thread], right[thread]));
        self.meets.insert((a, b), met);
        met
    }

    /// Whether all threads that agree under `needed` do so under `actual`.
    pub fn satisfies(&mut self, actual: Agreement, needed: Agreement) -> bool {
        self.meet(actual, needed) == needed
    }

    /// Of two true statements, the one that says more.
    pub fn better(&self, a: Agreement, b: Agreement) -> Agreement {
        let classes = |Agreement(number)| {
            let id = number.checked_sub(Agreement::FIRST_PARTITION);
            id.map_or(0, |id| self.class_counts[id as usize])
        };
        if (classes(a), a) <= (classes(b), b) {
            a
        } else {
            b
        }
    }

    pub fn level(&mut self, agreement: Agreement) -> Level {
        match agreement {
            Agreement::GRID => Level::Grid,
            Agreement::CLUSTER => Level::Cluster,
            Agreement::BLOCK => Level::Block,
            _ if self.satisfies(agreement, self.warp) => Level::Warp,
            _ => Level::Thread,
        }
    }
}
