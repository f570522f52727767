//! One instruction from its slots.

use super::Link;
use super::encode::{encode_branch, encode_op};
use super::slot::*;
use crate::{Address, AtomicOp, ByteOrder, Callee, Compare, Memory, Op, Operand, Reg, Size, Width};

/// An instruction. Where a jump goes is [`Slot::jump_distance`].
#[derive(Clone, Copy)]
pub(super) enum Decoded {
    Op(Op),
    Goto,
    Branch(Compare),
    MayGoto,
    Exit,
}

/// What keeps an instruction out of the model.
#[derive(Debug, thiserror::Error)]
pub(super) enum Obstacle {
    #[error("an unknown instruction (opcode {0:#04x})")]
    Unknown(u8),
    #[error("an instruction whose reserved fields are not zero")]
    ReservedFields,
    #[error("an indirect call (callx)")]
    IndirectCall,
    #[error("an indirect jump (gotox)")]
    IndirectJump,
    #[error("a call that is already bound to one kernel")]
    BoundCall,
    #[error("a function address without a relocation")]
    RelativeAddress,
    #[error("a write to r10")]
    FramePointerWrite,
}

/// Decodes `slot`, whose successor is `next` and whose relocation or callee is `link`.
pub(super) fn decode(
    slot: Slot,
    next: Option<Slot>,
    link: Option<Link>,
) -> Result<Decoded, Obstacle> {
    let unknown = Obstacle::Unknown(slot.opcode);
    let decoded = match (slot.opcode, link) {
        (CALLX, _) => return Err(Obstacle::IndirectCall),
        (GOTOX, _) => return Err(Obstacle::IndirectJump),
        (CALL, Some(Link::Call(callee))) => Decoded::Op(Op::Call(callee)),
        (CALL, _) if slot.src == 0 => Decoded::Op(Op::Call(Callee::Helper(slot.imm))),
        (CALL, _) => return Err(Obstacle::BoundCall),
        (LDDW, _) if slot.src == PSEUDO_FUNC => return Err(Obstacle::RelativeAddress),
        (LDDW, _) => Decoded::Op(lddw(slot, next, link).ok_or(unknown)?),
        (GOTO | GOTOL, _) => Decoded::Goto,
        (MAY_GOTO, _) => Decoded::MayGoto,
        (EXIT, _) => Decoded::Exit,
        (opcode, _) => match opcode & CLASS_MASK {
            JMP | JMP32 => compare(slot).map(Decoded::Branch),
            ALU32 | ALU64 => arithmetic(slot).map(Decoded::Op),
            _ => access(slot).map(Decoded::Op),
        }
        .ok_or(unknown)?,
    };
    check_nothing_is_lost(decoded, slot, next)?;
    match decoded {
        Decoded::Op(op) if named_result(op) == Some(Reg::FP) => Err(Obstacle::FramePointerWrite),
        _ => Ok(decoded),
    }
}

/// Encodes the instruction again, so that a field which a later ISA gives a meaning is noticed.
fn check_nothing_is_lost(decoded: Decoded, slot: Slot, next: Option<Slot>) -> Result<(), Obstacle> {
    let bare = Slot::new(slot.opcode);
    let (mut first, second) = match decoded {
        Decoded::Op(op) => encode_op(op).ok_or(Obstacle::Unknown(slot.opcode))?,
        Decoded::Branch(compare) => (encode_branch(compare, slot.offset), None),
        Decoded::Goto if slot.is_long_jump() => (
            Slot {
                imm: slot.imm,
                ..bare
            },
            None,
        ),
        Decoded::Goto | Decoded::MayGoto => (
            Slot {
                offset: slot.offset,
                ..bare
            },
            None,
        ),
        Decoded::Exit => (bare, None),
    };
    if let Decoded::Op(
        Op::Call(Callee::Function(_))
        | Op::LoadAddress {
            address: Address::Function(_),
            ..
        },
    ) = decoded
    {
        // The function's position, which the writer works out anew.
        first.imm = slot.imm;
    }
    if first == slot && (second.is_none() || second == next) {
        Ok(())
    } else {
        Err(Obstacle::ReservedFields)
    }
}

/// The register that `op` names and overwrites.
fn named_result(op: Op) -> Option<Reg> {
    match op {
        Op::Alu { dst, .. }
        | Op::Neg { dst, .. }
        | Op::SignExtend { dst, .. }
        | Op::Swap { dst, .. }
        | Op::AddressSpaceCast { dst, .. }
        | Op::LoadImm64 { dst, .. }
        | Op::LoadAddress { dst, .. }
        | Op::Load { dst, .. } => Some(dst),
        Op::Atomic {
            op: AtomicOp::Fetch(_) | AtomicOp::Exchange | AtomicOp::LoadAcquire,
            reg,
            ..
        } => Some(reg),
        Op::Atomic { .. } | Op::Store { .. } | Op::PacketLoad { .. } | Op::Call(_) => None,
    }
}

