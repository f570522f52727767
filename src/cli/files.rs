//! Reads inputs within bounds, and replaces outputs whole or not at all.

use std::fs::{self, File, Metadata};
use std::io::{self, ErrorKind, Read, Write};
use std::path::{Path, PathBuf};

use bpfhone_program::{Object, ReadError};

use super::failure::Failure;
use crate::Error;

const ELF_MAGIC: &[u8] = b"\x7fELF";

/// Linux gives up on a chain of symbolic links at the same length.
const MAX_LINKS: usize = 40;

/// The contents of `path`, or enough of them to show that it is no object: it may be endless.
pub fn read(path: &Path) -> Result<Vec<u8>, Failure> {
    let failed = |cause| Failure::io(path, &cause);
    let limit = Object::MAX_BYTES as u64;
    let file = File::open(path).map_err(failed)?;
    if file.metadata().map_err(failed)?.len() > limit {
        return Err(invalid(path, ReadError::TooLarge));
    }
    let mut bytes = Vec::new();
    let mut head = file.take(ELF_MAGIC.len() as u64);
    head.read_to_end(&mut bytes).map_err(failed)?;
    if bytes == ELF_MAGIC {
        head.set_limit(limit);
        head.read_to_end(&mut bytes).map_err(failed)?;
    }
    Ok(bytes)
}

/// Parses `bytes`, and blames `path` if they are no object.
pub fn parse(path: &Path, bytes: &[u8]) -> Result<Object, Failure> {
    Object::parse(bytes).map_err(|cause| invalid(path, cause))
}

pub fn read_object(path: &Path) -> Result<Object, Failure> {
    parse(path, &read(path)?)
}

fn invalid(path: &Path, cause: ReadError) -> Failure {
    Failure::new(path, &Error::invalid_object(cause))
}

/// Makes `bytes` the contents of `path`. On failure, a file that was there is as it was.
pub fn write(path: &Path, bytes: &[u8]) -> Result<(), Failure> {
    let written = match fs::metadata(path) {
        Ok(existing) if existing.is_file() => replace(path, Some(&existing), bytes),
        // A device or a pipe, which renaming would destroy. A directory fails here.
        Ok(_) => fs::write(path, bytes),
        Err(cause) if cause.kind() == ErrorKind::NotFound => replace(path, None, bytes),
        Err(cause) => Err(cause),
    };
    written.map_err(|cause| Failure::io(path, &cause))
}

fn replace(path: &Path, existing: Option<&Metadata>, bytes: &[u8]) -> io::Result<()> {
    let path = follow_links(path);
    let parent = path.parent().filter(|parent| *parent != Path::new(""));
    let directory = parent.unwrap_or(Path::new("."));
    if !directory.is_dir() {
        let message = format!("the directory {} does not exist", directory.display());
        return Err(io::Error::new(ErrorKind::NotFound, message));
    }
    // Opened as any new file is, so that the umask decides its mode.
    let mut temporary = tempfile::Builder::new()
        .prefix(".bpfhone-")
        .make_in(directory, |path| File::create_new(path))?;
    let file = temporary.as_file_mut();
    if let Some(existing) = existing {
        keep_owner(file, existing);
        file.set_permissions(existing.permissions())?;
    }
    file.write_all(bytes)?;
    file.sync_all()?;
    temporary.persist(path)?;
    Ok(())
}

/// Where `path` leads. Unlike `canonicalize`, this follows a link to a file yet to be made.
fn follow_links(path: &Path) -> PathBuf {
    let step = |link: &PathBuf| Some(link.parent()?.join(fs::read_link(link).ok()?));
    let chain = std::iter::successors(Some(path.to_owned()), step);
    chain.take(MAX_LINKS + 1).last().unwrap_or_default()
}

/// `sudo bpfhone optimize --verify` must not take a file away from its owner.
#[cfg(unix)]
fn keep_owner(file: &File, existing: &Metadata) {
    use std::os::unix::fs::{MetadataExt, fchown};
    // Only root may give a file away, and for anyone else that is no reason to fail.
    let _ = fchown(file, Some(existing.uid()), Some(existing.gid()));
}

#[cfg(not(unix))]
fn keep_owner(_: &File, _: &Metadata) {}

/// Whether an object written to `path` would be mixed up with the report.
pub fn is_standard_output(path: &Path) -> bool {
    let real = |path| fs::canonicalize(path).ok();
    let (output, null) = (real(path), real(Path::new("/dev/null")));
    let is_named = ["-", "/dev/stdout", "/dev/fd/1"]
        .map(Path::new)
        .contains(&path);
    is_named || (output.is_some() && output != null && output == real(Path::new("/dev/stdout")))
}
