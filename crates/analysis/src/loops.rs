//! Dominators and natural loops.

use std::collections::BTreeSet;

use bpfhone_program::{BlockId, Function};
use petgraph::algo::dominators::simple_fast;
use petgraph::graph::{DiGraph, NodeIndex};
use petgraph::visit::{DfsPostOrder, Walker};

use crate::Cfg;

/// Which blocks every path to another block must pass.
#[derive(Clone, Debug)]
pub struct Dominators {
    immediate: Vec<Option<BlockId>>,
    /// The postorder positions that each reachable block's subtree covers.
    span: Vec<Option<(usize, usize)>>,
}

/// A cycle with one way in.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Loop {
    /// The block that dominates all others of the loop.
    pub header: BlockId,
    /// Its blocks, those of inner loops and the header included, in layout order.
    pub blocks: Vec<BlockId>,
}

fn graph(nodes: usize, edges: impl Iterator<Item = (BlockId, BlockId)>) -> DiGraph<(), ()> {
    let mut graph = DiGraph::new();
    for _ in 0..nodes.max(1) {
        graph.add_node(());
    }
    graph.extend_with_edges(edges.map(|(from, to)| (from.0, to.0)));
    graph
}

impl Dominators {
    /// The dominators of `function`.
    pub fn new(function: &Function) -> Self {
        let count = function.blocks.len();
        let edges = function.block_ids().flat_map(|from| {
            function[from]
                .terminator
                .successors()
                .map(move |to| (from, to))
        });
        let root = NodeIndex::new(0);
        let found = simple_fast(&graph(count, edges), root);
        let parent = |block: BlockId| {
            found
                .immediate_dominator(NodeIndex::new(block.index()))
                .map(|node| BlockId(node.index() as u32))
        };

        let tree = graph(
            count,
            function
                .block_ids()
                .filter_map(|block| Some((parent(block)?, block))),
        );
        // In postorder a subtree is a run that ends at its root.
        let mut span: Vec<Option<(usize, usize)>> = vec![None; count.max(1)];
        for (position, node) in DfsPostOrder::new(&tree, root).iter(&tree).enumerate() {
            let starts = tree.neighbors(node).filter_map(|child| span[child.index()]);
            span[node.index()] = Some((
                starts.fold(position, |first, child| first.min(child.0)),
                position,
            ));
        }
        Self {
            immediate: function.block_ids().map(parent).collect(),
            span,
        }
    }

    /// The closest other block that dominates `block`. The entry and unreachable blocks have none.
    pub fn immediate(&self, block: BlockId) -> Option<BlockId> {
        self.immediate[block.index()]
    }

    /// Whether both blocks are reachable and every path to `block` passes `dominator`.
    pub fn dominates(&self, dominator: BlockId, block: BlockId) -> bool {
        match (self.span[dominator.index()], self.span[block.index()]) {
            (Some(outer), Some(inner)) => outer.0 <= inner.0 && inner.1 <= outer.1,
            _ => false,
        }
    }

    /// The natural loops, outer before inner. A cycle with several ways in is not one; see
    /// [`Cfg::heads_cycle`].
    pub fn loops(&self, cfg: &Cfg) -> Vec<Loop> {
        let natural_loop = |&header: &BlockId| {
            let latches = cfg
                .predecessors(header)
                .iter()
                .filter(|&&from| self.dominates(header, from));
            let mut pending: Vec<BlockId> = latches.copied().collect();
            pending.first()?;
            let mut blocks = BTreeSet::from([header]);
            while let Some(block) = pending.pop() {
                if blocks.insert(block) {
                    pending.extend(cfg.predecessors(block));
                }
            }
            Some(Loop {
                header,
                blocks: blocks.into_iter().collect(),
            })
        };
        cfg.order().iter().filter_map(natural_loop).collect()
    }
}
