//! Runs the analyses of one function, and holds their results.

use bpfhone_program::{BlockId, Function, Op, Operand, Reg, RegSet, Terminator};

use crate::liveness::Liveness;
use crate::snapshot::Snapshot;
use crate::{Cfg, Effect, Live, ModuleFacts, Scalar, State, TooComplex, Value, Worklist};

/// How often the state at the head of a cycle may grow before its numbers are given up.
const JOINS_BEFORE_WIDENING: u8 = 2;

/// What is known around one instruction.
#[derive(Clone, Copy, Debug)]
pub struct InsnFacts {
    /// Beforehand: the pointer that it accesses memory through, or else its destination register.
    pub dst: Value,
    /// Beforehand: its source operand. For a load, the value that it gives.
    pub src: Value,
    /// What it touches.
    pub effect: Effect,
    /// The registers that may be read after it.
    pub live_after: RegSet,
    /// The registers whose bounds the verifier may need after it.
    pub observed_after: RegSet,
    /// Whether the verifier may need to remember what it writes to the frame.
    pub store_is_observed: bool,
}

/// What is known throughout one function. Unreachable blocks have no facts.
#[derive(Clone, Debug)]
pub struct FunctionFacts {
    cfg: Cfg,
    at_start: Vec<Option<Snapshot>>,
    insns: Vec<InsnFacts>,
    /// Where each block's facts start in `insns`, and then their end.
    starts: Vec<u32>,
    compared: Vec<[Value; 2]>,
    outcomes: Vec<Option<bool>>,
    overwritten: Vec<RegSet>,
    liveness: Vec<Liveness>,
}

impl InsnFacts {
    const UNKNOWN: Self = Self {
        dst: Value::any(crate::Kinds::all()),
        src: Value::any(crate::Kinds::all()),
        effect: Effect::NONE,
        live_after: RegSet::WRITABLE,
        observed_after: RegSet::WRITABLE,
        store_is_observed: true,
    };

    /// Whether the verifier may need the bounds of what the instruction computes.
    pub fn result_is_observed(&self) -> bool {
        !(self.observed_after & self.effect.defs).is_empty()
    }
}

/// The register and the operand that [`InsnFacts`] describes.
fn operands(op: &Op) -> (Reg, Operand) {
    match *op {
        Op::Alu { dst, src, .. } => (dst, src),
        Op::SignExtend { dst, src, .. } | Op::AddressSpaceCast { dst, src, .. } => {
            (dst, Operand::Reg(src))
        }
        Op::Neg { dst, .. }
        | Op::Swap { dst, .. }
        | Op::LoadImm64 { dst, .. }
        | Op::LoadAddress { dst, .. } => (dst, Operand::Reg(dst)),
        Op::Load { mem, dst, .. } => (mem.base, Operand::Reg(dst)),
        Op::Store { mem, src } => (mem.base, src),
        Op::Atomic { mem, reg, .. } => (mem.base, Operand::Reg(reg)),
        Op::PacketLoad { .. } | Op::Call(_) => (Reg::R1, Operand::Reg(Reg::R2)),
    }
}

impl FunctionFacts {
    /// Analyses `function`, which starts in the state `entry`.
    ///
    /// # Errors
    /// If that would take time out of proportion to its size.
    pub fn new(
        function: &Function,
        entry: State,
        module: &ModuleFacts,
    ) -> Result<Self, TooComplex> {
        Self::in_buffer(Vec::new(), function, entry, module)
    }

    /// Like [`Self::new`], in the memory of these facts. For a large function, fresh pages would
    /// cost as much as the analysis.
    pub(crate) fn renew(
        mut self,
        function: &Function,
        entry: State,
        module: &ModuleFacts,
    ) -> Result<Self, TooComplex> {
        let buffer = std::mem::take(&mut self.insns);
        drop(self);
        Self::in_buffer(buffer, function, entry, module)
    }

    fn in_buffer(
        mut insns: Vec<InsnFacts>,
        function: &Function,
        entry: State,
        module: &ModuleFacts,
    ) -> Result<Self, TooComplex> {
        let count = function.blocks.len();
        let ends = function.blocks.iter().scan(0, |end, block| {
            *end += block.insns.len() as u32;
            Some(*end)
        });
        let starts: Vec<u32> = std::iter::once(0).chain(ends).collect();
        insns.resize(starts[count] as usize, InsnFacts::UNKNOWN);
        let mut facts = Self {
            cfg: Cfg::new(function),
            at_start: vec![None; count],
            insns,
            starts,
            compared: vec![[InsnFacts::UNKNOWN.dst; 2]; count],
            outcomes: vec![None; count],
            overwritten: vec![RegSet::EMPTY; count],
            liveness: Vec::new(),
        };
        if count > 0 {
            facts.at_start[0] = Some(Snapshot::new(entry, None));
        }
        facts.solve_values(function, module)?;

        let Self {
            cfg, insns, starts, ..
        } = &mut facts;
        facts.liveness = Liveness::solve(function, cfg, |block, sets| {
            let of_block =
                &mut insns[starts[block.index()] as usize..starts[block.index() + 1] as usize];
            for (insn, facts) in function[block].insns.iter().zip(of_block).rev() {
                facts.live_after = sets.live.regs;
                facts.observed_after = sets.observed.regs;
                facts.store_is_observed = sets.observed.stack.intersects(facts.effect.stack_writes);
                sets.step_back(&insn.op, &facts.effect);
            }
        })?;
        Ok(facts)
    }

