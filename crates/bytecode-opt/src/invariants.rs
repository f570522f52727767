//! What must hold of a function after any pass. A breach is a fault in that pass.

use bpfhone_analysis::{Effect, FunctionFacts};
use bpfhone_program::{BlockId, Function, Op, Operand, Reg, RegSet};

/// What the function was like before the first pass.
pub(crate) struct Invariants {
    slots: usize,
    arguments: RegSet,
}

impl Invariants {
    pub fn of(function: &Function, facts: &FunctionFacts) -> Self {
        Self {
            slots: function.slots(),
            arguments: facts.live_before(BlockId::ENTRY).regs | RegSet::of(Reg::FP),
        }
    }

    /// Checks what the analysis takes for granted.
    pub fn check_form(&self, function: &Function) -> Result<(), &'static str> {
        let mut targets = (function.blocks.iter()).flat_map(|block| block.terminator.successors());
        if function.blocks.is_empty() || targets.any(|to| to.index() >= function.blocks.len()) {
            return Err("a jump leads out of the function");
        }
        if function.slots() > self.slots {
            return Err("the function grew");
        }
        Ok(())
    }

    /// Checks that nothing is read before it is written. The arguments that callers pass rest on it.
    pub fn check_flow(&self, facts: &FunctionFacts) -> Result<(), &'static str> {
        match (facts.live_before(BlockId::ENTRY).regs - self.arguments).is_empty() {
            true => Ok(()),
            false => Err("a register is read before it is written"),
        }
    }
}

/// Whether every verifier refuses the function for one of its instructions alone. The passes take
/// for granted that it does not.
pub(crate) fn is_ill_formed(function: &Function) -> bool {
    function.insns().any(|insn| {
        let has_bad_immediate = matches!(
            insn.op,
            Op::Alu { op, width, src: Operand::Imm(imm), .. }
                if insn.core.is_none() && !op.accepts_immediate(width, imm)
        );
        has_bad_immediate || Effect::of_registers(&insn.op).defs.contains(Reg::FP)
    })
}
