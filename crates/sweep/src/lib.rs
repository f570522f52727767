//! Optimizes many objects and sums up the results, for the corpus tests and `cargo xtask sweep`.

mod input;
mod markdown;
mod progress;
mod summary;

use std::fs;
use std::panic::{AssertUnwindSafe, catch_unwind};

use bpfhone::{Error, Load, LoadSettings, Optimizer, Pass, ProgramVerification, Report};
use bpfhone_testkit::Suite;
use rayon::iter::Either;
use rayon::prelude::*;

use progress::Progress;

pub use input::Input;
pub use markdown::Details;
pub use summary::Summary;

/// What one optimizer made of many objects. It displays as Markdown.
pub struct Sweep {
    entries: Vec<Entry>,
    /// The objects that gave no report, and why.
    errors: Vec<String>,
}

/// An object, and what became of it.
struct Entry {
    object: Input,
    report: Report,
    /// Why no loader could open the original, if none could.
    unopened: Option<String>,
}

impl Sweep {
    /// Optimizes the objects in parallel. With `loading`, it loads them before and after too.
    pub fn run(
        optimizer: &Optimizer,
        loading: Option<&LoadSettings>,
        objects: impl IntoIterator<Item = impl Into<Input>>,
    ) -> Self {
        let objects: Vec<Input> = objects.into_iter().map(Into::into).collect();
        let progress = Progress::new(objects.len());
        let (entries, errors) = objects
            .par_iter()
            // A few objects take most of the time, and they are neighbours.
            .with_max_len(1)
            .map(|object| {
                // One object's panic must not cost the figures of the rest.
                catch_unwind(AssertUnwindSafe(|| Entry::new(object, optimizer, loading)))
                    .unwrap_or_else(|_| Err(anyhow::anyhow!("the optimizer panicked")))
                    .map_err(|cause| format!("{object}: {cause}"))
            })
            .inspect(|_| progress.finish_one())
            .partition_map(|result| result.map_or_else(Either::Right, Either::Left));
        Self { entries, errors }
    }

    /// The figures of all objects.
    pub fn total(&self) -> Summary {
        Summary::of(&self.entries)
    }

    /// The figures of one suite.
    pub fn suite(&self, suite: Suite) -> Summary {
        Summary::of(self.entries_of(suite.name()))
    }

    /// The figures of one suite's networking objects.
    pub fn networking(&self, suite: Suite) -> Summary {
        Summary::of(self.networking_entries_of(suite.name()))
    }

    /// Every broken promise, in a line each: an object that could not be optimized or that grew,
    /// or a program that no longer loads.
    pub fn regressions(&self) -> Vec<String> {
        let mut lines = self.errors.clone();
        for Entry { object, report, .. } in &self.entries {
            let (before, after) = (report.slots_before, report.slots_after);
            if after > before {
                lines.push(format!("{object} grew from {before} to {after} slots"));
            }
            let unloadable = report.regressions().map(describe_regression);
            lines.extend(unloadable.map(|line| format!("{object}: {line}")));
        }
        lines
    }

    fn entries_of(&self, suite: &str) -> impl Iterator<Item = &Entry> {
        let entries = self.entries.iter();
        entries.filter(move |entry| entry.object.suite == suite)
    }

    fn networking_entries_of(&self, suite: &str) -> impl Iterator<Item = &Entry> {
        let entries = self.entries_of(suite);
        entries.filter(|entry| entry.object.is_networking)
    }
}

impl Entry {
    fn new(
        object: &Input,
        optimizer: &Optimizer,
        loading: Option<&LoadSettings>,
    ) -> anyhow::Result<Self> {
        let bytes = fs::read(&object.path)?;
        let settings = loading.cloned().into_iter();
        let verifying = settings.fold(optimizer.clone(), Optimizer::verify);
        let (report, unopened) = match verifying.optimize(&bytes) {
            Ok(optimized) => (optimized.report, None),
            Err(Error::Regression(report)) => (*report, None),
            // That is the original's fault, and its size still counts.
            Err(error @ Error::CannotVerify { .. }) => {
                (optimizer.optimize(&bytes)?.report, Some(error.to_string()))
            }
            Err(error) => return Err(error.into()),
        };
        Ok(Self {
            object: object.clone(),
            report,
            unopened,
        })
    }

    fn programs(&self) -> impl Iterator<Item = &ProgramVerification> {
        let verification = self.report.verification.iter();
        verification.flat_map(|verification| &verification.programs)
    }
}

fn describe_regression(program: &ProgramVerification) -> String {
    let culprit = program.pass_at_fault.map_or("the writer", Pass::name);
    let reason = rejection_reason(&program.after).unwrap_or_default();
    let name = &program.name;
    format!("`{name}` no longer loads, by fault of {culprit}: {reason}")
}

fn rejection_reason(load: &Load) -> Option<&str> {
    match load {
        Load::Rejected(rejection) => Some(&rejection.reason),
        _ => None,
    }
}

/// The instructions that the verifier processed before and after, if it counted them both times.
fn verifier_cost(program: &ProgramVerification) -> Option<(u64, u64)> {
    let cost = |load: &Load| Some(load.figures()?.processed_instructions).filter(|&cost| cost > 0);
    Some((cost(&program.before)?, cost(&program.after)?))
}
