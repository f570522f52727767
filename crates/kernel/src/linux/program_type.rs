//! Program types, and the section names that spell them.

use std::fmt;
use std::str::FromStr;

use aya_obj::btf::BtfKind;
use aya_obj::generated::bpf_attach_type::*;
/// The kernel's `enum bpf_prog_type`.
pub use aya_obj::generated::bpf_prog_type as ProgramKind;
use aya_obj::generated::bpf_prog_type::*;
use aya_obj::generated::{BPF_F_SLEEPABLE, BPF_F_XDP_HAS_FRAGS};

use crate::Error;

// These are newer than aya-obj's bindings.
const BPF_TRACE_KPROBE_SESSION: u32 = 56;
const BPF_TRACE_UPROBE_SESSION: u32 = 57;

/// Names, separated by spaces, with the type and the expected attach type that they stand for.
#[rustfmt::skip]
const NAMES: &[(&str, ProgramKind, u32)] = &[
    ("socket socket_filter", BPF_PROG_TYPE_SOCKET_FILTER, 0),
    ("tc classifier cls sched_cls", BPF_PROG_TYPE_SCHED_CLS, 0),
    ("tc/ingress tcx/ingress", BPF_PROG_TYPE_SCHED_CLS, BPF_TCX_INGRESS as u32),
    ("tc/egress tcx/egress", BPF_PROG_TYPE_SCHED_CLS, BPF_TCX_EGRESS as u32),
    ("netkit/primary", BPF_PROG_TYPE_SCHED_CLS, BPF_NETKIT_PRIMARY as u32),
    ("netkit/peer", BPF_PROG_TYPE_SCHED_CLS, BPF_NETKIT_PEER as u32),
    ("action sched_act", BPF_PROG_TYPE_SCHED_ACT, 0),
    ("xdp", BPF_PROG_TYPE_XDP, BPF_XDP as u32),
    ("xdp/devmap xdp_devmap", BPF_PROG_TYPE_XDP, BPF_XDP_DEVMAP as u32),
    ("xdp/cpumap xdp_cpumap", BPF_PROG_TYPE_XDP, BPF_XDP_CPUMAP as u32),
    ("lwt_in", BPF_PROG_TYPE_LWT_IN, 0),
    ("lwt_out", BPF_PROG_TYPE_LWT_OUT, 0),
    ("lwt_xmit", BPF_PROG_TYPE_LWT_XMIT, 0),
    ("lwt_seg6local", BPF_PROG_TYPE_LWT_SEG6LOCAL, 0),
    ("flow_dissector", BPF_PROG_TYPE_FLOW_DISSECTOR, BPF_FLOW_DISSECTOR as u32),
    ("netfilter", BPF_PROG_TYPE_NETFILTER, BPF_NETFILTER as u32),
    ("sockops sock_ops", BPF_PROG_TYPE_SOCK_OPS, BPF_CGROUP_SOCK_OPS as u32),
    ("sk_lookup", BPF_PROG_TYPE_SK_LOOKUP, BPF_SK_LOOKUP as u32),
    ("sk_msg", BPF_PROG_TYPE_SK_MSG, BPF_SK_MSG_VERDICT as u32),
    ("sk_reuseport", BPF_PROG_TYPE_SK_REUSEPORT, BPF_SK_REUSEPORT_SELECT as u32),
    ("sk_reuseport/migrate", BPF_PROG_TYPE_SK_REUSEPORT, BPF_SK_REUSEPORT_SELECT_OR_MIGRATE as u32),
    ("sk_skb", BPF_PROG_TYPE_SK_SKB, 0),
    ("sk_skb/stream_parser", BPF_PROG_TYPE_SK_SKB, BPF_SK_SKB_STREAM_PARSER as u32),
    ("sk_skb/stream_verdict", BPF_PROG_TYPE_SK_SKB, BPF_SK_SKB_STREAM_VERDICT as u32),
    ("sk_skb/verdict", BPF_PROG_TYPE_SK_SKB, BPF_SK_SKB_VERDICT as u32),
    ("cgroup/skb cgroup_skb", BPF_PROG_TYPE_CGROUP_SKB, 0),
    ("cgroup_skb/ingress", BPF_PROG_TYPE_CGROUP_SKB, BPF_CGROUP_INET_INGRESS as u32),
    ("cgroup_skb/egress", BPF_PROG_TYPE_CGROUP_SKB, BPF_CGROUP_INET_EGRESS as u32),
    ("cgroup/sock cgroup/sock_create cgroup_sock", BPF_PROG_TYPE_CGROUP_SOCK, BPF_CGROUP_INET_SOCK_CREATE as u32),
    ("cgroup/sock_release", BPF_PROG_TYPE_CGROUP_SOCK, BPF_CGROUP_INET_SOCK_RELEASE as u32),
    ("cgroup/post_bind4", BPF_PROG_TYPE_CGROUP_SOCK, BPF_CGROUP_INET4_POST_BIND as u32),
    ("cgroup/post_bind6", BPF_PROG_TYPE_CGROUP_SOCK, BPF_CGROUP_INET6_POST_BIND as u32),
    ("cgroup/bind4", BPF_PROG_TYPE_CGROUP_SOCK_ADDR, BPF_CGROUP_INET4_BIND as u32),
    ("cgroup/bind6", BPF_PROG_TYPE_CGROUP_SOCK_ADDR, BPF_CGROUP_INET6_BIND as u32),
    ("cgroup/connect4", BPF_PROG_TYPE_CGROUP_SOCK_ADDR, BPF_CGROUP_INET4_CONNECT as u32),
    ("cgroup/connect6", BPF_PROG_TYPE_CGROUP_SOCK_ADDR, BPF_CGROUP_INET6_CONNECT as u32),
    ("cgroup/connect_unix", BPF_PROG_TYPE_CGROUP_SOCK_ADDR, BPF_CGROUP_UNIX_CONNECT as u32),
    ("cgroup/sendmsg4", BPF_PROG_TYPE_CGROUP_SOCK_ADDR, BPF_CGROUP_UDP4_SENDMSG as u32),
    ("cgroup/sendmsg6", BPF_PROG_TYPE_CGROUP_SOCK_ADDR, BPF_CGROUP_UDP6_SENDMSG as u32),
    ("cgroup/sendmsg_unix", BPF_PROG_TYPE_CGROUP_SOCK_ADDR, BPF_CGROUP_UNIX_SENDMSG as u32),
    ("cgroup/recvmsg4", BPF_PROG_TYPE_CGROUP_SOCK_ADDR, BPF_CGROUP_UDP4_RECVMSG as u32),
    ("cgroup/recvmsg6", BPF_PROG_TYPE_CGROUP_SOCK_ADDR, BPF_CGROUP_UDP6_RECVMSG as u32),
    ("cgroup/recvmsg_unix", BPF_PROG_TYPE_CGROUP_SOCK_ADDR, BPF_CGROUP_UNIX_RECVMSG as u32),
    ("cgroup/getpeername4", BPF_PROG_TYPE_CGROUP_SOCK_ADDR, BPF_CGROUP_INET4_GETPEERNAME as u32),
    ("cgroup/getpeername6", BPF_PROG_TYPE_CGROUP_SOCK_ADDR, BPF_CGROUP_INET6_GETPEERNAME as u32),
    ("cgroup/getpeername_unix", BPF_PROG_TYPE_CGROUP_SOCK_ADDR, BPF_CGROUP_UNIX_GETPEERNAME as u32),
    ("cgroup/getsockname4", BPF_PROG_TYPE_CGROUP_SOCK_ADDR, BPF_CGROUP_INET4_GETSOCKNAME as u32),
    ("cgroup/getsockname6", BPF_PROG_TYPE_CGROUP_SOCK_ADDR, BPF_CGROUP_INET6_GETSOCKNAME as u32),
    ("cgroup/getsockname_unix", BPF_PROG_TYPE_CGROUP_SOCK_ADDR, BPF_CGROUP_UNIX_GETSOCKNAME as u32),
    ("cgroup/sysctl cgroup_sysctl", BPF_PROG_TYPE_CGROUP_SYSCTL, BPF_CGROUP_SYSCTL as u32),
    ("cgroup/getsockopt", BPF_PROG_TYPE_CGROUP_SOCKOPT, BPF_CGROUP_GETSOCKOPT as u32),
    ("cgroup/setsockopt", BPF_PROG_TYPE_CGROUP_SOCKOPT, BPF_CGROUP_SETSOCKOPT as u32),
    ("cgroup/dev cgroup_device", BPF_PROG_TYPE_CGROUP_DEVICE, BPF_CGROUP_DEVICE as u32),
    ("kprobe kretprobe uprobe uretprobe ksyscall kretsyscall usdt", BPF_PROG_TYPE_KPROBE, 0),
    ("kprobe.multi kretprobe.multi", BPF_PROG_TYPE_KPROBE, BPF_TRACE_KPROBE_MULTI as u32),
    ("kprobe.session", BPF_PROG_TYPE_KPROBE, BPF_TRACE_KPROBE_SESSION),
    ("uprobe.multi uretprobe.multi", BPF_PROG_TYPE_KPROBE, BPF_TRACE_UPROBE_MULTI as u32),
    ("uprobe.session", BPF_PROG_TYPE_KPROBE, BPF_TRACE_UPROBE_SESSION),
    ("tracepoint tp", BPF_PROG_TYPE_TRACEPOINT, 0),
    ("raw_tracepoint raw_tp", BPF_PROG_TYPE_RAW_TRACEPOINT, 0),
    ("raw_tracepoint.w raw_tp.w", BPF_PROG_TYPE_RAW_TRACEPOINT_WRITABLE, 0),
    ("perf_event", BPF_PROG_TYPE_PERF_EVENT, 0),
    ("tp_btf", BPF_PROG_TYPE_TRACING, BPF_TRACE_RAW_TP as u32),
    ("fentry", BPF_PROG_TYPE_TRACING, BPF_TRACE_FENTRY as u32),
    ("fexit", BPF_PROG_TYPE_TRACING, BPF_TRACE_FEXIT as u32),
    ("fmod_ret", BPF_PROG_TYPE_TRACING, BPF_MODIFY_RETURN as u32),
    ("iter", BPF_PROG_TYPE_TRACING, BPF_TRACE_ITER as u32),
    ("lsm", BPF_PROG_TYPE_LSM, BPF_LSM_MAC as u32),
    ("lsm_cgroup", BPF_PROG_TYPE_LSM, BPF_LSM_CGROUP as u32),
    ("freplace", BPF_PROG_TYPE_EXT, 0),
    ("struct_ops", BPF_PROG_TYPE_STRUCT_OPS, 0),
    ("syscall", BPF_PROG_TYPE_SYSCALL, 0),
    ("lirc_mode2", BPF_PROG_TYPE_LIRC_MODE2, BPF_LIRC_MODE2 as u32),
];

