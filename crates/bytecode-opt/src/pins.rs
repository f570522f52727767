//! Finds the instructions whose exact form matters to a loader or to the verifier.

use bpfhone_analysis::{
    Effect, FunctionFacts, Helper, Kinds, ModuleFacts, StackBytes, StackRange, TooComplex,
    Worklist, terminator_uses,
};
use bpfhone_program::{
    AluOp, Block, BlockId, Callee, Feature, Function, FunctionId, Linkage, Op, Operand, Reg,
    RegSet, Size, SymbolKind, Terminator, Width,
};

/// `bpf_get_smp_processor_id`, the one helper that the kernel calls without clobbering.
const FAST_HELPER: i32 = 8;

/// Sets `pinned` on all of them, and returns the facts of the function as it then is.
pub(crate) fn pin(
    id: FunctionId,
    function: &mut Function,
    module: &ModuleFacts,
) -> Result<FunctionFacts, TooComplex> {
    let mut facts = module.analyse(id, function)?;
    for &block in facts.cfg().order() {
        pin_around_calls(&mut function[block]);
        pin_test_of_setting(&mut function[block], block, &facts, module);
    }
    if pin_unchecked_keys(function, &facts) {
        // What a pinned store writes is observed.
        drop(facts);
        facts = module.analyse(id, function)?;
    }
    if !module.target().has(Feature::NarrowSpills) {
        pin_links_to_spills(function, &facts)?;
    }
    Ok(facts)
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

/// From 6.14 on, an array lookup needs no null check if the verifier remembers its key as a
/// constant. Returns whether there is such a key.
fn pin_unchecked_keys(function: &mut Function, facts: &FunctionFacts) -> bool {
    let mut keys = StackBytes::default();
    for &id in facts.cfg().order() {
        let block = &function[id];
        for (at, insn) in block.insns.iter().enumerate() {
            if insn.op == Op::Call(Callee::Helper(Helper::MAP_LOOKUP)) && !tests_result(block, at) {
                keys.insert(StackRange::at(&facts.insns(id)[at].src, 0, 4).unwrap_or_default());
            }
        }
    }
    for &id in facts.cfg().order() {
        for (insn, facts) in function[id].insns.iter_mut().zip(facts.insns(id)) {
            insn.pinned |=
                matches!(insn.op, Op::Store { .. }) && keys.intersects(facts.effect.stack_kills);
        }
    }
    keys != StackBytes::default()
}

/// Whether the branch that ends `block` tests the result of the call at `call`, before any use.
fn tests_result(block: &Block, call: usize) -> bool {
    let mut holders = RegSet::of(Reg::R0);
    for insn in &block.insns[call + 1..] {
        let effect = Effect::of_registers(&insn.op);
        let reads_result = !(holders & effect.uses).is_empty();
        holders = match insn.op {
            Op::Call(_) => return false,
            Op::Alu { op: AluOp::Mov, .. } if reads_result => holders | effect.defs,
            Op::Store { mem, .. } if !holders.contains(mem.base) => holders,
            _ if reads_result => return false,
            _ => holders - effect.defs,
        };
    }
    matches!(block.terminator, Terminator::Branch { compare, .. } if holders.contains(compare.lhs))
}

/// Before 6.9, a compare teaches the verifier about a spilled copy of its operand only if a move
/// had given that value an identity, even a move that serves another purpose. The spill may be in
/// a caller or a callee.
fn pin_links_to_spills(function: &mut Function, facts: &FunctionFacts) -> Result<(), TooComplex> {
    let mut will_spill = vec![RegSet::EMPTY; function.blocks.len()];
    let mut moves = Vec::new();
    let mut work = Worklist::backward(function, facts.cfg());
    while let Some(id) = work.pop()? {
        let block = &function[id];
        let successors = block.terminator.successors();
        let mut regs = successors.fold(RegSet::EMPTY, |all, next| all | will_spill[next.index()]);
        if block.terminator == Terminator::Exit && function.linkage != Linkage::Program {
            regs |= RegSet::of(Reg::R0);
        }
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
                Op::Call(Callee::Function(_)) => regs |= facts.effect.uses,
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
