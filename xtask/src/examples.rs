//! Rebuilds the objects that are checked in, so that using them needs no eBPF compiler.

use std::fs;

use anyhow::{Context, Result};
use bpfhone_testkit::{clang, firewall_object};

#[derive(clap::Args)]
pub struct Arguments {}

pub fn build(_arguments: &Arguments) -> Result<()> {
    let object = firewall_object();
    let clang = clang(19).context("clang-19 is not installed")?;
    // v2 loads on every kernel that bpfhone supports.
    let flags = ["-mcpu=v2", "-Wall", "-Wextra", "-Werror"];
    let bytes = clang.compile_file(&object.with_extension("c"), &flags);
    Ok(fs::write(object, bytes)?)
}
