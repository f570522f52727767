//! The passes, one to a file.

mod addresses;
mod bit_tests;
mod branches;
mod compaction;
mod compares;
mod constants;
mod copies;
mod dead_code;
mod dead_stores;
mod extensions;
mod fuse_atomics;
mod immediate_stores;
mod masks;
mod superword;
mod threading;
mod wide_copies;
mod wide_loads;
mod wide_stores;

use bpfhone_program::Function;

use crate::context::Context;

/// A named rewrite.
#[derive(Debug)]
pub struct Pass {
    /// The name by which users select it.
    pub name: &'static str,
    /// What it does, in one line.
    pub summary: &'static str,
    /// Whether it runs only on request.
    pub opt_in: bool,
    pub(crate) run: Run,
}

type Run = fn(&mut Function, &mut Context);

impl Pass {
    const fn new(name: &'static str, run: Run, summary: &'static str) -> Self {
        Self {
            name,
            summary,
            opt_in: false,
            run,
        }
    }

    const fn on_request(self) -> Self {
        Self {
            opt_in: true,
            ..self
        }
    }

    /// The pass with this name.
    pub fn named(name: &str) -> Option<&'static Self> {
        PASSES.iter().find(|pass| pass.name == name)
    }
}

/// Every pass, in the order of one round.
pub static PASSES: &[Pass] = &[
    Pass::new(
        "branches",
        branches::run,
        "folds tests whose outcome is known, and removes jumps to jumps and unreachable code",
    ),
    Pass::new(
        "constants",
        constants::run,
        "turns known values into immediates, and computes what is constant",
    ),
    Pass::new(
        "extensions",
        extensions::run,
        "removes masks and extensions that cannot change their value",
    ),
    Pass::new(
        "wide-loads",
        wide_loads::run,
        "loads a value whole where it was put together from bytes",
    ),
    Pass::new(
        "wide-stores",
        wide_stores::run,
        "stores a value whole where it was stored in pieces",
    ),
    Pass::new(
        "wide-copies",
        wide_copies::run,
        "copies memory in wider pieces",
    ),
    Pass::new(
        "compares",
        compares::run,
        "compares 32 bits instead of extending them first",
    ),
    Pass::new(
        "bit-tests",
        bit_tests::run,
        "tests bits in the jump instead of masking them first",
    ),
    Pass::new(
        "masks",
        masks::run,
        "merges masks, shifts and additions of constants",
    ),
    Pass::new(
        "compaction",
        compaction::run,
        "uses 32-bit and sign-extending instructions instead of pairs of shifts",
    ),
    Pass::new(
        "addresses",
        addresses::run,
        "reaches the stack through r10 instead of a copy of it",
    ),
    Pass::new(
        "immediate-stores",
        immediate_stores::run,
        "stores constants without a register",
    ),
    Pass::new(
        "superword",
        superword::run,
        "merges neighbouring stores of constants",
    ),
    Pass::new(
        "threading",
        threading::run,
        "leads a jump past a test whose outcome is known on its way",
    ),
    Pass::new(
        "fuse-atomics",
        fuse_atomics::run,
        "turns a load, an update and a store of a map's value into one atomic",
    )
    .on_request(),
    Pass::new(
        "dead-stores",
        dead_stores::run,
        "removes stores to stack bytes that nothing reads",
    ),
    Pass::new(
        "dead-code",
        dead_code::run,
        "removes instructions whose result nothing reads",
    ),
    Pass::new(
        "copies",
        copies::run,
        "removes copies by giving both ends one register",
    ),
];
