//! The IR as text.

use crate::{Function, Kernel, Op, Terminator, Value};
use std::fmt::{Display, Formatter, Result};

fn operand(function: &Function, value: Value) -> String {
    function
        .constant(value)
        .map_or_else(|| format!("v{}", value.0), |bits| bits.to_string())
}

impl Display for Kernel {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        let function = &self.function;
        writeln!(f, "kernel {}", self.symbol)?;
        for block in function.block_ids() {
            let preds: Vec<String> = function[block]
                .preds
                .iter()
                .map(|pred| format!(" b{}", pred.0))
                .collect();
            writeln!(
                f,
                "b{}:{}{}",
                block.0,
                if preds.is_empty() { "" } else { " from" },
                preds.concat()
            )?;
            for &value in function[block]
                .insts
                .iter()
                .filter(|&&value| function.constant(value).is_none())
            {
                let inst = &function[value];
                let args: Vec<String> = inst
                    .args
                    .iter()
                    .map(|&arg| format!(" {}", operand(function, arg)))
                    .collect();
                let op = match inst.op {
                    Op::Alu(alu) => format!("{alu:?}"),
                    Op::Load(access) => format!("Load({:?}, {:?})", access.space, access.order),
                    Op::Store(access) => format!("Store({:?}, {:?})", access.space, access.order),
                    op => format!("{op:?}"),
                };
                let line = self.frames(inst.pos).next().map_or(0, |frame| frame.line);
                writeln!(
                    f,
                    "  v{}:{} = {op}{}  ; line {line}",
                    value.0,
                    inst.bits,
                    args.concat()
                )?;
            }
            match function[block].end {
                Terminator::Jump(target) => writeln!(f, "  jump b{}", target.0),
                Terminator::Branch(condition, [yes, no]) => {
                    writeln!(
                        f,
                        "  branch {} b{} b{}",
                        operand(function, condition),
                        yes.0,
                        no.0
                    )
                }
                Terminator::Exit => writeln!(f, "  exit"),
                Terminator::Trap => writeln!(f, "  trap"),
            }?;
        }
        Ok(())
    }
}
