use syncwise_ptx::{Operand, Statement, parse};

const HEADER: &str = ".version 8.0\n.target sm_90\n.address_size 64\n";

fn operands(instruction: &str) -> String {
    let text = format!("{HEADER}.entry k() {{ {instruction} }}");
    let module = parse(&text).unwrap();
    let body = module.functions[0].body.as_ref().unwrap();
    let Some(Statement::Instruction(last)) = body.statements.last() else {
        panic!("no instruction")
    };
    format!("{} {:?}", last.opcode, body.operands(last))
}

#[test]
fn operand_forms() {
    assert_eq!(
        operands("ld.shared::cta.u32 a, [b+-4*2];"),
        r#"ld.shared::cta.u32 [Name("a"), Address("b", -8)]"#
    );
    assert_eq!(
        operands("setp.lt.s32 p|q, 0x10U, !r;"),
        r#"setp.lt.s32 [Pair([Name("p"), Name("q")]), Int(16), Negated("r")]"#
    );
    assert_eq!(
        operands("op (1<<4)|1, WARP_SZ, 010;"),
        "op [Int(17), Int(32), Int(8)]"
    );
    assert_eq!(
        operands("op 0f3F800000, -2.5e-1;"),
        format!("op [F32(1065353216), F64({})]", (-0.25f64).to_bits())
    );
    assert_eq!(
        operands("tex d, [t, {x}];"),
        r#"tex [Name("d"), Indexed([Address("t", 0), Vector([Name("x")])])]"#
    );
}

#[test]
fn an_unknown_instruction_parses() {
    assert_eq!(
        operands("{.reg.b32 t;} @!p new.op::x {a, _};"),
        r#"new.op::x [Vector([Name("a"), Name("_")])]"#
    );
}

#[test]
fn initialisers_and_file_names() {
    let text = format!(
        "{HEADER}.global .u64 t[2][1] = {{{{generic(a)+4}}, {{7}}}};\n.file 1 \"caf\\303\\251 \\\"x\\\".cu\""
    );
    let module = parse(&text).unwrap();
    assert_eq!(
        module.variables[0].init,
        [Operand::Generic("a", 4), Operand::Int(7)]
    );
    assert_eq!(module.files[0].1, "café \"x\".cu");
}

#[test]
fn a_function_cut_anywhere_is_an_error() {
    let function = ".visible .entry k(.param .u64 p) .maxntid 32, 1, 1 { .reg .b32 %r<2>; L: @%p add.s32 %r1, [%r0+4], {1, 2}; }";
    assert!(parse(&format!("{HEADER}{function}")).is_ok());
    for end in 1..function.len() {
        assert!(
            parse(&format!("{HEADER}{}", &function[..end])).is_err(),
            "{}",
            &function[..end]
        );
    }
}

#[test]
fn absurd_nesting_is_refused() {
    for opener in ["{", "mov a, (", "mov a, {", "mov a, 1+(", "mov a, -"] {
        let text = format!(
            "{HEADER}.entry k() {{ {opener}{}",
            opener[opener.len() - 1..].repeat(100_000)
        );
        assert!(
            parse(&text).unwrap_err().message.contains("nested"),
            "{opener}"
        );
    }
}
