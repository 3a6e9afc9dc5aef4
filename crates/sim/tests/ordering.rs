//! Races, waits and undefined values, in small PTX kernels. The expected results follow the PTX ISA's memory model.

use syncwise_ir::{Program, Rule};
use syncwise_sim::faults::{Excuse, Holder, Performer, Severity};
use syncwise_sim::{Buffer, Executable, Fill, Launch, Options, Outcome, Run, buffer_address};

/// `g` points to a buffer of zeros. `t` is the thread and `b` the block.
fn run(blocks: u32, cluster: u32, threads: u32, body: &str) -> Run {
    let text = format!(
        ".version 8.6
         .target sm_100
         .address_size 64
         .entry k(.param .u64 buffer) {{
             .reg .u32 t, b, x, y, z;
             .reg .u64 g, address;
             .reg .pred p;
             .shared .align 16 .b8 s[256];
             .shared .u64 gate;
             ld.param.u64 g, [buffer];
             mov.u32 t, %tid.x;
             mov.u32 b, %ctaid.x;
             {body}
         }}"
    );
    let kernel = Program::new(syncwise_ptx::parse(&text).unwrap())
        .build("k")
        .unwrap();
    let launch = Launch {
        cluster: [cluster, 1, 1],
        params: vec![buffer_address(0).to_le_bytes().into()],
        buffers: vec![Buffer {
            bytes: 256,
            fill: Fill::Zeros,
        }],
        ..Launch::new([blocks, 1, 1], [threads, 1, 1])
    };
    let options = Options {
        max_steps: 2_000_000,
        ..Options::default()
    };
    Executable::new(&kernel).run(&launch, options)
}

/// The gravest fault of a run that finishes.
fn verdict(run: &Run) -> Option<Severity> {
    assert_eq!(run.outcome, Outcome::Ok, "{:?}", run.cause);
    run.faults.iter().map(|fault| fault.severity()).max()
}

const CLEAN: Option<Severity> = None;
const HARMLESS: Option<Severity> = Some(Severity::Harmless);
const WARNING: Option<Severity> = Some(Severity::Warning);
const ERROR: Option<Severity> = Some(Severity::Error);

/// Block 0 writes the data and signals, and block 1 waits and reads it.
fn pass_message(cluster: u32, signal: &str, wait: &str) -> Run {
    let body = format!(
        "setp.ne.u32 p, b, 0; @p bra reader;
         st.global.u32 [g+4], 7; {signal} ret;
         reader: {wait} ld.global.u32 y, [g+4]; st.global.u32 [g+8], y;"
    );
    run(2, cluster, 1, &body)
}

fn poll(load: &str) -> String {
    format!("again: {load} x, [g]; setp.eq.u32 p, x, 0; @p bra again;")
}

#[test]
fn fences_order_only_in_their_direction_and_scope() {
    for (cluster, writer, reader, expected) in [
        (1, "fence.sc.gpu", "fence.acq_rel.gpu", CLEAN),
        (1, "fence.release.gpu", "fence.acquire.gpu", CLEAN),
        (1, "fence.acquire.gpu", "fence.acquire.gpu", ERROR),
        (1, "fence.release.gpu", "fence.release.gpu", ERROR),
        (1, "membar.cta", "membar.gl", ERROR),
        (1, "membar.gl", "membar.cta", ERROR),
        (1, "fence.cluster", "fence.gpu", ERROR),
        (1, "fence.gpu", "fence.cluster", ERROR),
        (2, "fence.cluster", "fence.cluster", CLEAN),
        (2, "fence.gpu", "fence.cluster", CLEAN),
        (
            2,
            "fence.mbarrier_init.release.cluster",
            "fence.cluster",
            ERROR,
        ),
        (
            2,
            "fence.release.sync_restrict::shared::cta.cluster",
            "fence.cluster",
            ERROR,
        ),
        (2, "fence.proxy.async", "fence.cluster", ERROR),
    ] {
        let signal = format!("{writer}; st.relaxed.gpu.u32 [g], 1;");
        let wait = format!("{} {reader};", poll("ld.relaxed.gpu.u32"));
        assert_eq!(
            verdict(&pass_message(cluster, &signal, &wait)),
            expected,
            "{writer}, {reader}"
        );
    }
}

