//! Runs `crates/sweep`. It is a program apart, so that the other commands need not build bpfhone.

use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result};
use bpfhone_testkit::workspace_root;
use xshell::{Shell, cmd};

#[derive(clap::Args)]
#[command(disable_help_flag = true)]
pub struct Arguments {
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    arguments: Vec<String>,
}

pub fn run(arguments: &Arguments) -> Result<()> {
    Err(Command::new(build()?)
        .args(&arguments.arguments)
        .exec()
        .into())
}

/// Builds the sweep, and returns its executable.
pub fn build() -> Result<PathBuf> {
    let shell = Shell::new()?;
    shell.change_dir(workspace_root());
    let messages = cmd!(
        shell,
        "cargo build --package bpfhone-sweep --features libbpf"
    )
    .arg("--message-format=json-render-diagnostics")
    .read()?;
    let executable = |message: &str| {
        let message: serde_json::Value = serde_json::from_str(message).ok()?;
        message["executable"].as_str().map(PathBuf::from)
    };
    let built = messages.lines().find_map(executable);
    built.context("cargo built no executable")
}
