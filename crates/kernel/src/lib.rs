//! All contact with bpf(2): loading the programs of an object, test runs and map access.
//!
//! Nothing here pins or attaches, so nothing outlives the handles.
//!
//! This crate is internal to bpfhone: its API may change in any release.

mod error;
mod object;
mod program_type;
mod settings;
mod verdict;

pub use error::Error;
pub use object::{Object, Program};
pub use program_type::ProgramType;
pub use settings::{Loader, Settings};
pub use verdict::{Figures, Rejection, Stage, Verdict};
