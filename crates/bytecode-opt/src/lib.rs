//! Internal to bpfhone: the bytecode passes and their pipeline.
