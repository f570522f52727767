//! A jump that compares 32 bits needs no extension of its operands.

use bpfhone_analysis::{Kinds, Value};
use bpfhone_program::{
    AluOp, Compare, Condition, Feature, Function, Op, Operand, Reg, Size, Width,
};

use crate::context::{Context, Objection};
use crate::editor::Editor;
use crate::ops::{Extension, copy};
use crate::peephole::pair_ending_at;

pub(super) fn run(function: &mut Function, context: &mut Context) {
    context.edit_blocks(function, |editor| {
        let compare = editor.compare();
        if let Some(compare) = compare.filter(|compare| compare.rhs != Operand::Reg(compare.lhs)) {
            compare_lower_halves(editor, compare);
        }
    });
}

/// Instructions that extend a register's lower half for the compare alone.
#[derive(Clone, Copy)]
struct Extender {
    signed: bool,
    /// The positions of the instructions, which may be one and the same.
    first: usize,
    last: usize,
    /// The register that they read, and the one that they write.
    src: Reg,
    dst: Reg,
}

fn extender(editor: &Editor, dst: Reg) -> Option<Extender> {
    let last = editor.free_producer(editor.end(), dst)?;
    let (signed, first, src) = match editor.insns[last].op {
        Op::Alu {
            op: AluOp::Mov,
            width: Width::W32,
            src: Operand::Reg(src),
            ..
        } if editor.facts[last].src.kinds == Kinds::NUMBER => (false, last, src),
        Op::SignExtend {
            width: Width::W64,
            from: Size::U32,
            src,
            ..
        } => (true, last, src),
        _ => {
            let (first, pair) = pair_ending_at(editor, last)?;
            let shifts = Extension::of(pair.first, pair.second)
                .filter(|shifts| (shifts.width, shifts.bits) == (Width::W64, 32))?;
            (shifts.signed, first, dst)
        }
    };
    Some(Extender {
        signed,
        first,
        last,
        src,
        dst,
    })
}

/// Whether `value` is its own lower half, extended.
fn is_extended(value: &Value, signed: bool) -> bool {
    value
        .as_number()
        .is_some_and(|number| match number.as_constant() {
            Some(constant) if signed => Width::W64.immediate(constant).is_some(),
            _ if signed => number.fits_signed(Size::U32),
            _ => number.fits(Size::U32),
        })
}

/// What tests two lower halves as `condition` tests their extensions.
fn on_lower_halves(condition: Condition, signed: bool) -> Condition {
    match condition {
        _ if signed => condition,
        Condition::SGt => Condition::Gt,
        Condition::SGe => Condition::Ge,
        Condition::SLt => Condition::Lt,
        Condition::SLe => Condition::Le,
        _ => condition,
    }
}

/// Also frees the register of a constant that only a 32-bit compare takes as an immediate.
fn compare_lower_halves(editor: &mut Editor, compare: Compare) -> Option<()> {
    if compare.width != Width::W64 || compare.condition == Condition::Set {
        return None;
    }
    let values = editor.function_facts.compared(editor.id);
    let extenders = [Some(compare.lhs), compare.rhs.reg()].map(|reg| extender(editor, reg?));
    let signed = extenders.iter().flatten().any(|extender| extender.signed);
    for (value, extender) in values.iter().zip(extenders) {
        if !extender.map_or_else(|| is_extended(value, signed), |e| e.signed == signed) {
            return None;
        }
    }
    let frees_constant =
        compare.rhs.reg().is_some() && values.iter().any(|value| value.as_constant().is_some());
    if extenders.iter().all(Option::is_none) && !frees_constant {
        return None;
    }
    // At a 32-bit compare, an older verifier rebuilds the 64-bit range of each operand and of its
    // copies, and may end up knowing less.
    let has_range_to_lose = values
        .iter()
        .zip(extenders)
        .any(|(value, extender)| match extender {
            Some(extender) => !editor.is_fresh_or_copy(extender.first, extender.src),
            None => value.as_constant().is_none(),
        });
    let allowed = editor.require(Feature::SubregisterBounds).and(
        (!has_range_to_lose || editor.has(Feature::CrossBounds))
            .then_some(())
            .ok_or(Objection::loses_bounds_without(Feature::CrossBounds)),
    );
    editor.attempt(allowed, |editor| {
        for extender in extenders.into_iter().flatten() {
            editor.remove(extender.first);
            editor.remove(extender.last);
            if extender.src != extender.dst {
                editor.replace(extender.last, copy(Width::W64, extender.dst, extender.src));
            }
        }
        let narrow = Compare {
            condition: on_lower_halves(compare.condition, signed),
            width: Width::W32,
            ..compare
        };
        editor.replace_compare(narrow);
    });
    Some(())
}
