//! Moves constant pointer arithmetic into the offset of the access that it serves.

use bpfhone_analysis::Kinds;
use bpfhone_program::{AluOp, Function, Memory, Op, Operand, Reg, Width};

use crate::context::Context;
use crate::editor::Editor;

pub(super) fn run(function: &mut Function, context: &mut Context) {
    context.edit_blocks(function, |editor| {
        editor.for_each_free(|editor, at| {
            let op = editor.insns[at].op;
            let (Op::Load { mem, .. } | Op::Store { mem, .. }) = op else {
                return;
            };
            let simpler =
                from_frame_pointer(editor, at, mem).or_else(|| past_addition(editor, at, mem));
            if let Some(mem) = simpler {
                editor.replace(at, op.with_memory(mem));
                editor.done();
            }
        });
    });
}

fn from_frame_pointer(editor: &Editor, at: usize, mem: Memory) -> Option<Memory> {
    let pointer = &editor.facts[at].dst;
    if mem.base == Reg::FP || pointer.kinds != Kinds::STACK {
        return None;
    }
    Some(Memory {
        base: Reg::FP,
        offset: mem.offset.checked_add(pointer.offset?.try_into().ok()?)?,
        ..mem
    })
}

/// Removes an addition that only this access reads, and returns the access that makes up for it.
fn past_addition(editor: &mut Editor, at: usize, mem: Memory) -> Option<Memory> {
    let plain = Kinds::PACKET | Kinds::MAP_VALUE | Kinds::RECORD;
    let stores_base =
        matches!(editor.insns[at].op, Op::Store { src, .. } if src.reg() == Some(mem.base));
    if stores_base || !editor.facts[at].dst.points_only_to(plain) {
        return None;
    }
    let from = editor.free_producer(at, mem.base)?;
    let Op::Alu {
        op: AluOp::Add,
        width: Width::W64,
        src: Operand::Imm(addend),
        ..
    } = editor.insns[from].op
    else {
        return None;
    };
    // Some verifiers want the pointer and the offset in bounds each by itself.
    let offset = (mem.offset.checked_add(addend.try_into().ok()?)).filter(|&sum| sum >= 0)?;
    editor.remove(from);
    Some(Memory { offset, ..mem })
}