#[test]
fn a_release_is_carried_on_by_updates_and_by_its_own_threads_stores() {
    let wait = poll("ld.acquire.gpu.u32");
    for (signal, expected) in [
        ("st.release.gpu.u32 [g], 1;", CLEAN),
        (
            "st.release.gpu.u32 [g], 0; st.relaxed.gpu.u32 [g], 1;",
            CLEAN,
        ),
        ("red.release.gpu.add.u32 [g], 1;", CLEAN),
        (
            "st.release.gpu.u32 [g+12], 0; st.relaxed.gpu.u32 [g], 1;",
            ERROR,
        ),
        ("st.release.cluster.u32 [g], 1;", ERROR),
    ] {
        assert_eq!(
            verdict(&pass_message(1, signal, &wait)),
            expected,
            "{signal}"
        );
    }
}

#[test]
fn a_reduction_never_acquires() {
    let signal = "st.release.gpu.u32 [g], 1;";
    assert_eq!(
        verdict(&pass_message(
            1,
            signal,
            "atom.add.u32 x, [g], 1; fence.gpu;"
        )),
        CLEAN
    );
    assert_eq!(
        verdict(&pass_message(1, signal, "red.add.u32 [g], 1; fence.gpu;")),
        ERROR
    );
}

#[test]
fn a_missing_acquire_is_named_and_a_volatile_read_gets_by() {
    let signal = "membar.gl; atom.add.u32 x, [g], 1;";
    let wait = poll("ld.relaxed.gpu.u32");
    let race = pass_message(1, signal, &wait).faults[0].race().unwrap();
    assert_eq!((race.lacks_acquire, race.excuse), (true, None));

    let volatile = format!("{wait} ld.volatile.u32 y, [g+4]; st.u32 [g+8], y; ret;");
    let race = pass_message(1, signal, &volatile).faults[0].race().unwrap();
    assert_eq!(race.excuse, Some(Excuse::VolatileAfterPoll));
    assert_eq!(
        verdict(&pass_message(1, "atom.add.u32 x, [g], 1;", &volatile)),
        ERROR
    );
}

#[test]
fn a_restricted_fence_orders_what_it_names() {
    let body = |fence: &str, access: &str| {
        format!(
            "st.shared.u32 [s], 1; mbarrier.init.shared.b64 [gate], 1; {fence};
             barrier.cluster.arrive.relaxed; barrier.cluster.wait;
             xor.b32 z, b, 1; {access}
             barrier.cluster.arrive; barrier.cluster.wait;"
        )
    };
    let arrive = "mapa.shared::cluster.u32 x, gate, z; mbarrier.arrive.shared::cluster.b64 _, [x];";
    let read = "mapa.shared::cluster.u32 x, s, z; ld.shared::cluster.u32 y, [x];";
    for (fence, access, expected) in [
        ("fence.mbarrier_init.release.cluster", arrive, CLEAN),
        ("fence.mbarrier_init.release.cluster", read, ERROR),
        (
            "fence.release.sync_restrict::shared::cta.cluster",
            read,
            CLEAN,
        ),
        ("fence.cta", arrive, ERROR),
    ] {
        assert_eq!(
            verdict(&run(2, 2, 1, &body(fence, access))),
            expected,
            "{fence}, {access}"
        );
    }
}

#[test]
fn an_atomic_hides_no_earlier_access() {
    let first = "setp.eq.u32 p, t, 0;";
    let last = "setp.eq.u32 p, t, 63;";
    for (body, expected) in [
        (
            format!("{first} @p st.u32 [g], 0; red.add.u32 [g], 1;"),
            ERROR,
        ),
        (
            format!("{first} @p ld.u32 x, [g]; atom.add.u32 x, [g], 1;"),
            ERROR,
        ),
        (
            format!("{last} atom.add.u32 x, [g], 1; @p st.u32 [g], 0;"),
            ERROR,
        ),
        (
            format!("{first} @p st.volatile.u32 [g], 0; red.add.u32 [g], 1;"),
            CLEAN,
        ),
        (
            format!("{first} @p st.u32 [g], 0; bar.sync 0; red.add.u32 [g], 1;"),
            CLEAN,
        ),
        // Whoever draws the last ticket has observed all the others.
        (
            "atom.add.u32 x, [g], 1; setp.eq.u32 p, x, 63; @p st.u32 [g], 0;".into(),
            CLEAN,
        ),
        (
            "atom.add.u32 x, [g], 1; setp.eq.u32 p, x, 62; @p st.u32 [g], 0;".into(),
            ERROR,
        ),
    ] {
        assert_eq!(verdict(&run(1, 1, 64, &body)), expected, "{body}");
    }
    let after_own_block = "red.add.u32 [g], 1; bar.sync 0; setp.eq.u32 p, b, 1; @p ld.u32 x, [g];";
    assert_eq!(verdict(&run(2, 1, 1024, after_own_block)), ERROR);
    assert_eq!(verdict(&run(2, 1, 1, "red.cta.add.u32 [g], 1;")), ERROR);
    assert_eq!(verdict(&run(2, 2, 1, "red.cluster.add.u32 [g], 1;")), CLEAN);
}

