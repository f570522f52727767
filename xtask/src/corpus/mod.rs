//! Builds the corpus from Debian's packages. It installs nothing.
//!
//! Every directory is filled under another name and renamed when complete, so an interrupted run
//! leaves nothing that a later run or a test could take for finished.

mod linux;
mod prebuilt;
mod sources;

use std::fs::{self, File};
use std::path::Path;

use anyhow::{Context, Result};
use bpfhone_testkit::{Compilation, Corpus, Suite};

use crate::directory::fill_atomically;

#[derive(clap::Args)]
pub struct Arguments {
    /// Also build every Linux selftest program that compiles (over 700 objects)
    #[arg(long)]
    selftests: bool,
}

pub fn build(arguments: &Arguments) -> Result<()> {
    let corpus = Corpus::location();
    fs::create_dir_all(&corpus).with_context(|| format!("cannot create {}", corpus.display()))?;
    let lock = File::create(corpus.join(".lock"))?;
    lock.lock()?;

    let sources = Corpus::sources();
    if !sources.exists() {
        eprintln!("Fetching Debian's packages");
        fill_atomically(&sources, sources::fetch)?;
    }
    fs::copy(sources.join("versions.txt"), corpus.join("versions.txt"))?;

    let optional = arguments.selftests.then_some(Suite::Selftests);
    for suite in Suite::STANDARD.into_iter().chain(optional) {
        let directory = corpus.join(suite.name());
        let plan = linux::plan(suite, &sources)?;
        if directory.exists() && was_built_by(&directory, &plan) {
            continue;
        }
        eprintln!("Building {suite}");
        fill_atomically(&directory, |output| match suite {
            Suite::XdpTools => prebuilt::copy_xdp_tools(&sources, output),
            Suite::LibbpfTools => prebuilt::extract_libbpf_tools(&sources, output),
            Suite::KernelV2 | Suite::KernelV3 | Suite::Selftests => {
                linux::compile(suite, plan, output)
            }
        })?;
    }
    eprintln!("The corpus is in {}", corpus.display());
    Ok(())
}

/// Whether a suite is up to date with the lists of sources and the flags.
fn was_built_by(directory: &Path, plan: &[Compilation]) -> bool {
    let recorded = Compilation::read_log(directory).unwrap_or_default();
    let recorded = recorded.iter().map(|step| &step.command);
    recorded.eq(plan.iter().map(|step| &step.command))
}
