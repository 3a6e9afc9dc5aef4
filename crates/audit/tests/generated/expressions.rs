//! Integers of every width, with every operator.

use crate::kernel::{Feature, Generator, LONGS};

const RELATIONS: [&str; 8] = ["lt", "lt", "lt", "le", "gt", "ge", "eq", "ne"];

type Rule = fn(&mut Generator, u32) -> String;

impl Generator {
    pub fn constant(&mut self) -> &'static str {
        if self.has(Feature::ExtremeConstants) && self.chance(30) {
            return self.pick(&[
                "0x7fffffff",
                "0x7fffffe0",
                "0x80000000",
                "0x80000020",
                "0x40000000",
                "0x9e3779b9",
                "0xffffff",
                "0x100000",
            ]);
        }
        self.pick(&[
            "0", "0", "1", "2", "3", "8", "16", "31", "32", "32", "33", "48", "64", "96", "-1",
            "-32", "-64",
        ])
    }

    fn size(&mut self) -> &'static str {
        self.pick(&["2", "3", "8", "24", "32", "32", "64", "64", "96"])
    }

    fn sign(&mut self) -> &'static str {
        self.pick(&["s", "u"])
    }

    pub fn leaf(&mut self) -> String {
        if self.chance(self.divergence) {
            self.varying()
        } else {
            self.uniform()
        }
    }

    pub fn varying(&mut self) -> String {
        let text = self.pick(&[
            "mov.u32 #, %tid.x",
            "mov.u32 #, %tid.x",
            "mov.u32 #, %tid.x",
            "mov.u32 #, %t",
            "mov.u32 #, %tid.y",
            "mov.u32 #, %laneid",
            "mov.u32 #, %tid.x; shr.u32 #, #, 5",
            "mov.u32 #, %tid.x; mov.u32 %r0, %ctaid.x; mad.lo.s32 #, %r0, 64, #",
            "mov.u32 #, %ntid.x; mov.u32 %r0, %ctaid.x; mul.lo.s32 #, #, %r0; mov.u32 %r0, %tid.x; add.s32 #, #, %r0",
        ]);
        self.word(text)
    }

    fn uniform(&mut self) -> String {
        let text = self.choose(&[
            (3, None, "mov.u32 #, %n"),
            (2, None, "mov.u32 #, %m"),
            (1, None, "mov.u32 #, %ctaid.x"),
            (1, None, "mov.u32 #, %nctaid.x"),
            (2, None, "mov.u32 #, %ntid.x"),
            (2, None, "mov.u32 #, @"),
            (1, None, "ld.param.u32 #, [fields+8]"),
            (4, Some(Feature::Loads), "ld.global.u32 #, [%a+4]"),
            (2, Some(Feature::Narrow), "ld.param.s16 #, [fields+12]"),
            (2, Some(Feature::Narrow), "ld.param.u8 #, [fields+14]"),
            (2, Some(Feature::Clusters), "mov.u32 #, %cluster_ctarank"),
            (2, Some(Feature::Clusters), "mov.u32 #, %clusterid.x"),
        ]);
        let constant = self.constant();
        self.word(&text.replace('@', constant))
    }

    pub fn value(&mut self, depth: u32) -> String {
        if depth == 0 {
            return if self.chance(40) {
                self.leaf()
            } else {
                self.variable()
            };
        }
        let rule: Rule = self.choose(&[
            (3, None, Generator::value as Rule),
            (5, None, Generator::arithmetic),
            (4, None, Generator::index),
            (2, None, Generator::selection),
            (5, Some(Feature::Division), Generator::quotient),
            (4, Some(Feature::BitTricks), Generator::bit_trick),
            (4, Some(Feature::Narrow), Generator::narrow),
            (5, Some(Feature::Longs), Generator::truncated),
            (5, Some(Feature::Loads), Generator::loaded),
        ]);
        rule(self, depth - 1)
    }

    fn operand(&mut self, depth: u32) -> String {
        if self.chance(45) {
            self.constant().into()
        } else {
            self.value(depth)
        }
    }

    fn arithmetic(&mut self, depth: u32) -> String {
        let op = self.pick(&[
            "add.s32",
            "add.s32",
            "add.s32",
            "sub.s32",
            "mul.lo.s32",
            "min.s32",
            "max.s32",
            "min.u32",
            "max.u32",
            "and.b32",
            "or.b32",
            "xor.b32",
        ]);
        let (left, right) = (self.value(depth), self.operand(depth));
        self.word(&format!("{op} #, {left}, {right}"))
    }

    /// A multiple of something, perhaps plus a thread's index: what kernels test and divide most.
    fn index(&mut self, depth: u32) -> String {
        let base = if self.chance(60) {
            self.uniform()
        } else {
            self.value(depth)
        };
        let scale = if self.chance(25) {
            self.word("mov.u32 #, %ntid.x")
        } else {
            self.size().into()
        };
        let added = if self.chance(65) {
            self.varying()
        } else {
            self.constant().into()
        };
        self.word(&format!("mad.lo.s32 #, {base}, {scale}, {added}"))
    }

    fn selection(&mut self, depth: u32) -> String {
        let (yes, no, condition) = (self.value(depth), self.operand(0), self.condition(depth));
        self.word(&format!("selp.b32 #, {yes}, {no}, {condition}"))
    }

    fn quotient(&mut self, depth: u32) -> String {
        let dividend = if self.chance(50) {
            self.index(0)
        } else {
            self.value(depth)
        };
        let (sign, size, distance) = (self.sign(), self.size(), self.rng.u32(1..7));
        let text = match self.rng.u32(..9) {
            0..=2 => format!("div.{sign}32 #, {dividend}, {size}"),
            3 | 4 => format!("rem.{sign}32 #, {dividend}, {size}"),
            5 | 6 => format!("shr.{sign}32 #, {dividend}, {distance}"),
            7 => format!("and.b32 #, {dividend}, -{size}"),
            _ => format!(
                "{}.{sign}32 #, {dividend}, {}",
                self.pick(&["div", "rem"]),
                self.value(0)
            ),
        };
        self.word(&text)
    }

    fn bit_trick(&mut self, depth: u32) -> String {
        let text = self.pick(&[
            "not.b32 #, A",
            "neg.s32 #, A",
            "abs.s32 #, A",
            "popc.b32 #, A",
            "clz.b32 #, A",
            "brev.b32 #, A",
            "bfind.S32 #, A",
            "mul.hi.S32 #, A, B",
            "shl.b32 #, A, B",
            "shr.S32 #, A, B",
            "shl.b32 #, A, 5",
            "shl.b32 #, A, 26",
            "bfe.S32 #, A, 4, 6",
            "bfi.b32 #, A, B, 3, 7",
            "prmt.b32 #, A, B, 0x4210",
            "shf.l.wrap.b32 #, A, B, 9",
            "lop3.b32 #, A, B, 31, 0xe8",
            "mul24.lo.S32 #, A, B",
            "cvt.rn.f32.S32 #, A; mul.f32 #, #, 0f3F000000; cvt.rzi.S32.f32 #, #",
            "and.b32 #, B, 31; shl.b32 %r0, A, 5; or.b32 #, %r0, #",
        ]);
        let (a, b, sign) = (self.value(depth), self.operand(0), self.sign());
        self.word(&text.replace('A', &a).replace('B', &b).replace('S', sign))
    }

    fn narrow(&mut self, depth: u32) -> String {
        let (a, b, sign) = (self.value(depth), self.value(0), self.sign());
        self.emit(&format!("cvt.u16.u32 %h0, {a}; cvt.u16.u32 %h1, {b}"));
        let op = self.pick(&["add", "sub", "mul.lo", "min", "max", "div", "rem"]);
        let text = match self.rng.u32(..5) {
            0 => format!("cvt.{sign}32.{sign}8 #, %h0"),
            1 => format!("cvt.sat.{sign}8.s32 %h0, {a}; cvt.{sign}32.{sign}8 #, %h0"),
            2 => format!(
                "setp.{}.{sign}16 %p0, %h0, %h1; selp.b32 #, 1, 0, %p0",
                self.pick(&RELATIONS)
            ),
            _ => format!(
                "{op}.{sign}16 %h0, %h0, %h1; cvt.{0}32.{0}16 #, %h0",
                self.sign()
            ),
        };
        self.word(&text)
    }

    fn truncated(&mut self, depth: u32) -> String {
        let long = self.long_value(depth + 1);
        let text = if self.chance(80) {
            format!("cvt.u32.u64 #, {long}")
        } else {
            format!("mov.b64 {{%r0, #}}, {long}")
        };
        self.word(&text)
    }

    pub fn long_value(&mut self, depth: u32) -> String {
        let sign = self.sign();
        let text = match self.rng.u32(..if depth == 0 { 4 } else { 11 }) {
            0 => return format!("%w{}", self.rng.u32(..LONGS)),
            1 | 2 => format!("cvt.{sign}64.{sign}32 #, {}", self.value(depth)),
            3 => self
                .pick(&[
                    "ld.param.u64 #, [offset]",
                    "ld.param.u64 #, [fields+8]",
                    "ld.global.u64 #, [%a+8]",
                ])
                .into(),
            4 => format!(
                "mul.wide.{sign}32 #, {}, {}",
                self.value(depth - 1),
                self.operand(0)
            ),
            5..=7 => {
                let op = self.pick(&[
                    "add.s64",
                    "add.s64",
                    "sub.s64",
                    "mul.lo.s64",
                    "min.s64",
                    "max.u64",
                    "or.b64",
                ]);
                format!(
                    "{op} #, {}, {}",
                    self.long_value(depth - 1),
                    self.long_value(0)
                )
            }
            8 => format!(
                "{}.{sign}64 #, {}, {}",
                self.pick(&["div", "rem", "mul.lo"]),
                self.long_value(depth - 1),
                self.size()
            ),
            9 => {
                let op = self.pick(&["shl.b64", "shr.s64", "shr.u64"]);
                format!(
                    "{op} #, {}, {}",
                    self.long_value(depth - 1),
                    self.pick(&[1, 5, 6, 31, 32, 58])
                )
            }
            _ => {
                let bound = self.pick(&[
                    "32",
                    "-1",
                    "0x7fffffffffffffe0",
                    "0x8000000000000000",
                    "0xffffffe0",
                ]);
                format!(
                    "{} #, {}, {bound}",
                    self.pick(&["add.s64", "and.b64"]),
                    self.long_value(depth - 1)
                )
            }
        };
        self.long(&text)
    }

    pub fn condition(&mut self, depth: u32) -> String {
        let (relation, sign) = (self.pick(&RELATIONS), self.sign());
        let text = match self.rng.u32(..12) {
            0 if depth > 0 => {
                let op = self.pick(&["and", "or", "xor"]);
                format!(
                    "{op}.pred #, {}, {}",
                    self.condition(depth - 1),
                    self.condition(0)
                )
            }
            1..=3 if self.has(Feature::Longs) => format!(
                "setp.{relation}.{sign}64 #, {}, {}",
                self.long_value(depth),
                self.long_value(0)
            ),
            // Two sums with a part in common, as in a test of a window or a carry.
            4 | 5 => {
                let common = self.value(depth);
                let [left, right] = [(); 2].map(|()| {
                    let added = if self.chance(60) {
                        self.leaf()
                    } else {
                        self.constant().into()
                    };
                    self.word(&format!("add.s32 #, {common}, {added}"))
                });
                format!("setp.{relation}.{sign}32 #, {left}, {right}")
            }
            6 if depth > 0 => format!(
                "setp.{relation}.{sign}32 #, {}, {}",
                self.index(0),
                self.index(0)
            ),
            _ => format!(
                "setp.{relation}.{sign}32 #, {}, {}",
                self.value(depth),
                self.operand(0)
            ),
        };
        self.predicate(&text)
    }
}
