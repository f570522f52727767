//! The passes, by name.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::str::FromStr;

use bpfhone_bytecode_opt as opt;
use serde::{Serialize, Serializer};

use crate::Error;

/// One kind of rewrite. It parses from its name, and prints, serializes and compares as that.
///
/// Which passes exist may change from release to release.
///
/// ```
/// use bpfhone::Pass;
///
/// let pass: Pass = "fuse-atomics".parse()?;
/// assert!(pass.is_opt_in());
/// assert!(Pass::all().any(|known| known == pass));
/// # Ok::<(), bpfhone::Error>(())
/// ```
#[derive(Clone, Copy)]
pub struct Pass(pub(crate) &'static opt::Pass);

impl Pass {
    /// Every pass, in the order in which they run.
    pub fn all() -> impl Iterator<Item = Self> {
        opt::PASSES.iter().map(Self)
    }

    pub(crate) fn named(name: &str) -> Option<Self> {
        opt::Pass::named(name).map(Self)
    }

    /// The name by which it is selected.
    pub fn name(self) -> &'static str {
        self.0.name
    }

    /// What it does, in one line.
    pub fn summary(self) -> &'static str {
        self.0.summary
    }

    /// Whether it runs only on request.
    pub fn is_opt_in(self) -> bool {
        self.0.opt_in
    }
}

impl PartialEq for Pass {
    fn eq(&self, other: &Self) -> bool {
        self.name() == other.name()
    }
}

impl Eq for Pass {}

impl PartialEq<&str> for Pass {
    fn eq(&self, name: &&str) -> bool {
        self.name() == *name
    }
}

impl Hash for Pass {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.name().hash(state);
    }
}

impl FromStr for Pass {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self, Error> {
        Self::named(name)
            .ok_or_else(|| Error::unknown_name("pass", name, Self::all().map(Self::name)))
    }
}

impl fmt::Display for Pass {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl fmt::Debug for Pass {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Pass").field(&self.name()).finish()
    }
}

impl Serialize for Pass {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.name())
    }
}
