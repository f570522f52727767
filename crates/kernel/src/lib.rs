//! Internal to bpfhone: all contact with bpf(2).
