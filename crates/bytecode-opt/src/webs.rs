//! Webs: the writes and reads of a register that reach one another, and so must be renamed as one.

use bpfhone_analysis::{FunctionFacts, InsnFacts, Kinds, terminator_uses};
use bpfhone_program::{AluOp, AtomicOp, BlockId, Function, Insn, Op, Operand, Reg, RegSet, Size};
use bpfhone_program::{Terminator, Width};
use petgraph::unionfind::UnionFind;

/// A value in a register: at the start of a block, or as an instruction writes it.
type Node = u32;

/// The node that each register holds. The frame pointer, and what is dead, hold [`FRAME`].
type Holders = [Node; Reg::COUNT];

const FRAME: Node = 0;

/// How many neighbours the search for free registers may look at, for each one that there is.
const LOOKS_PER_NEIGHBOUR: usize = 16;

/// The source of an instruction that leaves the same value in both its registers.
pub(crate) fn copied_register(insn: &Insn, facts: &InsnFacts) -> Option<Reg> {
    let Op::Alu {
        op: AluOp::Mov,
        width,
        src: Operand::Reg(src),
        ..
    } = insn.op
    else {
        return None;
    };
    let is_whole = width == Width::W64 || facts.src.as_number().is_some_and(|n| n.fits(Size::U32));
    (is_whole && src != Reg::FP && !insn.pinned && insn.core.is_none()).then_some(src)
}

/// Whether an instruction's registers cannot change.
fn is_rigid(insn: &Insn) -> bool {
    let implies_registers = matches!(
        insn.op,
        Op::Call(_)
            | Op::PacketLoad { .. }
            | Op::Atomic {
                op: AtomicOp::CompareExchange,
                ..
            }
    );
    insn.pinned || implies_registers
}

/// Whether one field of the instruction names both an operand and the result.
fn updates_in_place(op: Op) -> bool {
    match op {
        Op::Alu { op, .. } => op != AluOp::Mov,
        Op::Atomic { op, .. } => matches!(op, AtomicOp::Fetch(_) | AtomicOp::Exchange),
        _ => matches!(op, Op::Neg { .. } | Op::Swap { .. }),
    }
}

/// Steps past an instruction. Nodes are numbered in order, so a second walk finds the same ones.
fn define(
    holders: &mut Holders,
    insn: &Insn,
    facts: &InsnFacts,
    mut fresh: impl FnMut(Reg) -> Node,
) {
    if !updates_in_place(insn.op) {
        for reg in facts.effect.defs.iter() {
            holders[reg.index()] = fresh(reg);
        }
    }
}

/// The webs of a function, each with its register.
pub(crate) struct Webs {
    sets: UnionFind<Node>,
    /// What follows is by node until the webs are whole, and from then on by representative.
    registers: Vec<Reg>,
    /// The registers that each may not move to.
    barred: Vec<RegSet>,
    /// The webs that hold another value at the same time.
    neighbours: Vec<Vec<Node>>,
    at_start: Vec<Holders>,
    first_written: Node,
    /// The source and the destination of each copy.
    copies: Vec<[Node; 2]>,
    budget: usize,
}

impl Webs {
    pub fn new(function: &Function, facts: &FunctionFacts) -> Self {
        let mut webs = Self {
            sets: UnionFind::new_empty(),
            registers: Vec::new(),
            barred: Vec::new(),
            neighbours: Vec::new(),
            at_start: vec![[FRAME; Reg::COUNT]; function.blocks.len()],
            first_written: 0,
            copies: Vec::new(),
            budget: 0,
        };
        webs.add_node(Reg::FP);
        for &block in facts.cfg().order() {
            for reg in (facts.live_before(block).regs & RegSet::WRITABLE).iter() {
                webs.at_start[block.index()][reg.index()] = webs.add_node(reg);
            }
        }
        webs.fix(
            &webs.at_start[BlockId::ENTRY.index()].clone(),
            RegSet::WRITABLE,
        );
        webs.first_written = webs.registers.len() as Node;
        let mut conflicts = Vec::new();
        for &block in facts.cfg().order() {
            webs.add_block(function, facts, block, &mut conflicts);
        }
        webs.gather(&conflicts);
        webs
    }

    fn add_node(&mut self, reg: Reg) -> Node {
        self.registers.push(reg);
        self.barred.push(RegSet::EMPTY);
        self.sets.new_set()
    }

    fn bar(&mut self, holders: &Holders, regs: RegSet, from: RegSet) {
        for reg in regs.iter() {
            self.barred[holders[reg.index()] as usize] |= from;
        }
    }

    fn fix(&mut self, holders: &Holders, regs: RegSet) {
        self.bar(holders, regs, RegSet::WRITABLE);
    }