#[test]
fn a_race_names_both_threads_and_the_place() {
    let run = run(
        2,
        1,
        64,
        "mad.lo.u32 x, b, 35, 2; setp.eq.u32 p, t, x; @p st.u32 [g+24], t;",
    );
    let race = run.faults[0].race().unwrap();
    let sides = race
        .accesses
        .map(|access| (access.block.index[0], access.performer));
    assert_eq!(
        sides,
        [(1, Performer::Thread(37)), (0, Performer::Thread(2))]
    );
    assert_eq!(
        (race.location.holder, race.location.offset),
        (Holder::Buffer(0), 24)
    );
}

#[test]
fn a_read_is_harmless_only_after_the_reader_wrote_the_same() {
    let read = "ld.shared.u32 x, [s];";
    for (body, expected) in [
        (format!("st.shared.u32 [s], 3; {read}"), HARMLESS),
        (format!("st.shared.u32 [s], t; {read}"), ERROR),
        (
            format!("setp.lt.u32 p, t, 40; @p st.shared.u32 [s], 3; {read}"),
            ERROR,
        ),
        (
            format!(
                "st.shared.u32 [s], 0; bar.sync 0; setp.eq.u32 p, t, 0; @p st.shared.u32 [s], 0; {read}"
            ),
            ERROR,
        ),
    ] {
        assert_eq!(verdict(&run(1, 1, 64, &body)), expected, "{body}");
    }
}

#[test]
fn a_collective_that_uses_a_read_spares_a_later_write_in_its_warp() {
    let body = |operand: &str| {
        format!(
            "st.shared.u32 [s], 1; bar.sync 0; ld.shared.u32 x, [s];
             shfl.sync.idx.b32 y, {operand}, 0, 31, -1; setp.eq.u32 p, t, 0; @p st.shared.u32 [s], 2;"
        )
    };
    assert_eq!(verdict(&run(1, 1, 32, &body("x"))), WARNING);
    assert_eq!(verdict(&run(1, 1, 32, &body("t"))), ERROR);
    assert_eq!(verdict(&run(1, 1, 64, &body("x"))), ERROR);
}

#[test]
fn calls_in_two_arms_that_pair_up_are_a_warning() {
    let shuffle = "shfl.sync.idx.b32 y, t, 0, 31, -1;";
    let body = format!("setp.lt.u32 p, t, 16; @p bra other; {shuffle} ret; other: {shuffle}");
    assert_eq!(verdict(&run(1, 1, 32, &body)), WARNING);
}

#[test]
fn a_wait_for_reads_frees_the_source_alone() {
    let body = |wait: &str, access: &str| {
        format!(
            "st.shared.v4.u32 [s], {{t, t, t, t}}; fence.proxy.async;
             cp.async.bulk.global.shared::cta.bulk_group [g], [s], 16;
             cp.async.bulk.commit_group; cp.async.bulk.{wait} 0; {access};"
        )
    };
    for (wait, access, expected) in [
        ("wait_group.read", "st.shared.u32 [s], 1", CLEAN),
        ("wait_group.read", "ld.u32 x, [g]", ERROR),
        ("wait_group", "st.shared.u32 [s], 1; ld.u32 x, [g]", CLEAN),
    ] {
        assert_eq!(
            verdict(&run(1, 1, 1, &body(wait, access))),
            expected,
            "{wait}, {access}"
        );
    }
}

