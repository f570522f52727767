//! Finds the instructions whose exact form matters to a loader or to the verifier.

mod links;
mod sequences;
mod stores;

use bpfhone_analysis::{FunctionFacts, ModuleFacts, TooComplex};
use bpfhone_program::{Feature, Function, FunctionId};

pub(crate) use stores::lookup_keys;

/// Sets `pinned` on all of them, and returns the facts of the function as it then is.
pub(crate) fn pin(
    id: FunctionId,
    function: &mut Function,
    module: &ModuleFacts,
) -> Result<FunctionFacts, TooComplex> {
    let mut facts = module.analyse(id, function)?;
    for &block in facts.cfg().order() {
        sequences::pin_around_calls(&mut function[block]);
        sequences::pin_test_of_setting(&mut function[block], block, &facts, module);
    }
    if stores::pin(function, &facts) {
        // What a pinned store writes is observed.
        facts = module.reanalyse(id, function, facts)?;
    }
    links::pin_cuts(function, &facts)?;
    if !module.target().has(Feature::NarrowSpills) {
        links::pin_moves_before_spills(function, &facts)?;
    }
    Ok(facts)
}