    /// Runs to a fixed point. The last visit to a block leaves its final facts.
    fn solve_values(
        &mut self,
        function: &Function,
        module: &ModuleFacts,
    ) -> Result<(), TooComplex> {
        let mut growths = vec![0_u8; function.blocks.len()];
        let mut work = Worklist::forward(function, &self.cfg);
        while let Some(block) = work.pop()? {
            let Some(start) = self.at_start[block.index()].take() else {
                continue;
            };
            let mut state = start.restore();
            let of_block = &mut self.insns[self.starts[block.index()] as usize..];
            for (insn, facts) in function[block].insns.iter().zip(of_block) {
                let (dst, src) = operands(&insn.op);
                (facts.dst, facts.src) = (state[dst], state.source(insn, src));
                facts.effect = state.step(insn, module);
                if let Op::Load { dst, .. } = insn.op {
                    facts.src = state[dst];
                }
            }
            let terminator = &function[block].terminator;
            if let Terminator::Branch { compare, .. } = terminator {
                self.compared[block.index()] = [state[compare.lhs], state.operand(compare.rhs)];
                self.outcomes[block.index()] = state.decide(compare);
                self.overwritten[block.index()] = state.overwritten_by(compare);
            } else if *terminator == Terminator::Exit && !state.sums(RegSet::of(Reg::R0)).is_empty()
            {
                self.overwritten[block.index()] = state.links.partners(Reg::R0);
            }

            let mut start = Some(start);
            for (next, state) in state.along_edges(terminator, module.target()) {
                let (known, similar) = match next == block {
                    true => (&mut start, None),
                    false => (&mut self.at_start[next.index()], start.as_ref()),
                };
                let changed = match known {
                    Some(known) => {
                        let growth = &mut growths[next.index()];
                        let closes_cycle = self.cfg.rank(next) <= self.cfg.rank(block);
                        let widen = closes_cycle && *growth >= JOINS_BEFORE_WIDENING;
                        let numbers = if widen { Scalar::widen } else { Scalar::join };
                        let changed = known.merge(&state, similar, numbers);
                        *growth = growth.saturating_add(u8::from(changed && closes_cycle));
                        changed
                    }
                    unknown => {
                        *unknown = Some(Snapshot::new(state, similar));
                        true
                    }
                };
                if changed {
                    work.push(next);
                }
            }
            self.at_start[block.index()] = start;
        }
        Ok(())
    }

    /// The function's control-flow graph.
    pub fn cfg(&self) -> &Cfg {
        &self.cfg
    }

    /// The facts of each instruction of a reachable block.
    pub fn insns(&self, block: BlockId) -> &[InsnFacts] {
        &self.insns[self.starts[block.index()] as usize..self.starts[block.index() + 1] as usize]
    }

    /// The state at the start of `block`, if it is reachable. [`State::step`] goes on from there.
    pub fn state_before(&self, block: BlockId) -> Option<State> {
        self.at_start[block.index()].as_ref().map(Snapshot::restore)
    }

    /// The state after the last instruction of `block`, if it is reachable.
    pub fn state_after(
        &self,
        block: BlockId,
        function: &Function,
        module: &ModuleFacts,
    ) -> Option<State> {
        let mut state = self.state_before(block)?;
        for insn in &function[block].insns {
            state.step(insn, module);
        }
        Some(state)
    }

    /// The operands of the branch that ends `block`.
    pub fn compared(&self, block: BlockId) -> &[Value; 2] {
        &self.compared[block.index()]
    }

    /// The outcome of the branch that ends `block`, if it is always the same.
    pub fn outcome(&self, block: BlockId) -> Option<bool> {
        self.outcomes[block.index()]
    }

    /// [`State::overwritten_by`] the branch that ends `block`, or by a caller's test of the result.
    pub fn overwritten(&self, block: BlockId) -> RegSet {
        self.overwritten[block.index()]
    }

    /// What may be read from the start of `block` on.
    pub fn live_before(&self, block: BlockId) -> &Live {
        &self.liveness[block.index()].live
    }

    /// What may be read after `block`'s terminator.
    pub fn live_after(&self, block: BlockId, function: &Function) -> Live {
        Liveness::after(block, function, &self.liveness).live
    }

    /// What may be read after `block`'s last instruction, by its terminator or later.
    pub fn live_before_terminator(&self, block: BlockId, function: &Function) -> Live {
        Liveness::before_terminator(block, function, &self.liveness).live
    }

    /// What the verifier may need the bounds of, after `block`'s terminator.
    pub fn observed_after(&self, block: BlockId, function: &Function) -> Live {
        Liveness::after(block, function, &self.liveness).observed
    }
}