#[test]
fn a_byte_mask_picks_the_bytes_of_a_bulk_store() {
    let run = run(
        1,
        1,
        1,
        "st.shared.v4.u32 [s], {-1, -1, -1, -1}; st.shared.v4.u32 [s+16], {-1, -1, -1, -1};
         cp.async.bulk.global.shared::cta.bulk_group.cp_mask [g], [s], 32, 0x8005;",
    );
    let bytes = run.buffer(0).unwrap();
    let written: Vec<usize> = (0..bytes.len()).filter(|&byte| bytes[byte] != 0).collect();
    assert_eq!(written, [0, 2, 15, 16, 18, 31]);
}

#[test]
fn only_the_unwritten_bits_of_a_word_are_undefined() {
    let body = |read: &str| {
        format!(
            "ld.shared.u32 x, [s]; bfi.b32 x, 5, x, 2, 3; st.shared.u32 [s], x;
             ld.shared.u32 y, [s]; {read}; st.u32 [g], 0; setp.eq.u32 p, y, 0; @p st.u32 [g], 1;"
        )
    };
    assert_eq!(verdict(&run(1, 1, 1, &body("bfe.u32 y, y, 2, 3"))), CLEAN);
    let run = run(1, 1, 1, &body("bfe.u32 y, y, 5, 3"));
    assert_eq!(run.faults[0].rule, Rule::UninitShared);
}

#[test]
fn a_spin_that_comes_back_to_the_same_state_hangs() {
    for (body, outcome) in [
        ("again: atom.xor.b32 x, [g], 1; setp.lt.u32 p, x, 2; @p bra again;", Outcome::Hang),
        ("again: atom.inc.u32 x, [g], 40; setp.le.u32 p, x, 40; @p bra again;", Outcome::Hang),
        ("again: atom.inc.u32 x, [g], 9000; setp.lt.u32 p, x, 9000; @p bra again;", Outcome::Ok),
        (
            "mov.u32 z, 0; again: add.u32 z, z, 4; and.b32 z, z, 12; cvt.u64.u32 address, z; add.u64 address, address, g;
             ld.volatile.u32 x, [address]; setp.eq.u32 p, x, 0; @p bra again;",
            Outcome::Hang,
        ),
        (
            "again: ld.volatile.u32 x, [g]; mov.u32 z, %clock; setp.lt.u32 p, z, 50000;
             setp.eq.and.u32 p, x, 0, p; @p bra again;",
            Outcome::Ok,
        ),
    ] {
        assert_eq!(run(1, 1, 1, body).outcome, outcome, "{body}");
    }
}

#[test]
fn a_wait_with_a_timeout_lets_the_other_block_start() {
    let run = run(
        2,
        1,
        1,
        "setp.eq.u32 p, b, 1; @p st.volatile.u32 [g], 1; mov.u32 z, 0;
         again: add.u32 z, z, 1; setp.gt.u32 p, z, 1000; @p trap;
         ld.volatile.u32 x, [g]; setp.eq.u32 p, x, 0; @p bra again;",
    );
    assert_eq!(verdict(&run), CLEAN);
}

#[test]
fn a_wait_hangs_whatever_else_it_changes_unless_that_can_end_it() {
    let wait = |work: &str| {
        format!(
            "mov.u32 z, 0; mov.u64 address, %globaltimer;
             again: add.u32 z, z, 1; {work} ld.volatile.u32 x, [g]; setp.eq.u32 p, x, 0; @p bra again;"
        )
    };
    let after = |ticks: u64, action: &str| {
        format!(
            "{{ .reg .u64 now; mov.u64 now, %globaltimer; sub.u64 now, now, address; setp.gt.u64 p, now, {ticks}; @p {action}; }}"
        )
    };
    for (work, outcome) in [
        ("red.add.u32 [g+4], 1;".into(), Outcome::Hang),
        ("st.volatile.u32 [g+4], z;".into(), Outcome::Hang),
        ("setp.eq.u32 p, z, 700; @p st.volatile.u32 [g], 1;".into(), Outcome::Ok),
        ("atom.add.u32 y, [g+4], 1; setp.eq.u32 p, y, 700; @p st.volatile.u32 [g], 1;".into(), Outcome::Ok),
        ("red.add.u32 [g+4], 1; ld.volatile.u32 y, [g+4]; shr.u32 y, y, 9; st.volatile.u32 [g], y;".into(), Outcome::Ok),
        (after(10_000_000_000, "trap"), Outcome::Trap),
        (after(10_000_000_000, "st.volatile.u32 [g], 1"), Outcome::Ok),
        (after(u64::MAX, "trap"), Outcome::Hang),
    ] {
        assert_eq!(run(1, 1, 1, &wait(&work)).outcome, outcome, "{work}");
    }
}

