//! Harmless changes that move all code.

use bpfhone_program::{AluOp, Function, Insn, Module, Op, Operand, Reg, Width};

fn copy(dst: Reg, src: Operand) -> Op {
    Op::Alu {
        op: AluOp::Mov,
        width: Width::W64,
        dst,
        src,
    }
}

/// The module with `r0 = 0` at the start of each function, and `r = r` after each load into `r`.
/// The verifier accepts both.
pub fn padded(module: &Module) -> Module {
    let mut module = module.clone();
    for function in &mut module.functions {
        let mut longer = function.clone();
        pad_loads(&mut longer);
        if longer.is_encodable() {
            *function = longer;
        }
        if let Some(entry) = function.blocks.first_mut() {
            let line = entry.insns.first().map_or(entry.line, |insn| insn.line);
            let op = copy(Reg::R0, Operand::Imm(0));
            entry.insns.insert(0, Insn { line, ..op.into() });
        }
    }
    module
}

fn pad_loads(function: &mut Function) {
    for block in &mut function.blocks {
        for insn in std::mem::take(&mut block.insns) {
            block.insns.push(insn);
            if let Op::Load { dst, .. } = insn.op {
                block.insns.push(Insn {
                    line: insn.line,
                    ..copy(dst, Operand::Reg(dst)).into()
                });
            }
        }
    }
}

/// The module without its `r9 = r9`s.
pub fn unmarked(module: &Module) -> Module {
    let r9 = Reg::new(9).unwrap();
    let mut module = module.clone();
    for function in &mut module.functions {
        for block in &mut function.blocks {
            block
                .insns
                .retain(|insn| insn.op != copy(r9, Operand::Reg(r9)));
        }
    }
    module
}
