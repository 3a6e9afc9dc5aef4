//! What a run leaves unwatched, by itself or at its caller's word, and what it must still see.

use syncwise_ir::{Program, Rule};
use syncwise_sim::{
    Buffer, Executable, Fill, Launch, Options, Outcome, RaceFree, Run, buffer_address,
};

fn run(body: &str, options: Options) -> Run {
    run_threads(64, body, options)
}

/// `g` and `h` point to buffers of zeros, and `own` to the word of the first that has the thread's number.
fn run_threads(threads: u32, body: &str, options: Options) -> Run {
    let text = format!(
        ".version 8.0
         .target sm_90
         .address_size 64
         .entry k(.param .u64 buffer, .param .u64 other) {{
             .reg .u32 t, x, n, slot;
             .reg .u64 g, h, own;
             .reg .pred p;
             .shared .align 4 .b8 s[256];
             ld.param.u64 g, [buffer];
             ld.param.u64 h, [other];
             mov.u32 t, %tid.x;
             mad.wide.u32 own, t, 4, g;
             {body}
         }}"
    );
    let program = Program::new(syncwise_ptx::parse(&text).unwrap());
    let launch = Launch {
        params: [0, 1]
            .map(|index| buffer_address(index).to_le_bytes().into())
            .into(),
        buffers: vec![
            Buffer {
                bytes: 4096,
                fill: Fill::Zeros
            };
            2
        ],
        ..Launch::new([1; 3], [threads, 1, 1])
    };
    Executable::new(&program.build("k").unwrap()).run(&launch, options)
}

#[test]
fn race_free_memory_hides_only_its_own_races() {
    let body = "st.shared.u32 [s], t; st.global.u32 [g], t; ld.shared.u32 x, [s+4]; st.global.u32 [own+4], x;";
    let watched = run(body, Options::default());
    for (shared, global) in [(false, false), (true, false), (false, true), (true, true)] {
        let options = Options {
            race_free: RaceFree { shared, global },
            ..Options::default()
        };
        let run = run(body, options);
        let has = |rule| run.faults.iter().any(|fault| fault.rule == rule);
        assert_eq!(has(Rule::SharedRace), !shared);
        assert_eq!(has(Rule::GlobalRace), !global);
        assert!(has(Rule::UninitShared));
        assert!(run.has_same_buffers(&watched));
        assert_eq!(
            (run.steps, run.bytes_used()),
            (watched.steps, watched.bytes_used())
        );
    }
}

#[test]
fn the_footprint_is_exact_to_the_byte() {
    let body =
        "ld.global.u8 x, [g+3001]; st.global.u32 [own+900], x; red.global.add.u32 [g+2048], 1;";
    let options = Options {
        keeps_footprint: true,
        ..Options::default()
    };
    let mut found = Vec::new();
    for touch in run(body, options).touches() {
        let [start, end] = [touch.bytes.start, touch.bytes.end].map(|at| at - buffer_address(0));
        found.push((start..end, touch.is_write, touch.is_strong));
    }
    let expected = [
        (3001..3002, false, false),
        (900..1156, true, false),
        (2048..2052, true, true),
    ];
    assert_eq!(found, expected);
}

fn has_race(threads: u32, body: &str) -> bool {
    let run = run_threads(threads, body, Options::default());
    assert_eq!(run.outcome, Outcome::Ok, "{:?}", run.cause);
    run.faults.iter().any(|fault| fault.race().is_some())
}

#[test]
fn a_stray_access_still_races_with_atomics() {
    let count = "red.global.add.u32 [g], 1;";
    let look = |offset: i64| {
        format!("add.s64 h, h, {offset}; ld.global.u32 x, [h]; st.shared.u32 [s], x;")
    };
    let races = |body: String| {
        let faults = run_threads(32, &body, Options::default()).faults;
        faults.iter().any(|fault| fault.rule == Rule::GlobalRace)
    };
    assert!(!races(format!("{count} {}", look(0))));
    let distance = buffer_address(0) as i64 - buffer_address(1) as i64;
    assert!(races(format!("{count} {}", look(distance))));
}

