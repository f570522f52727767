//! Optimizes many objects and sums up the results, for the corpus tests and `cargo xtask sweep`.

mod markdown;
mod summary;

use std::panic::{AssertUnwindSafe, catch_unwind};

use bpfhone::{Error, Load, Optimizer, Pass, ProgramVerification, Report};
use bpfhone_testkit::{CorpusObject, Suite};
use rayon::iter::Either;
use rayon::prelude::*;

pub use summary::Summary;

/// What one optimizer made of many objects. It displays as Markdown.
pub struct Sweep {
    entries: Vec<Entry>,
    /// The objects that gave no report, and why.
    errors: Vec<String>,
}

/// An object, and what became of it.
struct Entry {
    object: CorpusObject,
    report: Report,
}

impl Sweep {
    /// Optimizes the objects in parallel. They are loaded too if the optimizer is set to verify.
    pub fn run(optimizer: &Optimizer, objects: Vec<CorpusObject>) -> Self {
        let (entries, errors): (Vec<_>, Vec<_>) = objects
            .into_par_iter()
            .map(|object| match report(optimizer, &object) {
                Ok(report) => Ok(Entry { object, report }),
                Err(cause) => Err(format!("{object}: {cause}")),
            })
            .partition_map(|result| result.map_or_else(Either::Right, Either::Left));
        Self { entries, errors }
    }

    /// The figures of all objects.
    pub fn total(&self) -> Summary {
        Summary::of(&self.entries)
    }

    /// The figures of one suite.
    pub fn suite(&self, suite: Suite) -> Summary {
        Summary::of(self.entries_of(suite))
    }

    /// The figures of one suite's networking objects.
    pub fn networking(&self, suite: Suite) -> Summary {
        let entries = self.entries_of(suite);
        Summary::of(entries.filter(|entry| entry.object.is_networking()))
    }

    /// Every broken promise, in a line each: an object that could not be optimized or that grew,
    /// or a program that no longer loads.
    pub fn regressions(&self) -> Vec<String> {
        let mut lines = self.errors.clone();
        for Entry { object, report } in &self.entries {
            let (before, after) = (report.slots_before, report.slots_after);
            if after > before {
                lines.push(format!("{object} grew from {before} to {after} slots"));
            }
            let unloadable = report.regressions().map(describe_regression);
            lines.extend(unloadable.map(|line| format!("{object}: {line}")));
        }
        lines
    }

    fn entries_of(&self, suite: Suite) -> impl Iterator<Item = &Entry> {
        let entries = self.entries.iter();
        entries.filter(move |entry| entry.object.suite == suite)
    }
}

impl Entry {
    fn programs(&self) -> impl Iterator<Item = &ProgramVerification> {
        let verification = self.report.verification.iter();
        verification.flat_map(|verification| &verification.programs)
    }
}

fn report(optimizer: &Optimizer, object: &CorpusObject) -> Result<Report, String> {
    // One object's panic must not cost the figures of the rest.
    match catch_unwind(AssertUnwindSafe(|| optimizer.optimize(&object.read()))) {
        Ok(Ok(optimized)) => Ok(optimized.report),
        Ok(Err(Error::Regression(report))) => Ok(*report),
        Ok(Err(error)) => Err(error.to_string()),
        Err(_) => Err("the optimizer panicked".to_owned()),
    }
}

fn describe_regression(program: &ProgramVerification) -> String {
    let culprit = program.pass_at_fault.map_or("the writer", Pass::name);
    let reason = match &program.after {
        Load::Rejected(rejection) => &rejection.reason,
        _ => "",
    };
    format!(
        "`{}` no longer loads, by fault of {culprit}: {reason}",
        program.name
    )
}

/// The instructions that the verifier processed before and after, if it counted them both times.
fn verifier_cost(program: &ProgramVerification) -> Option<(u64, u64)> {
    let cost = |load: &Load| Some(load.figures()?.processed_instructions).filter(|&cost| cost > 0);
    Some((cost(&program.before)?, cost(&program.after)?))
}
