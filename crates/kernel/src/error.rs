//! Failures that are no verdict on a program.

use std::path::PathBuf;

/// Why the kernel could not be asked about a program at all.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The host has no bpf(2).
    #[error("loading programs needs Linux with bpf(2)")]
    NeedsLinux,
    /// The kernel refuses even a program that does nothing.
    #[error(
        "this process may not load eBPF programs: run it as root, or with CAP_BPF, CAP_PERFMON \
         and CAP_NET_ADMIN"
    )]
    NoPrivileges,
    /// [`Loader::Libbpf`](crate::Loader::Libbpf) was chosen in a build without it.
    #[error("this build has no libbpf: install bpfhone with `--features libbpf`")]
    LibbpfNotBuilt,
    /// The bytes are no eBPF object.
    #[error("not a loadable eBPF object: {0}")]
    Malformed(String),
    /// The object is for machines of the other byte order.
    #[error("the object's byte order is not this machine's, so this kernel cannot load it")]
    ForeignByteOrder,
    /// A setting names a program that the object lacks.
    #[error("no program is named `{name}`; the object has: {}", list(known))]
    UnknownProgram {
        /// The name given.
        name: String,
        /// The object's programs.
        known: Vec<String>,
    },
    /// The text names no program type.
    #[error(
        "`{0}` is not a program type; give a name such as `xdp`, `tc`, `socket` or `kprobe`, or a \
         section name such as `cgroup_skb/egress`"
    )]
    UnknownProgramType(String),
    /// The text names no loader.
    #[error("`{0}` is not a loader; choose `builtin` or `libbpf`")]
    UnknownLoader(String),
    /// A setting names a `.rodata` variable that the object lacks.
    #[error(
        "no .rodata variable is named `{name}`; the object has: {}",
        list(known)
    )]
    UnknownVariable {
        /// The name given.
        name: String,
        /// The object's `.rodata` variables.
        known: Vec<String>,
    },
    /// A value does not suit its `.rodata` variable.
    #[error("cannot set `{name}` to `{value}`: {reason}")]
    BadValue {
        /// The variable.
        name: String,
        /// The value given.
        value: String,
        /// What the variable can hold.
        reason: String,
    },
    /// The external BTF file cannot be used.
    #[error("{}: {reason}", path.display())]
    ExternalBtf {
        /// The file.
        path: PathBuf,
        /// What is wrong with it.
        reason: String,
    },
}

fn list(names: &[String]) -> String {
    if names.is_empty() {
        "none".to_owned()
    } else {
        names.join(", ")
    }
}
