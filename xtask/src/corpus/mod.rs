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

#[derive(clap::Args)]
pub struct Arguments {
    /// Also build every Linux selftest program that compiles (over 700)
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

fn fill_atomically(directory: &Path, fill: impl FnOnce(&Path) -> Result<()>) -> Result<()> {
    let partial = directory.with_extension("partial");
    if partial.exists() {
        fs::remove_dir_all(&partial)?;
    }
    fs::create_dir(&partial)?;
    fill(&partial)?;

    // Deleting in place would pass through states that look like a smaller suite.
    let stale = directory.with_extension("stale");
    if stale.exists() {
        fs::remove_dir_all(&stale)?;
    }
    let replaces = directory.exists();
    if replaces {
        fs::rename(directory, &stale)?;
    }
    fs::rename(partial, directory)?;
    if replaces {
        fs::remove_dir_all(stale)?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use anyhow::bail;

    use super::*;

    #[test]
    fn an_interrupted_build_leaves_no_trace_in_the_result() -> Result<()> {
        let scratch = xshell::Shell::new()?.create_temp_dir()?;
        let suite = scratch.path().join("suite");
        let touch = |name| move |directory: &Path| Ok(fs::write(directory.join(name), "")?);
        fill_atomically(&suite, touch("old.o"))?;

        let interrupted = fill_atomically(&suite, |directory| {
            touch("half.o")(directory)?;
            bail!("interrupted")
        });
        assert!(interrupted.is_err());
        assert!(suite.join("old.o").exists() && !suite.join("half.o").exists());

        fill_atomically(&suite, touch("new.o"))?;
        assert!(suite.join("new.o").exists());
        assert_eq!(fs::read_dir(&suite)?.count(), 1);
        assert_eq!(fs::read_dir(scratch.path())?.count(), 1);
        Ok(())
    }
}
