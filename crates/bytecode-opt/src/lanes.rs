//! Where each byte of each value in a block comes from.

use bpfhone_program::{AluOp, Op, Operand, Reg, Size, Width};

use crate::editor::Editor;
use crate::ops::{as_mask, as_shift, value_of};

/// One byte of a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Lane {
    Constant(u8),
    /// Byte `byte` of what the instruction at position `source` computes. Positions past the end
    /// of the block stand for the registers on entry.
    Of {
        source: u32,
        byte: u8,
    },
}

/// A value's bytes, least significant first.
pub(crate) type Lanes = [Lane; 8];

pub(crate) const ZERO: Lane = Lane::Constant(0);

fn opaque(source: usize, size: Size) -> Lanes {
    let source = source as u32;
    std::array::from_fn(|byte| match byte < size.bytes() {
        true => Lane::Of {
            source,
            byte: byte as u8,
        },
        false => ZERO,
    })
}

fn of_operand(operand: Operand, registers: &[Lanes; Reg::COUNT]) -> Lanes {
    match operand {
        Operand::Reg(reg) => registers[reg.index()],
        Operand::Imm(imm) => value_of(imm, Width::W64).to_le_bytes().map(Lane::Constant),
    }
}

fn truncated(mut lanes: Lanes, size: Size) -> Lanes {
    lanes[size.bytes()..].fill(ZERO);
    lanes
}

/// For each instruction of the block, the value that it computes or stores.
pub(crate) fn of_block(editor: &Editor) -> Vec<Lanes> {
    let mut registers = std::array::from_fn(|reg| opaque(editor.end() + reg, Size::U64));
    let step = |at: usize| {
        let insn = &editor.insns[at];
        let lanes = (insn.core.is_none().then(|| result(editor, at, &registers)))
            .flatten()
            .unwrap_or_else(|| opaque(at, Size::U64));
        for reg in editor.facts[at].effect.defs.iter() {
            registers[reg.index()] = lanes;
        }
        lanes
    };
    (0..editor.end()).map(step).collect()
}

fn result(editor: &Editor, at: usize, registers: &[Lanes; Reg::COUNT]) -> Option<Lanes> {
    let op = editor.insns[at].op;
    let endian = editor.module.endian();
    match op {
        Op::Store { src, .. } => Some(of_operand(src, registers)),
        // Four bytes of the context may give a whole pointer.
        Op::Load {
            mem, signed: false, ..
        } if editor.facts[at].src.as_number().is_some() => Some(opaque(at, mem.size)),
        Op::Swap { order, size, dst } => {
            let mut lanes = truncated(registers[dst.index()], size);
            if order.reverses(endian) {
                lanes[..size.bytes()].reverse();
            }
            Some(lanes)
        }
        Op::Alu {
            op: alu,
            width,
            dst,
            src,
        } => {
            let left = truncated(registers[dst.index()], width.size());
            let right = truncated(of_operand(src, registers), width.size());
            let lanes = match alu {
                AluOp::Mov => Some(right),
                AluOp::And => as_mask(op, endian).and_then(|mask| masked(left, mask)),
                AluOp::Lsh | AluOp::Rsh => {
                    as_shift(op).and_then(|(_, _, by)| shifted(left, alu, by))
                }
                AluOp::Or | AluOp::Add | AluOp::Xor => interleaved(left, right),
                _ => None,
            };
            Some(truncated(
                lanes.unwrap_or(opaque(at, Size::U64)),
                width.size(),
            ))
        }
        _ => None,
    }
}

fn masked(mut lanes: Lanes, mask: u64) -> Option<Lanes> {
    for (lane, kept) in lanes.iter_mut().zip(mask.to_le_bytes()) {
        match kept {
            0 => *lane = ZERO,
            0xff => {}
            _ => return None,
        }
    }
    Some(lanes)
}

fn shifted(lanes: Lanes, direction: AluOp, bits: u32) -> Option<Lanes> {
    let by = bits as usize / 8;
    let source = |byte: usize| match direction {
        AluOp::Lsh => byte.checked_sub(by),
        _ => Some(byte + by),
    };
    let lane = |byte| source(byte).and_then(|from| lanes.get(from).copied());
    bits.is_multiple_of(8)
        .then(|| std::array::from_fn(|byte| lane(byte).unwrap_or(ZERO)))
}

/// The two values in one, if no byte is in use in both.
fn interleaved(mut left: Lanes, right: Lanes) -> Option<Lanes> {
    for (mine, theirs) in left.iter_mut().zip(right) {
        match (*mine, theirs) {
            (_, ZERO) => {}
            (ZERO, _) => *mine = theirs,
            _ => return None,
        }
    }
    Some(left)
}
