//! An opcode's qualifiers. Decoding takes those that it understands; any left over make the instruction unmodelled.

use crate::{Clamp, Mode, Order, Rounding, Scope, Space, Ty};
use smallvec::SmallVec;

/// Older inline assembly orders qualifiers freely, so they are looked up and not read in turn.
pub(super) struct Opcode<'a> {
    pub mnemonic: &'a str,
    qualifiers: SmallVec<[&'a str; 8]>,
}

/// A type, and how many of it a register packs.
#[derive(Clone, Copy)]
pub(super) struct Packed {
    pub ty: Ty,
    pub count: u8,
}

impl Packed {
    pub fn register(self) -> Ty {
        if self.count == 1 {
            self.ty
        } else {
            Ty::integer(self.ty.bits() * self.count, false)
        }
    }
}

fn packed_type(word: &str) -> Option<Packed> {
    let (word, count) = word
        .strip_suffix("x2")
        .map_or((word, 1), |element| (element, 2));
    let ty = match word {
        "b32" | "u32" => Ty::U32,
        "b64" | "u64" => Ty::U64,
        "s32" => Ty::S32,
        "s64" => Ty::S64,
        "f32" => Ty::F32,
        "pred" => Ty::Pred,
        "b8" | "u8" => Ty::U8,
        "s8" => Ty::S8,
        "b16" | "u16" => Ty::U16,
        "s16" => Ty::S16,
        "f16" => Ty::F16,
        "bf16" => Ty::Bf16,
        "tf32" => Ty::Tf32,
        "f64" => Ty::F64,
        "e4m3" => Ty::E4m3,
        "e5m2" => Ty::E5m2,
        "e2m3" => Ty::E2m3,
        "e3m2" => Ty::E3m2,
        "e2m1" => Ty::E2m1,
        "ue8m0" => Ty::Ue8m0,
        _ => return None,
    };
    (ty.bits() * count <= 64).then_some(Packed { ty, count })
}

impl<'a> Opcode<'a> {
    pub fn new(spelling: &'a str) -> Self {
        let mut words = spelling.split('.').map(str::trim_ascii_end);
        Opcode {
            mnemonic: words.next().unwrap_or_default(),
            qualifiers: words.collect(),
        }
    }

    pub fn is_spent(&self) -> bool {
        self.qualifiers.is_empty()
    }

    pub fn take_with<T>(&mut self, read: impl Fn(&'a str) -> Option<T>) -> Option<T> {
        let (place, found) = self
            .qualifiers
            .iter()
            .enumerate()
            .find_map(|(place, word)| Some((place, read(word)?)))?;
        self.qualifiers.remove(place);
        Some(found)
    }

    pub fn take(&mut self, word: &str) -> bool {
        self.take_with(|other| (other == word).then_some(()))
            .is_some()
    }

    pub fn take_one<T: Copy>(&mut self, table: &[(&str, T)]) -> Option<T> {
        self.take_with(|word| {
            table
                .iter()
                .find(|(name, _)| *name == word)
                .map(|&(_, meaning)| meaning)
        })
    }

    /// The qualifier that names the operation, as `ld` does in `tcgen05.ld`.
    pub fn take_first(&mut self) -> Option<&'a str> {
        self.take_with(Some)
    }

    pub fn is_paired(&mut self) -> bool {
        self.take_one(&[("cta_group::1", false), ("cta_group::2", true)]) == Some(true)
    }

    pub fn discard_rest(&mut self) {
        self.qualifiers.clear();
    }

    pub fn discard_cache_hints(&mut self) {
        const HINTS: [&str; 10] = [
            "ca", "cg", "cs", "lu", "cv", "nc", "wb", "wt", "weak", "mmio",
        ];
        self.qualifiers
            .retain(|word| !word.starts_with('L') && !HINTS.contains(word));
    }

    pub fn packed(&mut self) -> Option<Packed> {
        self.take_with(packed_type)
    }

    pub fn ty(&mut self) -> Option<Ty> {
        self.packed().map(Packed::register)
    }

    pub fn space(&mut self) -> Option<Space> {
        self.take_with(|word| match word {
            "param" | "param::entry" | "param::func" => Some(Space::Param),
            "global" => Some(Space::Global),
            "shared" | "shared::cta" | "shared::cluster" => Some(Space::Shared),
            "local" => Some(Space::Local),
            "const" => Some(Space::Const),
            _ => None,
        })
    }

    pub fn vector(&mut self) -> u8 {
        self.take_one(&[("v2", 2), ("v4", 4), ("v8", 8)])
            .unwrap_or(1)
    }

    pub fn order(&mut self) -> Option<Order> {
        use Order::*;
        self.take_one(&[
            ("volatile", Volatile),
            ("relaxed", Relaxed),
            ("acquire", Acquire),
            ("release", Release),
            ("acq_rel", AcquireRelease),
        ])
    }

    pub fn scope(&mut self) -> Option<Scope> {
        use Scope::*;
        self.take_one(&[
            ("cta", Block),
            ("cluster", Cluster),
            ("gpu", Grid),
            ("gl", Grid),
            ("sys", Grid),
        ])
    }

    pub fn mode(&mut self) -> Mode {
        use Rounding::*;
        if self.is_spent() {
            return Mode::default();
        }
        let whole = self.take_one(&[("rni", Nearest), ("rzi", Zero), ("rmi", Down), ("rpi", Up)]);
        let rounding = self.take_one(&[
            ("rn", Nearest),
            ("rna", NearestAway),
            ("rz", Zero),
            ("rm", Down),
            ("rp", Up),
        ]);
        let clamp = match (self.take("sat"), self.take("satfinite"), self.take("relu")) {
            (true, ..) => Clamp::Saturate,
            (_, true, true) => Clamp::FiniteRelu,
            (_, true, _) => Clamp::Finite,
            (_, _, true) => Clamp::Relu,
            _ => Clamp::None,
        };
        Mode {
            rounding: whole.or(rounding).unwrap_or_default(),
            integral: whole.is_some(),
            flush: self.take("ftz"),
            clamp,
        }
    }
}
