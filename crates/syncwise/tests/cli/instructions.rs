//! Writes the manual's table of instructions, from what the decoder makes of one example of each.

use syncwise_ir::{Effect, Op, Program, Source};

const PAGE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/instructions.md");
const TABLE: &str = "| Kind | Treatment | Instructions |\n|---|---|---|\n";
const TREATMENTS: [&str; 3] = ["modelled", "opaque result", "not modelled"];

/// The results are stored, so that the instruction is not dropped as dead.
fn kernel(statement: &str) -> String {
    format!(
        ".version 8.7\n.target sm_90a\n.address_size 64
.entry k(.param .u64 address) {{
  .reg .b32 %a, %b, %d, %e, %f, %g; .reg .b64 %A, %D; .reg .b16 %h; .reg .b128 %q; .reg .pred %p;
  ld.param.u64 %A, [address]; ld.v2.u32 {{%a, %b}}, [%A]; setp.eq.u32 %p, %a, 0;
  {statement};
  st.v4.u32 [%A], {{%d, %e, %f, %g}}; st.u64 [%A+16], %D; @%p st.u16 [%A+24], %h;
}}"
    )
}

/// An index of `TREATMENTS`.
fn treatment(statement: &str) -> usize {
    let text = kernel(statement);
    let kernel = Program::new(syncwise_ptx::parse(&text).unwrap())
        .build("k")
        .unwrap();
    let weakest = kernel
        .function
        .values()
        .map(|value| match kernel.function[value].op {
            Op::Unmodelled {
                effect: Effect::Memory | Effect::Anything,
                ..
            } => 2,
            op => usize::from(op.effects().result == Source::Unknown),
        });
    weakest.max().unwrap_or(0)
}

/// Run it with `UPDATE=1` to write the page anew.
#[test]
fn the_manuals_table_is_current() {
    let mut table = String::from(TABLE);
    for section in include_str!("instructions.txt").split("# ").skip(1) {
        let (kind, statements) = section.split_once('\n').unwrap();
        let mut names = [const { Vec::new() }; TREATMENTS.len()];
        for statement in statements.lines() {
            names[treatment(statement)].push(format!("`{}`", statement.split(' ').next().unwrap()));
        }
        for (label, names) in TREATMENTS
            .iter()
            .zip(names)
            .filter(|(_, names)| !names.is_empty())
        {
            table += &format!("| {kind} | {label} | {} |\n", names.join(", "));
        }
    }
    let page = std::fs::read_to_string(PAGE).unwrap();
    let current = format!("{}{table}", page.split_once(TABLE).unwrap().0);
    if std::env::var_os("UPDATE").is_some() {
        std::fs::write(PAGE, current).unwrap();
    } else {
        assert_eq!(page, current);
    }
    assert_eq!(treatment("novel.b32 %d, %a"), 2);
}
