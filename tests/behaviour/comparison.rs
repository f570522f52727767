//! Plays one script to a program before and after optimization.

use std::collections::HashSet;
use std::iter::zip;

use bpfhone_bytecode_opt::Options;
use bpfhone_kernel::ProgramKind::{BPF_PROG_TYPE_SCHED_CLS, BPF_PROG_TYPE_XDP};
use bpfhone_program::Module;

use crate::case::Case;
use crate::harness::{Pipeline, describe, first_failure, run_at_fault};
use crate::scout::reachable;
use crate::script::Script;
use crate::subject::{Contents, Outcome, Source, Subject};

/// How often the original must agree with itself before a difference is held against the optimizer.
const REPEATS: usize = 10;

/// All that a script made a program do.
#[derive(PartialEq)]
struct Record {
    outcomes: Vec<Outcome>,
    maps: Contents,
}

impl Record {
    fn play(subject: &Subject, cases: &[Case]) -> Self {
        Self {
            outcomes: cases.iter().map(|case| subject.run(case)).collect(),
            maps: subject.contents(),
        }
    }

    fn of(source: Source<'_>, cases: &[Case]) -> anyhow::Result<Self> {
        Ok(Self::play(&Subject::load(source)?, cases))
    }
}

/// How deep the comparison of one program went.
#[derive(Debug)]
pub struct Depth {
    pub reached: usize,
    pub blocks: usize,
    pub verdicts: usize,
    pub changes_packets: bool,
    pub changes_maps: bool,
    pub hits_entries: bool,
}

/// A program that loads, and what it does.
pub struct Baseline<'a> {
    source: Source<'a>,
    script: Script,
    record: Record,
    empty_maps: Contents,
}

pub enum Verdict {
    /// The optimizer left the program as it was, or as other settings made it.
    Unchanged,
    Same,
    /// The original does not even agree with itself, as when it walks a hash map.
    Unrepeatable,
    Differs(String),
}

impl<'a> Baseline<'a> {
    pub fn new(source: Source<'a>) -> anyhow::Result<Self> {
        let subject = Subject::load(source)?;
        let (script, empty_maps) = (Script::find(source, &subject), subject.contents());
        let record = Record::play(&subject, &script.cases);
        Ok(Self {
            source,
            script,
            record,
            empty_maps,
        })
    }

    pub fn depth(&self) -> Depth {
        let runs =
            || zip(&self.script.cases, &self.record.outcomes).filter(|(_, o)| o.verdict.is_ok());
        let changes_entry = |(case, outcome): (&Case, &Outcome)| {
            zip(case.entries.values(), &outcome.values)
                .any(|(before, after)| after.as_ref().is_some_and(|it| !it.starts_with(before)))
        };
        Depth {
            reached: self.script.reached,
            blocks: self.script.blocks,
            verdicts: runs().map(|(_, o)| o.verdict).collect::<HashSet<_>>().len(),
            // For other types the kernel itself changes what it hands back.
            changes_packets: matches!(
                self.source.kind,
                BPF_PROG_TYPE_XDP | BPF_PROG_TYPE_SCHED_CLS
            ) && runs().any(|(case, outcome)| case.packet != outcome.packet),
            changes_maps: self.record.maps != self.empty_maps || runs().any(changes_entry),
            hits_entries: runs().any(|(case, _)| case.hits),
        }
    }

    /// Whether two forms of the object have the same code for this program.
    pub fn is_same_code(&self, a: &Module, b: &Module) -> bool {
        let mut functions = reachable(self.source.module, self.source.program).into_iter();
        functions.all(|f| a.functions[f.index()].blocks == b.functions[f.index()].blocks)
    }

    pub fn agrees(&self, module: &Module) -> bool {
        let record = Record::of(
            Source {
                module,
                ..self.source
            },
            &self.script.cases,
        );
        record.is_ok_and(|record| record == self.record)
    }

    /// Compares with `optimized`, which `pipeline` made with `options`.
    pub fn compare(
        &self,
        name: &str,
        optimized: &Module,
        pipeline: &Pipeline,
        options: &Options,
    ) -> Verdict {
        if self.agrees(optimized) {
            return Verdict::Same;
        }
        if (0..REPEATS).any(|_| !self.agrees(self.source.module)) {
            return Verdict::Unrepeatable;
        }
        let (run, pass) = run_at_fault(options, |options| {
            let mut module = self.source.module.clone();
            pipeline(&mut module, options);
            !self.agrees(&module)
        });
        let difference = self.difference(Source {
            module: optimized,
            ..self.source
        });
        let difference = difference.unwrap_or_else(|cause| format!("  it does not load: {cause}"));
        let options = describe(options);
        Verdict::Differs(format!(
            "{name} ({options}): pass at fault: {pass}, in run {run}\n{difference}"
        ))
    }

    /// The first case on which the two sides differ, and how.
    fn difference(&self, optimized: Source<'_>) -> anyhow::Result<String> {
        let (cases, before) = (&self.script.cases, &self.record);
        let after = Record::of(optimized, cases)?;
        if let Some(index) = zip(&before.outcomes, &after.outcomes).position(|(a, b)| a != b) {
            let parts = zip(
                parts(&before.outcomes[index]),
                parts(&after.outcomes[index]),
            );
            let mut text = cases[index].to_string();
            for ((part, before), (_, after)) in parts.filter(|(a, b)| a != b) {
                text += &format!("  {part} before: {before}\n  {part} after:  {after}\n");
            }
            return Ok(text);
        }
        let maps = |source, count| Record::of(source, &cases[..count]).unwrap().maps;
        let count = first_failure(cases.len(), |n| maps(self.source, n) != maps(optimized, n));
        let (before, after) = (maps(self.source, count), maps(optimized, count));
        let changed = zip(before, after).filter(|(a, b)| a != b);
        let names: Vec<_> = changed.map(|((name, _), _)| name).collect();
        Ok(format!(
            "{}  maps that differ: {}\n",
            cases[count - 1],
            names.join(", ")
        ))
    }
}

fn parts(outcome: &Outcome) -> [(&'static str, String); 5] {
    let call = |(name, record): &(_, Vec<u8>)| {
        format!(
            "{name}({}) ",
            hex::encode(&record[8..]).trim_end_matches("00")
        )
    };
    let value = |value: &Option<Vec<u8>>| value.as_ref().map_or("none".into(), hex::encode) + " ";
    [
        ("verdict", format!("{:?}", outcome.verdict)),
        ("packet", hex::encode(&outcome.packet)),
        ("context", hex::encode(&outcome.context)),
        ("calls", outcome.calls.iter().map(call).collect()),
        ("map values", outcome.values.iter().map(value).collect()),
    ]
}
