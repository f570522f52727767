//! How the corpus's objects were compiled, so that benchmarks can time clang on the same work.

use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};
use std::{fs, io};

use serde::{Deserialize, Serialize};

use crate::Corpus;

const LOG: &str = "compilations.json";

/// One run of clang in [`Corpus::sources`].
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Compilation {
    /// The object's file name without `.o`.
    pub name: String,
    /// The program and its arguments, except for the output file.
    pub command: Vec<String>,
    /// The wall-clock time that it took when the corpus was built, if it succeeded.
    pub time: Option<Duration>,
}

impl Compilation {
    /// The kind of error by which [`Compilation::run`] says that clang rejected the source.
    pub const REJECTED: io::ErrorKind = io::ErrorKind::InvalidData;

    /// Compiles the object into the directory `output`, and returns the wall-clock time.
    pub fn run(&self, output: &Path) -> io::Result<Duration> {
        let start = Instant::now();
        let outcome = Command::new(&self.command[0])
            .current_dir(Corpus::sources())
            .args(&self.command[1..])
            .arg("-o")
            .arg(output.join(format!("{}.o", self.name)))
            .output()?;
        match outcome.status.code() {
            Some(0) => Ok(start.elapsed()),
            Some(_) => {
                let diagnostics = String::from_utf8_lossy(&outcome.stderr);
                Err(io::Error::new(Self::REJECTED, diagnostics))
            }
            None => Err(io::Error::other(outcome.status.to_string())),
        }
    }

    /// Reads the log in a suite's directory.
    pub fn read_log(suite: &Path) -> io::Result<Vec<Self>> {
        Ok(serde_json::from_slice(&fs::read(suite.join(LOG))?)?)
    }

    /// Writes the log in a suite's directory.
    pub fn write_log(compilations: &[Self], suite: &Path) -> io::Result<()> {
        fs::write(suite.join(LOG), serde_json::to_vec_pretty(compilations)?)
    }
}