/// Suffixes of a name's first part, as in `lsm.s/file_open`, and the load flags that they set.
const FLAG_SUFFIXES: [(&str, u32); 2] = [(".s", BPF_F_SLEEPABLE), (".frags", BPF_F_XDP_HAS_FRAGS)];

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
    ///
    /// Loaders used to match a mere prefix, so `xdp_tx_iptunnel` and `socket1` count too.
    pub(super) fn from_section(section: &str) -> Option<Self> {
        let section = section.strip_prefix('?').unwrap_or(section);
        // A letter would continue the word: `tcp_stats` is no `tc` program.
        Self::matching(section, |rest| !rest.starts_with(char::is_alphabetic))
    }

    /// The likeliest type of a program whose argument points to the struct of this name.
    pub(super) fn from_context(name: &str) -> Option<Self> {
        let spelling = match name {
            "xdp_md" => "xdp",
            "__sk_buff" => "tc",
            "bpf_sock_ops" => "sockops",
            "bpf_sk_lookup" => "sk_lookup",
            "sk_msg_md" => "sk_msg",
            "sk_reuseport_md" => "sk_reuseport",
            "bpf_sysctl" => "cgroup/sysctl",
            "bpf_cgroup_dev_ctx" => "cgroup/dev",
            "pt_regs" | "user_pt_regs" => "kprobe",
            "bpf_perf_event_data" => "perf_event",
            "bpf_raw_tracepoint_args" => "raw_tp",
            _ => return None,
        };
        spelling.parse().ok()
    }

    /// Looks up the longest name that starts `text` and leaves an acceptable rest.
    fn matching(text: &str, accepts_rest: fn(&str) -> bool) -> Option<Self> {
        let (mut head, tail) = text.split_at(text.find('/').unwrap_or(text.len()));
        let mut flags = 0;
        for (suffix, flag) in FLAG_SUFFIXES {
            if let Some(shorter) = head.strip_suffix(suffix) {
                (head, flags) = (shorter, flags | flag);
            }
        }
        let plain = format!("{head}{tail}");
        let (_, kind, attach) = NAMES
            .iter()
            .flat_map(|&(names, kind, attach)| names.split(' ').map(move |n| (n, kind, attach)))
            .filter(|(name, ..)| plain.strip_prefix(name).is_some_and(accepts_rest))
            .max_by_key(|(name, ..)| name.len())?;
        if kind == BPF_PROG_TYPE_SYSCALL {
            flags |= BPF_F_SLEEPABLE;
        }
        Some(Self {
            spelling: text.to_owned(),
            kind,
            attach,
            flags,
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
        Self::matching(text, |rest| rest.is_empty() || rest.starts_with('/'))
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