#[test]
fn a_sequential_fence_releases_through_a_barrier_and_another_threads_signal() {
    let last_block = |publish: &str| {
        format!(
            "mul.wide.u32 address, t, 2; add.u64 address, address, g; setp.ne.u32 p, b, 0; @p bra reader;
             {publish} setp.eq.u32 p, t, 0; @p st.volatile.u32 [g], 1; ret;
             reader: {} membar.gl; ld.u16 x, [address+4];",
            poll("ld.volatile.u32")
        )
    };
    let write = "st.u16 [address+4], 1;";
    for (threads, publish, expected) in [
        (64, format!("{write} membar.gl; bar.sync 0;"), CLEAN),
        (64, format!("{write} membar.gl; bar.sync 1, 64;"), CLEAN),
        (32, format!("{write} membar.gl; bar.warp.sync -1;"), CLEAN),
        (32, format!("{write} membar.gl;"), ERROR),
        (64, format!("{write} membar.cta; bar.sync 0;"), ERROR),
        (64, format!("membar.gl; {write} bar.sync 0;"), ERROR),
        (
            64,
            format!("{write} setp.eq.u32 p, t, 0; @p membar.gl; bar.sync 0;"),
            ERROR,
        ),
    ] {
        assert_eq!(
            verdict(&run(2, 1, threads, &last_block(&publish))),
            expected,
            "{publish}"
        );
    }
}

#[test]
fn a_field_cut_from_an_unwritten_word_is_used_when_it_is_stored() {
    for (change, expected) in [
        ("or.b32 x, x, 1", CLEAN),
        ("and.b32 x, x, -8", CLEAN),
        ("and.b32 x, x, 7", ERROR),
        ("shr.u32 x, x, 12", ERROR),
    ] {
        let body = format!("ld.shared.u32 x, [s]; {change}; st.u32 [g], x;");
        assert_eq!(verdict(&run(1, 1, 1, &body)), expected, "{change}");
    }
}

/// Spans must give way to cells whenever two threads meet, whatever the strides and offsets.
#[test]
fn evenly_spaced_accesses_race_exactly_when_two_threads_meet() {
    let patterns = [(4, 0), (4, 4), (8, 0), (8, 4), (8, 8), (0, 8), (12, 4)];
    let access = |(stride, offset): (u32, u32), instruction: &str| {
        format!(
            "mad.wide.u32 address, t, {stride}, g; add.u64 address, address, {offset}; {instruction};"
        )
    };
    for (written, other) in patterns
        .into_iter()
        .flat_map(|written| patterns.map(|other| (written, other)))
    {
        let place = |(stride, offset): (u32, u32), thread: u32| stride * thread + offset;
        let meet = |a, b| {
            (0..16).any(|one| (0..16).any(|two| one != two && place(a, one) == place(b, two)))
        };
        let (write, read) = (
            access(written, "st.u32 [address], t"),
            access(other, "ld.u32 x, [address]"),
        );
        for body in [format!("{write} {read}"), format!("{read} {write}")] {
            let races = meet(written, written) || meet(written, other);
            assert_eq!(verdict(&run(1, 1, 16, &body)).is_some(), races, "{body}");
        }
    }
    let own_words = access((4, 0), "st.u32 [address], b");
    assert_eq!(verdict(&run(2, 1, 32, &own_words)), ERROR);
}

#[test]
fn a_block_that_polls_through_its_leader_hangs() {
    let body = "setp.eq.u32 p, t, 0;
        again: @p ld.volatile.u32 x, [g]; @p st.shared.u32 [s], x; bar.sync 0; ld.shared.u32 y, [s]; bar.sync 0;
        { .reg .pred q; setp.eq.u32 q, y, 0; @q bra again; }";
    for threads in [32, 64, 1024] {
        assert_eq!(run(1, 1, threads, body).outcome, Outcome::Hang, "{threads}");
    }
}

