//! A value that is stored piece by piece is stored whole.

use std::cell::OnceCell;

use bpfhone_program::{Function, Op, Operand};

use crate::context::Context;
use crate::editor::Editor;
use crate::lanes::{self, Lane, Lanes};
use crate::store_merging::{Merger, Neighbours, Payload, merge_stores};

pub(super) fn run(function: &mut Function, context: &mut Context) {
    context.edit_blocks(function, |editor| {
        let lanes = OnceCell::new();
        merge_stores(editor, |editor, merger, pair| {
            let lanes = lanes.get_or_init(|| lanes::of_block(editor));
            merge(editor, merger, pair, lanes)
        });
    });
}

/// The register that the low half is stored from may still hold the high half too.
fn merge(editor: &mut Editor, merger: &mut Merger, pair: Neighbours, lanes: &[Lanes]) -> bool {
    let Neighbours { low, high, .. } = pair;
    let half = pair.size.bytes() / 2;
    let store = editor.op(low);
    let is_from_register = matches!(
        store,
        Op::Store {
            src: Operand::Reg(_),
            ..
        }
    );
    if !is_from_register || lanes[low][half..2 * half] != lanes[high][..half] {
        return false;
    }
    let source = |at: usize| match lanes[at][0] {
        Lane::Of { source, .. } => Some(source),
        Lane::Constant(_) => None,
    };
    let is_piece = |at: usize| {
        matches!(editor.op(at), Op::Store { .. })
            && source(at).is_some()
            && source(at) == source(low)
    };
    let payload = match is_piece(high) {
        true => Payload::OneValue,
        false => Payload::Other,
    };
    let plan = merger.widened(editor, pair, low, payload).and_then(|wide| {
        let is_nearby = |at: usize| {
            (merger.accesses.get(at)).is_some_and(|other| other.place.is_within(8, pair.place))
        };
        let is_related = |at| payload == Payload::OneValue && is_piece(at) && is_nearby(at);
        merger.accesses.allow_move(high, low, is_related)?;
        Ok(wide)
    });
    editor.carry_out(plan, |editor, wide| {
        merger.absorb(editor, [low, high], store, wide);
    })
}
