//! The kernels and machines that the output must load on.

use std::fmt;
use std::str::FromStr;

use bpfhone_program as program;
use serde::{Serialize, Serializer};

use crate::Error;

/// A kernel release, from 4.19 up.
///
/// ```
/// use bpfhone::KernelVersion;
///
/// let kernel: KernelVersion = "6.12.9-amd64".parse()?;
/// assert_eq!(kernel.to_string(), "6.12");
/// assert!("4.14".parse::<KernelVersion>().is_err());
/// # Ok::<(), bpfhone::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct KernelVersion(pub(crate) program::KernelVersion);

impl FromStr for KernelVersion {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        text.parse().map(Self).map_err(Error::invalid_setting)
    }
}

impl fmt::Display for KernelVersion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl Serialize for KernelVersion {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

/// A processor architecture. It parses from the name that `uname -m` prints, among others.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Arch {
    /// `x86-64`
    X86_64,
    /// `arm64`
    Arm64,
    /// `arm`, the 32-bit one
    Arm,
    /// `loongarch`
    LoongArch,
    /// `mips`
    Mips,
    /// `powerpc`
    PowerPc,
    /// `riscv`
    RiscV,
    /// `s390x`
    S390x,
    /// `sparc`
    Sparc,
}

impl Arch {
    /// Each architecture with its name and its other spellings.
    const NAMES: [(Self, &str, &[&str]); 9] = [
        (Self::X86_64, "x86-64", &["x86_64", "amd64"]),
        (Self::Arm64, "arm64", &["aarch64"]),
        (Self::Arm, "arm", &["armv7l"]),
        (Self::LoongArch, "loongarch", &["loongarch64", "loong64"]),
        (Self::Mips, "mips", &["mips64"]),
        (Self::PowerPc, "powerpc", &["ppc64", "ppc64le"]),
        (Self::RiscV, "riscv", &["riscv64"]),
        (Self::S390x, "s390x", &[]),
        (Self::Sparc, "sparc", &["sparc64"]),
    ];

    /// The rules that suit every one of `machines`.
    pub(crate) fn common_rules(machines: impl IntoIterator<Item = Self>) -> program::Arch {
        // PowerPC and s390x allow unaligned access, but their JITs learned new instructions late.
        let is_lenient = |machine| matches!(machine, Self::X86_64 | Self::Arm64);
        if machines.into_iter().all(is_lenient) {
            program::Arch::Unaligned
        } else {
            program::Arch::StrictAlignment
        }
    }
}

impl FromStr for Arch {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let known = Self::NAMES.iter().map(|(_, name, _)| *name);
        Self::NAMES
            .iter()
            .find(|(_, name, aliases)| *name == text || aliases.contains(&text))
            .map(|(arch, ..)| *arch)
            .ok_or_else(|| Error::unknown_name("architecture", text, known))
    }
}
