//! Random kernels in PTX: branches, loops, breaks, returns, calls, shared flags and masks.

use fastrand::Rng;

const VARIABLES: u32 = 5;

pub struct Generator {
    rng: Rng,
    code: String,
    names: u32,
    /// The labels that `continue` and `break` go to.
    loops: Vec<[u32; 2]>,
    may_call: bool,
    /// Out of 100, how often a fresh value differs between threads.
    divergence: u32,
}

pub fn kernel(seed: u64) -> String {
    let mut rng = Rng::with_seed(seed);
    let divergence = [5, 20, 50][rng.usize(..3)];
    let mut this = Generator {
        rng,
        code: String::new(),
        names: 0,
        loops: Vec::new(),
        may_call: false,
        divergence,
    };
    let helper = this.function(2);
    this.may_call = true;
    let body = this.function(5);
    format!(
        ".version 8.0\n.target sm_90\n.address_size 64\n.shared .align 4 .b8 flags[16];\n.global .u32 tickets;
.func helper(.param .u64 data, .param .u32 n, .param .u32 m) {{\n{helper}}}
.visible .entry k(.param .u64 data, .param .u32 n, .param .u32 m) {{\n{body}}}\n"
    )
}

impl Generator {
    fn function(&mut self, statements: u32) -> String {
        self.emit("ld.param.u64 %data, [data]; ld.param.u32 %n, [n]; ld.param.u32 %m, [m]");
        self.emit("st.local.u32 [slots], 0; st.local.u32 [slots+4], 1");
        for variable in 0..VARIABLES {
            let value = self.leaf();
            self.emit(&format!("mov.u32 %v{variable}, {value}"));
        }
        self.block(statements, 3);
        let count = self.names + 1;
        let registers = format!(
            ".reg .b32 %v<{VARIABLES}>, %r<{count}>, %n, %m; .reg .b64 %data, %a; .reg .pred %p<{count}>;"
        );
        format!(
            "{registers} .local .align 4 .b8 slots[8];\n{}ret;\n",
            std::mem::take(&mut self.code)
        )
    }

    fn emit(&mut self, text: &str) {
        self.code += &format!("{text};\n");
    }

    fn fresh(&mut self) -> u32 {
        self.names += 1;
        self.names
    }

    fn label(&mut self, number: u32) {
        self.code += &format!("L{number}:\n");
    }

