//! Branch folding: removes tests whose outcome is known or does not matter, jumps to jumps, and
//! the code that this leaves unreachable.

use bpfhone_analysis::{Cfg, terminator_uses};
use bpfhone_program::{BlockId, Compare, Function, Linkage, Terminator};

use crate::context::Context;
use crate::layout::{Reach, allow_turning, redirect, tidy};

/// How many jumps to jumps one run follows.
const LONGEST_CHAIN: usize = 16;

pub(super) fn run(function: &mut Function, context: &mut Context) {
    let reach = Reach::new(function);
    // Every decision is made on the blocks that the facts describe.
    let simpler = |&block: &BlockId| {
        let new = folded(function, block, context)
            .or_else(|| shortcut(function, block, &reach, context))?;
        Some((block, new))
    };
    let cfg = context.facts.cfg();
    let changes = cfg.order().iter().filter_map(simpler).collect();
    context.log.rewrites += redirect(function, cfg, changes);
    if tidy(function) {
        context.log.rewrites = context.log.rewrites.max(1);
    }
    invert_over_gotos(function, context);
}

fn folded(function: &Function, block: BlockId, context: &Context) -> Option<Terminator> {
    let terminator = function[block].terminator;
    let Terminator::Branch {
        taken, otherwise, ..
    } = terminator
    else {
        return None;
    };
    // Even a branch that leads nowhere else tells the verifier about its operands.
    let is_idle = || {
        let observed = context.facts.observed_after(block, function).regs;
        taken == otherwise && (observed & terminator_uses(&terminator)).is_empty()
    };
    let outcome = context
        .facts
        .outcome(block)
        .or_else(|| is_idle().then_some(true))?;
    (!function[block].pinned).then_some(Terminator::Jump(if outcome { taken } else { otherwise }))
}

/// The terminator of `block`, led past blocks that only jump.
fn shortcut(
    function: &Function,
    block: BlockId,
    reach: &Reach,
    context: &Context,
) -> Option<Terminator> {
    let cfg = context.facts.cfg();
    // The verifier merges paths where jumps land. In a loop, a merge that is lost is paid for in
    // every round.
    let may_pass = |via| !cfg.heads_cycle(via) && (cfg.has_one_way_in(via) || !cfg.may_repeat(via));
    let onward = |via: BlockId| match function[via].terminator {
        Terminator::Jump(to) if function[via].insns.is_empty() && may_pass(via) => Some(to),
        _ => None,
    };
    let old = function[block].terminator;
    // Linux 6.9 miscompiles one that jumps backwards.
    if matches!(old, Terminator::MayGoto { .. }) {
        return None;
    }
    let mut new = old;
    new.map_successors(|first| {
        if first == block.next() {
            // Falling through is free, so the block that is passed must go in exchange.
            let is_free = |&to: &BlockId| to == first.next() || cfg.has_one_way_in(first);
            return onward(first).filter(is_free).unwrap_or(first);
        }
        std::iter::successors(Some(first), |&via| onward(via))
            .take(LONGEST_CHAIN)
            .take_while(|&to| reach.allows(block, first, to))
            .last()
            .unwrap_or(first)
    });
    match new {
        Terminator::Jump(to) if to != block.next() && ends_program(function, to) => {
            Some(Terminator::Exit)
        }
        // Its own target may be as far away as a `gotol` reaches.
        Terminator::Branch { taken, .. }
            if !old
                .successors()
                .take(1)
                .all(|was| reach.allows(block, was, taken)) =>
        {
            None
        }
        _ => (new != old).then_some(new),
    }
}

/// Paths that meet at a subprogram's `exit` go on in its caller as one, so there they must meet.
fn ends_program(function: &Function, block: BlockId) -> bool {
    function.linkage == Linkage::Program
        && function[block].insns.is_empty()
        && function[block].terminator == Terminator::Exit
}

/// Turns `if c goto +1; goto far` into `if !c goto far`.
fn invert_over_gotos(function: &mut Function, context: &mut Context) {
    let mut graph = None;
    for block in function.block_ids() {
        if let Terminator::Branch {
            compare,
            taken,
            otherwise,
        } = function[block].terminator
            && taken == block.next()
            && otherwise != taken
            && !function[block].pinned
            && let Some(condition) = compare.condition.negated()
            && let (cfg, reach) =
                graph.get_or_insert_with(|| (Cfg::new(function), Reach::new(function)))
            && reach.allows(block, taken, otherwise)
        {
            let allowed = allow_turning(cfg, block, taken, context.is_on_long_path);
            context.log.record(allowed);
            if allowed.is_ok() {
                function[block].terminator = Terminator::Branch {
                    compare: Compare {
                        condition,
                        ..compare
                    },
                    taken: otherwise,
                    otherwise: taken,
                };
            }
        }
    }
}
