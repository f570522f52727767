//! Program types, and the section names that spell them.

/// The kernel's `enum bpf_prog_type`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ProgramKind {
    /// `BPF_PROG_TYPE_SOCKET_FILTER`
    SocketFilter = 1,
    /// `BPF_PROG_TYPE_KPROBE`
    Kprobe = 2,
    /// `BPF_PROG_TYPE_SCHED_CLS`
    SchedCls = 3,
    /// `BPF_PROG_TYPE_SCHED_ACT`
    SchedAct = 4,
    /// `BPF_PROG_TYPE_TRACEPOINT`
    Tracepoint = 5,
    /// `BPF_PROG_TYPE_XDP`
    Xdp = 6,
    /// `BPF_PROG_TYPE_PERF_EVENT`
    PerfEvent = 7,
    /// `BPF_PROG_TYPE_CGROUP_SKB`
    CgroupSkb = 8,
    /// `BPF_PROG_TYPE_CGROUP_SOCK`
    CgroupSock = 9,
    /// `BPF_PROG_TYPE_LWT_IN`
    LwtIn = 10,
    /// `BPF_PROG_TYPE_LWT_OUT`
    LwtOut = 11,
    /// `BPF_PROG_TYPE_LWT_XMIT`
    LwtXmit = 12,
    /// `BPF_PROG_TYPE_SOCK_OPS`
    SockOps = 13,
    /// `BPF_PROG_TYPE_SK_SKB`
    SkSkb = 14,
    /// `BPF_PROG_TYPE_CGROUP_DEVICE`
    CgroupDevice = 15,
    /// `BPF_PROG_TYPE_SK_MSG`
    SkMsg = 16,
    /// `BPF_PROG_TYPE_RAW_TRACEPOINT`
    RawTracepoint = 17,
    /// `BPF_PROG_TYPE_CGROUP_SOCK_ADDR`
    CgroupSockAddr = 18,
    /// `BPF_PROG_TYPE_LWT_SEG6LOCAL`
    LwtSeg6local = 19,
    /// `BPF_PROG_TYPE_LIRC_MODE2`
    LircMode2 = 20,
    /// `BPF_PROG_TYPE_SK_REUSEPORT`
    SkReuseport = 21,
    /// `BPF_PROG_TYPE_FLOW_DISSECTOR`
    FlowDissector = 22,
    /// `BPF_PROG_TYPE_CGROUP_SYSCTL`
    CgroupSysctl = 23,
    /// `BPF_PROG_TYPE_RAW_TRACEPOINT_WRITABLE`
    RawTracepointWritable = 24,
    /// `BPF_PROG_TYPE_CGROUP_SOCKOPT`
    CgroupSockopt = 25,
    /// `BPF_PROG_TYPE_TRACING`
    Tracing = 26,
    /// `BPF_PROG_TYPE_STRUCT_OPS`
    StructOps = 27,
    /// `BPF_PROG_TYPE_EXT`
    Ext = 28,
    /// `BPF_PROG_TYPE_LSM`
    Lsm = 29,
    /// `BPF_PROG_TYPE_SK_LOOKUP`
    SkLookup = 30,
    /// `BPF_PROG_TYPE_SYSCALL`
    Syscall = 31,
    /// `BPF_PROG_TYPE_NETFILTER`
    Netfilter = 32,
}

use ProgramKind::*;