    fn add_block(
        &mut self,
        function: &Function,
        facts: &FunctionFacts,
        id: BlockId,
        conflicts: &mut Vec<[Node; 2]>,
    ) {
        let block = &function[id];
        let mut holders = self.at_start[id.index()];
        for (insn, facts) in block.insns.iter().zip(facts.insns(id)) {
            let (before, effect) = (holders, &facts.effect);
            define(&mut holders, insn, facts, |reg| self.add_node(reg));
            let survivors = (facts.live_after & RegSet::WRITABLE) - effect.defs;
            if is_rigid(insn) {
                self.fix(&before, effect.uses);
                self.fix(&holders, effect.defs);
                self.bar(&holders, survivors, effect.defs);
                continue;
            }
            let Some(written) = effect.defs.iter().next().map(|reg| holders[reg.index()]) else {
                continue;
            };
            let source = copied_register(insn, facts);
            self.copies
                .extend(source.map(|reg| [before[reg.index()], written]));
            let others = survivors.iter().filter(|&reg| Some(reg) != source);
            conflicts.extend(others.map(|reg| [written, holders[reg.index()]]));
            // The kernel expands these loads into sequences, some of which it has got wrong where
            // the result overwrites the pointer.
            if let Op::Load { dst, mem, .. } = insn.op
                && dst != mem.base
                && facts.dst.kinds.intersects(Kinds::CONTEXT | Kinds::OTHER)
            {
                conflicts.push([written, before[mem.base.index()]]);
            }
        }
        // Where a packet pointer proves to be past the end, the verifier forgets what it may
        // access. A copy of it still knows.
        if (facts.compared(id).iter()).all(|value| value.kinds.contains(Kinds::PACKET))
            && let Terminator::Branch { .. } = block.terminator
        {
            let survivors = facts.live_after(id, function).regs & RegSet::WRITABLE;
            for operand in terminator_uses(&block.terminator).iter() {
                let pair = |other: Reg| [operand, other].map(|reg| holders[reg.index()]);
                conflicts.extend(survivors.iter().map(pair));
            }
        }
        if block.pinned || block.terminator == Terminator::Exit {
            self.fix(&holders, terminator_uses(&block.terminator));
        }
        for next in block.terminator.successors() {
            for (mine, theirs) in holders.into_iter().zip(self.at_start[next.index()]) {
                if theirs != FRAME {
                    self.sets.union(mine, theirs);
                }
            }
        }
    }

    /// Moves what is known of each node to its web. Only a web that a copy touches can move, so
    /// only those need their neighbours.
    fn gather(&mut self, conflicts: &[[Node; 2]]) {
        let count = self.registers.len();
        for node in 0..count {
            let (web, barred) = (self.web(node as Node), self.barred[node]);
            self.barred[web] |= barred;
        }
        let mut may_move = vec![false; count];
        for node in self.copies.concat() {
            may_move[self.web(node)] = true;
        }
        self.neighbours = vec![Vec::new(); count];
        for &[a, b] in conflicts {
            for (node, other) in [(a, b), (b, a)] {
                let web = self.web(node);
                if may_move[web] && self.barred[web] != RegSet::WRITABLE {
                    self.neighbours[web].push(other);
                }
            }
        }
        self.budget = (count + conflicts.len()) * LOOKS_PER_NEIGHBOUR;
    }

    fn web(&mut self, node: Node) -> usize {
        self.sets.find_mut(node) as usize
    }

    fn can_move(&mut self, web: usize, to: Reg) -> bool {
        if self.barred[web].contains(to) {
            return false;
        }
        for index in 0..self.neighbours[web].len() {
            let neighbour = self.web(self.neighbours[web][index]);
            self.budget = self.budget.saturating_sub(1);
            if self.budget == 0 || (neighbour != web && self.registers[neighbour] == to) {
                return false;
            }
        }
        true
    }

    /// Gives both ends of each copy the register of either, where that one is free.
    pub fn coalesce(&mut self) {
        for copy in std::mem::take(&mut self.copies) {
            let mut ends = copy.map(|node| self.web(node));
            ends.sort_by_key(|&web| self.neighbours[web].len());
            let [small, large] = ends;
            let (first, second) = (self.registers[large], self.registers[small]);
            let shared = if first == second || self.can_move(small, first) {
                first
            } else if self.can_move(large, second) {
                second
            } else {
                continue;
            };
            if self.sets.union(small as Node, large as Node) {
                let merged = self.web(small as Node);
                let mut neighbours = std::mem::take(&mut self.neighbours[large]);
                neighbours.append(&mut self.neighbours[small]);
                self.neighbours[merged] = neighbours;
                self.barred[merged] = self.barred[small] | self.barred[large];
                self.registers[merged] = shared;
            }
        }
    }

    /// Puts each web's register into the code that `facts` describe.
    pub fn rename(self, function: &mut Function, facts: &FunctionFacts) {
        let register = |node: Node| self.registers[self.sets.find(node) as usize];
        let mut next = self.first_written;
        for &id in facts.cfg().order() {
            let block = &mut function[id];
            let mut holders = self.at_start[id.index()];
            for (insn, facts) in block.insns.iter_mut().zip(facts.insns(id)) {
                let before = holders;
                define(&mut holders, insn, facts, |_| {
                    next += 1;
                    next - 1
                });
                insn.op.rename(
                    |reg| register(before[reg.index()]),
                    |reg| register(holders[reg.index()]),
                );
            }
            if let Terminator::Branch { compare, .. } = &mut block.terminator {
                compare.lhs = register(holders[compare.lhs.index()]);
                if let Operand::Reg(rhs) = &mut compare.rhs {
                    *rhs = register(holders[rhs.index()]);
                }
            }
        }
    }
}
