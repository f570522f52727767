//! Which registers and stack bytes matter later on, to the program or to the verifier.

use bpfhone_program::{BlockId, Function, Op, RegSet};

use crate::{Cfg, Effect, StackBytes, TooComplex, Worklist, terminator_uses};

/// A set of registers and bytes of the frame.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Live {
    /// The registers.
    pub regs: RegSet,
    /// The bytes.
    pub stack: StackBytes,
}

impl Live {
    /// Moves back over an instruction, in a set of what may still be read.
    pub fn step_back(&mut self, effect: &Effect) {
        self.regs = (self.regs - effect.defs) | effect.uses;
        self.stack.remove(effect.stack_kills);
        self.stack.insert(effect.stack_reads);
    }

    /// Moves back over an instruction, in a set of what the verifier's proof may rest on: all that
    /// flows into a branch, an address, a checked argument or the result.
    fn step_back_observed(&mut self, op: &Op, effect: &Effect) {
        let passes_on = !matches!(op, Op::Call(_) | Op::PacketLoad { .. })
            && (!(self.regs & effect.defs).is_empty() || self.stack.intersects(effect.stack_kills));
        self.regs = (self.regs - effect.defs) | effect.checked;
        self.stack.remove(effect.stack_kills);
        self.stack.insert(effect.checked_stack);
        if passes_on {
            self.regs |= effect.uses;
            self.stack.insert(effect.stack_reads);
        }
    }
}

/// Both sets at one point.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Liveness {
    pub live: Live,
    pub observed: Live,
}

impl Liveness {
    /// The sets after `block`'s terminator, given those at the start of every block.
    pub fn after(block: BlockId, function: &Function, at_start: &[Self]) -> Self {
        let mut sets = Self::default();
        for next in function[block]
            .terminator
            .successors()
            .map(|next| &at_start[next.index()])
        {
            for (set, more) in [
                (&mut sets.live, &next.live),
                (&mut sets.observed, &next.observed),
            ] {
                set.regs |= more.regs;
                set.stack.extend(&more.stack);
            }
        }
        sets
    }

    /// The sets after `block`'s last instruction.
    pub fn before_terminator(block: BlockId, function: &Function, at_start: &[Self]) -> Self {
        let mut sets = Self::after(block, function, at_start);
        let uses = terminator_uses(&function[block].terminator);
        sets.live.regs |= uses;
        sets.observed.regs |= uses;
        sets
    }

    pub fn step_back(&mut self, op: &Op, effect: &Effect) {
        self.live.step_back(effect);
        self.observed.step_back_observed(op, effect);
    }

    /// The sets at the start of each block. `visit` moves them back over one block's instructions;
    /// its last call for each block sees the final sets.
    pub fn solve(
        function: &Function,
        cfg: &Cfg,
        mut visit: impl FnMut(BlockId, &mut Self),
    ) -> Result<Vec<Self>, TooComplex> {
        let mut at_start = vec![Self::default(); function.blocks.len()];
        let mut work = Worklist::backward(function, cfg);
        while let Some(block) = work.pop()? {
            let mut sets = Self::before_terminator(block, function, &at_start);
            visit(block, &mut sets);
            if sets != at_start[block.index()] {
                at_start[block.index()] = sets;
                cfg.predecessors(block)
                    .iter()
                    .for_each(|&from| work.push(from));
            }
        }
        Ok(at_start)
    }
}
