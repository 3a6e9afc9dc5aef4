//! Assignments, branches, loops of each form, jumps and calls.

use crate::kernel::{Feature, Generator, LONGS};

type Rule = fn(&mut Generator, u32);

impl Generator {
    pub fn block(&mut self, most: u32, depth: u32) {
        for _ in 0..self.rng.u32(1..=most) {
            self.statement(depth);
        }
    }

    fn statement(&mut self, depth: u32) {
        let nests = u32::from(depth > 0);
        let rule: Rule = self.choose(&[
            (5, None, (|this, _| this.assignment()) as Rule),
            (3, None, |this, _| this.observed_test()),
            (4 + 20 * u32::from(self.mask.is_some()), None, |this, _| {
                this.synchronisation()
            }),
            (2, Some(Feature::Longs), |this, _| this.long_assignment()),
            (2, Some(Feature::Writes), |this, _| this.store()),
            (6, Some(Feature::Writes), |this, _| this.broadcast()),
            (1, Some(Feature::PointerGames), |this, _| {
                this.move_pointers()
            }),
            (3, Some(Feature::Atomics), |this, _| this.atomic()),
            (3, Some(Feature::Exits), |this, _| this.leave()),
            (
                3 * u32::from(self.is_in_kernel),
                Some(Feature::Calls),
                |this, _| this.call(),
            ),
            (5, Some(Feature::Spins), |this, _| this.loop_on_memory()),
            (4 * nests, None, Generator::branch),
            (5 * nests, Some(Feature::Loops), Generator::repeat),
            (
                50 * nests * u32::from(self.mask.is_some()),
                None,
                Generator::repeat,
            ),
            (4 * nests, Some(Feature::Gotos), Generator::jump_graph),
            (
                9 * nests * u32::from(self.mask.is_none()),
                Some(Feature::DerivedMasks),
                Generator::with_derived_mask,
            ),
        ]);
        rule(self, depth.saturating_sub(1));
    }

    fn assignment(&mut self) {
        let value = self.value(2);
        self.assign(&value);
    }

    fn long_assignment(&mut self) {
        let (value, variable) = (self.long_value(2), self.rng.u32(..LONGS));
        self.emit(&format!(
            "mov.u64 %w{variable}, {value}; popc.b64 %r0, {value}; xor.b32 %sum, %sum, %r0"
        ));
    }

    /// A test that steers nothing, and so is checked even where steering by it would fail.
    fn observed_test(&mut self) {
        let condition = self.condition(2);
        self.emit(&format!(
            "selp.b32 %r0, %sum, 1, {condition}; xor.b32 %sum, %r0, %t"
        ));
    }

    fn leave(&mut self) {
        let condition = if self.chance(20) {
            let test = self.pick(&[
                "rem.s32 %r0, %n, 24",
                "rem.u32 %r0, %n, 24",
                "and.b32 %r0, %m, 1",
                "mov.u32 %r0, %ntid.x; rem.s32 %r0, %n, %r0",
            ]);
            self.predicate(&format!("{test}; setp.ne.u32 #, %r0, 0"))
        } else {
            self.condition(1)
        };
        let way = match self.loops.len() {
            depth @ 1.. if self.chance(75) => format!(
                "bra {}",
                self.loops[self.rng.usize(..depth)][self.rng.usize(..2)]
            ),
            _ => self.pick(&["ret", "ret", "ret", "exit", "trap"]).into(),
        };
        self.emit(&format!("@{condition} {way}"));
    }

