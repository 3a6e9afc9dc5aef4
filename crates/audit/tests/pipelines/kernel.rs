//! Writes a design as PTX. The kernel takes an output, an input, a trip count and a count of tiles.

use crate::design::{Bug, Cursor, Design, Fill, Scheme, Trips};

const OPENING: &str = ".version 8.6\n.target sm_90a\n.address_size 64
.shared .align 128 .b8 ring[1024];\n.shared .align 8 .b8 full[32];\n.shared .align 8 .b8 empty[32];
.entry k(.param .u64 out, .param .u64 in, .param .u32 n, .param .u32 tiles) {
.reg .b32 %t, %lane, %n, %tiles, %tile, %trips, %k, %turn, %stage, %phase, %parity, %full, %empty, %slot, %sum, %r<3>;
.reg .b64 %out, %in, %token, %d;\n.reg .pred %p, %leads, %ready;
ld.param.u64 %out, [out];\nld.param.u64 %in, [in];\nld.param.u32 %n, [n];\nld.param.u32 %tiles, [tiles];
mov.u32 %t, %tid.x;\nand.b32 %lane, %t, 31;\nsetp.eq.u32 %leads, %lane, 0;\nmov.u32 %sum, 0;\n";
const SLOT_BYTES: u32 = 128;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Role {
    Producer,
    Consumer,
}

struct Writer<'a> {
    design: &'a Design,
    text: String,
    labels: u32,
}

macro_rules! emit {
    ($writer:expr, $($format:tt)*) => {
        $writer.text += &(format!($($format)*).replace("; ", ";\n") + "\n")
    };
}

pub fn write(design: &Design) -> String {
    let mut writer = Writer {
        design,
        text: OPENING.into(),
        labels: 0,
    };
    match design.scheme {
        Scheme::FullAndEmpty => writer.full_and_empty(),
        Scheme::NamedBarriers => writer.named_barriers(),
        Scheme::Prefetch => writer.prefetch(),
        Scheme::Tokens => writer.tokens(),
    }
    emit!(
        writer,
        "mad.wide.u32 %d, %t, 4, %out; st.global.u32 [%d], %sum; ret; }}"
    );
    writer.text
}

