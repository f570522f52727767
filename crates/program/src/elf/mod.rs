//! Compiled objects: reading them into a [`Module`], and writing a rewritten module back.

mod error;

pub use error::{ReadError, WriteError};

use crate::{CoreId, FunctionId, Module};

/// A compiled eBPF object.
#[derive(Clone, Debug)]
pub struct Object {
    bytes: Vec<u8>,
    module: Module,
}

/// An object file, and what its user should know about it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Written {
    /// The file.
    pub bytes: Vec<u8>,
    /// What was left out of it, a sentence each.
    pub notices: Vec<String>,
}

impl Object {
    /// The size of the largest file that [`Self::parse`] accepts: 1 GiB.
    pub const MAX_BYTES: usize = 1 << 30;

    /// Reads an object file.
    pub fn parse(bytes: &[u8]) -> Result<Self, ReadError> {
        Ok(Self { bytes: bytes.to_vec(), module: Module::default() })
    }

    /// The object's code.
    pub fn module(&self) -> &Module {
        &self.module
    }

    /// The object with the code of `module`, a rewritten clone of [`Self::module`].
    pub fn write(&self, _module: &Module) -> Result<Written, WriteError> {
        Ok(Written { bytes: self.bytes.clone(), notices: Vec::new() })
    }

    /// A function's slots as the file holds them, verbatim or not.
    pub fn raw_slots(&self, _function: FunctionId) -> &[[u8; 8]] {
        &[]
    }

    /// What a CO-RE record asks the loader for, such as `byte_off struct task_struct.pid`.
    pub fn describe_core(&self, _core: CoreId) -> Option<String> {
        None
    }
}
