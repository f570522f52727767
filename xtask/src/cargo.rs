//! Builds the workspace's programs.

use std::path::PathBuf;

use anyhow::{Context, Result};
use bpfhone_testkit::workspace_root;
use xshell::{Shell, cmd};

/// Runs cargo, and returns the executable that it built for `target`.
pub fn build(arguments: &[&str], target: &str) -> Result<PathBuf> {
    let shell = Shell::new()?;
    shell.change_dir(workspace_root());
    let cargo = cmd!(
        shell,
        "cargo {arguments...} --message-format=json-render-diagnostics"
    );
    let executable = |message: &str| {
        let message: serde_json::Value = serde_json::from_str(message).ok()?;
        let path = message["executable"].as_str()?;
        (message["target"]["name"] == target).then(|| path.into())
    };
    let built = cargo.read()?.lines().find_map(executable);
    built.context("cargo built no executable")
}
