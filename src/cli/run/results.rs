//! The directory of `--out`.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use bpfhone::{PacketOutcome, Session, Verdict};
use bpfhone_workload::CaptureWriter;

use crate::cli::failure::Failure;
use crate::cli::output::Draft;

const MAPS_FILE: &str = "maps.json";

pub struct Results<'a> {
    directory: &'a Path,
    is_new: bool,
    captures: BTreeMap<Verdict, CaptureWriter<Draft>>,
}

fn capture_path(directory: &Path, verdict: Verdict) -> PathBuf {
    directory.join(format!("{verdict}.pcap"))
}

impl<'a> Results<'a> {
    /// Every capture that a run may write.
    pub fn captures(directory: &Path) -> impl Iterator<Item = PathBuf> {
        Verdict::all().map(|verdict| capture_path(directory, verdict))
    }

    pub fn create(directory: &'a Path) -> Result<Self, Failure> {
        let is_new = !directory.exists();
        fs::create_dir_all(directory).map_err(|cause| Failure::cannot_write(directory, &cause))?;
        let mut results = Self {
            directory,
            is_new,
            captures: BTreeMap::new(),
        };
        // What an earlier run left must not pass for a result of this one.
        for verdict in Verdict::all() {
            let is_usual = matches!(verdict, Verdict::Pass | Verdict::Drop);
            if is_usual || capture_path(directory, verdict).exists() {
                results.capture(verdict)?;
            }
        }
        Ok(results)
    }

    fn capture(&mut self, verdict: Verdict) -> Result<&mut CaptureWriter<Draft>, Failure> {
        Ok(match self.captures.entry(verdict) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => {
                let path = capture_path(self.directory, verdict);
                let writer = CaptureWriter::new(Draft::open(&path)?);
                entry.insert(writer.map_err(|cause| Failure::cannot_write(&path, &cause))?)
            }
        })
    }

    pub fn add(&mut self, time: Duration, outcome: &PacketOutcome) -> Result<(), Failure> {
        let written = self.capture(outcome.verdict)?.write(time, &outcome.packet);
        written.map_err(|cause| {
            Failure::cannot_write(&capture_path(self.directory, outcome.verdict), &cause)
        })
    }

    /// Adds the final maps, and hands over all files to be committed.
    pub fn finish(&mut self, session: &mut Session) -> Result<Vec<Draft>, Failure> {
        let path = self.directory.join(MAPS_FILE);
        let mut maps = Draft::open(&path)?;
        (session.write_maps(&mut maps)).map_err(|cause| Failure::cannot_write(&path, &cause))?;
        let captures = std::mem::take(&mut self.captures).into_values();
        Ok(captures
            .map(CaptureWriter::into_inner)
            .chain([maps])
            .collect())
    }
}

impl Drop for Results<'_> {
    /// A run that failed leaves no directory behind. One that holds results is not empty, and stays.
    fn drop(&mut self) {
        self.captures.clear();
        if self.is_new {
            let _ = fs::remove_dir(self.directory);
        }
    }
}
