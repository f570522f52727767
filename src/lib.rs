//! Makes compiled eBPF programs smaller and faster.
