//! Proves the transfer functions of the range, bit and alignment analysis.
//!
//! Their source files are compiled here, which gives the proofs their private stages. A function
//! that is added there and not proved here is dead code, which fails the lints.

#[path = "../../../analysis/src/alignment.rs"]
mod alignment;
#[path = "../../../analysis/src/scalar.rs"]
mod scalar;
#[path = "../../../analysis/src/word.rs"]
mod word;

mod alignments;
mod claims;
mod products;
mod scalars;
mod symbolic;
mod wrong;

use scalar::Scalar;