/// Names, separated by spaces, with the type and the `enum bpf_attach_type` that they stand for.
#[rustfmt::skip]
const NAMES: &[(&str, ProgramKind, u32)] = &[
    ("socket socket_filter", SocketFilter, 0),
    ("tc classifier cls sched_cls", SchedCls, 0),
    ("tc/ingress tcx/ingress", SchedCls, 46), // BPF_TCX_INGRESS
    ("tc/egress tcx/egress", SchedCls, 47), // BPF_TCX_EGRESS
    ("netkit/primary", SchedCls, 54), // BPF_NETKIT_PRIMARY
    ("netkit/peer", SchedCls, 55), // BPF_NETKIT_PEER
    ("action sched_act", SchedAct, 0),
    ("xdp", Xdp, 37), // BPF_XDP
    ("xdp/devmap xdp_devmap", Xdp, 33), // BPF_XDP_DEVMAP
    ("xdp/cpumap xdp_cpumap", Xdp, 35), // BPF_XDP_CPUMAP
    ("lwt_in", LwtIn, 0),
    ("lwt_out", LwtOut, 0),
    ("lwt_xmit", LwtXmit, 0),
    ("lwt_seg6local", LwtSeg6local, 0),
    ("flow_dissector", FlowDissector, 17), // BPF_FLOW_DISSECTOR
    ("netfilter", Netfilter, 45), // BPF_NETFILTER
    ("sockops sock_ops", SockOps, 3), // BPF_CGROUP_SOCK_OPS
    ("sk_lookup", SkLookup, 36), // BPF_SK_LOOKUP
    ("sk_msg", SkMsg, 7), // BPF_SK_MSG_VERDICT
    ("sk_reuseport", SkReuseport, 39), // BPF_SK_REUSEPORT_SELECT
    ("sk_reuseport/migrate", SkReuseport, 40), // BPF_SK_REUSEPORT_SELECT_OR_MIGRATE
    ("sk_skb", SkSkb, 0),
    ("sk_skb/stream_parser", SkSkb, 4), // BPF_SK_SKB_STREAM_PARSER
    ("sk_skb/stream_verdict", SkSkb, 5), // BPF_SK_SKB_STREAM_VERDICT
    ("sk_skb/verdict", SkSkb, 38), // BPF_SK_SKB_VERDICT
    ("cgroup/skb cgroup_skb", CgroupSkb, 0),
    ("cgroup_skb/ingress", CgroupSkb, 0), // BPF_CGROUP_INET_INGRESS
    ("cgroup_skb/egress", CgroupSkb, 1), // BPF_CGROUP_INET_EGRESS
    ("cgroup/sock cgroup/sock_create cgroup_sock", CgroupSock, 2), // BPF_CGROUP_INET_SOCK_CREATE
    ("cgroup/sock_release", CgroupSock, 34), // BPF_CGROUP_INET_SOCK_RELEASE
    ("cgroup/post_bind4", CgroupSock, 12), // BPF_CGROUP_INET4_POST_BIND
    ("cgroup/post_bind6", CgroupSock, 13), // BPF_CGROUP_INET6_POST_BIND
    ("cgroup/bind4", CgroupSockAddr, 8), // BPF_CGROUP_INET4_BIND
    ("cgroup/bind6", CgroupSockAddr, 9), // BPF_CGROUP_INET6_BIND
    ("cgroup/connect4", CgroupSockAddr, 10), // BPF_CGROUP_INET4_CONNECT
    ("cgroup/connect6", CgroupSockAddr, 11), // BPF_CGROUP_INET6_CONNECT
    ("cgroup/connect_unix", CgroupSockAddr, 49), // BPF_CGROUP_UNIX_CONNECT
    ("cgroup/sendmsg4", CgroupSockAddr, 14), // BPF_CGROUP_UDP4_SENDMSG
    ("cgroup/sendmsg6", CgroupSockAddr, 15), // BPF_CGROUP_UDP6_SENDMSG
    ("cgroup/sendmsg_unix", CgroupSockAddr, 50), // BPF_CGROUP_UNIX_SENDMSG
    ("cgroup/recvmsg4", CgroupSockAddr, 19), // BPF_CGROUP_UDP4_RECVMSG
    ("cgroup/recvmsg6", CgroupSockAddr, 20), // BPF_CGROUP_UDP6_RECVMSG
    ("cgroup/recvmsg_unix", CgroupSockAddr, 51), // BPF_CGROUP_UNIX_RECVMSG
    ("cgroup/getpeername4", CgroupSockAddr, 29), // BPF_CGROUP_INET4_GETPEERNAME
    ("cgroup/getpeername6", CgroupSockAddr, 30), // BPF_CGROUP_INET6_GETPEERNAME
    ("cgroup/getpeername_unix", CgroupSockAddr, 52), // BPF_CGROUP_UNIX_GETPEERNAME
    ("cgroup/getsockname4", CgroupSockAddr, 31), // BPF_CGROUP_INET4_GETSOCKNAME
    ("cgroup/getsockname6", CgroupSockAddr, 32), // BPF_CGROUP_INET6_GETSOCKNAME
    ("cgroup/getsockname_unix", CgroupSockAddr, 53), // BPF_CGROUP_UNIX_GETSOCKNAME
    ("cgroup/sysctl cgroup_sysctl", CgroupSysctl, 18), // BPF_CGROUP_SYSCTL
    ("cgroup/getsockopt", CgroupSockopt, 21), // BPF_CGROUP_GETSOCKOPT
    ("cgroup/setsockopt", CgroupSockopt, 22), // BPF_CGROUP_SETSOCKOPT
    ("cgroup/dev cgroup_device", CgroupDevice, 6), // BPF_CGROUP_DEVICE
    ("kprobe kretprobe uprobe uretprobe ksyscall kretsyscall usdt", Kprobe, 0),
    ("kprobe.multi kretprobe.multi", Kprobe, 42), // BPF_TRACE_KPROBE_MULTI
    ("kprobe.session", Kprobe, 56), // BPF_TRACE_KPROBE_SESSION
    ("uprobe.multi uretprobe.multi", Kprobe, 48), // BPF_TRACE_UPROBE_MULTI
    ("uprobe.session", Kprobe, 57), // BPF_TRACE_UPROBE_SESSION
    ("tracepoint tp", Tracepoint, 0),
    ("raw_tracepoint raw_tp", RawTracepoint, 0),
    ("raw_tracepoint.w raw_tp.w", RawTracepointWritable, 0),
    ("perf_event", PerfEvent, 0),
    ("tp_btf", Tracing, 23), // BPF_TRACE_RAW_TP
    ("fentry", Tracing, 24), // BPF_TRACE_FENTRY
    ("fexit", Tracing, 25), // BPF_TRACE_FEXIT
    ("fmod_ret", Tracing, 26), // BPF_MODIFY_RETURN
    ("iter", Tracing, 28), // BPF_TRACE_ITER
    ("lsm", Lsm, 27), // BPF_LSM_MAC
    ("lsm_cgroup", Lsm, 43), // BPF_LSM_CGROUP
    ("freplace", Ext, 0),
    ("struct_ops", StructOps, 0),
    ("syscall", Syscall, 0),
    ("lirc_mode2", LircMode2, 16), // BPF_LIRC_MODE2
];

