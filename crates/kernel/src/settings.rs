//! The choices that an application makes when it loads an object.

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;

use serde::Serialize;

use crate::{Error, ProgramType};

/// The code that turns an object into bpf(2) calls.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Loader {
    /// Our own, on top of aya-obj. It is in every build.
    Builtin,
    /// libbpf, which needs the feature `libbpf`.
    Libbpf,
}

impl FromStr for Loader {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        match text {
            "builtin" => Ok(Self::Builtin),
            "libbpf" => Ok(Self::Libbpf),
            _ => Err(Error::UnknownLoader(text.to_owned())),
        }
    }
}

impl fmt::Display for Loader {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Builtin => "builtin",
            Self::Libbpf => "libbpf",
        })
    }
}

/// How to load an object. The default loads every program as its section name says.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Settings {
    /// The loader. `None` is libbpf if it is built in and can open the object, else our own.
    pub loader: Option<Loader>,
    /// The programs to load, by function name. Empty means all.
    pub programs: Vec<String>,
    /// The type of every program, whatever its section name says.
    pub program_type: Option<ProgramType>,
    /// The types of single programs, by function name. These win over [`Self::program_type`].
    pub program_types: BTreeMap<String, ProgramType>,
    /// Values for `.rodata` variables, by name.
    ///
    /// A number is decimal or `0x` hexadecimal, and may be negative. `true`, `false` and the names
    /// of an enum's values are numbers too. An array takes a list such as `[1, 2, 3]`, an array
    /// of bytes also takes text, and any variable takes its raw bytes as `hex:0a000001`. What a
    /// short value leaves of an array or a struct is zeroed.
    pub rodata: BTreeMap<String, String>,
    /// A file, raw BTF or ELF, to resolve CO-RE relocations against instead of the kernel's BTF.
    pub btf: Option<PathBuf>,
}
