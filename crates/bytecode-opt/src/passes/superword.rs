//! Superword merging: neighbouring stores of constants become one.

use bpfhone_program::{Function, Op, Operand};

use crate::context::Context;
use crate::editor::Editor;
use crate::store_merging::{Merger, Neighbours, Payload, either_way, merge_stores};

pub(super) fn run(function: &mut Function, context: &mut Context) {
    context.edit_blocks(function, |editor| {
        merge_stores(editor, |editor, merger, pair| {
            merge(editor, merger, pair).unwrap_or(false)
        });
    });
}

fn stored_constant(op: Op) -> Option<u64> {
    match op {
        Op::Store {
            mem,
            src: Operand::Imm(imm),
        } => Some(imm as u64 & mem.size.mask()),
        _ => None,
    }
}

fn merge(editor: &mut Editor, merger: &mut Merger, pair: Neighbours) -> Option<bool> {
    let (low, high) = (editor.op(pair.low), editor.op(pair.high));
    let value = stored_constant(low)? | stored_constant(high)? << (pair.size.bits() / 2);
    let src = Operand::Imm(pair.size.immediate(value)?);
    let payload = match value {
        0 => Payload::Zero,
        _ => Payload::Other,
    };
    let plan = either_way(pair, |[kept, gone]| {
        let wide = merger.widened(editor, pair, kept, payload)?;
        merger.accesses.allow_move(gone, kept, |_| false)?;
        Ok(([kept, gone], wide))
    });
    Some(editor.carry_out(plan, |editor, (positions, wide)| {
        merger.absorb(editor, positions, Op::Store { mem: wide.mem, src }, wide);
    }))
}
