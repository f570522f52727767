//! Program types, and the section names that spell them.

use std::fmt;
use std::str::FromStr;

use crate::Error;

/// What to load a program as. Parse one from a type's name or a section name.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ProgramType(String);

impl FromStr for ProgramType {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        Ok(Self(text.to_owned()))
    }
}

impl fmt::Display for ProgramType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}
