//! Where the order in which the verifier explores paths matters.
//!
//! At a branch it goes on with the next instruction, and puts the jump aside for later. It gives up
//! once 8,192 are waiting, so on a long path the way round that a branch is written counts.

use bpfhone_program::{Callee, Function, Module, Op, Terminator};

use crate::Cfg;

/// The most branches that a path may have for any order to be safe: the limit before 5.2.
const FEW_BRANCHES: usize = 1024;

/// The callee of each call, and whether the call may be in a loop.
fn calls(function: &Function) -> Vec<(usize, bool)> {
    let cfg = std::cell::LazyCell::new(|| Cfg::new(function));
    let mut calls = Vec::new();
    for block in function.block_ids() {
        for insn in &function[block].insns {
            if let Op::Call(Callee::Function(callee)) = insn.op {
                calls.push((callee.index(), cfg.may_repeat(block)));
            }
        }
    }
    calls
}

/// For each function, whether it may be on a long path, its own loops aside. `callers_first` has
/// every function, each before those that it calls.
pub(crate) fn long_paths(module: &Module, callers_first: &[usize]) -> Vec<bool> {
    let functions = &module.functions;
    let calls: Vec<_> = functions.iter().map(calls).collect();
    let mut branches = vec![0_usize; functions.len()];
    for &index in callers_first.iter().rev() {
        let terminators = functions[index].blocks.iter().map(|block| block.terminator);
        let own = terminators.filter(|end| matches!(end, Terminator::Branch { .. }));
        branches[index] = (calls[index].iter()).fold(own.count(), |sum, call| {
            sum.saturating_add(branches[call.0])
        });
    }
    let mut is_long: Vec<bool> = branches.iter().map(|&count| count > FEW_BRANCHES).collect();
    for &index in callers_first {
        for &(callee, is_in_loop) in &calls[index] {
            is_long[callee] |= is_long[index] || is_in_loop;
        }
    }
    is_long
}
