//! Removes stores to stack bytes that nothing reads.

use bpfhone_program::{Function, Op, Size};

use crate::context::{Context, Objection};
use crate::editor::Editor;

const ERASES_POINTER: Objection =
    Objection::new("it erases a pointer, which the verifier lets nothing read or write in part");

pub(super) fn run(function: &mut Function, context: &mut Context) {
    context.edit_blocks(function, |editor| {
        let dead = dead_stores(editor);
        if !dead.is_empty() {
            remove_unless_erasing(editor, dead);
        }
    });
}

/// The positions of the block's dead stores, last first.
fn dead_stores(editor: &Editor) -> Vec<usize> {
    let mut live = editor.live_at_end();
    let mut dead = Vec::new();
    for at in (0..editor.end()).rev() {
        let effect = &editor.facts[at].effect;
        if matches!(editor.insns[at].op, Op::Store { .. })
            && !effect.stack_kills.is_empty()
            && !live.stack.intersects(effect.stack_kills)
            && editor.is_free(at)
        {
            dead.push(at);
        }
        live.step_back(effect);
    }
    dead
}

fn remove_unless_erasing(editor: &mut Editor, mut dead: Vec<usize>) {
    let Some(mut state) = editor.function_facts.state_before(editor.id) else {
        return;
    };
    for (at, insn) in editor.insns.iter().enumerate() {
        if dead.pop_if(|next| *next == at).is_some() {
            let store = &editor.facts[at];
            let offset = (store.dst.stack_offset().zip(insn.op.memory()))
                .map(|(base, mem)| (base + i32::from(mem.offset)) as i16);
            let erased = offset.and_then(|offset| state.stack(offset & !7, Size::U64));
            let is_harmless = store.src.as_number().is_none()
                || erased.is_some_and(|slot| slot.as_number().is_some());
            editor.attempt(is_harmless.then_some(()).ok_or(ERASES_POINTER), |editor| {
                editor.remove(at);
            });
        }
        state.step(insn, editor.module);
    }
}