impl Writer<'_> {
    fn has(&self, bug: Bug) -> bool {
        self.design.has(bug)
    }

    fn label(&mut self) -> String {
        self.labels += 1;
        format!("L{}", self.labels)
    }

    /// `test` is the rest of a `setp`, such as `lt.u32 %p, %t, 32`.
    fn when(&mut self, test: &str, body: impl FnOnce(&mut Self)) {
        let end = self.label();
        emit!(self, "setp.{test}; @!%p bra {end};");
        body(self);
        emit!(self, "{end}:");
    }

    fn repeat_while(&mut self, test: &str, body: impl FnOnce(&mut Self)) {
        let start = self.label();
        emit!(self, "{start}:");
        self.when(test, |this| {
            body(this);
            emit!(this, "bra {start};");
        });
    }

    fn initialise(&mut self, full: u32, empty: u32) {
        let change = |count: u32| match self.design.bug {
            Some(Bug::MoreArrivalsExpected) => count + 1,
            Some(Bug::FewerArrivalsExpected) if count > 1 => count / 2,
            _ => count,
        };
        let counts = if self.design.bad_turn.is_multiple_of(2) {
            [change(full), empty]
        } else {
            [full, change(empty)]
        };
        self.when("eq.u32 %p, %t, 0", |this| {
            for offset in (0..this.design.stages).map(|stage| 8 * stage) {
                for (name, count) in ["full", "empty"].into_iter().zip(counts) {
                    emit!(this, "mbarrier.init.shared.b64 [{name}+{offset}], {count};");
                }
            }
            emit!(this, "fence.proxy.async;");
        });
        if self.has(Bug::EarlyWait) {
            emit!(self, "mov.u32 %parity, 1;");
            self.when("eq.u32 %p, %t, 32", |this| this.spin("empty"));
        }
        if !self.has(Bug::NoBarrierAfterInit) {
            emit!(self, "bar.sync 0;");
        }
    }

    fn count_trips(&mut self, role: Role) {
        let is_wrong = |bug| role == Role::Consumer && self.has(bug);
        let rounding = u32::from(role == Role::Consumer || !self.has(Bug::RoundsDown));
        let other_tile = u32::from(is_wrong(Bug::OtherTilesTrips));
        let (adds_trip, wraps) = (is_wrong(Bug::ExtraTrip), is_wrong(Bug::UnsignedTrips));
        match self.design.trips {
            Trips::Argument => emit!(self, "mov.u32 %trips, %n;"),
            Trips::RoundedUp => emit!(self, "add.s32 %r0, %n, {rounding}; div.s32 %trips, %r0, 2;"),
            Trips::Capped => emit!(
                self,
                "min.{} %trips, %n, 9;",
                if wraps { "u32" } else { "s32" }
            ),
            Trips::Loaded => emit!(
                self,
                "add.s32 %r0, %tile, {other_tile}; mad.wide.s32 %d, %r0, 4, %in; ld.global.u32 %trips, [%d];"
            ),
            Trips::Constant => emit!(self, "mov.u32 %trips, 5;"),
        }
        if adds_trip {
            let bad = self.design.bad_turn;
            emit!(
                self,
                "setp.eq.s32 %p, %trips, {bad}; @%p add.s32 %trips, %trips, 1;"
            );
        }
    }

    fn stages(&self, role: Role) -> u32 {
        let is_short = role == Role::Consumer && self.has(Bug::ShortRing);
        (self.design.stages - u32::from(is_short)).max(1)
    }

    fn restart(&mut self) {
        emit!(
            self,
            "mov.u32 %turn, 0; mov.u32 %stage, 0; mov.u32 %phase, 0;"
        );
    }

    /// Works out the addresses of the current stage.
    fn locate(&mut self, role: Role) {
        if self.design.cursors[role as usize] == Cursor::Modulo {
            let stages = self.stages(role);
            emit!(
                self,
                "rem.s32 %stage, %turn, {stages}; div.s32 %r0, %turn, {stages}; and.b32 %phase, %r0, 1;"
            );
        }
        if role == Role::Consumer && self.has(Bug::PhaseNeverFlips) {
            emit!(self, "mov.u32 %phase, 0;");
        }
        self.address("%stage");
    }

    fn address(&mut self, stage: &str) {
        for (name, register, stride) in [
            ("full", "full", 8),
            ("empty", "empty", 8),
            ("ring", "slot", SLOT_BYTES),
        ] {
            emit!(
                self,
                "mov.u32 %r0, {name}; mad.lo.s32 %{register}, {stage}, {stride}, %r0;"
            );
        }
    }

    fn next_turn(&mut self, role: Role) {
        emit!(self, "add.s32 %turn, %turn, 1; add.s32 %stage, %stage, 1;");
        self.when(
            &format!("eq.s32 %p, %stage, {}", self.stages(role)),
            |this| {
                emit!(this, "mov.u32 %stage, 0; xor.b32 %phase, %phase, 1;");
            },
        );
    }

    fn each_tile(&mut self, body: impl FnOnce(&mut Self)) {
        emit!(self, "mov.u32 %tile, 0;");
        if !self.design.has_tiles {
            return body(self);
        }
        self.repeat_while("lt.s32 %p, %tile, %tiles", |this| {
            body(this);
            emit!(this, "add.s32 %tile, %tile, 1;");
        });
    }

    fn each_turn(&mut self, role: Role, body: impl FnOnce(&mut Self)) {
        self.restart();
        self.each_tile(|this| {
            if role == Role::Consumer && this.has(Bug::CursorRestarts) {
                this.restart();
            }
            this.count_trips(role);
            let (start, test, step) = match this.design.counts_down[role as usize] {
                true => ("%trips", "gt.s32 %p, %k, 0", -1),
                false => ("0", "lt.s32 %p, %k, %trips", 1),
            };
            emit!(this, "mov.u32 %k, {start};");
            this.repeat_while(test, |this| {
                this.locate(role);
                body(this);
                this.next_turn(role);
                emit!(this, "add.s32 %k, %k, {step};");
            });
        });
    }

    fn spin(&mut self, mbarrier: &str) {
        let start = self.label();
        emit!(
            self,
            "{start}: mbarrier.try_wait.parity.shared.b64 %p, [{mbarrier}], %parity; @!%p bra {start};"
        );
    }

    fn await_full(&mut self) {
        emit!(
            self,
            "xor.b32 %parity, %phase, {};",
            u32::from(self.has(Bug::FlippedFullParity))
        );
        if self.has(Bug::NoFullWait) {
            return;
        }
        let end = self.label();
        if self.design.peeks {
            let tested = if self.has(Bug::StaleTest) {
                "full"
            } else {
                "%full"
            };
            emit!(
                self,
                "mbarrier.test_wait.parity.shared.b64 %ready, [{tested}], %parity; @%ready bra {end};"
            );
        }
        self.spin("%full");
        emit!(self, "{end}:");
    }

    fn await_empty(&mut self) {
        emit!(
            self,
            "xor.b32 %parity, %phase, {};",
            u32::from(!self.has(Bug::FlippedEmptyParity))
        );
        match (self.has(Bug::NoEmptyWait), self.design.skips_first_lap) {
            (true, _) => {}
            (_, true) => self.when(
                &format!("ge.s32 %p, %turn, {}", self.design.stages),
                |this| this.spin("%empty"),
            ),
            (_, false) => self.spin("%empty"),
        }
    }

    fn store_slot(&mut self) {
        emit!(
            self,
            "mad.lo.s32 %r0, %lane, 4, %slot; st.shared.u32 [%r0], %t;"
        );
    }

    fn read_slot(&mut self) {
        emit!(
            self,
            "xor.b32 %r0, %lane, 5; mad.lo.s32 %r0, %r0, 4, %slot; ld.shared.u32 %r1, [%r0]; add.s32 %sum, %sum, %r1;"
        );
        if matches!(self.design.fill, Fill::Bulk | Fill::SplitBulk) && !self.has(Bug::NoProxyFence)
        {
            emit!(self, "fence.proxy.async;");
        }
    }

    fn warp_sync(&mut self) {
        if !self.has(Bug::NoWarpSync) {
            emit!(self, "bar.warp.sync -1;");
        }
    }

    fn expect_bytes(&mut self) {
        let bytes = match self.design.bug {
            Some(Bug::MoreBytesExpected) => SLOT_BYTES + 16,
            Some(Bug::FewerBytesExpected) => SLOT_BYTES / 2,
            _ => SLOT_BYTES,
        };
        match self.has(Bug::LateExpect) {
            true => emit!(
                self,
                "mbarrier.arrive.shared.b64 _, [%full]; mbarrier.expect_tx.shared.b64 [%full], {bytes};"
            ),
            false => emit!(
                self,
                "mbarrier.arrive.expect_tx.shared.b64 _, [%full], {bytes};"
            ),
        }
    }

    fn copy_in_bulk(&mut self, parts: u32) {
        let bytes = SLOT_BYTES / parts;
        for offset in (0..parts).map(|part| part * bytes) {
            emit!(
                self,
                "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%slot+{offset}], [%in], {bytes}, [%full];"
            );
        }
    }

    fn produce(&mut self) {
        self.await_empty();
        let copy = "mad.lo.s32 %r0, %lane, 4, %slot; cp.async.ca.shared.global [%r0], [%in], 4;";
        match self.design.fill {
            Fill::Stores => {
                self.store_slot();
                emit!(self, "mbarrier.arrive.shared.b64 _, [%full];");
            }
            Fill::StoresAndLeader => {
                self.store_slot();
                self.warp_sync();
                emit!(self, "@%leads mbarrier.arrive.shared.b64 _, [%full];");
            }
            Fill::Copies => emit!(
                self,
                "{copy} cp.async.mbarrier.arrive.noinc.shared.b64 [%full];"
            ),
            Fill::CopiesAndArrivals => {
                emit!(
                    self,
                    "{copy} cp.async.mbarrier.arrive.shared.b64 [%full]; mbarrier.arrive.shared.b64 _, [%full];"
                )
            }
            Fill::Bulk => {
                self.expect_bytes();
                self.copy_in_bulk(1);
            }
            Fill::SplitBulk => self.expect_bytes(),
        }
    }

    fn release(&mut self) {
        if self.design.leader_releases {
            self.warp_sync();
        }
        let arrive = |this: &mut Self| {
            let guard = if this.design.leader_releases {
                "@%leads "
            } else {
                ""
            };
            emit!(this, "{guard}mbarrier.arrive.shared.b64 _, [%empty];");
        };
        self.usually_once(arrive);
    }

    /// Does something once, unless the bug is to do it less or more often in one turn.
    fn usually_once(&mut self, action: impl Fn(&mut Self)) {
        let bad = self.design.bad_turn;
        match self.has(Bug::LostArrival) {
            true => self.when(&format!("ne.s32 %p, %turn, {bad}"), &action),
            false => action(self),
        }
        if self.has(Bug::SecondArrival) {
            self.when(&format!("eq.s32 %p, %turn, {bad}"), action);
        }
    }

    fn consume(&mut self, release: impl Fn(&mut Self)) {
        let is_early = self.has(Bug::EarlyRelease);
        if is_early {
            release(self);
        }
        self.read_slot();
        if !is_early {
            release(self);
        }
    }

    /// Runs a role in the warp that starts at a thread, or only in that thread.
    fn in_warp(&mut self, first: u32, is_whole: bool, body: impl FnOnce(&mut Self)) {
        emit!(self, "sub.u32 %r2, %t, {first};");
        self.when(
            &format!("lt.u32 %p, %r2, {}", if is_whole { 32 } else { 1 }),
            body,
        );
    }

    fn full_and_empty(&mut self) {
        let Design {
            fill,
            consumer_warps,
            leader_releases,
            stages,
            drains,
            ..
        } = *self.design;
        let consumers = 32 * consumer_warps;
        let is_bulk = matches!(fill, Fill::Bulk | Fill::SplitBulk);
        let fillers = if is_bulk || fill == Fill::StoresAndLeader {
            1
        } else {
            32
        };
        let freeloaders = u32::from(self.has(Bug::Freeloader) && fill != Fill::SplitBulk);
        self.initialise(
            fillers + freeloaders,
            if leader_releases {
                consumer_warps
            } else {
                consumers
            },
        );
        self.when(&format!("lt.u32 %p, %t, {consumers}"), |this| {
            this.each_turn(Role::Consumer, |this| {
                this.await_full();
                this.consume(Self::release);
            });
        });
        self.in_warp(consumers, !is_bulk, |this| {
            this.each_turn(Role::Producer, Self::produce);
            for _ in (0..stages).filter(|_| drains) {
                this.locate(Role::Producer);
                this.await_empty();
                this.next_turn(Role::Producer);
            }
            emit!(this, "cp.async.wait_all;");
        });
        self.in_warp(consumers + 32, false, |this| match this.design.bug {
            _ if fill == Fill::SplitBulk => this.each_turn(Role::Producer, |this| {
                this.await_empty();
                this.copy_in_bulk(2);
            }),
            Some(Bug::Onlooker) => this.each_turn(Role::Producer, Self::await_full),
            Some(Bug::Freeloader) => this.each_turn(Role::Producer, |this| {
                emit!(this, "mbarrier.arrive.shared.b64 _, [%full];")
            }),
            _ => {}
        });
    }

    /// Ids from 1 say that a stage is full, and ids from 5 that it is empty.
    fn named(&mut self, form: &str, first_id: u32) {
        let threads = self.design.threads();
        let count = match self.design.bug {
            Some(Bug::FewerArrivalsExpected) if first_id == 1 => threads - 32,
            Some(Bug::MoreArrivalsExpected) if form == "arrive" => threads + 32,
            _ => threads,
        };
        emit!(
            self,
            "add.s32 %r0, %stage, {first_id}; barrier.{form} %r0, {count};"
        );
    }

    fn named_barriers(&mut self) {
        let (consumers, stages) = (32 * self.design.consumer_warps, self.design.stages);
        let skips_first_lap = self.design.skips_first_lap;
        self.when(&format!("lt.u32 %p, %t, {consumers}"), |this| {
            for stage in (0..stages).filter(|_| !skips_first_lap) {
                emit!(this, "mov.u32 %stage, {stage};");
                this.named("arrive", 5);
            }
            this.each_turn(Role::Consumer, |this| {
                this.named(
                    if this.has(Bug::NoFullWait) {
                        "arrive"
                    } else {
                        "sync"
                    },
                    1,
                );
                this.consume(|this| this.usually_once(|this| this.named("arrive", 5)));
            });
        });
        self.in_warp(consumers, true, |this| {
            this.each_turn(Role::Producer, |this| {
                let first_wait = if skips_first_lap { stages } else { 0 };
                let form = if this.has(Bug::NoEmptyWait) {
                    "arrive"
                } else {
                    "sync"
                };
                this.when(&format!("ge.s32 %p, %turn, {first_wait}"), |this| {
                    this.named(form, 5)
                });
                this.store_slot();
                this.named("arrive", 1);
            });
        });
    }

    fn refill(&mut self) {
        self.when("eq.u32 %p, %t, 0", |this| {
            this.expect_bytes();
            this.copy_in_bulk(1);
        });
    }

    fn prefetch(&mut self) {
        let stages = self.design.stages;
        self.initialise(1, 1);
        emit!(self, "mov.u32 %tile, 0;");
        self.count_trips(Role::Producer);
        emit!(self, "min.s32 %r2, %trips, {stages}; mov.u32 %k, 0;");
        self.repeat_while("lt.s32 %p, %k, %r2", |this| {
            this.address("%k");
            this.refill();
            emit!(this, "add.s32 %k, %k, 1;");
        });
        self.restart();
        emit!(self, "mov.u32 %r2, %trips;");
        self.count_trips(Role::Consumer);
        self.repeat_while("lt.s32 %p, %turn, %trips", |this| {
            this.locate(Role::Consumer);
            this.await_full();
            this.consume(|this| {
                if !this.has(Bug::NoEmptyWait) {
                    emit!(this, "bar.sync 0;");
                }
            });
            emit!(this, "add.s32 %r0, %turn, {stages};");
            this.when("lt.s32 %p, %r0, %r2", |this| {
                this.usually_once(Self::refill)
            });
            this.next_turn(Role::Consumer);
        });
    }

    fn arrive_and_wait(&mut self, waits: bool) {
        let start = self.label();
        let token = if self.has(Bug::StaleTest) && self.labels > 4 {
            "_"
        } else {
            "%token"
        };
        emit!(self, "mbarrier.arrive.shared.b64 {token}, [full];");
        if waits {
            emit!(
                self,
                "{start}: mbarrier.test_wait.shared.b64 %p, [full], %token; @!%p bra {start};"
            );
        }
    }

    fn tokens(&mut self) {
        self.initialise(self.design.threads(), 1);
        self.arrive_and_wait(true);
        self.each_turn(Role::Producer, |this| {
            this.when("lt.u32 %p, %t, 32", Self::store_slot);
            this.arrive_and_wait(!this.has(Bug::NoFullWait));
            this.consume(|this| {
                this.usually_once(|this| this.arrive_and_wait(!this.has(Bug::NoEmptyWait)))
            });
        });
    }
}
