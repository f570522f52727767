//! Macro-op fusion: a load, an update and a store of the same bytes become one atomic.

use bpfhone_analysis::Kinds;
use bpfhone_program::{AluOp, AtomicOp, Feature, Function, Op, Operand, Size};

use crate::accesses::{Access, Accesses};
use crate::context::{Context, Objection};
use crate::editor::Editor;
use crate::ops::alu;

const NOT_IN_MAP: Objection = Objection::new("only a map's values take atomics to any purpose");
const MISALIGNED: Objection = Objection::new("the atomic might be misaligned");

pub(super) fn run(function: &mut Function, context: &mut Context) {
    context.edit_blocks(function, |editor| {
        let mut accesses = Accesses::of_block(editor);
        editor.for_each_free(|editor, at| {
            fuse(editor, &mut accesses, at);
        });
    });
}

fn fuse(editor: &mut Editor, accesses: &mut Accesses, at: usize) -> Option<()> {
    let Op::Store {
        mem,
        src: Operand::Reg(reg),
    } = editor.insns[at].op
    else {
        return None;
    };
    let store = accesses
        .get(at)
        .filter(|_| mem.size >= Size::U32 && reg != mem.base)?;
    let update = editor.free_producer(at, reg)?;
    let Op::Alu { op, width, src, .. } = editor.insns[update].op else {
        return None;
    };
    let (op, src) = match (op, src) {
        (AluOp::Sub, Operand::Imm(imm)) => (AluOp::Add, Operand::Imm(imm.checked_neg()?)),
        (AluOp::Add | AluOp::And | AluOp::Or | AluOp::Xor, _) => (op, src),
        _ => return None,
    };
    let loaded = |operand| {
        let from = editor.free_producer(update, operand)?;
        let load = accesses.get(from)?;
        ((load.place, load.mem.size) == (store.place, mem.size)).then_some(from)
    };
    // Either operand may be the old value; `reg` must end up holding the other.
    let facts = &editor.facts[update];
    let (load, operand, setup) = match loaded(reg) {
        Some(load) => (load, facts.src, Some(alu(AluOp::Mov, width, reg, src))),
        None => (loaded(src.reg()?)?, facts.dst, None),
    };
    if width.size() < mem.size || src == Operand::Reg(reg) || operand.as_number().is_none() {
        return None;
    }
    let allowed = allow(editor, &store, op).and_then(|()| accesses.allow_move(load, at, |_| false));
    editor.attempt(allowed, |editor| {
        editor.remove(load);
        editor.splice(update, setup);
        let op = AtomicOp::Update(op);
        editor.replace(at, Op::Atomic { op, mem, reg });
        accesses.set(load, None);
        accesses.set_barrier(at);
    });
    Some(())
}

fn allow(editor: &Editor, store: &Access, op: AluOp) -> Result<(), Objection> {
    if !store.pointer.points_only_to(Kinds::MAP_VALUE) {
        return Err(NOT_IN_MAP);
    }
    if !store.is_aligned(editor) {
        return Err(MISALIGNED);
    }
    match op {
        AluOp::Add => Ok(()),
        _ => editor.require(Feature::BitwiseAtomics),
    }
}
