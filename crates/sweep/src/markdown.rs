//! A sweep as Markdown.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::{self, Formatter};

use bpfhone::Pass;
use bpfhone_testkit::Suite;

use crate::{Entry, Summary, Sweep, verifier_cost};

impl fmt::Display for Sweep {
    /// The alternate form, `{:#}`, adds a row for each object.
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        self.write_suites(f)?;
        if f.alternate() {
            self.write_objects(f)?;
        }
        self.write_passes(f)?;
        write_list(f, "Functions left as they were", &self.kept_functions())?;
        if self.total().programs > 0 {
            let title = "Programs that cost the verifier over 10% more";
            write_list(f, title, &self.costlier_programs())?;
        }
        write_list(f, "Regressions", &self.regressions())
    }
}

impl Sweep {
    fn suites(&self) -> BTreeSet<Suite> {
        self.entries
            .iter()
            .map(|entry| entry.object.suite)
            .collect()
    }

    fn write_suites(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write_summary_header(f, "Suite")?;
        for suite in self.suites() {
            write_summary(f, suite, &self.suite(suite))?;
            let networking = self.networking(suite);
            if networking.objects > 0 {
                write_summary(f, format_args!("{suite}, networking"), &networking)?;
            }
        }
        write_summary(f, "all", &self.total())
    }

    fn write_objects(&self, f: &mut Formatter<'_>) -> fmt::Result {
        writeln!(f, "\n### Objects\n")?;
        write_summary_header(f, "Object")?;
        let mut entries = self.entries.iter();
        entries.try_for_each(|entry| write_summary(f, &entry.object, &Summary::of([entry])))
    }

    fn write_passes(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let suites = self.suites();
        writeln!(f, "\n### Slots saved by each pass\n")?;
        write!(f, "| Pass |")?;
        for suite in &suites {
            write!(f, " {suite} |")?;
        }
        writeln!(f, " Rewrites |\n|---|{}", "--:|".repeat(suites.len() + 1))?;
        for pass in Pass::all() {
            write!(f, "| {pass} |")?;
            let mut rewrites = 0;
            for &suite in &suites {
                let mut saved = 0;
                let entries = self.entries_of(suite);
                let functions = entries.flat_map(|entry| &entry.report.functions);
                let effects = functions.flat_map(|function| &function.passes);
                for effect in effects.filter(|effect| effect.pass == pass.name()) {
                    saved += effect.slots_saved;
                    rewrites += effect.rewrites;
                }
                write!(f, " {saved} |")?;
            }
            writeln!(f, " {rewrites} |")?;
        }
        Ok(())
    }

    /// One line for each reason.
    fn kept_functions(&self) -> Vec<String> {
        let mut by_reason = BTreeMap::<_, Vec<_>>::new();
        for Entry { object, report } in &self.entries {
            for function in &report.functions {
                if let Some(reason) = &function.kept {
                    let place = format!("`{}` in {object}", function.name);
                    by_reason.entry(reason).or_default().push(place);
                }
            }
        }
        let line = |(reason, places): (_, Vec<_>)| {
            format!("{reason}: {}, such as {}", places.len(), places[0])
        };
        by_reason.into_iter().map(line).collect()
    }

    fn costlier_programs(&self) -> Vec<String> {
        let mut lines = Vec::new();
        for entry in &self.entries {
            for program in entry.programs() {
                if let Some((before, after)) = verifier_cost(program)
                    && after * 10 > before * 11
                {
                    let (object, name) = (&entry.object, &program.name);
                    let ratio = after as f64 / before as f64;
                    lines.push(format!(
                        "{object}: `{name}`, {before} to {after} ({ratio:.2})"
                    ));
                }
            }
        }
        lines
    }
}

fn write_summary_header(f: &mut Formatter<'_>, subject: &str) -> fmt::Result {
    writeln!(
        f,
        "| {subject} | Objects | Slots before | after | Size ratio \
         | Programs | Loading before | after | Verifier ratio |\n\
         |---|--:|--:|--:|--:|--:|--:|--:|--:|"
    )
}

fn write_summary(f: &mut Formatter<'_>, name: impl fmt::Display, row: &Summary) -> fmt::Result {
    let ratio = |ratio: Option<f64>| ratio.map_or("-".to_owned(), |ratio| format!("{ratio:.3}"));
    let programs = |count: usize| match row.programs {
        0 => "-".to_owned(),
        _ => count.to_string(),
    };
    let cells = [
        row.objects.to_string(),
        row.slots_before.to_string(),
        row.slots_after.to_string(),
        ratio(row.size_ratio),
        programs(row.programs),
        programs(row.loaded_before),
        programs(row.loaded_after),
        ratio(row.verifier_ratio),
    ];
    writeln!(f, "| {name} | {} |", cells.join(" | "))
}

fn write_list(f: &mut Formatter<'_>, title: &str, lines: &[String]) -> fmt::Result {
    writeln!(f, "\n### {title}\n")?;
    if lines.is_empty() {
        return writeln!(f, "None.");
    }
    lines.iter().try_for_each(|line| writeln!(f, "- {line}"))
}
