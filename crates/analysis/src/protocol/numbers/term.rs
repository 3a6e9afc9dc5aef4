//! A term is a constant plus multiples of atoms. Equal terms have one id, so roles that work out a size in the same way
//! get the same term.

use rustc_hash::FxHashMap;
use smallvec::{SmallVec, smallvec};
use syncwise_ir::{Op, Value};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Term(u32);

impl Term {
    pub const ZERO: Term = Term(0);
    pub const ONE: Term = Term(1);
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct AtomId(u32);

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Range {
    pub low: i128,
    pub high: i128,
}

impl Range {
    /// Stands for no bound.
    pub const FAR: i128 = 1 << 100;
    pub const ANY: Range = Range::new(-Range::FAR, Range::FAR);
    pub const TRUTH: Range = Range::new(0, 1);

    pub const fn new(low: i128, high: i128) -> Range {
        Range { low, high }
    }

    /// A predicate is 0 or 1, and every other value is read as signed.
    pub fn of_width(bits: u8) -> Range {
        match bits {
            0 | 1 => Range::TRUTH,
            _ => Range::new(-(1 << (bits - 1)), (1 << (bits - 1)) - 1),
        }
    }

    pub fn covers(self, other: Range) -> bool {
        self.low <= other.low && other.high <= self.high
    }

    pub fn is_bounded(self) -> bool {
        -Range::FAR < self.low && self.high < Range::FAR
    }

    fn plus_multiple(self, other: Range, factor: i128) -> Range {
        let scaled = |end: i128| match end.abs() {
            Range::FAR => end * factor.signum(),
            _ => end.saturating_mul(factor).clamp(-Range::FAR, Range::FAR),
        };
        let (a, b) = (scaled(other.low), scaled(other.high));
        let sum = |own: i128, added: i128, far: i128| match own == far || added == far {
            true => far,
            false => (own + added).clamp(-Range::FAR, Range::FAR),
        };
        Range::new(
            sum(self.low, a.min(b), -Range::FAR),
            sum(self.high, a.max(b), Range::FAR),
        )
    }
}

/// What an atom that is not taken apart stands for. Equal origins with equal arguments give equal values.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Origin {
    Instruction(Op),
    /// The product of two atoms.
    Product,
    /// A loop's own variable, inside the loop's summary.
    Carried(u32),
    /// What a loop with no synchronisation works out.
    Summary,
    /// The bytes, in sixteens, that one copy through a tensor map moves.
    Box(Option<Value>),
}

/// What an arrival or a single test returned, for a later wait on the same phase.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Token {
    pub barrier: usize,
    pub parity: bool,
    pub is_from_test: bool,
    /// The phase that it names is no longer the current or the last one.
    pub is_stale: bool,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Atom {
    /// Any integer. It has a meaning only within one state.
    Variable(u32),
    Opaque(Origin, Box<[Term]>, Range),
    Token(Token),
    /// Rounded down.
    Quotient(Term, i128),
    Remainder(Term, i128),
    /// The bits of a term of this width, read as unsigned.
    Unsigned(Term, u8),
    Least(Term, Term),
    IsNatural(Term),
    IsZero(Term),
    /// A truth value, and the results if it holds and if not.
    Choice(Term, Term, Term),
}

impl Atom {
    pub fn operands(&self) -> SmallVec<[Term; 3]> {
        match *self {
            Atom::Variable(_) | Atom::Token(_) => smallvec![],
            Atom::Opaque(_, ref args, _) => SmallVec::from_slice(args),
            Atom::Quotient(a, _)
            | Atom::Remainder(a, _)
            | Atom::Unsigned(a, _)
            | Atom::IsNatural(a)
            | Atom::IsZero(a) => smallvec![a],
            Atom::Least(a, b) => smallvec![a, b],
            Atom::Choice(a, b, c) => smallvec![a, b, c],
        }
    }
}

pub type Parts = SmallVec<[(AtomId, i128); 2]>;

#[derive(Clone, Copy)]
struct Traits {
    range: Range,
    has_variables: bool,
    has_token: bool,
}

pub struct Terms {
    sums: Vec<(i128, Parts, Traits)>,
    sum_ids: FxHashMap<(i128, Parts), Term>,
    atoms: Vec<(Atom, Traits)>,
    atom_ids: FxHashMap<Atom, AtomId>,
}

impl Terms {
    pub fn new() -> Terms {
        let mut terms = Terms {
            sums: Vec::new(),
            sum_ids: FxHashMap::default(),
            atoms: Vec::new(),
            atom_ids: FxHashMap::default(),
        };
        terms.number(0);
        terms.number(1);
        terms
    }

    pub fn number(&mut self, constant: i128) -> Term {
        self.sum(constant, Parts::new())
    }

    /// `parts` are sorted, and none has a factor of zero.
    pub fn sum(&mut self, constant: i128, parts: Parts) -> Term {
        let key = (constant, parts);
        if let Some(&known) = self.sum_ids.get(&key) {
            return known;
        }
        let mut traits = Traits {
            range: Range::new(constant, constant),
            has_variables: false,
            has_token: false,
        };
        for &(atom, factor) in &key.1 {
            let of_atom = self.atoms[atom.0 as usize].1;
            traits.range = traits.range.plus_multiple(of_atom.range, factor);
            traits.has_variables |= of_atom.has_variables;
            traits.has_token |= of_atom.has_token;
        }
        let term = Term(self.sums.len() as u32);
        self.sums.push((constant, key.1.clone(), traits));
        self.sum_ids.insert(key, term);
        term
    }

