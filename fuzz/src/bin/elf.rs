//! The input is an object file.

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| bpfhone_fuzz::exercise_object(bytes));
