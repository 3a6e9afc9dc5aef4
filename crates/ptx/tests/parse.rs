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
    let chain = format!(
        "{HEADER}.entry k() {{ mov a, {}",
        "0 ? 0 : ".repeat(100_000)
    );
    assert!(parse(&chain).unwrap_err().message.contains("nested"));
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

/// `tools/record_constants.py` asked ptxas for each value.
#[test]
fn constant_expressions_have_the_values_that_ptxas_gives() {
    for row in include_str!("constants.tsv").lines() {
        let (expression, value) = row.split_once('\t').unwrap();
        assert_eq!(
            operands(&format!("mov d, {expression};")),
            format!("mov [Name(\"d\"), {value}]"),
            "{expression}"
        );
    }
}

#[test]
fn brackets_are_a_list_only_in_a_call() {
    assert_eq!(
        operands("call f, (3);"),
        r#"call [Name("f"), List([Int(3)])]"#
    );
    assert_eq!(
        operands("add d, (3), [(4)];"),
        r#"add [Name("d"), Int(3), Address("", 4)]"#
    );
}

#[test]
fn a_constant_expression_that_ptxas_refuses_is_an_error() {
    for (expression, message) in [
        ("1 % 0", "division by zero"),
        ("1 + 2.0", "both be integers"),
        ("1.0 << 2.0", "needs integers"),
        ("(.s32) 1", "cast only"),
        ("1 ? 2", "expected `:`"),
    ] {
        let text = format!("{HEADER}.entry k() {{ mov d, {expression}; }}");
        let error = parse(&text).unwrap_err();
        assert!(error.message.contains(message), "{expression}: {error}");
    }
}
