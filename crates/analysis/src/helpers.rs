//! What each kernel helper reads, writes and returns.

use Returns::{Bounded, Lookup, Number, Pointer, Record, Storage};

/// How a helper uses one argument.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Argument {
    /// `a`: any number; the verifier does not look at it.
    Anything,
    /// `v`: an object, or a number that the verifier may check.
    Checked,
    /// `r`: memory that it reads. The next argument is the size.
    Reads,
    /// `k`: memory that it reads, of a size that the map or the kernel decides.
    ReadsUnsized,
    /// `p`: an address that it reads without the verifier's knowledge. The second argument is the size.
    Probes,
    /// `w`: memory that it may read and write. The next argument is the size.
    Updates,
    /// `x`: memory that it may read and write, of a size that the map or the kernel decides.
    UpdatesUnsized,
    /// `W`: memory that it overwrites whole, even on failure. The next argument is the size.
    Fills,
    /// `c`: a pointer that it hands to a callback.
    CallbackData,
}

/// What a helper leaves in `r0`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Returns {
    /// A number of which no verifier knows anything, or nothing at all.
    Number,
    /// A number that some verifiers know bounds for.
    Bounded,
    /// What the map in the first argument holds, or null.
    Lookup,
    /// An object's local storage, or null.
    Storage,
    /// A ring-buffer record, or null.
    Record,
    /// Another pointer, or null.
    Pointer,
}

/// One helper's effects.
#[derive(Clone, Copy, Debug)]
pub struct Helper {
    /// Its name, without `bpf_`.
    pub name: &'static str,
    /// One letter for each [`Argument`].
    arguments: &'static str,
    /// What it leaves in `r0`.
    pub returns: Returns,
    /// Whether packet pointers are invalid after it.
    pub moves_packet: bool,
}

impl Helper {
    /// The number of `bpf_map_lookup_elem`.
    pub const MAP_LOOKUP: i32 = 1;
    /// The number of `bpf_tail_call`.
    pub const TAIL_CALL: i32 = 12;

    /// The helper with this number. The kernel's list is closed: what is newer is a kfunc.
    pub fn numbered(number: i32) -> Option<&'static Self> {
        HELPERS.get(usize::try_from(number).ok()?.checked_sub(1)?)
    }

    /// Its arguments, from `r1` on.
    pub fn arguments(&self) -> impl ExactSizeIterator<Item = Argument> + use<> {
        self.arguments.bytes().map(|letter| match letter {
            b'a' => Argument::Anything,
            b'r' => Argument::Reads,
            b'k' => Argument::ReadsUnsized,
            b'p' => Argument::Probes,
            b'w' => Argument::Updates,
            b'x' => Argument::UpdatesUnsized,
            b'W' => Argument::Fills,
            b'c' => Argument::CallbackData,
            _ => Argument::Checked,
        })
    }

    const fn moving_packet(self) -> Self {
        Self {
            moves_packet: true,
            ..self
        }
    }
}

const fn helper(name: &'static str, arguments: &'static str, returns: Returns) -> Helper {
    Helper {
        name,
        arguments,
        returns,
        moves_packet: false,
    }
}

