//! Shorthands for building and recognizing operations.

use bpfhone_program::{AluOp, Endian, Op, Operand, Reg, Size, Width};

pub(crate) const fn alu(op: AluOp, width: Width, dst: Reg, src: Operand) -> Op {
    Op::Alu {
        op,
        width,
        dst,
        src,
    }
}

pub(crate) const fn with_imm(op: AluOp, width: Width, dst: Reg, imm: i32) -> Op {
    alu(op, width, dst, Operand::Imm(imm))
}

pub(crate) const fn copy(width: Width, dst: Reg, src: Reg) -> Op {
    alu(AluOp::Mov, width, dst, Operand::Reg(src))
}

/// The value of an immediate in an operation of this width.
pub(crate) const fn value_of(imm: i32, width: Width) -> u64 {
    imm as i64 as u64 & width.mask()
}

/// `dst op= value` in one slot, for a move or a mask: both clear the upper half in 32 bits.
fn with_value(op: AluOp, dst: Reg, value: u64) -> Option<Op> {
    match Width::W64.immediate(value) {
        Some(imm) => Some(with_imm(op, Width::W64, dst, imm)),
        None => Some(with_imm(
            op,
            Width::W32,
            dst,
            u32::try_from(value).ok()? as i32,
        )),
    }
}

/// `dst = value` in one slot.
pub(crate) fn constant(dst: Reg, value: u64) -> Option<Op> {
    with_value(AluOp::Mov, dst, value)
}

/// `dst &= bits` in one slot.
pub(crate) fn mask(dst: Reg, bits: u64) -> Option<Op> {
    if bits == Size::U32.mask() {
        Some(copy(Width::W32, dst, dst))
    } else {
        with_value(AluOp::And, dst, bits)
    }
}

/// The bits that `op` keeps, if all that it does is clear the others.
pub(crate) fn as_mask(op: Op, endian: Endian) -> Option<u64> {
    match op {
        Op::Alu {
            op: AluOp::And,
            width,
            src: Operand::Imm(imm),
            ..
        } => Some(value_of(imm, width)),
        Op::Alu { dst, .. } if op == copy(Width::W32, dst, dst) => Some(Size::U32.mask()),
        Op::Swap { order, size, .. } if !order.reverses(endian) => Some(size.mask()),
        _ => None,
    }
}

/// The kind, width and distance of a shift by a valid immediate.
pub(crate) fn as_shift(op: Op) -> Option<(AluOp, Width, u32)> {
    match op {
        Op::Alu {
            op: op @ (AluOp::Lsh | AluOp::Rsh | AluOp::Arsh),
            width,
            src: Operand::Imm(by),
            ..
        } if op.accepts_immediate(width, by) => Some((op, width, by as u32)),
        _ => None,
    }
}

/// A left shift and a right shift by the same distance, which keep a register's low bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Extension {
    pub width: Width,
    /// How many bits are kept; at least one.
    pub bits: u32,
    pub signed: bool,
}

impl Extension {
    pub fn of(first: Op, second: Op) -> Option<Self> {
        let (AluOp::Lsh, width, by) = as_shift(first)? else {
            return None;
        };
        let (back, back_width, back_by) = as_shift(second)?;
        (back != AluOp::Lsh && (back_width, back_by) == (width, by)).then_some(Self {
            width,
            bits: width.bits() - by,
            signed: back == AluOp::Arsh,
        })
    }

    pub const fn mask(self) -> u64 {
        u64::MAX >> (64 - self.bits)
    }
}

/// The register that `op` changes in place, if it reads no other.
pub(crate) fn updated_register(op: Op) -> Option<Reg> {
    match op {
        Op::Alu {
            op: AluOp::Mov,
            dst,
            src,
            ..
        } => src.reg().filter(|&src| src == dst),
        Op::Alu { dst, src, .. } => src.reg().is_none().then_some(dst),
        Op::SignExtend { dst, src, .. } => (dst == src).then_some(dst),
        Op::Swap { dst, .. } | Op::Neg { dst, .. } => Some(dst),
        _ => None,
    }
}
