//! One instruction to its slots.

use super::slot::*;
use crate::{Address, AtomicOp, ByteOrder, Callee, Compare, Memory, Op, Operand, Reg, Size, Width};

/// An instruction's slot and, for an `lddw`, its second.
pub(super) type Slots = (Slot, Option<Slot>);

/// The slots of `op` as a compiler leaves them for the linker, unless no such instruction exists.
pub(super) fn encode_op(op: Op) -> Option<Slots> {
    let slot = match op {
        Op::Alu {
            op,
            width,
            dst,
            src,
        } => {
            let (bits, offset) = bits_of(&ALU_OPS, op)?;
            Slot {
                offset,
                ..with_operands(alu_class(width) | bits, dst, src)
            }
        }
        Op::Neg { width, dst } => with_operands(alu_class(width) | NEG, dst, Operand::Imm(0)),
        Op::SignExtend {
            width,
            from,
            dst,
            src,
        } if from < width.size() => Slot {
            offset: from.bits() as i16,
            ..with_operands(alu_class(width) | MOV, dst, Operand::Reg(src))
        },
        Op::Swap { order, size, dst } if size != Size::U8 => {
            let opcode = match order {
                ByteOrder::Little => ALU32 | END,
                ByteOrder::Big => ALU32 | END | FROM_REGISTER,
                ByteOrder::Reversed => ALU64 | END,
            };
            with_operands(opcode, dst, Operand::Imm(size.bits() as i32))
        }
        Op::AddressSpaceCast { dst, src, spaces } => Slot {
            offset: ADDRESS_SPACE_CAST,
            imm: spaces,
            ..with_operands(ALU64 | MOV, dst, Operand::Reg(src))
        },
        Op::LoadImm64 { dst, value } => return Some(lddw(dst, 0, value)),
        Op::LoadAddress { dst, address } => {
            return match address {
                Address::Symbol(_, addend) => Some(lddw(dst, 0, addend)),
                Address::Function(_) => Some(lddw(dst, 0, 0)),
                Address::Pseudo(src @ 1..16, value) => Some(lddw(dst, src, value)),
                Address::Pseudo(..) => None,
            };
        }
        Op::Load {
            dst,
            mem,
            signed: false,
        } => access(LDX | MEM, mem, dst, mem.base)?,
        Op::Load {
            dst,
            mem,
            signed: true,
        } if mem.size != Size::U64 => access(LDX | MEMSX, mem, dst, mem.base)?,
        Op::Store {
            mem,
            src: Operand::Reg(src),
        } => access(STX | MEM, mem, mem.base, src)?,
        Op::Store {
            mem,
            src: Operand::Imm(imm),
        } => Slot {
            imm,
            ..access(ST | MEM, mem, mem.base, Reg::R0)?
        },
        Op::Atomic { op, mem, reg } => atomic(op, mem, reg)?,
        Op::PacketLoad {
            size,
            index,
            offset,
        } if size != Size::U64 => {
            let mode = if index.is_some() { IND } else { ABS };
            Slot {
                src: index.map_or(0, Reg::number),
                imm: offset,
                ..Slot::new(LD | mode | bits_of(&SIZES, size)?)
            }
        }
        Op::Call(Callee::Helper(imm)) => Slot {
            imm,
            ..Slot::new(CALL)
        },
        Op::Call(_) => Slot {
            src: PSEUDO_CALL,
            imm: -1,
            ..Slot::new(CALL)
        },
        Op::SignExtend { .. } | Op::Swap { .. } | Op::Load { .. } | Op::PacketLoad { .. } => {
            return None;
        }
    };
    Some((slot, None))
}

/// A conditional jump over `offset` slots.
pub(super) fn encode_branch(compare: Compare, offset: i16) -> Slot {
    let class = match compare.width {
        Width::W32 => JMP32,
        Width::W64 => JMP,
    };
    let bits = bits_of(&CONDITIONS, compare.condition).expect("every condition is in the table");
    Slot {
        offset,
        ..with_operands(class | bits, compare.lhs, compare.rhs)
    }
}

fn alu_class(width: Width) -> u8 {
    match width {
        Width::W32 => ALU32,
        Width::W64 => ALU64,
    }
}

fn with_operands(opcode: u8, dst: Reg, src: Operand) -> Slot {
    let dst = dst.number();
    match src {
        Operand::Reg(src) => Slot {
            dst,
            src: src.number(),
            ..Slot::new(opcode | FROM_REGISTER)
        },
        Operand::Imm(imm) => Slot {
            dst,
            imm,
            ..Slot::new(opcode)
        },
    }
}

fn lddw(dst: Reg, src: u8, value: u64) -> Slots {
    let first = Slot {
        dst: dst.number(),
        src,
        imm: value as i32,
        ..Slot::new(LDDW)
    };
    let second = Slot {
        imm: (value >> 32) as i32,
        ..Slot::default()
    };
    (first, Some(second))
}

fn access(opcode: u8, mem: Memory, dst: Reg, src: Reg) -> Option<Slot> {
    Some(Slot {
        dst: dst.number(),
        src: src.number(),
        offset: mem.offset,
        ..Slot::new(opcode | bits_of(&SIZES, mem.size)?)
    })
}

fn atomic(op: AtomicOp, mem: Memory, reg: Reg) -> Option<Slot> {
    let imm = match op {
        AtomicOp::LoadAcquire => LOAD_ACQUIRE,
        AtomicOp::StoreRelease => STORE_RELEASE,
        _ if mem.size < Size::U32 => return None,
        AtomicOp::Update(op) => bits_of(&ATOMIC_OPS, op)?,
        AtomicOp::Fetch(op) => bits_of(&ATOMIC_OPS, op)? | FETCH,
        AtomicOp::Exchange => EXCHANGE,
        AtomicOp::CompareExchange => COMPARE_EXCHANGE,
    };
    let (dst, src) = match op {
        AtomicOp::LoadAcquire => (reg, mem.base),
        _ => (mem.base, reg),
    };
    Some(Slot {
        imm,
        ..access(STX | ATOMIC, mem, dst, src)?
    })
}
