//! The reference interpreter. It needs no privileges, and gives the same result on every run.
//!
//! A [`Processor`] runs instructions, and leaves memory and helpers to a [`Host`].
//!
//! This crate is internal to bpfhone: its API may change in any release.

#![forbid(unsafe_code)]

mod processor;

pub use processor::{CLOBBERED, Code, Fault, Host, MAX_DEPTH, Processor, Reply};
