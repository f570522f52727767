//! Control flow, liveness and abstract values of eBPF functions.
//!
//! Start with [`ModuleFacts::new`], which looks across calls, then ask it for the
//! [`FunctionFacts`] of any function. Every fact about a number is one that the target's verifier
//! derives as well, so code that only restates a fact can go without costing the verifier its proof.
//!
//! This crate is internal to bpfhone: its API may change in any release.

#![forbid(unsafe_code)]

mod alignment;
mod calls;
mod cfg;
mod effect;
mod exploration;
mod facts;
mod frame;
mod helpers;
mod links;
mod liveness;
mod loops;
mod module;
mod scalar;
mod snapshot;
mod state;
mod transfer;
mod value;
mod word;
mod worklist;

pub use cfg::Cfg;
pub use effect::{Effect, terminator_uses};
pub use facts::{FunctionFacts, InsnFacts};
pub use frame::{StackBytes, StackRange};
pub use helpers::{Argument, Helper, Returns};
pub use links::linked_operand;
pub use liveness::Live;
pub use loops::{Dominators, Loop};
pub use module::ModuleFacts;
pub use scalar::{Numbers, Scalar};
pub use state::State;
pub use value::{Kinds, Value};
pub use worklist::{TooComplex, Worklist};
