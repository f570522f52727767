//! Assembly text, in LLVM's BPF syntax.
//!
//! ```
//! use bpfhone_program::Module;
//!
//! let module: Module = "
//!     r0 = 1
//!     if r1 == 0 goto done  ; labels may have any name
//!     r0 = 2
//! done:
//!     exit"
//!     .parse()?;
//! assert_eq!(module.slots(), 4);
//! assert!(module.to_string().contains("if r1 == 0 goto L2"));
//! # Ok::<(), bpfhone_program::ParseError>(())
//! ```
//!
//! | Directive | Meaning |
//! |---|---|
//! | `.map`, `.object_map`, `.data`, `.setting`, `.symbol NAME [align N]` | a symbol of that kind; an undeclared one is a `.symbol`. `N` is 8 for a `.map` and otherwise 1, unless given |
//! | `.kfunc NAME [ARGCOUNT]` | an undefined function; an undeclared callee is one too |
//! | `.big_endian`, `.arena` | properties of the module |
//! | `.program`, `.static NAME` | starts a function; code before any is in `.program main` |
//! | `.global NAME [scalar\|context\|pointer ...]` | the same; with no list, its parameters are unknown |
//!
//! A trailing `@core` gives an instruction a CO-RE record. A program's section is named after it.

mod cursor;
mod error;
mod parse_module;
mod parse_op;
mod print_module;
mod print_op;
mod spelling;
mod statement;

pub use error::{ParseError, ParseErrorKind};
pub use statement::Statement;
