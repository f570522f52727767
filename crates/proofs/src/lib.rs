//! What instructions mean, as formulas for the solver z3.
//!
//! The proofs themselves are this crate's tests; `docs/safety.md` says what they show. Nothing that
//! users build depends on it.
//!
//! ```
//! use bpfhone_program::{Module, RegSet};
//! use bpfhone_proofs::{Machine, Solver, differs};
//!
//! # if bpfhone_testkit::tool("z3").is_none() { return Ok(()) }
//! let run = |text: &str| {
//!     let module: Module = text.parse().unwrap();
//!     Machine::new(module.endian).run(&module.functions[0])
//! };
//! let (shifts, copy) = (run("r0 <<= 32\n r0 >>= 32\n exit")?, run("w0 = w0\n exit")?);
//! assert!(Solver::new()?.satisfy(differs(&shifts, &copy, RegSet::WRITABLE))?.is_none());
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

#![forbid(unsafe_code)]

mod arithmetic;
mod choices;
mod machine;
mod memory;
mod solver;
mod term;

pub use arithmetic::{compute, holds};
pub use choices::{ALU_OPS, CONDITIONS, SIZES, WIDTHS};
pub use machine::{Machine, Unmodelled, differs};
pub use solver::{Model, Solver, SolverError};
pub use term::Term;