/// In the order of their numbers, from 1.
static HELPERS: [Helper; 211] = [
    helper("map_lookup_elem", "vk", Lookup),
    helper("map_update_elem", "vkka", Number),
    helper("map_delete_elem", "vk", Number),
    helper("probe_read", "Wvp", Number),
    helper("ktime_get_ns", "", Number),
    helper("trace_printk", "rvaaa", Number),
    helper("get_prandom_u32", "", Number),
    helper("get_smp_processor_id", "", Bounded),
    helper("skb_store_bytes", "varva", Number).moving_packet(),
    helper("l3_csum_replace", "vaaaa", Number).moving_packet(),
    helper("l4_csum_replace", "vaaaa", Number).moving_packet(),
    helper("tail_call", "vvv", Number).moving_packet(),
    helper("clone_redirect", "vaa", Number).moving_packet(),
    helper("get_current_pid_tgid", "", Number),
    helper("get_current_uid_gid", "", Number),
    helper("get_current_comm", "wv", Number),
    helper("get_cgroup_classid", "v", Number),
    helper("skb_vlan_push", "vaa", Number).moving_packet(),
    helper("skb_vlan_pop", "v", Number).moving_packet(),
    helper("skb_get_tunnel_key", "vwva", Number),
    helper("skb_set_tunnel_key", "vrva", Number),
    helper("perf_event_read", "vv", Number),
    helper("redirect", "aa", Number),
    helper("get_route_realm", "v", Number),
    helper("perf_event_output", "vvarv", Number),
    helper("skb_load_bytes", "vaWv", Number),
    helper("get_stackid", "vvv", Number),
    helper("csum_diff", "rvrva", Number),
    helper("skb_get_tunnel_opt", "vwv", Number),
    helper("skb_set_tunnel_opt", "vrv", Number),
    helper("skb_change_proto", "vvv", Number).moving_packet(),
    helper("skb_change_type", "vv", Number),
    helper("skb_under_cgroup", "vvv", Number),
    helper("get_hash_recalc", "v", Number),
    helper("get_current_task", "", Number),
    helper("probe_write_user", "arv", Number),
    helper("current_task_under_cgroup", "vv", Number),
    helper("skb_change_tail", "vaa", Number).moving_packet(),
    helper("skb_pull_data", "va", Number).moving_packet(),
    helper("csum_update", "va", Number),
    helper("set_hash_invalid", "v", Number),
    helper("get_numa_node_id", "", Bounded),
    helper("skb_change_head", "vaa", Number).moving_packet(),
    helper("xdp_adjust_head", "va", Number).moving_packet(),
    helper("probe_read_str", "wvp", Bounded),
    helper("get_socket_cookie", "v", Number),
    helper("get_socket_uid", "v", Number),
    helper("set_hash", "va", Number),
    helper("setsockopt", "vaarv", Number),
    helper("skb_adjust_room", "vaaa", Number).moving_packet(),
    helper("redirect_map", "vaa", Number),
    helper("sk_redirect_map", "vvvv", Number),
    helper("sock_map_update", "vvka", Number),
    helper("xdp_adjust_meta", "va", Number).moving_packet(),
    helper("perf_event_read_value", "vawv", Number),
    helper("perf_prog_read_value", "vwv", Number),
    helper("getsockopt", "vaawv", Number),
    helper("override_return", "vv", Number),
    helper("sock_ops_cb_flags_set", "vv", Number),
    helper("msg_redirect_map", "vvvv", Number),
    helper("msg_apply_bytes", "vv", Number),
    helper("msg_cork_bytes", "vv", Number),
    helper("msg_pull_data", "vvvv", Number).moving_packet(),
    helper("bind", "vrv", Number),
    helper("xdp_adjust_tail", "va", Number).moving_packet(),
    helper("skb_get_xfrm_state", "vawva", Number),
    helper("get_stack", "vwva", Bounded),
    helper("skb_load_bytes_relative", "vawva", Number),
    helper("fib_lookup", "vwva", Number),
    helper("sock_hash_update", "vvka", Number),
    helper("msg_redirect_hash", "vvka", Number),
    helper("sk_redirect_hash", "vvka", Number),
    helper("lwt_push_encap", "varv", Number).moving_packet(),
    helper("lwt_seg6_store_bytes", "varv", Number).moving_packet(),
    helper("lwt_seg6_adjust_srh", "vvv", Number).moving_packet(),
    helper("lwt_seg6_action", "varv", Number).moving_packet(),
    helper("rc_repeat", "v", Number),
    helper("rc_keydown", "vvvv", Number),
    helper("skb_cgroup_id", "v", Number),
    helper("get_current_cgroup_id", "", Number),
    helper("get_local_storage", "vv", Pointer),
    helper("sk_select_reuseport", "vvka", Number),
    helper("skb_ancestor_cgroup_id", "vv", Number),
    helper("sk_lookup_tcp", "vrvaa", Pointer),
    helper("sk_lookup_udp", "vrvaa", Pointer),
    helper("sk_release", "v", Number),
    helper("map_push_elem", "vka", Number),
    helper("map_pop_elem", "vx", Number),
    helper("map_peek_elem", "vx", Number),
    helper("msg_push_data", "vvvv", Number).moving_packet(),
    helper("msg_pop_data", "vvvv", Number).moving_packet(),
    helper("rc_pointer_rel", "vvv", Number),
    helper("spin_lock", "v", Number),
    helper("spin_unlock", "v", Number),
    helper("sk_fullsock", "v", Pointer),
    helper("tcp_sock", "v", Pointer),
    helper("skb_ecn_set_ce", "v", Number),
    helper("get_listener_sock", "v", Pointer),
    helper("skc_lookup_tcp", "vrvaa", Pointer),
    helper("tcp_check_syncookie", "vrvrv", Number),
    helper("sysctl_get_name", "vwva", Number),
    helper("sysctl_get_current_value", "vwv", Number),
    helper("sysctl_get_new_value", "vwv", Number),
    helper("sysctl_set_new_value", "vrv", Number),
    helper("strtol", "rvax", Number),
    helper("strtoul", "rvax", Number),
    helper("sk_storage_get", "vvka", Storage),
    helper("sk_storage_delete", "vv", Number),
    helper("send_signal", "v", Number),
    helper("tcp_gen_syncookie", "vrvrv", Number),
    helper("skb_output", "vvarv", Number),
    helper("probe_read_user", "Wvp", Number),
    helper("probe_read_kernel", "Wvp", Number),
    helper("probe_read_user_str", "wvp", Bounded),
    helper("probe_read_kernel_str", "wvp", Bounded),
    helper("tcp_send_ack", "vv", Number),
    helper("send_signal_thread", "v", Number),
    helper("jiffies64", "", Number),
    helper("read_branch_records", "vwva", Number),
    helper("get_ns_current_pid_tgid", "aawv", Number),
    helper("xdp_output", "vvarv", Number),
    helper("get_netns_cookie", "v", Number),
    helper("get_current_ancestor_cgroup_id", "v", Number),
    helper("sk_assign", "vvv", Number),
    helper("ktime_get_boot_ns", "", Number),
    helper("seq_printf", "vrvrv", Number),
    helper("seq_write", "vrv", Number),
    helper("sk_cgroup_id", "v", Number),
    helper("sk_ancestor_cgroup_id", "vv", Number),
    helper("ringbuf_output", "vrva", Number),
    helper("ringbuf_reserve", "vvv", Record),
    helper("ringbuf_submit", "vv", Number),
    helper("ringbuf_discard", "vv", Number),
    helper("ringbuf_query", "vv", Number),
    helper("csum_level", "vv", Number),
    helper("skc_to_tcp6_sock", "v", Pointer),
    helper("skc_to_tcp_sock", "v", Pointer),
    helper("skc_to_tcp_timewait_sock", "v", Pointer),
    helper("skc_to_tcp_request_sock", "v", Pointer),
    helper("skc_to_udp6_sock", "v", Pointer),
    helper("get_task_stack", "vwva", Bounded),
    helper("load_hdr_opt", "vwva", Number),
    helper("store_hdr_opt", "vrva", Number).moving_packet(),
    helper("reserve_hdr_opt", "vvv", Number),
    helper("inode_storage_get", "vvka", Storage),
    helper("inode_storage_delete", "vv", Number),
    helper("d_path", "vwv", Number),
    helper("copy_from_user", "wva", Number),
    helper("snprintf_btf", "wvrva", Number),
    helper("seq_printf_btf", "vrva", Number),
    helper("skb_cgroup_classid", "v", Number),
    helper("redirect_neigh", "arva", Number),
    helper("per_cpu_ptr", "vv", Pointer),
    helper("this_cpu_ptr", "v", Pointer),
    helper("redirect_peer", "aa", Number),
    helper("task_storage_get", "vvka", Storage),
    helper("task_storage_delete", "vv", Number),
    helper("get_current_task_btf", "", Pointer),
    helper("bprm_opts_set", "vv", Number),
    helper("ktime_get_coarse_ns", "", Number),
    helper("ima_inode_hash", "vwv", Number),
    helper("sock_from_file", "v", Pointer),
    helper("check_mtu", "vaxaa", Number),
    helper("for_each_map_elem", "vvca", Bounded),
    helper("snprintf", "wvvrv", Number),
    helper("sys_bpf", "awv", Number),
    helper("btf_find_by_name_kind", "rvaa", Number),
    helper("sys_close", "v", Number),
    helper("timer_init", "vvv", Number),
    helper("timer_set_callback", "vv", Number),
    helper("timer_start", "vvv", Number),
    helper("timer_cancel", "v", Number),
    helper("get_func_ip", "v", Number),
    helper("get_attach_cookie", "v", Number),
    helper("task_pt_regs", "v", Pointer),
    helper("get_branch_snapshot", "wva", Number),
    helper("trace_vprintk", "rvrv", Number),
    helper("skc_to_unix_sock", "v", Pointer),
    helper("kallsyms_lookup_name", "rvax", Number),
    helper("find_vma", "vvvca", Bounded),
    helper("loop", "vvca", Bounded),
    helper("strncmp", "rvv", Number),
    helper("get_func_arg", "vax", Number),
    helper("get_func_ret", "vx", Number),
    helper("get_func_arg_cnt", "v", Number),
    helper("get_retval", "", Bounded),
    helper("set_retval", "v", Number),
    helper("xdp_get_buff_len", "v", Number),
    helper("xdp_load_bytes", "vawv", Number),
    helper("xdp_store_bytes", "varv", Number),
    helper("copy_from_user_task", "wvava", Number),
    helper("skb_set_tstamp", "vvv", Number),
    helper("ima_file_hash", "vwv", Number),
    helper("kptr_xchg", "vv", Pointer),
    helper("map_lookup_percpu_elem", "vka", Lookup),
    helper("skc_to_mptcp_sock", "v", Pointer),
    // A dynptr lets the frame escape: until a store destroys it, no helper may fill its slots.
    helper("dynptr_from_mem", "vvvv", Number),
    helper("ringbuf_reserve_dynptr", "vvvv", Number),
    helper("ringbuf_submit_dynptr", "xv", Number),
    helper("ringbuf_discard_dynptr", "xv", Number),
    helper("dynptr_read", "wvxav", Number),
    helper("dynptr_write", "xarvv", Number),
    helper("dynptr_data", "xav", Pointer),
    helper("tcp_raw_gen_syncookie_ipv4", "krv", Number),
    helper("tcp_raw_gen_syncookie_ipv6", "krv", Number),
    helper("tcp_raw_check_syncookie_ipv4", "kk", Number),
    helper("tcp_raw_check_syncookie_ipv6", "kk", Number),
    helper("ktime_get_tai_ns", "", Number),
    helper("user_ringbuf_drain", "vvca", Bounded),
    helper("cgrp_storage_get", "vvka", Storage),
    helper("cgrp_storage_delete", "vv", Number),
];
