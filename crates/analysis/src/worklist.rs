//! The order in which a data-flow analysis visits blocks, and a bound on its work.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use bpfhone_program::{BlockId, Function};

use crate::Cfg;

/// How often an analysis may visit the average instruction. Compiled code needs a few visits.
const VISITS_PER_INSN: usize = 64;
/// Lets a small function with deep loops settle all the same.
const FREE_VISITS: usize = 1 << 18;

/// The analysis of a function did not settle in time that is linear in its size.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("its loops are too tangled to analyse in linear time")]
pub struct TooComplex;

/// Hands out blocks in sweeps, so that all loops of a function converge side by side.
#[derive(Debug)]
pub struct Worklist<'a> {
    function: &'a Function,
    cfg: &'a Cfg,
    backward: bool,
    /// Sweep and position of each waiting block.
    queue: BinaryHeap<Reverse<(u32, u32)>>,
    waiting: Vec<bool>,
    /// The first sweep takes every block, and needs no queue.
    first_sweep: std::ops::Range<u32>,
    current: (u32, u32),
    budget: usize,
}

impl<'a> Worklist<'a> {
    /// Starts with every reachable block, predecessors first.
    pub fn forward(function: &'a Function, cfg: &'a Cfg) -> Self {
        let size: usize = function
            .blocks
            .iter()
            .map(|block| block.insns.len() + 1)
            .sum();
        Self {
            function,
            cfg,
            backward: false,
            queue: BinaryHeap::new(),
            waiting: vec![true; function.blocks.len()],
            first_sweep: 0..cfg.order().len() as u32,
            current: (0, 0),
            budget: FREE_VISITS + size * VISITS_PER_INSN,
        }
    }

    /// Starts with every reachable block, successors first.
    pub fn backward(function: &'a Function, cfg: &'a Cfg) -> Self {
        Self {
            backward: true,
            ..Self::forward(function, cfg)
        }
    }

    /// Turns a rank into a position in a sweep, and back.
    fn directed(&self, index: usize) -> usize {
        if self.backward {
            self.cfg.order().len() - 1 - index
        } else {
            index
        }
    }

    /// Asks for another visit to `block`.
    pub fn push(&mut self, block: BlockId) {
        let Some(rank) = self.cfg.rank(block) else {
            return;
        };
        if !std::mem::replace(&mut self.waiting[block.index()], true) {
            let (sweep, reached) = self.current;
            let position = self.directed(rank) as u32;
            self.queue
                .push(Reverse((sweep + u32::from(position <= reached), position)));
        }
    }

    /// The next block to visit, until none is left.
    ///
    /// # Errors
    /// If the work is out of proportion to the function's size.
    pub fn pop(&mut self) -> Result<Option<BlockId>, TooComplex> {
        let first = self.first_sweep.next().map(|position| (0, position));
        let Some(next) = first.or_else(|| self.queue.pop().map(|entry| entry.0)) else {
            return Ok(None);
        };
        self.current = next;
        let block = self.cfg.order()[self.directed(next.1 as usize)];
        self.waiting[block.index()] = false;
        self.budget = self
            .budget
            .checked_sub(self.function[block].insns.len() + 1)
            .ok_or(TooComplex)?;
        Ok(Some(block))
    }
}
