//! Memory that is copied piece by piece is copied in wider pieces.

use bpfhone_program::{Endian, Function, Op, Operand};

use crate::accesses::Access;
use crate::context::{Context, Objection};
use crate::editor::Editor;
use crate::store_merging::{Merger, Neighbours, Payload, either_way, merge_stores};

pub(super) fn run(function: &mut Function, context: &mut Context) {
    context.edit_blocks(function, |editor| {
        merge_stores(editor, |editor, merger, pair| {
            merge(editor, merger, pair).unwrap_or(false)
        });
    });
}

/// The load that serves only the store at `at`, which stores all that it reads.
fn feeding_load(editor: &Editor, merger: &Merger, at: usize) -> Option<(usize, Access)> {
    let Op::Store {
        mem,
        src: Operand::Reg(reg),
    } = editor.op(at)
    else {
        return None;
    };
    let from = editor.sole_producer(at, reg).filter(|_| reg != mem.base)?;
    let load = merger.accesses.get(from)?;
    let is_plain = matches!(editor.op(from), Op::Load { signed: false, .. });
    (is_plain && load.mem.size == mem.size).then_some((from, load))
}

fn merge(editor: &mut Editor, merger: &mut Merger, pair: Neighbours) -> Option<bool> {
    let low = feeding_load(editor, merger, pair.low)?;
    let high = feeding_load(editor, merger, pair.high)?;
    let (first, second) = match editor.module.endian() {
        Endian::Little => (low.1.place, high.1.place),
        Endian::Big => (high.1.place, low.1.place),
    };
    if first.plus(pair.size.bytes() as i64 / 2) != second {
        return None;
    }
    let plan = either_way(pair, |stores @ [kept, gone]| {
        let (kept_load, gone_load) = if kept == pair.low {
            (low, high)
        } else {
            (high, low)
        };
        let loads = [kept_load.0, gone_load.0];
        let wide_store = merger.widened(editor, pair, kept, Payload::Other)?;
        let wide_load = kept_load.1.resized(editor, first, pair.size)?;
        merger.allow_tearing(editor, pair, &wide_load)?;
        if wide_load.is_in_frame() {
            // A wide load must wait for the narrow stores that it reads to reach the cache.
            editor.require_size_goal()?;
            if loads
                .iter()
                .any(|&at| editor.facts[at].result_is_observed())
            {
                return Err(Objection::LOSES_BOUNDS);
            }
        }
        let is_own = |at| loads.contains(&at) || stores.contains(&at);
        merger
            .accesses
            .allow_move(gone_load.0, kept_load.0, is_own)?;
        merger.accesses.allow_move(gone, kept, is_own)?;
        Ok([(loads, wide_load), (stores, wide_store)])
    });
    Some(editor.carry_out(plan, |editor, merges| {
        for (positions, wide) in merges {
            merger.absorb(editor, positions, editor.op(positions[0]), wide);
        }
    }))
}