#[test]
fn a_read_behind_a_barrier_races_once_barriers_pair_wrongly() {
    let body = "setp.lt.u32 p, t, 32; @p bra reader;
                bar.sync 0; setp.eq.u32 p, t, 32; @p st.shared.u32 [s], 1; ret;
                reader: bar.sync 0; ld.shared.u32 x, [s]; st.global.u32 [own], x;";
    assert!(has_race(64, body));
}

/// The lists and the clock that spare the shadow cells are small, and these loops outlast them.
#[test]
fn a_race_shows_after_a_long_quiet_time() {
    for (threads, sync, trips) in [
        (32, "bar.warp.sync -1;", 140_000),
        (64, "bar.warp.sync -1;", 5000),
        (64, "bar.sync 0;", 70_000),
    ] {
        let exchanges = format!(
            "mov.u32 n, 0; mov.u32 slot, s; mad.lo.u32 slot, t, 4, slot;
             again: {sync} st.shared.u32 [slot], t; {sync}
             xor.b32 x, slot, 4; ld.shared.u32 x, [x]; st.global.u32 [own], x;
             add.u32 n, n, 1; setp.lt.u32 p, n, {trips}; @p bra again;"
        );
        let overwrite = "st.shared.u32 [slot], n;";
        assert!(!has_race(
            threads,
            &format!("{exchanges} {sync} {overwrite}")
        ));
        assert!(has_race(threads, &format!("{exchanges} {overwrite}")));
    }
}

#[test]
fn a_syncwarp_orders_a_write_for_its_own_warp_alone() {
    let body = "setp.eq.u32 p, t, 0; @p st.shared.u32 [s], 1; bar.warp.sync -1;
                ld.shared.u32 x, [s]; st.global.u32 [own], x;";
    assert!(!has_race(32, body));
    assert!(has_race(64, body));
}

#[test]
fn a_page_that_was_read_unwatched_still_shows_what_is_not_modelled() {
    let body = "ld.global.u32 x, [own]; tex.1d.v4.u32.s32 {x, n, n, n}, [h, {t}];
                st.global.u32 [own], x; ld.global.u32 x, [own];
                setp.eq.u32 p, x, 1; @p st.global.u32 [own+512], t;";
    let options = Options {
        race_free: RaceFree {
            shared: true,
            global: true,
        },
        ..Options::default()
    };
    assert_eq!(run(body, options).outcome, Outcome::Unsupported);
}

#[test]
fn shared_atomics_race_with_plain_accesses_that_no_barrier_keeps_away() {
    let body = |before: &str, after: &str| {
        format!(
            "setp.eq.u32 p, t, 40; @p st.shared.u32 [s], 0; {before}
             atom.shared.add.u32 x, [s], 1; {after}
             @p ld.shared.u32 x, [s]; @p st.global.u32 [g], x;"
        )
    };
    let barrier = "bar.sync 0;";
    assert!(!has_race(64, &body(barrier, barrier)));
    assert!(has_race(64, &body("", barrier)));
    assert!(has_race(64, &body(barrier, "")));
}

#[test]
fn a_read_races_with_a_later_write_whichever_of_many_arrays_is_written_first() {
    let arrays: String = (0..70)
        .map(|number| {
            format!(".shared .align 4 .b8 a{number}[4]; @p st.shared.u32 [a{number}], t;")
        })
        .collect();
    for (read, other) in [(0, 1), (1, 65), (65, 1), (69, 0)] {
        let body = |written: u32| {
            format!(
                "setp.eq.u32 p, t, 32; {arrays} bar.sync 0;
                 setp.eq.u32 p, t, 0; mov.u32 x, 0; @p ld.shared.u32 x, [a{read}]; st.global.u32 [own], x;
                 @p st.shared.u32 [a{other}], t;
                 setp.eq.u32 p, t, 32; @p st.shared.u32 [a{written}], t;"
            )
        };
        let rules = |written: u32| -> Vec<Rule> {
            let run = run(&body(written), Options::default());
            run.faults.iter().map(|fault| fault.rule).collect()
        };
        assert_eq!(rules(read), [Rule::SharedRace]);
        assert_eq!(rules(2), []);
    }
}
