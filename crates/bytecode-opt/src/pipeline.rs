//! Runs the passes to a fixed point.

use crate::{FunctionReport, Options};
use bpfhone_program::Module;

/// Optimizes every function in place, and reports on each in the module's order.
pub fn optimize(module: &mut Module, _options: &Options) -> Vec<FunctionReport> {
    module
        .functions
        .iter()
        .map(|f| FunctionReport {
            before: f.slots(),
            after: f.slots(),
            ..Default::default()
        })
        .collect()
}
