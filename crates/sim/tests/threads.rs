//! A launch gives the same on any number of threads, however they come to share it out.

use syncwise_ir::Program;
use syncwise_sim::{Buffer, Executable, Fill, Launch, Options, Outcome, buffer_address};

const BLOCKS: u32 = 400;

/// The first blocks take far longer, so the other threads take some of them over. `mask` picks the word of each.
fn kernel(mask: u32) -> String {
    format!(
        ".version 8.0
         .target sm_90
         .address_size 64
         .entry k(.param .u64 buffer) {{
             .reg .u32 b, n, x;
             .reg .u64 g;
             .reg .pred p;
             ld.param.u64 g, [buffer];
             mov.u32 b, %ctaid.x;
             setp.lt.u32 p, b, 130; selp.u32 n, 3000, 1, p; mov.u32 x, b;
             again: mad.lo.u32 x, x, 31, n; sub.u32 n, n, 1; setp.ne.u32 p, n, 0; @p bra again;
             and.b32 b, b, {mask}; mad.wide.u32 g, b, 4, g; st.global.u32 [g], x;
         }}"
    )
}

#[test]
fn uneven_blocks_give_the_same_results_and_races() {
    for (mask, races) in [(511, 0), (255, 1)] {
        let text = kernel(mask);
        let kernel = Program::new(syncwise_ptx::parse(&text).unwrap())
            .build("k")
            .unwrap();
        let launch = Launch {
            params: vec![buffer_address(0).to_le_bytes().into()],
            buffers: vec![Buffer {
                bytes: 4 * u64::from(BLOCKS),
                fill: Fill::Zeros,
            }],
            ..Launch::new([BLOCKS, 1, 1], [1; 3])
        };
        let run = |threads| {
            Executable::new(&kernel).run(
                &launch,
                Options {
                    threads,
                    ..Options::default()
                },
            )
        };
        let alone = run(1);
        assert_eq!((alone.outcome, alone.faults.len()), (Outcome::Ok, races));
        for shared in [2, 3, 7].map(run) {
            assert_eq!(shared.buffer(0), alone.buffer(0));
            assert_eq!((shared.steps, shared.faults.len()), (alone.steps, races));
        }
    }
}
