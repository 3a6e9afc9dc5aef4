//! Random kernels that lay threads over an array as real ones do, with slips sown in.
//!
//! Most accesses of a kernel use its one layout, which is mostly sound. The rest shift it, or use another.

use fastrand::Rng;

/// Accesses start this many words into their array, so that small negative indices stay in bounds.
pub const MARGIN: u32 = 2048;

struct Generator {
    rng: Rng,
    code: String,
    names: u32,
    is_global: bool,
    /// Instructions that leave an index in `%x`. `%i` and `%j` are the counters of the two innermost loops.
    layout: String,
    /// Whether barriers may stand here.
    is_uniform: bool,
    copies: bool,
}

pub fn generate(seed: u64) -> String {
    let mut rng = Rng::with_seed(seed);
    let (is_global, copies) = (rng.u32(..3) == 0, rng.u32(..6) == 0);
    let mut this = Generator {
        rng,
        code: String::new(),
        names: 0,
        is_global,
        layout: String::new(),
        is_uniform: true,
        copies: copies && !is_global,
    };
    this.layout = this.new_layout();
    this.block(4, 3);
    let base = if is_global {
        "ld.param.u64 %base, [array]"
    } else {
        "cvta.shared.u64 %base, tile"
    };
    format!(
        ".version 8.3\n.target sm_90\n.address_size 64\n.shared .align 16 .b8 tile[40960];
.visible .entry k(.param .u64 array, .param .u64 data, .param .u32 n, .param .u32 m) {{
.reg .b32 %r<{}>, %x, %y, %t, %b, %w, %i, %j, %n, %m, %flip; .reg .b64 %base, %data, %d, %e; .reg .pred %p;
ld.param.u32 %n, [n]; ld.param.u32 %m, [m]; ld.param.u64 %data, [data]; {base}; add.s64 %base, %base, {};
mov.u32 %t, %tid.x; mov.u32 %b, %ctaid.x; mov.u32 %w, %ntid.x; mov.u32 %i, 0; mov.u32 %j, 0; mov.u32 %flip, 0;\n{}ret;\n}}\n",
        this.names + 1,
        4 * MARGIN,
        this.code
    )
}

impl Generator {
    fn emit(&mut self, text: &str) {
        self.code += &format!("{text};\n");
    }

    fn fresh(&mut self) -> u32 {
        self.names += 1;
        self.names
    }

