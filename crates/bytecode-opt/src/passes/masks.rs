//! Peepholes on masks and shifts.

use bpfhone_analysis::{InsnFacts, Scalar};
use bpfhone_program::{AluOp, Feature, Function, Op, Operand, Size, Width};

use crate::context::Context;
use crate::ops::{Extension, as_mask, as_shift, mask, with_imm};
use crate::peephole::{Bounds, Fusion, Pair, allow_widths, fuse_pairs};

/// The verifier refuses to move a pointer by 2^29 or more at once.
const LARGEST_STEP: i32 = 1 << 28;

pub(super) fn run(function: &mut Function, context: &mut Context) {
    context.edit_blocks(function, |editor| {
        editor.for_each_free(|editor, at| {
            let narrowed = with_32_bit_immediate(editor.insns[at].op, &editor.facts[at]);
            if let Some(Fusion {
                op: op @ Op::Alu { dst, .. },
                bounds,
            }) = narrowed
            {
                let allowed = allow_widths(editor, &[editor.insns[at].op, op], dst, at, at)
                    .and(bounds.allow(editor, dst, at, at));
                editor.attempt(allowed, |editor| editor.replace(at, op));
            }
        });
        fuse_pairs(editor, |pair| {
            after_mask(pair)
                .or_else(|| of_two_shifts(pair))
                .or_else(|| of_two_additions(pair))
                .or_else(|| before_idle_mask(pair))
        });
    });
}

/// A constant with bit 31 set is no 64-bit immediate, so the compiler loads it into a register.
fn with_32_bit_immediate(op: Op, facts: &InsnFacts) -> Option<Fusion> {
    let Op::Alu {
        op,
        width: Width::W64,
        dst,
        src: Operand::Reg(_),
    } = op
    else {
        return None;
    };
    let imm = u32::try_from(facts.src.as_constant()?).ok()? as i32;
    let bounds = match op {
        AluOp::And => Bounds::Kept,
        AluOp::Or | AluOp::Xor if facts.dst.as_number()?.fits(Size::U32) => {
            Bounds::KeptWith(Feature::SubregisterBounds)
        }
        _ => return None,
    };
    Fusion::new(with_imm(op, Width::W32, dst, imm), bounds)
}

/// A mask, then an operation that makes it needless or can do its work too.
fn after_mask(pair: &Pair) -> Option<Fusion> {
    let kept = as_mask(pair.first, pair.endian)?;
    // A 32-bit move is the one mask that may be applied to a pointer.
    let input = match pair.first {
        Op::Alu { op: AluOp::Mov, .. } => pair.input.as_number()?,
        _ => pair.input.as_number().unwrap_or(Scalar::ANY),
    };
    if let Some(also_kept) = as_mask(pair.second, pair.endian) {
        let bounds = match kept & also_kept == Size::U32.mask() {
            true => Bounds::KeptIfFreshOr(Some(Feature::SubregisterBounds)),
            false => Bounds::Kept,
        };
        return Fusion::new(mask(pair.reg, kept & also_kept)?, bounds);
    }
    let cleared = input.possible_ones() & !kept;
    // A mask that does nothing at all may be a clamp, which is for `extensions` to judge.
    if cleared == 0 && kept != Size::U32.mask() {
        return None;
    }
    let needed = match (pair.second, as_shift(pair.second)) {
        (_, Some((AluOp::Lsh, width, by))) => width.mask() >> by,
        (_, Some((_, width, by))) => width.mask() >> by << by,
        (Op::Swap { size, .. }, _) => size.mask(),
        _ => return None,
    };
    if cleared & needed == 0 {
        return Fusion::new(pair.second, Bounds::Kept);
    }
    match as_shift(pair.second)? {
        (AluOp::Rsh, Width::W64, by @ ..32) if kept >> 32 == 0 && (cleared as u32) >> by == 0 => {
            let shift = with_imm(AluOp::Rsh, Width::W32, pair.reg, by as i32);
            Fusion::new(shift, Bounds::KeptWith(Feature::SubregisterBounds))
        }
        _ => None,
    }
}

fn of_two_shifts(pair: &Pair) -> Option<Fusion> {
    let shift = |op, width, by: u32| with_imm(op, width, pair.reg, by as i32);
    if let Some(extension) = Extension::of(pair.first, pair.second) {
        let is_short_mask = !extension.signed && extension.bits < 32;
        return Fusion::new(
            mask(pair.reg, extension.mask()).filter(|_| is_short_mask)?,
            Bounds::Kept,
        );
    }
    match (as_shift(pair.first)?, as_shift(pair.second)?) {
        ((AluOp::Lsh, Width::W64, 32), (AluOp::Rsh, Width::W64, by @ 33..)) => Fusion::new(
            shift(AluOp::Rsh, Width::W32, by - 32),
            Bounds::KeptWith(Feature::SubregisterBounds),
        ),
        ((op, width, by), (next, next_width, more))
            if (op, width) == (next, next_width) && by + more < width.bits() =>
        {
            Fusion::new(shift(op, width, by + more), Bounds::Kept)
        }
        _ => None,
    }
}

fn of_two_additions(pair: &Pair) -> Option<Fusion> {
    let addend = |op| match op {
        Op::Alu {
            op: AluOp::Add,
            width,
            src: Operand::Imm(imm),
            ..
        } => Some((width, imm)),
        _ => None,
    };
    let ((width, first), (next_width, second)) = (addend(pair.first)?, addend(pair.second)?);
    let sum = (first.checked_add(second))
        .filter(|sum| width == next_width && (-LARGEST_STEP..LARGEST_STEP).contains(sum))?;
    // Unsigned bounds survive a sum that wraps round only in its signed ones.
    let bounds = match first.signum() == second.signum() || pair.input.as_number().is_none() {
        true => Bounds::Kept,
        false => Bounds::KeptWith(Feature::CrossBounds),
    };
    Fusion::new(with_imm(AluOp::Add, width, pair.reg, sum), bounds)
}

/// A mask that changes nothing, though the verifier cannot see that.
fn before_idle_mask(pair: &Pair) -> Option<Fusion> {
    let size = match pair.first {
        Op::Swap { size, .. } | Op::PacketLoad { size, .. } => size,
        Op::Alu { width, .. } | Op::Neg { width, .. } => width.size(),
        _ => return None,
    };
    let is_idle = size != Size::U64 && size.mask() & !as_mask(pair.second, pair.endian)? == 0;
    Fusion::new(is_idle.then_some(pair.first)?, Bounds::Lost)
}
