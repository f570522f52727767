//! Internal to bpfhone: control flow, liveness and abstract values of eBPF functions.
