//! Removes masks and extensions that cannot change their value.

use bpfhone_analysis::Scalar;
use bpfhone_program::{Function, Op, Size, Width};

use crate::context::{Context, Objection};
use crate::editor::Editor;
use crate::ops::{Extension, as_mask, copy};
use crate::peephole::pair_ending_at;

const MAY_BE_CLAMP: Objection = Objection::new("the mask may be there as a clamp for the verifier");

pub(super) fn run(function: &mut Function, context: &mut Context) {
    context.edit_blocks(function, |editor| {
        editor.for_each_free(|editor, at| {
            drop_mask(editor, at)
                .or_else(|| drop_sign_extension(editor, at))
                .or_else(|| drop_shifts(editor, at));
        });
    });
}

fn drop_mask(editor: &mut Editor, at: usize) -> Option<()> {
    let facts = &editor.facts[at];
    let mask = as_mask(editor.insns[at].op, editor.module.endian())?;
    if facts.dst.as_number()?.possible_ones() & !mask != 0 {
        return None;
    }
    // The compiler leaves masks of a type's width behind. Any other that does nothing got past it
    // because its author insisted, perhaps to bound an index under speculation.
    let is_of_a_type = [1, 0xff, 0xffff, 0xffff_ffff, u64::MAX].contains(&mask);
    let allowed = (is_of_a_type || !facts.result_is_observed()).then_some(());
    editor.attempt(allowed.ok_or(MAY_BE_CLAMP), |editor| editor.remove(at));
    Some(())
}

fn drop_sign_extension(editor: &mut Editor, at: usize) -> Option<()> {
    let Op::SignExtend { from, dst, src, .. } = editor.insns[at].op else {
        return None;
    };
    let input = editor.facts[at].src.as_number()?;
    (input.fits_signed(from) && from != Size::U64).then(|| {
        editor.replace(at, copy(Width::W64, dst, src));
        editor.done();
    })
}

fn drop_shifts(editor: &mut Editor, at: usize) -> Option<()> {
    let (from, pair) = pair_ending_at(editor, at)?;
    let extension = Extension::of(pair.first, pair.second)?;
    is_idle(extension, pair.input.as_number()?).then(|| {
        editor.remove(from);
        editor.remove(at);
        editor.done();
    })
}

fn is_idle(extension: Extension, input: Scalar) -> bool {
    input.max() <= extension.mask() >> u32::from(extension.signed)
}