#[test]
fn warps_that_store_the_same_matrix_race_harmlessly() {
    let stores = [
        "wmma.store.d.sync.aligned.row.m8n8k32.shared.s32 [s], {x, x}, 8;",
        "and.b32 y, t, 7; mov.u32 z, s; mad.lo.u32 z, y, 16, z;
         stmatrix.sync.aligned.m8n8.x1.shared.b16 [z], {x};",
    ];
    for store in stores {
        for (value, expected) in [("and.b32 x, t, 31;", HARMLESS), ("mov.u32 x, t;", ERROR)] {
            let body = format!("{value} {store}");
            assert_eq!(verdict(&run(1, 1, 64, &body)), expected, "{body}");
        }
    }
}

#[test]
fn the_last_of_many_blocks_comes_after_just_those_that_fenced() {
    for (careless, expected) in [(-1, CLEAN), (0, ERROR), (23, ERROR), (58, ERROR)] {
        let body = format!(
            "mad.wide.u32 address, b, 4, g; st.global.u32 [address+4], b;
             setp.ne.s32 p, b, {careless}; @p fence.acq_rel.gpu;
             atom.global.add.u32 x, [g], 1; setp.ne.u32 p, x, 59; @p ret;
             fence.acq_rel.gpu;
             again: mad.wide.u32 address, x, 4, g; ld.global.u32 y, [address+4];
             sub.u32 x, x, 1; setp.ge.s32 p, x, 0; @p bra again;"
        );
        assert_eq!(verdict(&run(60, 1, 1, &body)), expected, "{careless}");
    }
}

#[test]
fn an_unwritten_byte_is_followed_through_the_stack_a_shuffle_and_shared_memory() {
    // Lane 1 alone reads a word that nobody wrote, and its low byte becomes the second of a word on the stack.
    let body = |lane: u32, bits: u32| {
        format!(
            ".local .align 4 .b8 stack[8]; .reg .u32 slot, cell;
             mov.u32 x, 0; setp.eq.u32 p, t, 1; @p ld.shared.u32 x, [s+252];
             mov.u32 slot, stack; mad.lo.u32 slot, b, 4, slot;
             st.local.u32 [slot], 0; st.local.u8 [slot+1], x; ld.local.u32 x, [slot];
             shfl.sync.bfly.b32 x, x, 2, 31, -1;
             mov.u32 cell, s; mad.lo.u32 cell, t, 4, cell;
             st.shared.u32 [cell], x; ld.volatile.shared.u32 x, [cell];
             and.b32 x, x, {bits}; setp.ne.u32 p, t, {lane}; @p ret;
             mad.wide.u32 address, x, 0x1, g; st.global.u8 [address], 1;"
        )
    };
    for (lane, bits, expected) in [(3, 0xff00, ERROR), (3, 0xff, CLEAN), (1, 0xff00, CLEAN)] {
        assert_eq!(
            verdict(&run(1, 1, 32, &body(lane, bits))),
            expected,
            "{lane} {bits:#x}"
        );
    }
}

#[test]
fn a_sequential_fence_acquires_through_a_barrier_and_another_threads_poll() {
    for (reader, between, fence, expected) in [
        (40, "bar.sync 0", "fence.sc.gpu", CLEAN),
        (5, "bar.warp.sync -1", "membar.gl", CLEAN),
        (40, "bar.warp.sync -1", "fence.sc.gpu", ERROR),
        (40, "bar.sync 0", "fence.acq_rel.gpu", ERROR),
        (40, "bar.sync 0", "fence.sc.cta", ERROR),
        (40, "fence.sc.gpu", "fence.sc.gpu", ERROR),
    ] {
        let body = format!(
            "or.b32 z, b, t; setp.ne.u32 p, z, 0; @p bra readers;
             st.global.u32 [g+4], 7; fence.sc.gpu; st.relaxed.gpu.u32 [g], 1;
             readers: setp.eq.u32 p, b, 0; @p ret;
             setp.ne.u32 p, t, 0; @p bra told; {}
             told: {between}; setp.ne.u32 p, t, {reader}; @p ret;
             {fence}; ld.global.u32 y, [g+4]; st.global.u32 [g+8], y;",
            poll("ld.relaxed.gpu.u32")
        );
        assert_eq!(
            verdict(&run(2, 1, 64, &body)),
            expected,
            "{between}; {fence}"
        );
    }
}
