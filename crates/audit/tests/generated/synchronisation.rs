//! Barriers, collectives, and loops that watch memory.

use crate::kernel::{Feature, Generator};

type Rule = fn(&mut Generator);

impl Generator {
    pub fn synchronisation(&mut self) {
        let rule: Rule = self.choose(&[
            (4, None, (|this| this.emit("bar.sync 0")) as Rule),
            (1, None, Generator::voting_barrier),
            (8, Some(Feature::Collectives), Generator::collective),
            (
                40 * u32::from(self.mask.is_some()),
                None,
                Generator::collective,
            ),
            (8, Some(Feature::NamedBarriers), Generator::named_barrier),
            (8, Some(Feature::Clusters), Generator::cluster_barrier),
            (8, Some(Feature::Aligned), Generator::aligned),
            (8, Some(Feature::Registers), Generator::trade_registers),
        ]);
        rule(self);
    }

    fn voting_barrier(&mut self) {
        let condition = self.condition(1);
        let text = match self.pick(&["popc", "and", "or"]) {
            "popc" => format!("bar.red.popc.u32 #, 0, {condition}"),
            op => format!("bar.red.{op}.pred %p0, 0, {condition}; selp.b32 #, 1, 0, %p0"),
        };
        let result = self.word(&text);
        self.assign(&result);
    }

    pub fn with_derived_mask(&mut self, depth: u32) {
        let end = self.new_label();
        let text = match self.rng.u32(..4) {
            0 | 1 => "activemask.b32 #".into(),
            2 => format!("match.any.sync.b32 #, {}, -1", self.value(1)),
            _ => {
                let condition = self.condition(1);
                format!("vote.sync.ballot.b32 #, {condition}, -1; @!{condition} bra {end}")
            }
        };
        self.mask = Some(self.word(&text));
        self.block(1, depth);
        self.mask = None;
        self.place(&end);
    }

    fn collective(&mut self) {
        let mask = match (self.mask.clone(), self.rng.u32(..12)) {
            (Some(mask), _) => mask,
            (_, 0) => self.word("mov.u32 #, %laneid; and.b32 #, #, 16; shl.b32 #, 0xffff, #"),
            (_, 1) => self.pick(&["0xffff", "0xff00ff00"]).into(),
            _ => "-1".into(),
        };
        let data = self.value(0);
        let text = match self.rng.u32(..9) {
            0 | 1 => return self.emit(&format!("bar.warp.sync {mask}")),
            2 => format!("vote.sync.ballot.b32 #, {}, {mask}", self.condition(0)),
            3 => format!(
                "vote.sync.{}.pred %p0, {}, {mask}; selp.b32 #, 1, 0, %p0",
                self.pick(&["all", "any", "uni"]),
                self.condition(0)
            ),
            4 => format!(
                "redux.sync.{} #, {data}, {mask}",
                self.pick(&["max.s32", "add.u32", "and.b32"])
            ),
            5 => format!(
                "match.{}.sync.b32 #, {data}, {mask}",
                self.pick(&["any", "all"])
            ),
            6 => format!(
                "elect.sync #|%p0, {mask}; selp.b32 #, #, 40, {}",
                self.pick(&["%p0", "1"])
            ),
            _ => {
                let lane = match self.rng.u32(..6) {
                    0 => self.value(0),
                    1 => self.word(&format!("bfind.u32 #, {mask}")),
                    _ => self.pick(&["0", "1", "8", "16"]).into(),
                };
                let (kind, controls) = self.pick(&[
                    ("idx", ["31", "0x101f"]),
                    ("idx", ["31", "31"]),
                    ("bfly", ["31", "0x101f"]),
                    ("down", ["31", "0x101f"]),
                    ("up", ["0", "0x1000"]),
                ]);
                format!(
                    "shfl.sync.{kind}.b32 #, {data}, {lane}, {}, {mask}",
                    self.pick(&controls)
                )
            }
        };
        let result = self.word(&text);
        self.assign(&result);
    }

    fn named_barrier(&mut self) {
        let (id, count) = (self.pick(&[1, 2]), self.pick(&[32, 64, 64, 96]));
        let team = self.pick(&[count, count, 32, 48]);
        let text = match self.rng.u32(..5) {
            0 => "shr.u32 %r0, %t, 5; add.s32 %r0, %r0, 1; bar.sync %r0, 32".into(),
            1 => format!(
                "setp.lt.u32 %p0, %t, 32; @%p0 bar.sync {id}, {count}; @!%p0 bar.sync {id}, {count}"
            ),
            2 => format!(
                "setp.lt.u32 %p0, %t, 32; @%p0 bar.arrive {id}, {count}; @!%p0 bar.sync {id}, {count}"
            ),
            _ => format!("setp.lt.u32 %p0, %t, {team}; @%p0 bar.sync {id}, {count}"),
        };
        self.emit(&text);
    }

