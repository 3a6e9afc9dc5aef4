//! Memory that lasts from one launch to the next.

use syncwise_ir::Program;
use syncwise_sim::{Buffer, Device, Executable, Fill, Launch, Options, Outcome, buffer_address};

const MODULE: &str = "
.version 8.0
.target sm_90
.address_size 64
.global .u32 unused = 9;
.global .u32 total = 1;
.const .u32 factor = 2;
.entry grow() {
    .reg .u32 a, b;
    ld.global.u32 a, [total];
    ld.const.u32 b, [factor];
    mul.lo.u32 a, a, b;
    st.global.u32 [total], a;
}
.entry gather(.param .u64 out) {
    .reg .u32 a, b;
    .reg .u64 p;
    ld.global.u32 a, [unused];
    ld.param.u64 p, [out];
    ld.global.u32 a, [p];
    ld.global.u32 b, [total];
    add.u32 a, a, b;
    st.global.u32 [p], a;
}";

#[test]
fn buffers_and_variables_outlast_a_launch() {
    let program = Program::new(syncwise_ptx::parse(MODULE).unwrap());
    let [grow, gather] = ["grow", "gather"].map(|name| program.build(name).unwrap());
    let plain = Launch::new([1; 3], [1; 3]);
    let five = Fill::Bytes([5].into());
    let with_factor = Launch {
        variables: vec![("factor".into(), five)],
        ..plain.clone()
    };
    let with_pointer = Launch {
        params: vec![buffer_address(0).to_le_bytes().into()],
        ..plain.clone()
    };
    let with_buffer = Launch {
        buffers: vec![Buffer {
            bytes: 4,
            fill: Fill::Zeros,
        }],
        ..with_pointer.clone()
    };

    let mut device = Device::default();
    for (kernel, launch) in [
        (&grow, &plain),
        (&gather, &with_buffer),
        (&grow, &with_factor),
        (&grow, &plain),
    ] {
        let run = Executable::new(kernel).run_on(device, launch, Options::default());
        assert_eq!((run.outcome, run.faults.len()), (Outcome::Ok, 0));
        device = run.into_device().unwrap();
    }
    let last = Executable::new(&gather).run_on(device, &with_pointer, Options::default());
    assert_eq!(last.buffer(0), Ok(vec![2 + 2 * 5 * 5, 0, 0, 0]));
}