    fn call(&mut self) {
        let (n, m) = (self.value(0), self.value(0));
        self.emit(&format!(
            "{{ .param .u64 p0; .param .u64 p1; .param .u64 p2; .param .u32 p3; .param .u32 p4; .param .u64 p5; .param .align 8 .b8 p6[16];
st.param.u64 [p0], %a; st.param.u64 [p1], %b; ld.param.u64 %d0, [out]; st.param.u64 [p2], %d0;
st.param.u32 [p3], {n}; st.param.u32 [p4], {m}; ld.param.u64 %d0, [offset]; st.param.u64 [p5], %d0;
st.param.u64 [p6], %b; st.param.u32 [p6+8], {m}; st.param.u32 [p6+12], {n};
call helper, (p0, p1, p2, p3, p4, p5, p6); }} mov.u32 %r0, 0"
        ));
    }

    fn branch(&mut self, depth: u32) {
        let (condition, other, end) = (self.condition(1), self.new_label(), self.new_label());
        self.emit(&format!("@!{condition} bra {other}"));
        self.block(2, depth);
        self.emit(&format!("bra {end}"));
        self.place(&other);
        if self.chance(35) {
            self.block(2, depth);
        }
        self.place(&end);
    }

    /// A counter, the test that keeps its loop going, and its step.
    fn counting(&mut self) -> (String, String, String) {
        let (start, bound, sign) = (self.value(0), self.value(1), self.pick(&["s", "s", "u"]));
        let stride = self.pick(&[
            "mov.u32 #, 32",
            "mov.u32 #, 64",
            "mov.u32 #, %ntid.x",
            "mov.u32 #, 24",
        ]);
        let (start, test, step) = match self.rng.u32(..8) {
            0 | 1 => {
                let limit = self.word(&format!("and.b32 #, {bound}, 95; add.s32 #, #, {start}"));
                (
                    start,
                    format!("lt.{sign}32 %p0, $, {limit}"),
                    format!("add.s32 $, $, {}", self.word(stride)),
                )
            }
            2 | 3 => {
                let scale = self.word(stride);
                let limit = self.word(&format!("and.b32 #, {bound}, 3; mul.lo.s32 #, #, {scale}"));
                (
                    self.varying(),
                    format!("lt.{sign}32 %p0, $, {limit}"),
                    format!("add.s32 $, $, {}", self.word(stride)),
                )
            }
            4 => (
                self.word(&format!("and.b32 #, {bound}, 3")),
                "gt.s32 %p0, $, 0".into(),
                "sub.s32 $, $, 1".into(),
            ),
            5 => (
                self.word(&format!("and.b32 #, {bound}, 12")),
                format!("gt.{sign}32 %p0, $, 1"),
                format!("shr.{sign}32 $, $, 1"),
            ),
            6 => {
                let limit = self.word(&format!("and.b32 #, {bound}, 7"));
                (
                    "1".into(),
                    format!("lt.{sign}32 %p0, $, {limit}"),
                    "shl.b32 $, $, 1".into(),
                )
            }
            _ => {
                let step = self.pick(&["1", "32", "0x40000000", "0x7fffffe0"]);
                let trips = self.rng.u32(2..4);
                let limit = self.word(&format!("mad.lo.s32 #, {step}, {}, {start}", trips));
                (
                    start,
                    format!("ne.u32 %p0, $, {limit}"),
                    format!("add.s32 $, $, {step}"),
                )
            }
        };
        let counter = self.word(&format!("mov.u32 #, {start}"));
        let [test, step] = [test, step].map(|text| text.replace('$', &counter));
        (counter, format!("setp.{test}"), step)
    }

    fn repeat(&mut self, depth: u32) {
        self.has_counted_loop = true;
        let (counter, test, step) = self.counting();
        let [head, next, end] = [(); 3].map(|()| self.new_label());
        let tests_first = self.chance(65);
        self.place(&head);
        if tests_first {
            self.emit(&format!("{test}; @!%p0 bra {end}"));
        }
        if self.rng.bool() {
            self.assign(&counter);
        }
        self.loops.push([next.clone(), end.clone()]);
        self.block(2, depth);
        self.loops.pop();
        self.place(&next);
        self.emit(&step);
        self.emit(&if tests_first {
            format!("bra {head}")
        } else {
            format!("{test}; @%p0 bra {head}")
        });
        self.place(&end);
    }

    /// Labels that jump to each other freely, so that loops have several entries. Fuel ends them.
    fn jump_graph(&mut self, _depth: u32) {
        let labels: Vec<String> = (0..self.rng.u32(2..5)).map(|_| self.new_label()).collect();
        let (fuel, end) = (self.word("mov.u32 #, 5"), self.new_label());
        self.jump_to_any(&labels);
        for label in &labels {
            self.place(label);
            self.emit(&format!(
                "sub.s32 {fuel}, {fuel}, 1; setp.le.s32 %p0, {fuel}, 0; @%p0 bra {end}"
            ));
            self.block(1, 0);
            self.jump_to_any(&labels);
        }
        self.place(&end);
    }

    fn jump_to_any(&mut self, labels: &[String]) {
        let (condition, target) = (self.condition(0), self.rng.usize(..labels.len()));
        self.emit(&format!("@{condition} bra {}", labels[target]));
    }
}
