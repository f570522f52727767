//! Runs each local pass on many small shapes of code, and has z3 prove that whatever comes out does
//! the same as what went in, for all values of the registers and of memory.
//!
//! `--nocapture` shows the counts. `BPFHONE_PROOFS=all` takes every shape of the sampled families
//! too, and more targets.

mod branches;
mod harness;
mod memory;
mod parts;
mod registers;
mod wrong;

use std::collections::BTreeSet;

use bpfhone_bytecode_opt::PASSES;

use crate::harness::Family;

/// The passes that rest on the whole function's control flow or liveness, and have no shapes.
const NOT_LOCAL: [&str; 5] = [
    "branches",
    "threading",
    "dead-stores",
    "dead-code",
    "copies",
];

#[test]
fn every_local_pass_has_a_proof() {
    let families = [registers::FAMILIES, branches::FAMILIES, memory::FAMILIES];
    let proved = (families.into_iter().flatten()).flat_map(|family| family.passes);
    let covered: BTreeSet<&str> = proved.copied().chain(NOT_LOCAL).collect();
    assert_eq!(covered, PASSES.iter().map(|pass| pass.name).collect());
}

#[test]
fn rewrites_of_arithmetic_keep_behaviour() {
    registers::FAMILIES.iter().for_each(Family::prove);
}

#[test]
fn rewrites_of_branches_keep_behaviour() {
    branches::FAMILIES.iter().for_each(Family::prove);
}

#[test]
fn rewrites_of_memory_accesses_keep_behaviour() {
    memory::FAMILIES.iter().for_each(Family::prove);
}
