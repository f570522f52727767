//! The graph analyses against their definitions, on random graphs.

use std::collections::BTreeSet;

use bpfhone_analysis::{Cfg, Dominators, Loop, TooComplex, Worklist};
use bpfhone_program::{Block, BlockId, Function, Terminator};

use crate::table::{NEW, Subject};

const ENTRY: BlockId = BlockId::ENTRY;

fn random_functions() -> impl Iterator<Item = Function> {
    let mut rng = fastrand::Rng::with_seed(1);
    let mut function = Subject::new(NEW, "r0 = 0").function().clone();
    (0..1000).map(move |_| {
        let count = rng.u32(1..12);
        let block = |_| {
            let [taken, otherwise] = [(); 2].map(|()| BlockId(rng.u32(..count)));
            let terminator = match rng.u8(..8) {
                0 => Terminator::Exit,
                1 | 2 => Terminator::Jump(taken),
                _ => Terminator::MayGoto { taken, otherwise },
            };
            Block::new(Vec::new(), terminator)
        };
        function.blocks = (0..count).map(block).collect();
        function.clone()
    })
}

/// The blocks on paths from `start` that enter no `avoided` block.
fn reach(
    function: &Function,
    start: BlockId,
    avoided: impl Fn(BlockId) -> bool,
) -> BTreeSet<BlockId> {
    let (mut seen, mut pending) = (BTreeSet::new(), vec![start]);
    while let Some(block) = pending.pop() {
        if !avoided(block) && seen.insert(block) {
            pending.extend(function[block].terminator.successors());
        }
    }
    seen
}

fn reachable(function: &Function) -> BTreeSet<BlockId> {
    reach(function, ENTRY, |_| false)
}

fn sources(function: &Function, to: BlockId) -> Vec<BlockId> {
    let edges = |from: BlockId| {
        function[from]
            .terminator
            .successors()
            .filter(move |&next| next == to)
            .map(move |_| from)
    };
    reachable(function).into_iter().flat_map(edges).collect()
}

fn dominates(function: &Function, dominator: BlockId, block: BlockId) -> bool {
    reachable(function).contains(&block)
        && !reach(function, ENTRY, |other| other == dominator).contains(&block)
}

#[test]
fn the_graph_has_every_reachable_block_and_edge() {
    for function in random_functions() {
        let cfg = Cfg::new(&function);
        let mut order = cfg.order().to_vec();
        order.sort();
        assert_eq!(order, Vec::from_iter(reachable(&function)));
        for block in function.block_ids() {
            assert_eq!(
                cfg.rank(block),
                cfg.order().iter().position(|&other| other == block)
            );
            let mut predecessors = cfg.predecessors(block).to_vec();
            predecessors.sort();
            assert_eq!(predecessors, sources(&function, block));
            let ways_in = predecessors.len() + usize::from(block == ENTRY);
            assert_eq!(cfg.has_one_way_in(block), ways_in == 1);
        }
    }
}

#[test]
fn every_cycle_has_a_head_and_every_head_a_cycle() {
    for function in random_functions() {
        let cfg = Cfg::new(&function);
        for &block in cfg.order() {
            let is_head = cfg.heads_cycle(block);
            let avoided = |other| !is_head && cfg.heads_cycle(other);
            let mut successors = function[block].terminator.successors();
            let returns = successors.any(|next| reach(&function, next, avoided).contains(&block));
            assert_eq!(returns, is_head, "{block:?} of {function:?}");
        }
    }
}

#[test]
fn every_block_of_a_cycle_may_repeat_and_none_does_without_one() {
    for function in random_functions() {
        let cfg = Cfg::new(&function);
        let has_cycle = cfg.order().iter().any(|&block| cfg.heads_cycle(block));
        for &block in cfg.order() {
            let mut successors = function[block].terminator.successors();
            let returns = successors.any(|next| reach(&function, next, |_| false).contains(&block));
            assert!(
                (returns..=has_cycle).contains(&cfg.may_repeat(block)),
                "{block:?} of {function:?}"
            );
        }
    }
}

#[test]
fn dominators_lie_on_every_path() {
    for function in random_functions() {
        let found = Dominators::new(&function);
        for block in function.block_ids() {
            for other in function.block_ids() {
                let expected = dominates(&function, other, block);
                assert_eq!(found.dominates(other, block), expected, "{function:?}");
                let through_parent = (found.immediate(block))
                    .is_some_and(|parent| dominates(&function, other, parent));
                assert_eq!(through_parent, expected && other != block, "{function:?}");
            }
        }
    }
}

#[test]
fn loops_hold_what_leads_back_to_a_dominator() {
    let mut irreducible = 0;
    for function in random_functions() {
        let cfg = Cfg::new(&function);
        let natural_loop = |&header: &BlockId| {
            let mut latches = sources(&function, header);
            latches.retain(|&latch| dominates(&function, header, latch));
            let is_inside = |&block: &BlockId| {
                let onward = reach(&function, block, |other| other == header);
                block == header || latches.iter().any(|latch| onward.contains(latch))
            };
            let blocks = reachable(&function).into_iter().filter(is_inside).collect();
            (!latches.is_empty()).then_some(Loop { header, blocks })
        };
        let expected: Vec<_> = cfg.order().iter().filter_map(natural_loop).collect();
        assert_eq!(Dominators::new(&function).loops(&cfg), expected);
        let heads = cfg.order().iter().filter(|&&block| cfg.heads_cycle(block));
        irreducible += usize::from(heads.count() > expected.len());
    }
    assert!(
        irreducible > 50,
        "only {irreducible} graphs are irreducible"
    );
}

#[test]
fn work_that_never_settles_is_cut_off() {
    let subject = Subject::new(NEW, "a: may_goto a");
    let cfg = Cfg::new(subject.function());
    let mut work = Worklist::forward(subject.function(), &cfg);
    let end = loop {
        match work.pop() {
            Ok(Some(block)) => work.push(block),
            end => break end,
        }
    };
    assert_eq!(end, Err(TooComplex));
}
