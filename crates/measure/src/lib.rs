//! Internal to bpfhone: verifier runs before and after optimization.