const BPF_F_SLEEPABLE: u32 = 1 << 4;
const BPF_F_XDP_HAS_FRAGS: u32 = 1 << 5;

/// Suffixes of a name's first part, as in `lsm.s/file_open`, and the load flags that they set.
const FLAG_SUFFIXES: [(&str, u32); 2] = [(".s", BPF_F_SLEEPABLE), (".frags", BPF_F_XDP_HAS_FRAGS)];

/// What a program is loaded as.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ProgramType {
    /// The name that it was read from.
    pub spelling: String,
    /// The type proper.
    pub kind: ProgramKind,
    /// The expected attach type: a value of `enum bpf_attach_type`.
    pub attach: u32,
    /// The `BPF_F_*` flags to load it with.
    pub flags: u32,
}

impl ProgramType {
    /// The type that a user names, such as `xdp`, `tc` or `cgroup_skb/egress`.
    pub fn from_name(name: &str) -> Option<Self> {
        Self::matching(name, |rest| rest.is_empty() || rest.starts_with('/'))
    }

    /// The type that a section name stands for.
    ///
    /// Loaders used to match a mere prefix, so `xdp_tx_iptunnel` and `socket1` count too.
    pub fn from_section(section: &str) -> Option<Self> {
        let section = section.strip_prefix('?').unwrap_or(section);
        // A letter would continue the word: `tcp_stats` is no `tc` program.
        Self::matching(section, |rest| !rest.starts_with(char::is_alphabetic))
    }

    /// The likeliest type of a program whose argument points to the struct of this name.
    pub fn from_context(name: &str) -> Option<Self> {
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
        Self::from_name(spelling)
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
        if kind == Syscall {
            flags |= BPF_F_SLEEPABLE;
        }
        Some(Self {
            spelling: text.to_owned(),
            kind,
            attach,
            flags,
        })
    }
}
