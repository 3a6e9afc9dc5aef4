//! Random kernels of loads, stores and barriers. The simulator must find a race exactly where comparing every two
//! accesses does, and otherwise read the same values. This holds its short cuts to the plain rules.
//!
//! `KERNELS=100000 cargo test --release -p syncwise-sim --test accesses` looks harder.

use fastrand::Rng;
use std::fmt::Write;
use syncwise_ir::Program;
use syncwise_sim::{Buffer, Executable, Fill, Launch, Options, Outcome, buffer_address};

/// Two in shared memory, and one in global memory.
const ARRAYS: usize = 3;
const GLOBAL: usize = 2;
const ARRAY_BYTES: u32 = 4096;
/// The statements run in a loop.
const TRIPS: usize = 2;

/// Thread `t` uses element `(t / divisor * factor + start) ^ flip`, if `t & guard` is zero.
#[derive(Clone, Copy, Debug)]
struct Access {
    array: usize,
    bytes: u32,
    divisor: u32,
    factor: u32,
    start: u32,
    flip: u32,
    guard: u32,
}

#[derive(Clone, Copy, Debug)]
enum Statement {
    Load(Access),
    Store(Access),
    SyncWarp,
    Barrier,
}

fn pick<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())]
}

/// Most accesses are like the kernel's usual one, so that a race often hangs on one difference.
fn statements(rng: &mut Rng) -> Vec<Statement> {
    let usual = Access {
        array: rng.usize(..ARRAYS),
        bytes: pick(rng, &[1, 2, 4, 4, 4, 8]),
        divisor: 1,
        factor: pick(rng, &[1, 1, 1, 2, 3, 5]),
        start: pick(rng, &[0, 0, 3]),
        flip: 0,
        guard: 0,
    };
    let mut statements = Vec::new();
    for _ in 0..rng.usize(2..9) {
        let mut access = Access {
            guard: pick(rng, &[0, 0, 0, 1, 16, 32, 30]),
            ..usual
        };
        match rng.u32(..14) {
            0 | 1 => access.array = rng.usize(..ARRAYS),
            2 => access.bytes = pick(rng, &[1, 2, 4, 8]),
            3 => access.divisor = pick(rng, &[2, 32, 128]),
            4 => access.start = pick(rng, &[1, 16, 32]),
            5 | 6 => access.flip = pick(rng, &[1, 16, 32]),
            _ => {}
        }
        let (load, store) = (Statement::Load(access), Statement::Store(access));
        statements.push(pick(
            rng,
            &[
                load,
                load,
                load,
                store,
                store,
                Statement::SyncWarp,
                Statement::Barrier,
            ],
        ));
    }
    statements.extend(pick(
        rng,
        &[None, Some(Statement::SyncWarp), Some(Statement::Barrier)],
    ));
    statements
}

fn write_access(text: &mut String, access: Access, is_store: bool) -> std::fmt::Result {
    let Access {
        array,
        bytes,
        divisor,
        factor,
        start,
        flip,
        guard,
    } = access;
    writeln!(
        text,
        "div.u32 i, t, {divisor}; mad.lo.u32 i, i, {factor}, {start}; xor.b32 i, i, {flip};"
    )?;
    writeln!(text, "mad.wide.u32 address, i, {bytes}, base{array};")?;
    writeln!(text, "and.b32 i, t, {guard}; setp.eq.u32 p, i, 0;")?;
    let form = format!(
        "{}.u{}",
        if array == GLOBAL { "global" } else { "shared" },
        8 * bytes
    );
    if is_store {
        writeln!(text, "@p st.{form} [address], sum;")
    } else {
        writeln!(
            text,
            "@p ld.{form} value, [address]; @p mad.lo.u64 sum, sum, 31, value;"
        )
    }
}

/// Each thread stores its running sum, adds in what it loads, and leaves the sum in the second buffer.
fn ptx(statements: &[Statement]) -> String {
    let mut body = String::new();
    for &statement in statements {
        match statement {
            Statement::Load(access) => write_access(&mut body, access, false).unwrap(),
            Statement::Store(access) => write_access(&mut body, access, true).unwrap(),
            Statement::SyncWarp => body += "bar.warp.sync -1;\n",
            Statement::Barrier => body += "bar.sync 0;\n",
        }
    }
    let words = ARRAY_BYTES / 8;
    format!(
        ".version 8.0
         .target sm_90
         .address_size 64
         .entry k(.param .u64 array, .param .u64 sums, .param .u32 trips) {{
             .reg .u32 t, i, n;
             .reg .u64 base<3>, address, sum, value;
             .reg .pred p;
             .shared .align 8 .b8 first[{ARRAY_BYTES}], second[{ARRAY_BYTES}];
             mov.u64 base0, first; mov.u64 base1, second; ld.param.u64 base2, [array];
             mov.u32 t, %tid.x; mov.u32 n, %ntid.x; mov.u32 i, t;
             clear:
             mad.wide.u32 address, i, 8, base0; st.shared.u64 [address], 0;
             mad.wide.u32 address, i, 8, base1; st.shared.u64 [address], 0;
             add.u32 i, i, n; setp.lt.u32 p, i, {words}; @p bra clear;
             bar.sync 0;
             cvt.u64.u32 sum, t; mad.lo.u64 sum, sum, {SEED}, 1; ld.param.u32 n, [trips];
             again:
             {body}
             sub.u32 n, n, 1; setp.ne.u32 p, n, 0; @p bra again;
             ld.param.u64 address, [sums]; mad.wide.u32 address, t, 8, address; st.global.u64 [address], sum;
         }}"
    )
}

