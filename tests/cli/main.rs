//! The `bpfhone` command, end to end.
//!
//! A regression needs a faulty pass, which the binary lacks: `src/fault_tests.rs` tests that.

#![cfg(target_os = "linux")]

mod bad_input;
mod listings;
mod objects;
mod optimize;
mod output;
mod passes;
mod sandbox;
mod terminal;
mod verify;
