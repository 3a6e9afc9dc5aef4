//! What a caller can ask a run to watch, and to leave unwatched.

use syncwise_ir::{Program, Rule};
use syncwise_sim::{Buffer, Executable, Fill, Launch, Options, RaceFree, Run, buffer_address};

/// `g` points to a buffer of zeros, and `own` to the word of it that has the thread's number.
fn run(body: &str, options: Options) -> Run {
    let text = format!(
        ".version 8.0
         .target sm_90
         .address_size 64
         .entry k(.param .u64 buffer) {{
             .reg .u32 t, x;
             .reg .u64 g, own;
             .shared .align 4 .b8 s[256];
             ld.param.u64 g, [buffer];
             mov.u32 t, %tid.x;
             mad.wide.u32 own, t, 4, g;
             {body}
         }}"
    );
    let program = Program::new(syncwise_ptx::parse(&text).unwrap());
    let launch = Launch {
        params: vec![buffer_address(0).to_le_bytes().into()],
        buffers: vec![Buffer {
            bytes: 4096,
            fill: Fill::Zeros,
        }],
        ..Launch::new([1; 3], [64, 1, 1])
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
