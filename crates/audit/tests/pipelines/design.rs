//! The choices that make one pipeline, and the bug that is sown in it.

use fastrand::Rng;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Scheme {
    /// A producer warp and consumer warps, with a full and an empty mbarrier for each stage.
    FullAndEmpty,
    /// The same with `bar.arrive` and `bar.sync`.
    NamedBarriers,
    /// All threads consume, and one of them keeps the ring filled.
    Prefetch,
    /// All threads exchange values, with the tokens of one mbarrier.
    Tokens,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Fill {
    Stores,
    /// One lane arrives for its warp.
    StoresAndLeader,
    Copies,
    /// The copies hold the phase open, and the threads arrive too.
    CopiesAndArrivals,
    Bulk,
    /// Two bulk copies, by another warp than the one that announces their bytes.
    SplitBulk,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Cursor {
    /// A stage that wraps, and a phase that then flips.
    Wrapping,
    /// Both come from a count of turns.
    Modulo,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Trips {
    Argument,
    RoundedUp,
    Capped,
    /// Each tile has its own, in memory.
    Loaded,
    Constant,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Bug {
    NoEmptyWait,
    NoFullWait,
    FlippedEmptyParity,
    FlippedFullParity,
    PhaseNeverFlips,
    FewerArrivalsExpected,
    MoreArrivalsExpected,
    MoreBytesExpected,
    FewerBytesExpected,
    EarlyRelease,
    NoProxyFence,
    NoWarpSync,
    NoBarrierAfterInit,
    /// One role starts each tile at the first stage.
    CursorRestarts,
    /// One role has a shorter ring.
    ShortRing,
    /// The rest show only at some trip counts.
    ExtraTrip,
    RoundsDown,
    LostArrival,
    SecondArrival,
    UnsignedTrips,
    OtherTilesTrips,
    /// A test of the last turn's stage lets a wait be skipped.
    StaleTest,
    /// A warp looks at a phase, and nothing waits for it.
    Onlooker,
    /// A warp that nothing holds back arrives too.
    Freeloader,
    /// The bytes are announced after the arrival.
    LateExpect,
    /// A thread waits once, before the barrier that follows `init`.
    EarlyWait,
}

const BUGS: [Bug; 26] = {
    use Bug::*;
    [
        NoEmptyWait,
        NoFullWait,
        FlippedEmptyParity,
        FlippedFullParity,
        PhaseNeverFlips,
        FewerArrivalsExpected,
        MoreArrivalsExpected,
        MoreBytesExpected,
        FewerBytesExpected,
        EarlyRelease,
        NoProxyFence,
        NoWarpSync,
        NoBarrierAfterInit,
        CursorRestarts,
        ShortRing,
        ExtraTrip,
        RoundsDown,
        LostArrival,
        SecondArrival,
        UnsignedTrips,
        OtherTilesTrips,
        StaleTest,
        Onlooker,
        Freeloader,
        LateExpect,
        EarlyWait,
    ]
};

#[derive(Debug, Clone)]
pub struct Design {
    pub scheme: Scheme,
    pub stages: u32,
    pub consumer_warps: u32,
    pub fill: Fill,
    pub cursors: [Cursor; 2],
    pub trips: Trips,
    pub has_tiles: bool,
    pub counts_down: [bool; 2],
    /// A consumer tests once before it waits.
    pub peeks: bool,
    /// The producer skips its waits in the first lap, where others let them pass.
    pub skips_first_lap: bool,
    pub drains: bool,
    /// One lane frees a slot for its warp.
    pub leader_releases: bool,
    /// It may not apply to the other choices, and then changes nothing.
    pub bug: Option<Bug>,
    /// The turn, or trip count, at which a late bug shows.
    pub bad_turn: u32,
}

pub fn pick<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())]
}

impl Design {
    pub fn new(rng: &mut Rng) -> Design {
        use {Fill::*, Scheme::*, Trips::*};
        let scheme = pick(
            rng,
            &[
                FullAndEmpty,
                FullAndEmpty,
                FullAndEmpty,
                FullAndEmpty,
                NamedBarriers,
                Prefetch,
                Tokens,
            ],
        );
        let mut design = Design {
            scheme,
            stages: rng.u32(1..=4),
            consumer_warps: rng.u32(1..=2),
            fill: match scheme {
                Prefetch => Bulk,
                FullAndEmpty => pick(
                    rng,
                    &[
                        Stores,
                        StoresAndLeader,
                        Copies,
                        CopiesAndArrivals,
                        Bulk,
                        Bulk,
                        SplitBulk,
                    ],
                ),
                NamedBarriers | Tokens => Stores,
            },
            cursors: [(); 2].map(|()| pick(rng, &[Cursor::Wrapping, Cursor::Modulo])),
            trips: pick(
                rng,
                &[Argument, Argument, RoundedUp, Capped, Loaded, Constant],
            ),
            has_tiles: rng.u32(..3) == 0,
            counts_down: [(); 2].map(|()| rng.u32(..4) == 0),
            peeks: rng.u32(..3) == 0,
            skips_first_lap: rng.u32(..3) == 0,
            drains: rng.u32(..3) == 0,
            leader_releases: rng.bool(),
            bug: (rng.u32(..4) > 0).then(|| pick(rng, &BUGS)),
            bad_turn: rng.u32(..12),
        };
        match design.bug {
            Some(Bug::RoundsDown) => design.trips = RoundedUp,
            Some(Bug::UnsignedTrips) => design.trips = Capped,
            Some(Bug::OtherTilesTrips) => design.trips = Loaded,
            Some(Bug::StaleTest) => design.peeks = true,
            _ => {}
        }
        design
    }

    pub fn has(&self, bug: Bug) -> bool {
        self.bug == Some(bug)
    }

    /// The consumers come first, then the producer, and then a helper.
    pub fn threads(&self) -> u32 {
        match self.scheme {
            Scheme::FullAndEmpty => 32 * self.consumer_warps + 64,
            Scheme::NamedBarriers => 32 * self.consumer_warps + 32,
            Scheme::Prefetch | Scheme::Tokens => 32 * self.consumer_warps,
        }
    }
}
