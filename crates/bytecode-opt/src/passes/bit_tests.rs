//! `r &= bits; if r != 0` is one instruction: `if r & bits`.

use bpfhone_program::{AluOp, Compare, Condition, Function, Op, Operand, Reg, Width};

use crate::context::{Context, Objection};
use crate::editor::Editor;

pub(super) fn run(function: &mut Function, context: &mut Context) {
    context.edit_blocks(function, |editor| {
        fuse(editor);
    });
}

fn fuse(editor: &mut Editor) -> Option<()> {
    let compare = editor.compare()?;
    let is_opposite = match (compare.condition, compare.rhs) {
        (Condition::Ne, Operand::Imm(0)) => false,
        (Condition::Eq, Operand::Imm(0)) => true,
        _ => return None,
    };
    let at = editor.free_producer(editor.end(), compare.lhs)?;
    let Op::Alu {
        op: AluOp::And,
        src: bits @ Operand::Imm(0..),
        ..
    } = editor.insns[at].op
    else {
        return None;
    };
    let copy = editor
        .free_producer(at, compare.lhs)
        .and_then(|from| match editor.insns[from].op {
            Op::Alu {
                op: AluOp::Mov,
                src: Operand::Reg(src),
                ..
            } if src != compare.lhs => Some((from, src)),
            _ => None,
        });
    // The opposite test takes a `goto`, so it pays only where a copy goes as well.
    let pays = match is_opposite {
        true if copy.is_none() || !editor.falls_through() => return None,
        true => editor.allow_exchange().and(editor.require_size_goal()),
        false => Ok(()),
    };
    let (read_at, tested) = copy.unwrap_or((at, compare.lhs));
    let allowed = allow_forgetting(editor, read_at, tested).and(pays);
    editor.attempt(allowed, |editor| {
        editor.remove(at);
        editor.replace_compare(Compare {
            condition: Condition::Set,
            width: Width::W64,
            lhs: compare.lhs,
            rhs: bits,
        });
        if is_opposite {
            editor.exchange_targets();
        }
    });
    Some(())
}

/// A bit test makes some verifiers forget the range of its operand and of every copy of it, and
/// the oldest never decide one.
fn allow_forgetting(editor: &Editor, at: usize, reg: Reg) -> Result<(), Objection> {
    let facts = &editor.facts[at];
    let is_safe = editor.is_fresh(at, reg)
        && editor.unread_producer(at, reg).is_some()
        && !(facts.observed_after - facts.effect.defs).contains(reg);
    is_safe.then_some(()).ok_or(Objection::LOSES_BOUNDS)
}
