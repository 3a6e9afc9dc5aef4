//! Addresses of every provenance, and the accesses through them.

use crate::kernel::{Feature, Generator, POINTERS};

impl Generator {
    /// The rest of the kernel may read any of the first eight words of each object.
    pub fn initialise_memory(&mut self) {
        if ![
            Feature::Loads,
            Feature::Writes,
            Feature::Atomics,
            Feature::Spins,
            Feature::Aligned,
        ]
        .iter()
        .any(|&feature| self.has(feature))
        {
            return;
        }
        self.emit(
            "st.local.v4.u32 [slots], {0, 1, 0, 2}; st.local.v4.u32 [slots+16], {0, 0, 0, 0}",
        );
        if self.is_in_kernel {
            self.emit("setp.eq.u32 %p0, %t, 0");
            for place in ["even", "even+16", "odd", "odd+16"] {
                self.emit(&format!("@%p0 st.shared.v2.u64 [{place}], {{0, 0}}"));
            }
            // A tensor map's copy reads all of `even`.
            for offset in (32..128)
                .step_by(16)
                .filter(|_| self.has(Feature::Aligned))
                .collect::<Vec<u32>>()
            {
                self.emit(&format!("@%p0 st.shared.v2.u64 [even+{offset}], {{0, 0}}"));
            }
            self.emit("bar.sync 0");
        }
    }

    pub fn base_address(&mut self) -> String {
        let text = self.pick(&[
            "mov.u64 #, %a",
            "mov.u64 #, %b",
            "ld.param.u64 #, [fields]",
            "cvta.global.u64 #, cells",
            "cvta.shared.u64 #, even",
            "cvta.shared.u64 #, even",
            "cvta.shared.u64 #, odd",
            "cvta.local.u64 #, slots",
        ]);
        self.long(text)
    }

    /// The same place, or one of two, in a form that hides where it is.
    fn disguised(&mut self, base: &str) -> String {
        let text = match self.rng.u32(..12) {
            0 | 1 => return format!("%q{}", self.rng.u32(..POINTERS)),
            2 | 3 => format!(
                "selp.b64 #, {base}, {}, {}",
                self.base_address(),
                self.condition(0)
            ),
            4 => "ld.global.u64 #, [cursor]".into(),
            5 => format!("ld.param.u64 #, [offset]; add.s64 #, #, {base}"),
            6 => format!("ld.param.u64 #, [offset]; add.s64 #, {base}, #"),
            7 => format!(
                "shr.u64 #, {base}, 4; shl.b64 #, #, 4; ld.param.u64 %d0, [offset]; add.s64 #, #, %d0"
            ),
            8 => {
                let high = self.word(&format!("mov.b64 {{%r0, #}}, {base}"));
                format!(
                    "cvt.u64.u32 #, {high}; shl.b64 #, #, 32; cvt.u64.u32 %d0, %r0; or.b64 #, #, %d0"
                )
            }
            9 => format!(
                "st.local.v2.u64 [kept], {{{base}, {}}}; and.b32 %r0, %n, 1; mov.u64 #, kept; mad.wide.u32 #, %r0, 8, #; ld.local.u64 #, [#]",
                self.base_address()
            ),
            10 => format!(
                "bar.sync 0; setp.eq.u32 %p0, %t, 0; @%p0 st.shared.u64 [posted], {base}; bar.sync 0; ld.shared.u64 #, [posted]"
            ),
            _ => format!("xor.b64 #, {base}, %a; xor.b64 #, #, %a"),
        };
        self.long(&text)
    }

    /// An address of the object at `base`, or of another.
    pub fn address_near(&mut self, base: &str) -> String {
        let is_disguised = self.has(Feature::PointerGames) && self.chance(60);
        let pointer = if is_disguised {
            self.disguised(base)
        } else {
            base.into()
        };
        match self.rng.u32(..8) {
            0 | 1 => {
                let index = self.value(0);
                self.long(&format!(
                    "and.b32 %r0, {index}, 3; mad.wide.u32 #, %r0, 4, {pointer}"
                ))
            }
            2 => self.long(&format!("add.s64 #, {pointer}, 4")),
            _ => pointer,
        }
    }

    pub fn address(&mut self) -> String {
        let base = self.base_address();
        self.address_near(&base)
    }

    pub fn loaded(&mut self, _depth: u32) -> String {
        let address = self.address();
        let kind = self.choose(&[
            (8, None, "u32"),
            (1, None, "volatile.u32"),
            (3, Some(Feature::Narrow), "s8"),
            (3, Some(Feature::Narrow), "u16"),
        ]);
        self.word(&format!("ld.{kind} #, [{address}]"))
    }

    pub fn store(&mut self) {
        let (address, value) = (self.address(), self.value(1));
        let kind = self.choose(&[(4, None, "u32"), (2, Some(Feature::Narrow), "u8")]);
        self.emit(&format!("st.{kind} [{address}], {value}"));
    }

    /// One thread writes, and all read, perhaps with barriers around the write.
    pub fn broadcast(&mut self) {
        let base = self.base_address();
        let (written, read, value) = (
            self.address_near(&base),
            self.address_near(&base),
            self.value(0),
        );
        let [before, after] = [(); 2].map(|()| self.pick(&["bar.sync 0;", "bar.sync 0;", ""]));
        let writer = self.pick(&[0, 8, 39, 39]);
        self.emit(&format!(
            "{before} setp.eq.u32 %p0, %t, {writer}; @%p0 st.u32 [{written}], {value}"
        ));
        let seen = self.word(&format!("{after} ld.u32 #, [{read}]"));
        self.assign(&seen);
    }

    pub fn move_pointers(&mut self) {
        if self.rng.bool() {
            return self.emit("mov.u64 %d0, %q0; mov.u64 %q0, %q1; mov.u64 %q1, %d0");
        }
        let (base, variable) = (self.base_address(), self.rng.u32(..POINTERS));
        self.emit(&format!("mov.u64 %q{variable}, {base}"));
    }

    /// An address that atomics accept: not on the stack.
    pub fn flag_address(&mut self) -> String {
        let text = self.pick(&[
            "mov.u64 #, %b",
            "cvta.global.u64 #, cells",
            "cvta.shared.u64 #, even",
            "cvta.shared.u64 #, odd",
        ]);
        self.long(text)
    }

    pub fn atomic(&mut self) {
        let (address, operand) = (self.flag_address(), self.value(0));
        let op = self.pick(&[
            "add.u32", "min.s32", "max.u32", "and.b32", "or.b32", "xor.b32", "inc.u32", "dec.u32",
            "exch.b32",
        ]);
        let old = self.word(&format!("atom.{op} #, [{address}], {operand}"));
        self.assign(&old);
    }
}
