//! Reaches the stack through `r10`, so that no other register has to point there.

use bpfhone_analysis::{Kinds, Value};
use bpfhone_program::{Function, Memory, Reg};

use crate::context::Context;

pub(super) fn run(function: &mut Function, context: &mut Context) {
    context.edit_blocks(function, |editor| {
        editor.for_each_free(|editor, at| {
            let op = editor.insns[at].op;
            if let Some(mem) = op
                .memory()
                .and_then(|mem| from_frame_pointer(mem, &editor.facts[at].dst))
            {
                editor.replace(at, op.with_memory(mem));
                editor.done();
            }
        });
    });
}

fn from_frame_pointer(mem: Memory, pointer: &Value) -> Option<Memory> {
    if mem.base == Reg::FP || pointer.kinds != Kinds::STACK {
        return None;
    }
    Some(Memory {
        base: Reg::FP,
        offset: mem.offset.checked_add(pointer.offset?.try_into().ok()?)?,
        ..mem
    })
}
