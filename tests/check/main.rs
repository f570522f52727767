//! `bpfhone check`, and the replay of its inputs, as their users see them.

#![cfg(unix)]

mod command;
mod library;

// Only a part of the sandbox is needed here.
#[allow(dead_code)]
#[path = "../cli/objects.rs"]
mod objects;
#[allow(dead_code)]
#[path = "../cli/sandbox.rs"]
mod sandbox;

/// Both versions of C text, of which the second is compiled with `-DSECOND`.
fn compile(source: &str, flags: &[&str]) -> Option<[Vec<u8>; 2]> {
    let clang = bpfhone_testkit::clang(19)?;
    Some(["-DFIRST", "-DSECOND"].map(|side| clang.compile(source, &[flags, &[side]].concat())))
}

const PAIRS: &str = include_str!("pairs.c");
