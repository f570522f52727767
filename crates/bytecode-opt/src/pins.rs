//! Finds the instructions whose exact form matters to a loader or to the verifier.

use bpfhone_analysis::{
    FunctionFacts, Helper, Kinds, ModuleFacts, StackBytes, StackRange, TooComplex, Worklist,
    terminator_uses,
};
use bpfhone_program::{
    AluOp, Block, BlockId, Callee, Feature, Function, Insn, Op, Operand, Reg, RegSet, Size,
    SymbolKind, Terminator, Width,
};

/// `bpf_get_smp_processor_id`, the one helper that the kernel calls without clobbering.
const FAST_HELPER: i32 = 8;

/// Sets `pinned` on all of them.
pub(crate) fn pin(
    function: &mut Function,
    facts: &FunctionFacts,
    module: &ModuleFacts,
) -> Result<(), TooComplex> {
    for &id in facts.cfg().order() {
        pin_around_calls(&mut function[id]);
        pin_test_of_setting(&mut function[id], id, facts, module);
    }
    pin_unchecked_keys(function, facts);
    if !module.target().has(Feature::NarrowSpills) {
        pin_links_to_spills(function, facts)?;
    }
    Ok(())
}

fn pin_around_calls(block: &mut Block) {
    for at in 0..block.insns.len() {
        let (before, rest) = block.insns.split_at_mut(at);
        match rest[0].op {
            // Cilium's loader drops a tail call's target unless it finds these side by side.
            Op::Call(Callee::Helper(Helper::TAIL_CALL)) => {
                if let [.., map, slot] = before
                    && matches!(map.op, Op::LoadAddress { dst: Reg::R2, .. })
                    && matches!(
                        slot.op,
                        Op::Alu {
                            op: AluOp::Mov,
                            dst: Reg::R3,
                            ..
                        }
                    )
                {
                    (map.pinned, slot.pinned) = (true, true);
                }
            }
            // The kernel deletes matching spills and fills around a call that keeps registers.
            Op::Call(Callee::Helper(FAST_HELPER) | Callee::Extern(_)) => {
                let pairs = before.iter_mut().rev().zip(&mut rest[1..]);
                for (spill, fill) in pairs.take_while(|(spill, fill)| restores(spill.op, fill.op)) {
                    (spill.pinned, fill.pinned) = (true, true);
                }
            }
            _ => {}
        }
    }
}

fn restores(spill: Op, fill: Op) -> bool {
    let Op::Load { dst, mem, .. } = fill else {
        return false;
    };
    let src = Operand::Reg(dst);
    spill == Op::Store { mem, src }
        && (mem.base, mem.size) == (Reg::FP, Size::U64)
        && RegSet::CALL_CLOBBERED.contains(dst)
}

/// Cilium's loader prunes code by following a branch's operands back to the load of a setting.
fn pin_test_of_setting(
    block: &mut Block,
    id: BlockId,
    facts: &FunctionFacts,
    module: &ModuleFacts,
) {
    if !facts
        .compared(id)
        .iter()
        .any(|value| value.as_constant().is_some())
    {
        return;
    }
    let mut wanted = terminator_uses(&block.terminator);
    let mut chain = Vec::new();
    for (at, facts) in facts.insns(id).iter().enumerate().rev() {
        if (wanted & facts.effect.defs).is_empty() {
            continue;
        }
        let op = block.insns[at].op;
        let loads_setting = matches!(op, Op::Load { .. })
            && (facts.dst.origin)
                .is_some_and(|symbol| module.symbol_kind(symbol) == SymbolKind::Setting);
        wanted = wanted - facts.effect.defs;
        if loads_setting || !matches!(op, Op::Load { .. } | Op::Call(_)) {
            wanted |= facts.effect.uses;
            chain.push(at);
        }
        block.pinned |= loads_setting;
    }
    if block.pinned {
        chain
            .into_iter()
            .for_each(|at| block.insns[at].pinned = true);
    }
}

/// From 6.14 on, an array lookup needs no null check if its key is a constant that was stored in
/// one piece of its own size.
fn pin_unchecked_keys(function: &mut Function, facts: &FunctionFacts) {
    let mut keys = StackBytes::default();
    for &id in facts.cfg().order() {
        let block = &function[id];
        let is_call = |insn: &Insn| matches!(insn.op, Op::Call(_));
        let last_call = block.insns.iter().rposition(is_call);
        let tested = facts.compared(id)[0];
        let tests_lookup = matches!(block.terminator, Terminator::Branch { .. })
            && tested.kinds.contains(Kinds::NUMBER)
            && !tested.pointee().is_empty();
        for (at, insn) in block.insns.iter().enumerate() {
            let is_checked = tests_lookup && last_call == Some(at);
            if insn.op == Op::Call(Callee::Helper(Helper::MAP_LOOKUP)) && !is_checked {
                let key = StackRange::at(&facts.insns(id)[at].src, 0, 4);
                keys.insert(key.unwrap_or_default());
            }
        }
    }
    for &id in facts.cfg().order() {
        for (insn, facts) in function[id].insns.iter_mut().zip(facts.insns(id)) {
            let range = facts.effect.stack_kills;
            insn.pinned |= matches!(insn.op, Op::Store { mem, .. } if mem.size == Size::U32)
                && range.starts_slot()
                && keys.intersects(range);
        }
    }
}

/// Before 6.9, a compare teaches the verifier about a spilled copy of its operand only if a move
/// had given that value an identity, even a move that serves another purpose.
fn pin_links_to_spills(function: &mut Function, facts: &FunctionFacts) -> Result<(), TooComplex> {
    let mut will_spill = vec![RegSet::EMPTY; function.blocks.len()];
    let mut moves = Vec::new();
    let mut work = Worklist::backward(function, facts.cfg());
    while let Some(id) = work.pop()? {
        let block = &function[id];
        let successors = block.terminator.successors();
        let mut regs = successors.fold(RegSet::EMPTY, |all, next| all | will_spill[next.index()]);
        for (at, facts) in facts.insns(id).iter().enumerate().rev() {
            let is_variable =
                facts.src.kinds.contains(Kinds::NUMBER) && facts.src.number.as_constant().is_none();
            let touches_spilled = !(regs & (facts.effect.defs | facts.effect.uses)).is_empty();
            regs = regs - facts.effect.defs;
            match block.insns[at].op {
                Op::Store {
                    src: Operand::Reg(src),
                    ..
                } if is_variable
                    && facts.store_is_observed
                    && facts.effect.stack_writes.starts_slot() =>
                {
                    regs |= RegSet::of(src);
                }
                Op::Alu {
                    op: AluOp::Mov,
                    width,
                    src: Operand::Reg(_),
                    dst,
                } if is_variable
                    && touches_spilled
                    && (width == Width::W64 || facts.effect.uses != RegSet::of(dst)) =>
                {
                    moves.push((id, at));
                }
                _ => {}
            }
        }
        if std::mem::replace(&mut will_spill[id.index()], regs) != regs {
            (facts.cfg().predecessors(id).iter()).for_each(|&from| work.push(from));
        }
    }
    for (id, at) in moves {
        function[id].insns[at].pinned = true;
    }
    Ok(())
}