    pub fn atom(&mut self, atom: Atom) -> Term {
        let range = self.range_of(&atom);
        if range.low == range.high {
            return self.number(range.low);
        }
        let id = self.intern(atom);
        self.of_atom(id)
    }

    pub fn intern(&mut self, atom: Atom) -> AtomId {
        if let Some(&known) = self.atom_ids.get(&atom) {
            return known;
        }
        let operands = atom.operands();
        let traits = Traits {
            range: self.range_of(&atom),
            has_variables: matches!(atom, Atom::Variable(_))
                || operands.iter().any(|&term| self.has_variables(term)),
            has_token: matches!(atom, Atom::Token(_))
                || operands.iter().any(|&term| self.has_token(term)),
        };
        let id = AtomId(self.atoms.len() as u32);
        self.atoms.push((atom.clone(), traits));
        self.atom_ids.insert(atom, id);
        id
    }

    pub fn of_atom(&mut self, atom: AtomId) -> Term {
        self.sum(0, smallvec![(atom, 1)])
    }

    pub fn opaque(&mut self, origin: Origin, args: &[Term], range: Range) -> Term {
        self.atom(Atom::Opaque(origin, args.into(), range))
    }

    fn range_of(&self, atom: &Atom) -> Range {
        match *atom {
            Atom::Variable(_) => Range::ANY,
            Atom::Opaque(.., range) => range,
            Atom::Token(token) if token.is_from_test => Range::TRUTH,
            Atom::Token(_) => Range::of_width(64),
            Atom::Quotient(term, by) => {
                let divided = |end: i128| match end.abs() {
                    Range::FAR => end,
                    _ => end.div_euclid(by),
                };
                let range = self.range(term);
                Range::new(divided(range.low), divided(range.high))
            }
            Atom::Remainder(_, by) => Range::new(0, by - 1),
            Atom::Unsigned(_, bits) => Range::new(0, (1 << bits) - 1),
            Atom::Least(a, b) => {
                let (a, b) = (self.range(a), self.range(b));
                Range::new(a.low.min(b.low), a.high.min(b.high))
            }
            Atom::IsNatural(_) | Atom::IsZero(_) => Range::TRUTH,
            Atom::Choice(_, a, b) => {
                let (a, b) = (self.range(a), self.range(b));
                Range::new(a.low.min(b.low), a.high.max(b.high))
            }
        }
    }

    pub fn definition(&self, atom: AtomId) -> &Atom {
        &self.atoms[atom.0 as usize].0
    }

    pub fn atom_range(&self, atom: AtomId) -> Range {
        self.atoms[atom.0 as usize].1.range
    }

    pub fn is_variable(&self, atom: AtomId) -> bool {
        self.atoms[atom.0 as usize].1.has_variables
    }

    pub fn offset(&self, term: Term) -> i128 {
        self.sums[term.0 as usize].0
    }

    pub fn parts(&self, term: Term) -> &Parts {
        &self.sums[term.0 as usize].1
    }

    pub fn range(&self, term: Term) -> Range {
        self.sums[term.0 as usize].2.range
    }

    pub fn has_variables(&self, term: Term) -> bool {
        self.sums[term.0 as usize].2.has_variables
    }

    pub fn has_token(&self, term: Term) -> bool {
        self.sums[term.0 as usize].2.has_token
    }

    pub fn constant(&self, term: Term) -> Option<i128> {
        self.parts(term).is_empty().then(|| self.offset(term))
    }

    /// The one atom of a term, with its factor.
    pub fn only_part(&self, term: Term) -> Option<(&Atom, i128)> {
        match self.parts(term)[..] {
            [(atom, factor)] => Some((self.definition(atom), factor)),
            _ => None,
        }
    }

    /// The atom that a term is.
    pub fn as_atom(&self, term: Term) -> Option<&Atom> {
        let (atom, factor) = self.only_part(term)?;
        (factor == 1 && self.offset(term) == 0).then_some(atom)
    }

    /// The greatest number that divides the factors of all atoms. It is 0 for a constant.
    pub fn stride(&self, term: Term) -> i128 {
        let factors = self.parts(term).iter().map(|part| part.1);
        factors.fold(0, gcd)
    }

    /// `a + factor * b`.
    pub fn add_multiple(&mut self, a: Term, factor: i128, b: Term) -> Term {
        if factor == 0 || b == Term::ZERO {
            return a;
        }
        let mut parts = self.parts(a).clone();
        for &(atom, own) in self.parts(b) {
            match parts.binary_search_by_key(&atom, |part| part.0) {
                Ok(place) => parts[place].1 += own * factor,
                Err(place) => parts.insert(place, (atom, own * factor)),
            }
        }
        parts.retain(|part| part.1 != 0);
        self.sum(self.offset(a) + factor * self.offset(b), parts)
    }

    pub fn add(&mut self, a: Term, b: Term) -> Term {
        self.add_multiple(a, 1, b)
    }

    pub fn subtract(&mut self, a: Term, b: Term) -> Term {
        self.add_multiple(a, -1, b)
    }

    pub fn plus(&mut self, term: Term, constant: i128) -> Term {
        self.add_multiple(term, constant, Term::ONE)
    }

    pub fn times(&mut self, term: Term, factor: i128) -> Term {
        self.add_multiple(Term::ZERO, factor, term)
    }
}

pub fn gcd(a: i128, b: i128) -> i128 {
    let (mut a, mut b) = (a.abs(), b.abs());
    while b != 0 {
        (a, b) = (b, a % b);
    }
    a
}
