//! Each file in `protocols/` is a kernel's attributes and body, and must be proved.
//!
//! `//~ OLD => NEW` breaks its line. With any one such change, the kernel must not be proved.
//! `wait MBARRIER, PARITY;` stands for the usual loop.

use syncwise_analysis::{Analysis, Proof};
use syncwise_ir::Program;

const OPENING: &str = ".version 8.8 .target sm_100a .address_size 64
    .shared .align 1024 .b8 tile[4096]; .shared .align 8 .b8 full[16]; .shared .align 8 .b8 empty[16];
    .shared .align 16 .b8 word[16];
    .entry k(.param .u64 a, .param .u64 b, .param .u32 n, .param .align 2 .b8 table[8])";
const REGISTERS: &str =
    "{ .reg .b32 %r<8>, %t, %n, %k, %phase, %rank; .reg .b64 %d<4>, %a, %b; .reg .b16 %h;
    .reg .f32 %f<4>; .reg .b128 %answer; .reg .pred %p, %q;
    ld.param.u64 %a, [a]; ld.param.u64 %b, [b]; ld.param.u32 %n, [n]; mov.u32 %t, %tid.x;
    mov.u32 %k, 0; mov.u32 %phase, 0;";

fn expand(number: usize, line: &str) -> String {
    let waited = line.trim().strip_prefix("wait ");
    match waited.and_then(|rest| rest.split_once(';')?.0.split_once(", ")) {
        Some((mbarrier, parity)) => format!(
            "W{number}: mbarrier.try_wait.parity.shared.b64 %q, [{mbarrier}], {parity}; @!%q bra W{number};\n"
        ),
        None if line == "{" => REGISTERS.into(),
        None => format!("{line}\n"),
    }
}

fn prove(lines: &[String]) -> Proof {
    let body: String = lines
        .iter()
        .enumerate()
        .map(|(number, line)| expand(number, line))
        .collect();
    let source = format!("{OPENING}\n{body}");
    let kernel = Program::new(syncwise_ptx::parse(&source).unwrap())
        .build("k")
        .unwrap();
    assert_eq!(kernel.unmodelled, [] as [&str; 0]);
    Analysis::new(&kernel, &[]).prove(&[])
}

#[test]
fn protocols_are_proved_and_their_mutants_are_not() {
    let (mut wrong, mut mutants) = (Vec::new(), 0);
    for entry in std::fs::read_dir("tests/protocols").unwrap() {
        let path = entry.unwrap().path();
        let lines: Vec<String> = std::fs::read_to_string(&path)
            .unwrap()
            .lines()
            .map(String::from)
            .collect();
        if let Some(doubt) = prove(&lines).doubts.first() {
            wrong.push(format!("{}: {}", path.display(), doubt.reason));
        }
        for (number, line) in lines.iter().enumerate() {
            let mut parts = line.split(" //~ ");
            let code = parts.next().unwrap();
            for (old, new) in parts.map(|change| change.split_once(" => ").unwrap()) {
                assert!(code.contains(old), "{line}");
                let mut mutant = lines.clone();
                mutant[number] = code.replacen(old, new, 1);
                mutants += 1;
                if prove(&mutant).doubts.is_empty() {
                    wrong.push(format!(
                        "{}:{}: proved with `{new}`",
                        path.display(),
                        number + 1
                    ));
                }
            }
        }
    }
    assert!(mutants > 0 && wrong.is_empty(), "{wrong:#?}");
}
