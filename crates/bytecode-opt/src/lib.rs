//! The bytecode passes and their pipeline.
//!
//! This crate is internal to bpfhone: its API may change in any release.

#![forbid(unsafe_code)]

mod options;
mod passes;
mod pipeline;
mod report;

pub use options::{Goal, Options, PassSet};
pub use passes::{PASSES, Pass};
pub use pipeline::optimize;
pub use report::{FunctionReport, PassEffect, Skipped};