    fn pick<'a>(&mut self, options: &[&'a str]) -> &'a str {
        options[self.rng.usize(..options.len())]
    }

    /// Emits instructions in which `#` stands for a new register, and gives that register.
    fn compute(&mut self, text: &str) -> String {
        let register = format!("%r{}", self.fresh());
        self.emit(&text.replace('#', &register));
        register
    }

    fn constant(&mut self) -> &'static str {
        self.pick(&[
            "0", "1", "2", "3", "4", "8", "16", "31", "32", "33", "48", "64",
        ])
    }

    fn leaf(&mut self) -> String {
        let text = match self.rng.u32(..100) < self.divergence {
            true => self.pick(&[
                "mov.u32 #, %tid.x",
                "mov.u32 #, %tid.x",
                "mov.u32 #, %tid.y",
                "mov.u32 #, %laneid",
                "mov.u32 #, %tid.x; shr.u32 #, #, 5",
                "mov.u32 #, %tid.x; mov.u32 %r0, %ctaid.x; mad.lo.s32 #, %r0, 64, #",
                "mov.u32 #, %ntid.x; mov.u32 %r0, %ctaid.x; mul.lo.s32 #, #, %r0; mov.u32 %r0, %tid.x; add.s32 #, #, %r0",
            ]),
            false => self.pick(&["mov.u32 #, %n", "mov.u32 #, %m", "mov.u32 #, %ctaid.x", "mov.u32 #, %ntid.x", "mov.u32 #, @"]),
        };
        let constant = self.constant();
        self.compute(&text.replace('@', constant))
    }

    fn value(&mut self, depth: u32) -> String {
        let choice = self.rng.u32(..if depth == 0 { 3 } else { 13 });
        if choice < 3 {
            return if choice == 0 {
                self.leaf()
            } else {
                format!("%v{}", self.rng.u32(..VARIABLES))
            };
        }
        let (a, constant, size) = (
            self.value(depth - 1),
            self.constant(),
            self.pick(&["2", "4", "8", "24", "32", "64"]),
        );
        let text = match choice {
            3..=5 => format!(
                "{} #, {a}, {}",
                self.pick(&[
                    "add.s32", "add.s32", "sub.s32", "min.s32", "max.s32", "or.b32"
                ]),
                self.value(depth - 1)
            ),
            6 => {
                format!(
                    "{} #, {a}, {constant}",
                    self.pick(&["add.s32", "sub.s32", "and.b32", "xor.b32", "mul.lo.s32"])
                )
            }
            7 => format!(
                "{} #, {a}, {size}",
                self.pick(&["div.s32", "rem.s32", "div.u32", "rem.u32"])
            ),
            8 => format!(
                "{} #, {a}, {}",
                self.pick(&["shr.s32", "shl.b32", "shr.u32"]),
                self.rng.u32(1..6)
            ),
            9 => format!("and.b32 #, {a}, -{size}"),
            10 => format!("selp.b32 #, {a}, {constant}, {}", self.condition()),
            _ => match self.rng.u32(..8) {
                0..=2 => format!("ld.shared.u32 #, [flags+{}]", 4 * self.rng.u32(..2)),
                3 | 4 => format!(
                    "and.b32 #, {a}, 63; mad.wide.u32 %a, #, 4, %data; ld.global.u32 #, [%a]"
                ),
                5 | 6 => {
                    format!(
                        "and.b32 #, {a}, 1; mov.u64 %a, slots; mad.wide.u32 %a, #, 4, %a; ld.local.u32 #, [%a]"
                    )
                }
                _ => "atom.global.add.u32 #, [tickets], 1".into(),
            },
        };
        self.compute(&text)
    }

    fn condition(&mut self) -> String {
        let (left, predicate) = (self.value(1), format!("%p{}", self.fresh()));
        let right = if self.rng.bool() {
            self.constant().into()
        } else {
            self.value(0)
        };
        let relation = self.pick(&[
            "lt.s32", "lt.s32", "ge.s32", "le.s32", "gt.s32", "eq.s32", "ne.s32", "lt.u32",
            "gt.u32",
        ]);
        self.emit(&format!("setp.{relation} {predicate}, {left}, {right}"));
        predicate
    }

    fn block(&mut self, most: u32, depth: u32) {
        (0..self.rng.u32(1..=most)).for_each(|_| self.statement(depth));
    }

    fn statement(&mut self, depth: u32) {
        let target = format!("%v{}", self.rng.u32(..VARIABLES));
        let text = match self.rng.u32(..if depth == 0 { 12 } else { 19 }) {
            0..=2 => format!("mov.u32 {target}, {}", self.value(2)),
            3 | 4 => "bar.sync 0".into(),
            5 => format!("bar.red.popc.u32 {target}, 0, {}", self.condition()),
            6 | 7 => return self.collective(&target),
            8 => {
                let (value, [before, after]) = (
                    self.value(1),
                    [0; 2].map(|_| self.pick(&["bar.sync 0;", "bar.sync 0;", ""])),
                );
                let slot = 4 * self.rng.u32(..2);
                format!(
                    "{before} mov.u32 %r0, %tid.x; setp.eq.u32 %p0, %r0, 0; @%p0 st.shared.u32 [flags+{slot}], {value}; {after} ld.shared.u32 {target}, [flags+{slot}]"
                )
            }
            9 => format!(
                "st.local.u32 [slots+{}], {}",
                4 * self.rng.u32(..2),
                self.value(1)
            ),
            10 => match self.loops.last().copied().filter(|_| self.rng.u32(..4) > 0) {
                Some(labels) => {
                    format!("@{} bra L{}", self.condition(), labels[self.rng.usize(..2)])
                }
                None => format!(
                    "@{} {}",
                    self.condition(),
                    self.pick(&["ret", "ret", "exit"])
                ),
            },
            11 if self.may_call => format!(
                "{{ .param .u64 a; .param .u32 b; .param .u32 c; st.param.u64 [a], %data; st.param.u32 [b], {target}; \
                 st.param.u32 [c], %m; call helper, (a, b, c); }} mov.u32 %r0, 0"
            ),
            11..=15 => return self.branch(depth.saturating_sub(1)),
            _ => return self.repeat(&target, depth - 1),
        };
        self.emit(&text);
    }

    fn collective(&mut self, target: &str) {
        let skip = self.fresh();
        let mask = match self.rng.u32(..8) {
            0 => self.compute("activemask.b32 #"),
            1 => self.compute("mov.u32 #, %laneid; and.b32 #, #, 16; shl.b32 #, 0xffff, #"),
            2 => self.pick(&["0xffff", "0xff00ff00"]).into(),
            3 => {
                let condition = self.condition();
                self.compute(&format!(
                    "vote.sync.ballot.b32 #, {condition}, -1; @!{condition} bra L{skip}"
                ))
            }
            _ => "-1".into(),
        };
        let (kind, operand) = (
            self.pick(&["idx", "idx", "bfly", "down"]),
            self.pick(&["0", "1", "8", "16"]),
        );
        let text = match self.rng.u32(..4) {
            0 => format!("bar.warp.sync {mask}"),
            1 => format!(
                "vote.sync.ballot.b32 {target}, {}, {mask}; popc.b32 {target}, {target}",
                self.condition()
            ),
            2 => format!("redux.sync.max.s32 {target}, {target}, {mask}"),
            _ => {
                format!(
                    "shfl.sync.{kind}.b32 {target}, {target}, {operand}, {}, {mask}",
                    self.pick(&["31", "0x101f"])
                )
            }
        };
        self.emit(&text);
        self.label(skip);
    }

    fn branch(&mut self, depth: u32) {
        let (condition, other, end) = (self.condition(), self.fresh(), self.fresh());
        self.emit(&format!("@!{condition} bra L{other}"));
        self.block(2, depth);
        self.emit(&format!("bra L{end}"));
        self.label(other);
        if self.rng.u32(..3) == 0 {
            self.block(2, depth);
        }
        self.label(end);
    }

    fn repeat(&mut self, target: &str, depth: u32) {
        let (start, bound, [head, next, end]) =
            (self.value(0), self.value(1), [0; 3].map(|_| self.fresh()));
        let counter = self.compute(&format!("mov.u32 #, {start}"));
        let added = self.pick(&[&start, "0"]);
        let limit = self.compute(&format!("and.b32 #, {bound}, 127; add.s32 #, #, {added}"));
        let step = self.pick(&[
            "mov.u32 #, 32",
            "mov.u32 #, 64",
            "mov.u32 #, %ntid.x",
            "mov.u32 #, 24",
        ]);
        let step = self.compute(step);
        self.label(head);
        self.emit(&format!(
            "setp.ge.s32 %p0, {counter}, {limit}; @%p0 bra L{end}"
        ));
        if self.rng.bool() {
            self.emit(&format!("mov.u32 {target}, {counter}"));
        }
        self.loops.push([next, end]);
        self.block(3, depth);
        self.loops.pop();
        self.label(next);
        self.emit(&format!(
            "add.s32 {counter}, {counter}, {step}; bra L{head}"
        ));
        self.label(end);
    }
}