fn lddw(slot: Slot, next: Option<Slot>, link: Option<Link>) -> Option<Op> {
    let (dst, value) = (Reg::new(slot.dst)?, slot.wide_immediate(next?));
    let address = match link {
        Some(Link::Address(address)) => address,
        _ if slot.src == 0 => return Some(Op::LoadImm64 { dst, value }),
        _ => Address::Pseudo(slot.src, value),
    };
    Some(Op::LoadAddress { dst, address })
}

fn operand(slot: Slot) -> Option<Operand> {
    match slot.opcode & FROM_REGISTER {
        0 => Some(Operand::Imm(slot.imm)),
        _ => Reg::new(slot.src).map(Operand::Reg),
    }
}

fn width(slot: Slot) -> Width {
    match slot.opcode & CLASS_MASK {
        ALU32 | JMP32 => Width::W32,
        _ => Width::W64,
    }
}

fn size_of_bits(bits: i32) -> Option<Size> {
    Size::from_bytes(usize::try_from(bits).ok()? / 8)
}

fn compare(slot: Slot) -> Option<Compare> {
    Some(Compare {
        condition: meaning_of(&CONDITIONS, slot.opcode & OPERATION_MASK)?,
        width: width(slot),
        lhs: Reg::new(slot.dst)?,
        rhs: operand(slot)?,
    })
}

fn arithmetic(slot: Slot) -> Option<Op> {
    let (width, dst, src) = (width(slot), Reg::new(slot.dst)?, operand(slot)?);
    Some(match slot.opcode & OPERATION_MASK {
        NEG => Op::Neg { width, dst },
        END => {
            let order = match (width, src) {
                (Width::W64, _) => ByteOrder::Reversed,
                (Width::W32, Operand::Imm(_)) => ByteOrder::Little,
                (Width::W32, Operand::Reg(_)) => ByteOrder::Big,
            };
            Op::Swap {
                order,
                size: size_of_bits(slot.imm)?,
                dst,
            }
        }
        MOV if slot.is_address_space_cast() => Op::AddressSpaceCast {
            dst,
            src: src.reg()?,
            spaces: slot.imm,
        },
        MOV if slot.offset != 0 => Op::SignExtend {
            width,
            from: size_of_bits(slot.offset.into())?,
            dst,
            src: src.reg()?,
        },
        bits => Op::Alu {
            op: meaning_of(&ALU_OPS, (bits, slot.offset))?,
            width,
            dst,
            src,
        },
    })
}

fn access(slot: Slot) -> Option<Op> {
    let (dst, src) = (Reg::new(slot.dst)?, Reg::new(slot.src)?);
    let size = meaning_of(&SIZES, slot.opcode & SIZE_MASK)?;
    let at = |base| Memory {
        size,
        base,
        offset: slot.offset,
    };
    Some(match (slot.opcode & CLASS_MASK, slot.opcode & MODE_MASK) {
        (LD, mode @ (ABS | IND)) => Op::PacketLoad {
            size,
            index: (mode == IND).then_some(src),
            offset: slot.imm,
        },
        (LDX, mode @ (MEM | MEMSX)) => Op::Load {
            dst,
            mem: at(src),
            signed: mode == MEMSX,
        },
        (ST, MEM) => Op::Store {
            mem: at(dst),
            src: Operand::Imm(slot.imm),
        },
        (STX, MEM) => Op::Store {
            mem: at(dst),
            src: Operand::Reg(src),
        },
        (STX, ATOMIC) => match atomic_op(slot.imm)? {
            op @ AtomicOp::LoadAcquire => Op::Atomic {
                op,
                mem: at(src),
                reg: dst,
            },
            op => Op::Atomic {
                op,
                mem: at(dst),
                reg: src,
            },
        },
        _ => return None,
    })
}

fn atomic_op(imm: i32) -> Option<AtomicOp> {
    match imm {
        EXCHANGE => Some(AtomicOp::Exchange),
        COMPARE_EXCHANGE => Some(AtomicOp::CompareExchange),
        LOAD_ACQUIRE => Some(AtomicOp::LoadAcquire),
        STORE_RELEASE => Some(AtomicOp::StoreRelease),
        _ if imm & FETCH != 0 => meaning_of(&ATOMIC_OPS, imm & !FETCH).map(AtomicOp::Fetch),
        _ => meaning_of(&ATOMIC_OPS, imm).map(AtomicOp::Update),
    }
}
