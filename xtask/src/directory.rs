//! Directories that are either complete or absent, however a command ends.

use std::fs;
use std::path::Path;

use anyhow::Result;

/// Has `fill` fill an empty directory, which then replaces `directory`.
pub fn fill_atomically(directory: &Path, fill: impl FnOnce(&Path) -> Result<()>) -> Result<()> {
    let partial = directory.with_added_extension("partial");
    if partial.exists() {
        fs::remove_dir_all(&partial)?;
    }
    fs::create_dir_all(&partial)?;
    fill(&partial)?;

    // Deleting in place would pass through states that look like a smaller suite.
    let stale = directory.with_added_extension("stale");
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
