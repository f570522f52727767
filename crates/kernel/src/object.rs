//! An object, ready to be loaded.

use crate::{Error, Loader, ProgramType, Settings, Verdict};

/// An entry point of an object.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Program {
    /// The function's name.
    pub name: String,
    /// The section that holds it.
    pub section: String,
    /// What it is loaded as, if the settings or the section name say.
    pub program_type: Option<ProgramType>,
}

/// An object with its load settings applied.
pub struct Object {
    programs: Vec<Program>,
}

impl Object {
    /// Reads an object, and checks the settings against it.
    pub fn open(_bytes: &[u8], _settings: &Settings) -> Result<Self, Error> {
        Err(Error::NeedsLinux)
    }

    /// The loader in use.
    pub fn loader(&self) -> Loader {
        Loader::Builtin
    }

    /// The programs that the settings choose, in the object's order.
    pub fn programs(&self) -> &[Program] {
        &self.programs
    }

    /// Loads one program on its own, with new maps, and unloads it again.
    pub fn verify(&self, _program: &str) -> Result<Verdict, Error> {
        Err(Error::NeedsLinux)
    }
}