    fn pick<'a>(&mut self, options: &[&'a str]) -> &'a str {
        options[self.rng.usize(..options.len())]
    }

    fn size(&mut self) -> &'static str {
        self.pick(&[
            "2", "3", "4", "16", "31", "32", "32", "33", "64", "64", "96", "128", "%w", "%w", "%n",
            "%n", "%m",
        ])
    }

    /// Changes the index in `%x`.
    fn step(&mut self) -> String {
        let text = self.pick(&[
            "mad.lo.s32 %x, %i, S, %x",
            "mad.lo.s32 %x, %i, S, %x",
            "mad.lo.s32 %x, %x, S, %i",
            "mad.lo.s32 %x, %j, S, %x",
            "add.s32 %x, %x, %i",
            "add.s32 %x, %x, S",
            "add.s32 %x, %x, 1",
            "mul.lo.s32 %x, %x, S",
            "mul.lo.s32 %x, %x, %i",
            "sub.s32 %x, S, %x",
            "xor.b32 %x, %x, S",
            "xor.b32 %x, %x, %i",
            "and.b32 %x, %x, 63",
            "rem.s32 %x, %x, S",
            "rem.u32 %x, %x, 96",
            "div.s32 %x, %x, S",
            "shr.u32 %x, %x, 5",
            "xor.b32 %x, %x, 1",
            "xor.b32 %x, %x, 16",
            "min.s32 %x, %x, S",
            "mad.lo.s32 %x, %flip, S, %x",
            "and.b32 %y, %i, 1; mad.lo.s32 %x, %y, S, %x",
            "add.s32 %y, %i, 1; rem.s32 %y, %y, 3; mad.lo.s32 %x, %y, S, %x",
            "shr.u32 %y, %x, 5; and.b32 %x, %x, 31; mad.lo.s32 %x, %y, S, %x",
            "shr.u32 %y, %x, 3; and.b32 %x, %x, 7; mad.lo.s32 %x, %x, S, %y",
            "setp.lt.s32 %p, %n, 20; @%p add.s32 %x, %x, S",
            "setp.lt.s32 %p, %t, %m; @%p add.s32 %x, %x, S",
            "ld.global.u32 %y, [%data]; add.s32 %x, %x, %y",
            "mad.wide.u32 %d, %t, 4, %data; ld.global.u32 %y, [%d]; and.b32 %y, %y, 3; mad.lo.s32 %x, %x, S, %y",
        ]);
        text.replace('S', self.size())
    }

    fn new_layout(&mut self) -> String {
        let start = self.pick(&["%t", "%t", "%t", "%t", "%t", "%i", "%i", "%laneid", "0"]);
        let mut text = format!("mov.u32 %x, {start}");
        for _ in 0..self.rng.u32(..3) {
            text = format!("{text}; {}", self.step());
        }
        if self.is_global {
            let by_block = self.pick(&[
                "%b, %w, %x",
                "%b, %w, %x",
                "%b, 1024, %x",
                "%b, %n, %x",
                "%b, 64, %x",
                "%x, %nctaid.x, %b",
            ]);
            text += &format!("; mad.lo.s32 %x, {by_block}");
        }
        text
    }

    fn access(&mut self) {
        let index = match self.rng.u32(..10) {
            0..=5 => self.layout.clone(),
            6..=8 => format!("{}; {}", self.layout.clone(), self.step()),
            _ => self.new_layout(),
        };
        let sign = self.pick(&["s", "s", "u"]);
        self.emit(&format!("{index}; mad.wide.{sign}32 %d, %x, 4, %base"));
        let text = match self.rng.u32(..16) {
            _ if self.copies && self.rng.u32(..3) == 0 => {
                "cvta.to.shared.u64 %e, %d; cp.async.ca.shared.global [%e], [%data], 4"
            }
            0..=6 => "ld.u32 %y, [%d]",
            7..=11 => "mad.lo.s32 %y, %b, 1000, %t; st.u32 [%d], %y",
            12 => self.pick(&["st.u32 [%d], 0", "st.u32 [%d], %n", "st.u32 [%d], %b"]),
            13 => self.pick(&["st.u8 [%d+1], %t", "ld.u8 %y, [%d+5]", "st.u16 [%d+-2], %t"]),
            _ => self.pick(&[
                "red.add.u32 [%d], 1",
                "red.cta.add.u32 [%d], 1",
                "ld.volatile.u32 %y, [%d]",
            ]),
        };
        self.emit(text);
    }

    /// A thread that passes a test writes its own element and its partner's, as in a bitonic sort.
    fn exchange(&mut self) {
        let [own, partner, distance, end] = [(); 4].map(|()| self.fresh());
        let test = self.pick(&[
            "xor.b32 P, X, D; setp.gt.s32 %p, P, X",
            "xor.b32 P, X, D; setp.gt.s32 %p, P, X",
            "xor.b32 P, X, D; setp.ge.s32 %p, X, P",
            "xor.b32 P, X, D; setp.ne.s32 %p, P, X",
            "add.s32 P, X, D; and.b32 %y, X, D; setp.eq.s32 %p, %y, 0",
            "add.s32 P, X, D; and.b32 %y, X, D; setp.ne.s32 %p, %y, 0",
            "add.s32 P, X, D; div.u32 %y, X, D; and.b32 %y, %y, 1; setp.eq.s32 %p, %y, 0",
            "and.b32 D, D, 31; add.s32 P, X, D; div.u32 %y, X, D; rem.u32 %y, %y, 2; setp.eq.s32 %p, %y, 0",
        ]);
        let named = [('X', own), ('P', partner), ('D', distance)].into_iter();
        let test = named.fold(test.to_string(), |text, (letter, register)| {
            text.replace(letter, &format!("%r{register}"))
        });
        let from = self.pick(&["%i", "%i", "%n", "%m", "%m", "%t"]);
        let layout = self.layout.clone();
        self.emit(&format!(
            "{layout}; mov.u32 %r{own}, %x; mov.u32 %r{distance}, {from}"
        ));
        self.emit(&format!("{test}; @!%p bra L{end}"));
        for index in [own, partner] {
            let slip = if self.rng.u32(..10) == 0 { 4 } else { 0 };
            self.emit(&format!(
                "mad.wide.s32 %d, %r{index}, 4, %base; st.u32 [%d+{slip}], %t"
            ));
        }
        self.code += &format!("L{end}:\n");
    }

    fn block(&mut self, most: u32, depth: u32) {
        for _ in 0..self.rng.u32(1..=most) {
            match self.rng.u32(..if depth == 0 { 9 } else { 14 }) {
                0 if self.rng.u32(..3) == 0 => self.exchange(),
                0..=4 => self.access(),
                5..=7 if self.is_uniform => self.order(),
                5..=8 => self.access(),
                9 | 10 => self.branch(depth - 1),
                _ => self.repeat(depth - 1),
            }
        }
    }

    fn order(&mut self) {
        if self.copies {
            let text = self.pick(&[
                "cp.async.commit_group",
                "cp.async.wait_all",
                "cp.async.commit_group; cp.async.wait_group 1",
                "cp.async.wait_group 0",
            ]);
            self.emit(text);
        }
        let text = self.pick(&[
            "bar.sync 0",
            "bar.sync 0",
            "bar.sync 0",
            "bar.sync 0",
            "bar.warp.sync -1",
            "bar.warp.sync -1",
            "and.b32 %y, %t, 16; shl.b32 %y, 0xffff, %y; bar.warp.sync %y",
            "setp.lt.u32 %p, %t, 32; @%p bar.warp.sync -1",
            "setp.lt.u32 %p, %t, 64; @%p bar.sync 1, 64",
            "setp.ge.s32 %p, %t, %n; @%p ret; bar.sync 0",
        ]);
        self.emit(text);
    }

    fn branch(&mut self, depth: u32) {
        let (test, size) = (
            self.pick(&["lt.s32", "lt.s32", "lt.u32", "ge.s32", "eq.s32", "ne.s32"]),
            self.size(),
        );
        let (tested, bound) = (
            self.pick(&["%t", "%t", "%x", "%x", "%n", "%b", "%i"]),
            self.pick(&[size, size, "0", "%i"]),
        );
        let (other, end, was_uniform) = (self.fresh(), self.fresh(), self.is_uniform);
        self.is_uniform &= !["%t", "%x"].contains(&tested);
        self.emit(&format!(
            "{}; setp.{test} %p, {tested}, {bound}; @!%p bra L{other}",
            self.layout
        ));
        self.block(2, depth);
        self.code += &format!("bra L{end};\nL{other}:\n");
        if self.rng.u32(..3) == 0 {
            self.block(2, depth);
        }
        self.code += &format!("L{end}:\n");
        self.is_uniform = was_uniform;
    }

    fn repeat(&mut self, depth: u32) {
        let (start, test, step) = [
            ("0", "lt.s32 %p, %i, 3", "add.s32 %i, %i, 1"),
            ("0", "lt.s32 %p, %i, %m", "add.s32 %i, %i, 1"),
            ("0", "lt.s32 %p, %i, %m", "add.s32 %i, %i, 1"),
            ("0", "lt.s32 %p, %i, %n", "add.s32 %i, %i, 32"),
            ("%t", "lt.s32 %p, %i, %n", "add.s32 %i, %i, %w"),
            ("%t", "lt.s32 %p, %i, 130", "add.s32 %i, %i, 64"),
            ("32", "gt.s32 %p, %i, 4", "shr.s32 %i, %i, 1"),
            ("%n", "gt.s32 %p, %i, 0", "shr.s32 %i, %i, 2"),
            ("1", "lt.s32 %p, %i, %m", "shl.b32 %i, %i, 1"),
        ][self.rng.usize(..9)];
        let (head, end, saved, was_uniform) =
            (self.fresh(), self.fresh(), self.fresh(), self.is_uniform);
        self.is_uniform &= start != "%t";
        self.code += &format!(
            "mov.u32 %r{saved}, %j; mov.u32 %j, %i; mov.u32 %i, {start};\nL{head}: setp.{test}; @!%p bra L{end};\n"
        );
        self.block(4, depth);
        let flips = self.pick(&["", "xor.b32 %flip, %flip, 1;"]);
        self.code += &format!(
            "{flips} {step}; bra L{head};\nL{end}: mov.u32 %i, %j; mov.u32 %j, %r{saved};\n"
        );
        self.is_uniform = was_uniform;
    }
}
