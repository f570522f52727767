//! Program types, and the section names that spell them.

use std::fmt;
use std::str::FromStr;

use aya_obj::btf::BtfKind;
use aya_obj::generated::bpf_attach_type::*;
/// The kernel's `enum bpf_prog_type`.
pub use aya_obj::generated::bpf_prog_type as ProgramKind;
use aya_obj::generated::bpf_prog_type::*;

use crate::Error;

/// What to load a program as. Parse one from a type's name or a section name.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ProgramType {
    spelling: String,
    kind: ProgramKind,
    attach: u32,
    flags: u32,
}

impl ProgramType {
    /// The type proper, without what it attaches to.
    pub fn kind(&self) -> ProgramKind {
        self.kind
    }

    /// The type that a section name stands for.
    pub(super) fn from_section(section: &str) -> Option<Self> {
        Self::new(bpfhone_program::ProgramType::from_section(section)?)
    }

    /// The likeliest type of a program whose argument points to the struct of this name.
    pub(super) fn from_context(name: &str) -> Option<Self> {
        Self::new(bpfhone_program::ProgramType::from_context(name)?)
    }

    /// The same type, in the kernel's terms.
    pub fn new(named: bpfhone_program::ProgramType) -> Option<Self> {
        Some(Self {
            kind: (named.kind as u32).try_into().ok()?,
            spelling: named.spelling,
            attach: named.attach,
            flags: named.flags,
        })
    }

    pub(super) fn expected_attach_type(&self) -> u32 {
        self.attach
    }

    pub(super) fn flags(&self) -> u32 {
        self.flags
    }

    /// This type, verified as on an architecture that needs every access aligned.
    #[must_use]
    pub fn with_strict_alignment(mut self) -> Self {
        self.flags |= aya_obj::generated::BPF_F_STRICT_ALIGNMENT;
        self
    }

    /// The function, tracepoint or hook after the slash, for the types that are verified for one.
    pub(super) fn target(&self) -> Option<&str> {
        let (_, target) = self.spelling.split_once('/')?;
        matches!(self.kind, BPF_PROG_TYPE_TRACING | BPF_PROG_TYPE_LSM).then_some(target)
    }

    /// The kind and the name of the target in the kernel's BTF.
    pub(super) fn target_in_btf(&self) -> Option<(BtfKind, String)> {
        let (kind, prefix) = match self.kind {
            BPF_PROG_TYPE_LSM => (BtfKind::Func, "bpf_lsm_"),
            _ if self.attach == BPF_TRACE_RAW_TP as u32 => (BtfKind::Typedef, "btf_trace_"),
            _ if self.attach == BPF_TRACE_ITER as u32 => (BtfKind::Func, "bpf_iter_"),
            _ => (BtfKind::Func, ""),
        };
        Some((kind, format!("{prefix}{}", self.target()?)))
    }
}

impl FromStr for ProgramType {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        bpfhone_program::ProgramType::from_name(text)
            .and_then(Self::new)
            .ok_or_else(|| Error::UnknownProgramType(text.to_owned()))
    }
}

impl fmt::Display for ProgramType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.spelling)
    }
}

#[cfg(test)]
mod tests {
    use aya_obj::generated::{BPF_F_SLEEPABLE, BPF_F_XDP_HAS_FRAGS};

    use super::*;

    #[test]
    fn section_names_old_and_new_have_types() {
        for (section, kind) in [
            ("xdp_tx_iptunnel", Some(BPF_PROG_TYPE_XDP)),
            ("classifier", Some(BPF_PROG_TYPE_SCHED_CLS)),
            ("socket1", Some(BPF_PROG_TYPE_SOCKET_FILTER)),
            ("?raw_tp/sys_enter", Some(BPF_PROG_TYPE_RAW_TRACEPOINT)),
            ("tp_btf/sched_switch", Some(BPF_PROG_TYPE_TRACING)),
            ("cgroup/sockopt", None),
            ("tcp_stats", None),
        ] {
            let found = ProgramType::from_section(section);
            assert_eq!(found.map(|found| found.kind), kind, "{section}");
        }
    }

    #[test]
    fn suffixes_set_flags_and_keep_the_target() {
        let frags: ProgramType = "xdp.frags/devmap".parse().unwrap();
        assert_eq!(frags.flags, BPF_F_XDP_HAS_FRAGS);
        assert_eq!(frags.attach, BPF_XDP_DEVMAP as u32);

        let hook: ProgramType = "lsm.s/file_open".parse().unwrap();
        assert_eq!(hook.flags, BPF_F_SLEEPABLE);
        assert_eq!(hook.target_in_btf().unwrap().1, "bpf_lsm_file_open");
    }

    #[test]
    fn a_type_that_the_user_gives_is_not_guessed_at() {
        assert!("xdp_typo".parse::<ProgramType>().is_err());
    }
}
