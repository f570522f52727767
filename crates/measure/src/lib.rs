//! Verifier runs before and after optimization.
//!
//! This crate is internal to bpfhone: its API may change in any release.

#![forbid(unsafe_code)]

mod comparison;

pub use bpfhone_kernel::{
    Error, Figures, Loader, ProgramType, Rejection, Settings, Stage, Verdict,
};
pub use comparison::{Comparison, Outcome, ProgramComparison, compare, verify_program};
