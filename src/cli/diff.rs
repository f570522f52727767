//! `bpfhone diff`

use std::path::PathBuf;

use serde::Serialize;

use super::changes::{self, Change, ChangedLine, FunctionChanges};
use super::console::{BAD, Console, FAINT, GOOD, HEADING, PLAIN, counted};
use super::failure::{Failure, Status};
use super::input;
use super::listing::layout;

#[derive(clap::Args)]
pub struct Arguments {
    /// The first eBPF object
    #[arg(value_name = "A.o")]
    before: PathBuf,
    /// The second eBPF object
    #[arg(value_name = "B.o")]
    after: PathBuf,
}

#[derive(Serialize)]
struct Document<'a> {
    before: String,
    after: String,
    diff: &'a [FunctionChanges<'a>],
}

pub fn run(arguments: &Arguments, console: &mut Console) -> Result<Status, Failure> {
    let before = input::read_object(&arguments.before)?;
    let after = input::read_object(&arguments.after)?;
    let changes = changes::between(&before, &after);
    if console.wants_json {
        console.json(&Document {
            before: arguments.before.display().to_string(),
            after: arguments.after.display().to_string(),
            diff: &changes,
        });
    } else if changes.is_empty() {
        console.line(PLAIN, "the code is the same");
    } else {
        console.line(HEADING, &format!("--- {}", arguments.before.display()));
        console.line(HEADING, &format!("+++ {}", arguments.after.display()));
        console.blank_line();
        print(&changes, console);
    }
    Ok(if changes.is_empty() {
        Status::Success
    } else {
        Status::Finding
    })
}

/// Prints each function's changes, with a blank line after it.
pub fn print(changes: &[FunctionChanges], console: &mut Console) {
    for function in changes {
        let sizes = [function.slots_before, function.slots_after];
        let [before, after] =
            sizes.map(|slots| slots.map_or("absent".to_owned(), |slots| counted(slots, "slot")));
        let (name, section) = (function.name, function.section);
        console.line(
            HEADING,
            &format!("{name} (section {section}): {before} -> {after}"),
        );
        let width = sizes[0].max(sizes[1]).unwrap_or(0).to_string().len();
        for hunk in &function.hunks {
            let changed = hunk.iter().filter(|line| line.change != Change::Same);
            let source = changed.filter_map(|line| line.source).next();
            let comment = source.map(|source| source.comment()).unwrap_or_default();
            console.line(FAINT, format!("@@ {comment}").trim_end());
            for line in hunk {
                print_line(line, width, console);
            }
        }
        console.blank_line();
    }
}

fn print_line(line: &ChangedLine, width: usize, console: &mut Console) {
    let (style, sign) = match line.change {
        Change::Same => (PLAIN, " "),
        Change::Removed => (BAD, "-"),
        Change::Added => (GOOD, "+"),
    };
    let [before, after] = [line.slot_before, line.slot_after].map(|slot| match slot {
        Some(slot) if !line.is_label => slot.to_string(),
        _ => String::new(),
    });
    let slots = format!(" {before:>width$} {after:>width$} ");
    let (code, note) = layout(&line.text, line.is_label, line.note.as_deref());
    console.spans(&[
        (style, sign),
        (FAINT, &slots),
        (style, &code),
        (FAINT, &note),
    ]);
}