/// Spreads a thread's number over all bytes of its first sum.
const SEED: u64 = 0x0103_0507_0b0d_1113;

/// One thread's access to one byte since the last barrier.
#[derive(Clone, Copy)]
struct Use {
    thread: u32,
    warp_syncs: u32,
    is_store: bool,
}

impl Use {
    fn races_with(self, other: Use) -> bool {
        let is_synced =
            self.thread / 32 == other.thread / 32 && self.warp_syncs != other.warp_syncs;
        (self.is_store || other.is_store) && self.thread != other.thread && !is_synced
    }
}

/// Each thread's last sum, or `None` if there is a race.
fn expected_sums(statements: &[Statement], threads: u32) -> Option<Vec<u64>> {
    let mut sums: Vec<u64> = (0..threads.into())
        .map(|t: u64| t.wrapping_mul(SEED) + 1)
        .collect();
    let mut memory = vec![0u8; ARRAYS * ARRAY_BYTES as usize];
    let (mut uses, mut warp_syncs) = (vec![Vec::<Use>::new(); memory.len()], 0);
    for &statement in statements.iter().cycle().take(TRIPS * statements.len()) {
        let (access, is_store) = match statement {
            Statement::Load(access) => (access, false),
            Statement::Store(access) => (access, true),
            Statement::SyncWarp => {
                warp_syncs += 1;
                continue;
            }
            Statement::Barrier => {
                uses.iter_mut().for_each(Vec::clear);
                continue;
            }
        };
        for thread in (0..threads).filter(|thread| thread & access.guard == 0) {
            let element = (thread / access.divisor * access.factor + access.start) ^ access.flip;
            let start = access.array * ARRAY_BYTES as usize + (element * access.bytes) as usize;
            let (sum, mut value) = (&mut sums[thread as usize], 0);
            for byte in 0..access.bytes as usize {
                let own = Use {
                    thread,
                    warp_syncs,
                    is_store,
                };
                if uses[start + byte]
                    .iter()
                    .any(|&other| own.races_with(other))
                {
                    return None;
                }
                uses[start + byte].push(own);
                if is_store {
                    memory[start + byte] = sum.to_le_bytes()[byte];
                }
                value |= u64::from(memory[start + byte]) << (8 * byte);
            }
            if !is_store {
                *sum = sum.wrapping_mul(31).wrapping_add(value);
            }
        }
    }
    Some(sums)
}

fn simulated_sums(statements: &[Statement], threads: u32) -> Option<Vec<u64>> {
    let text = ptx(statements);
    let kernel = Program::new(syncwise_ptx::parse(&text).unwrap())
        .build("k")
        .unwrap();
    let zeros = |bytes: u32| Buffer {
        bytes: bytes.into(),
        fill: Fill::Zeros,
    };
    let pointer = |index| buffer_address(index).to_le_bytes().into();
    let launch = Launch {
        params: vec![pointer(0), pointer(1), (TRIPS as u32).to_le_bytes().into()],
        buffers: vec![zeros(ARRAY_BYTES), zeros(8 * threads)],
        ..Launch::new([1; 3], [threads, 1, 1])
    };
    let run = Executable::new(&kernel).run(&launch, Options::default());
    assert_eq!(run.outcome, Outcome::Ok, "{:?} in\n{text}", run.cause);
    assert!(
        run.faults.iter().all(|fault| fault.race().is_some()),
        "{text}"
    );
    let sums = run.buffer(1).unwrap();
    let sums = sums
        .as_chunks()
        .0
        .iter()
        .map(|&sum| u64::from_le_bytes(sum));
    run.faults.is_empty().then(|| sums.collect())
}

#[test]
fn races_and_values_follow_the_plain_rules() {
    let kernels = std::env::var("KERNELS").map_or(2000, |count| count.parse().unwrap());
    let mut racy = 0;
    for seed in 0..kernels {
        let mut rng = Rng::with_seed(seed);
        let (statements, threads) = (statements(&mut rng), pick(&mut rng, &[32, 32, 48, 64, 96]));
        let expected = expected_sums(&statements, threads);
        assert!(
            simulated_sums(&statements, threads) == expected,
            "seed {seed}, {threads} threads, racy: {}, {statements:#?}",
            expected.is_none()
        );
        racy += u64::from(expected.is_none());
    }
    assert!(
        (kernels / 5..kernels * 4 / 5).contains(&racy),
        "{racy} kernels race"
    );
}