    fn cluster_barrier(&mut self) {
        let [arrive, wait] = ["barrier.cluster.arrive", "barrier.cluster.wait"];
        let (condition, other, end) = (self.condition(0), self.new_label(), self.new_label());
        match self.rng.u32(..8) {
            0 => self.emit(arrive),
            1 => self.emit(wait),
            2 | 3 => {
                let [first, second] = self.pick(&[[arrive, wait], [wait, arrive]]);
                self.emit(&format!("@{condition} bra {other}; {first}; bra {end}"));
                self.place(&other);
                self.emit(second);
                self.place(&end);
            }
            _ => self.emit(&format!("{arrive}; {wait}")),
        }
    }

    fn aligned(&mut self) {
        if self.rng.bool() {
            return self.emit("tensormap.cp_fenceproxy.global.shared::cta.tensormap::generic.release.gpu.sync.aligned [cells], [even], 128");
        }
        let data = self.value(0);
        let result = self.word(&format!("movmatrix.sync.aligned.m8n8.trans.b16 #, {data}"));
        self.assign(&result);
    }

    fn trade_registers(&mut self) {
        let (fewer, more, givers) = (
            self.pick(&[24, 64, 120]),
            self.pick(&[136, 160, 232]),
            self.pick(&[128, 128, 256]),
        );
        let between = self.pick(&["", "", "bar.sync 0;"]);
        self.emit(&format!(
            "setp.lt.u32 %p0, %t, {givers}; @!%p0 setmaxnreg.inc.sync.aligned.u32 {more}; {between} @%p0 setmaxnreg.dec.sync.aligned.u32 {fewer}"
        ));
    }

    /// A loop that ends on what it reads. Some end by themselves, and some wait for a write that follows a barrier.
    pub fn loop_on_memory(&mut self) {
        let (flag, head, end) = (self.flag_address(), self.new_label(), self.new_label());
        let (seen, tries) = (self.word("mov.u32 #, 0"), self.word("mov.u32 #, 0"));
        let is_by_leader = self.chance(25);
        if !is_by_leader {
            let first = self.pick(&[0, 0, 31, 32]);
            self.emit(&format!("setp.lt.u32 %p0, %t, {first}; @%p0 bra {end}"));
        }
        self.place(&head);
        match self.rng.u32(..8) {
            0 => self.emit(&format!("add.s32 %r0, {seen}, 1; atom.cas.b32 %r0, [{flag}], {seen}, %r0; setp.ne.u32 %p0, %r0, {seen}; mov.u32 {seen}, %r0")),
            1 => self.emit(&format!("atom.global.add.u32 {seen}, [tickets], 1; setp.lt.u32 %p0, {seen}, 100")),
            _ => self.poll(&flag, &seen, &tries, is_by_leader),
        }
        self.emit(&format!("@%p0 bra {head}"));
        self.place(&end);
        self.emit(&format!(
            "bar.sync 0; setp.eq.u32 %p0, %t, 0; @%p0 st.u32 [{flag}], 77"
        ));
        self.assign(&seen);
    }

    /// Reads a flag, and leaves in `%p0` whether to read it again.
    fn poll(&mut self, flag: &str, seen: &str, tries: &str, is_by_leader: bool) {
        let read = self.pick(&[
            "ld.u32 #, [F]",
            "ld.volatile.u32 #, [F]",
            "ld.volatile.u32 #, [F]",
            "ld.acquire.gpu.u32 #, [F]",
            "atom.add.u32 #, [F], 0",
            "atom.or.b32 #, [F], 0",
            "atom.cas.b32 #, [F], 77, 77",
            "atom.add.u32 #, [F], -1; red.add.u32 [F], 1",
            "{ .reg .b128 wide; mov.b128 wide, {%a, %a}; atom.cas.b128 wide, [F], wide, wide; mov.b128 {%d0, _}, wide; } cvt.u32.u64 #, %d0",
        ]);
        let read = read.replace('F', flag);
        let fresh = if is_by_leader {
            let skip = self.new_label();
            self.emit(&format!("setp.ne.u32 %p0, %t, 0; @%p0 bra {skip}"));
            let polled = self.word(&read);
            self.emit(&format!("st.shared.u32 [odd+28], {polled}"));
            self.place(&skip);
            self.word("bar.sync 0; ld.shared.u32 #, [odd+28]; bar.sync 0")
        } else {
            self.word(&read)
        };
        let route = self.pick(&[
            "setp.ne.u32 %p0, V, 77",
            "setp.ne.u32 %p0, S, 77; mov.u32 S, V",
            "max.u32 S, S, V; setp.ne.u32 %p0, S, 77",
            "and.b32 %r0, %n, 1; mov.u64 %d0, slots; mad.wide.u32 %d0, %r0, 4, %d0; st.local.u32 [%d0], V; ld.local.u32 %r0, [%d0]; setp.ne.u32 %p0, %r0, 77",
            "setp.eq.u32 %p0, V, 77; @%p0 st.local.u32 [slots+28], 5; ld.local.u32 %r0, [slots+28]; setp.ne.u32 %p0, %r0, 5",
            "activemask.b32 S; setp.ne.u32 %p0, V, 77; vote.sync.any.pred %p0, %p0, S",
            "add.s32 T, T, 1; setp.ne.u32 %p0, V, 77; setp.lt.and.s32 %p0, T, 3, %p0",
        ]);
        self.emit(
            &route
                .replace('V', &fresh)
                .replace('S', seen)
                .replace('T', tries),
        );
    }
}
