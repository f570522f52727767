//! Stores a known value as an immediate, so that no register has to hold it.

use bpfhone_analysis::{InsnFacts, Kinds};
use bpfhone_program::{Feature, Function, Op, Operand, Size};

use crate::context::{Context, Objection};
use crate::editor::Editor;

const MAY_BE_CONTEXT: Objection =
    Objection::new("the pointer may be the context, which takes no immediate store");

pub(super) fn run(function: &mut Function, context: &mut Context) {
    context.edit_blocks(function, |editor| {
        editor.for_each_free(|editor, at| {
            let Op::Store {
                mem,
                src: Operand::Reg(reg),
            } = editor.insns[at].op
            else {
                return;
            };
            let facts = &editor.facts[at];
            let Some(imm) = (facts.src.as_constant()).and_then(|value| mem.size.immediate(value))
            else {
                return;
            };
            let src = Operand::Imm(imm);
            // A JIT spends more on each immediate than the one move saves. Narrow stores may merge.
            let pays = match mem.size == Size::U64 && editor.sole_producer(at, reg).is_none() {
                true => editor.require_size_goal(),
                false => Ok(()),
            };
            editor.attempt(allow(editor, facts).and(pays), |editor| {
                editor.replace(at, Op::Store { mem, src });
            });
        });
    });
}

fn allow(editor: &Editor, store: &InsnFacts) -> Result<(), Objection> {
    let mut plain = Kinds::PACKET | Kinds::MAP_VALUE | Kinds::RECORD;
    plain.set(Kinds::STACK, !store.store_is_observed);
    if store.dst.kinds.contains(Kinds::CONTEXT) {
        Err(MAY_BE_CONTEXT)
    } else if store.dst.points_only_to(plain) || editor.has(Feature::ImmediateSpills) {
        Ok(())
    } else {
        Err(Objection::loses_bounds_without(Feature::ImmediateSpills))
    }
}
