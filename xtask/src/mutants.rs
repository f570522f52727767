//! Runs `crates/mutants`, which is a program apart as the sweep is.

use std::os::unix::process::CommandExt;
use std::process::Command;

use anyhow::Result;

use crate::cargo;
use crate::sweep::Arguments;

pub fn run(arguments: &Arguments) -> Result<()> {
    let program = cargo::build(&["build", "--package=bpfhone-mutants"], "mutants")?;
    Err(Command::new(program)
        .args(&arguments.arguments)
        .exec()
        .into())
}
