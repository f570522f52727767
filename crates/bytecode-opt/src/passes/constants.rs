//! Constant propagation: known values become immediates, and what sets them is left dead.

use bpfhone_analysis::{InsnFacts, Scalar, Value};
use bpfhone_program::{AluOp, Compare, Endian, Function, Op, Operand, Reg, Size, Width};

use crate::context::Context;
use crate::editor::Editor;
use crate::ops::{alu, constant, value_of, with_imm};

pub(super) fn run(function: &mut Function, context: &mut Context) {
    context.edit_blocks(function, |editor| {
        editor.for_each_free(fold);
        let operands = editor.function_facts.compared(editor.id);
        if let Some(compare) = editor
            .compare()
            .and_then(|old| with_immediate(old, operands))
        {
            editor.replace_compare(compare);
            editor.done();
        }
    });
}

fn fold(editor: &mut Editor, at: usize) {
    let (op, facts) = (editor.insns[at].op, &editor.facts[at]);
    let result = constant_result(op, facts, editor.module.endian());
    let holds_result = result.is_some_and(|(_, value)| facts.dst.as_constant() == Some(value));
    if holds_result || is_identity(op, &facts.dst) {
        editor.remove(at);
        editor.done();
        return;
    }
    let simpler = match op {
        Op::Alu {
            op: AluOp::Mov,
            src: Operand::Imm(_),
            ..
        } => None,
        _ => result
            .and_then(|(dst, value)| constant(dst, value))
            .or_else(|| with_known_operand(op, facts)),
    };
    if let Some(op) = simpler {
        editor.replace(at, op);
        editor.done();
    }
}

/// The register that `op` writes and its value, if that is always the same.
fn constant_result(op: Op, facts: &InsnFacts, endian: Endian) -> Option<(Reg, u64)> {
    let source = facts.src.as_constant();
    match op {
        Op::Alu {
            op: AluOp::Sub | AluOp::Xor,
            dst,
            src,
            ..
        } if src == Operand::Reg(dst) => facts.dst.as_number().map(|_| (dst, 0)),
        Op::Alu { op, width, dst, .. } => {
            let left = match op {
                AluOp::Mov => Scalar::ANY,
                _ => facts.dst.as_number()?,
            };
            let right = facts.src.as_number()?;
            // Not all JITs agree on a shift that is out of range.
            let is_shift = matches!(op, AluOp::Lsh | AluOp::Rsh | AluOp::Arsh);
            if is_shift && right.max() >= width.bits().into() {
                return None;
            }
            Some((dst, left.apply(op, width, right).as_constant()?))
        }
        Op::Neg { width, dst } => Some((dst, AluOp::Sub.apply(width, 0, source?))),
        Op::SignExtend {
            width, from, dst, ..
        } => Some((dst, from.sign_extend(source?) as u64 & width.mask())),
        Op::Swap { order, size, dst } => Some((dst, order.apply(endian, size, source?))),
        Op::LoadImm64 { dst, value } => Some((dst, value)),
        Op::Load { dst, .. } => Some((dst, source?)),
        _ => None,
    }
}

/// The right operand that leaves the left one as it is.
fn neutral_operand(op: AluOp, width: Width) -> Option<u64> {
    match op {
        AluOp::Add | AluOp::Sub | AluOp::Or | AluOp::Xor => Some(0),
        AluOp::Lsh | AluOp::Rsh | AluOp::Arsh => Some(0),
        AluOp::Mul | AluOp::Div | AluOp::SDiv => Some(1),
        AluOp::And => Some(width.mask()),
        AluOp::Mov | AluOp::Mod | AluOp::SMod => None,
    }
}

fn is_identity(op: Op, input: &Value) -> bool {
    let Op::Alu {
        op,
        width,
        src: Operand::Imm(imm),
        ..
    } = op
    else {
        return false;
    };
    let keeps_upper_half =
        width == Width::W64 || input.as_number().is_some_and(|n| n.fits(Size::U32));
    keeps_upper_half && neutral_operand(op, width) == Some(value_of(imm, width))
}

/// `op` without the register operand whose value is known.
fn with_known_operand(op: Op, facts: &InsnFacts) -> Option<Op> {
    let Op::Alu {
        op,
        width,
        dst,
        src: src @ Operand::Reg(_),
    } = op
    else {
        return None;
    };
    if let Some(value) = facts.src.as_constant() {
        let imm = width.immediate(value)?;
        return (op.accepts_immediate(width, imm)).then_some(with_imm(op, width, dst, imm));
    }
    let is_neutral = neutral_operand(op, width)? == facts.dst.as_constant()? & width.mask();
    // A 32-bit move is no substitute where it would cut a pointer.
    let moves_alike = width == Width::W64 || facts.src.as_number().is_some();
    (op.is_commutative() && is_neutral && moves_alike).then_some(alu(AluOp::Mov, width, dst, src))
}

fn with_immediate(compare: Compare, [lhs, rhs]: &[Value; 2]) -> Option<Compare> {
    let right = compare.rhs.reg()?;
    let immediate = |value: &Value| compare.width.immediate(value.as_constant()?);
    let (condition, lhs, imm) = match immediate(rhs) {
        Some(imm) => (compare.condition, compare.lhs, imm),
        None => (compare.condition.mirrored(), right, immediate(lhs)?),
    };
    Some(Compare {
        condition,
        lhs,
        rhs: Operand::Imm(imm),
        ..compare
    })
}
