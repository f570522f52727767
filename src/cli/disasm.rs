//! `bpfhone disasm`

use std::path::PathBuf;

use bpfhone_program::Linkage;
use serde::Serialize;

use super::console::{Console, DOUBTFUL, FAINT, HEADING, PLAIN, counted};
use super::failure::{Failure, Status};
use super::input;
use super::listing::{Listing, Source, layout};

#[derive(clap::Args)]
pub struct Arguments {
    /// The eBPF object, or - for standard input
    #[arg(value_name = "IN.o")]
    object: PathBuf,
    /// Show only this function; may be repeated
    #[arg(long = "function", value_name = "NAME")]
    functions: Vec<String>,
}

#[derive(Serialize)]
struct Document<'a> {
    input: String,
    functions: Vec<Disassembly<'a>>,
}

#[derive(Serialize)]
struct Disassembly<'a> {
    name: &'a str,
    section: &'a str,
    linkage: &'static str,
    slots: usize,
    not_decoded: Option<&'a str>,
    instructions: Vec<Instruction<'a>>,
}

#[derive(Serialize)]
struct Instruction<'a> {
    slot: usize,
    labels: Vec<String>,
    text: String,
    note: Option<String>,
    source: Option<Source<'a>>,
}

pub fn run(arguments: &Arguments, console: &mut Console) -> Result<Status, Failure> {
    let object = input::read_object(&arguments.object)?;
    let functions = &object.module().functions;
    let known: Vec<&str> = functions.iter().map(|function| &*function.name).collect();
    let wanted = &arguments.functions;
    if let Some(name) = wanted.iter().find(|name| !known.contains(&name.as_str())) {
        let known = if known.is_empty() {
            "none".to_owned()
        } else {
            known.join(", ")
        };
        let message = format!("no function is named `{name}`; the object has: {known}");
        return Err(Failure::usage(&arguments.object, message));
    }
    let functions = Listing::all(&object)
        .filter(|listing| wanted.is_empty() || wanted.contains(&listing.function.name))
        .map(|listing| Disassembly::new(&listing));
    if console.wants_json {
        console.json(&Document {
            input: arguments.object.display().to_string(),
            functions: functions.collect(),
        });
    } else if known.is_empty() {
        console.line(PLAIN, "the object has no code");
    } else {
        for (index, function) in functions.enumerate() {
            if index > 0 {
                console.blank_line();
            }
            function.print(console);
        }
    }
    Ok(Status::Success)
}

impl<'a> Disassembly<'a> {
    fn new(listing: &Listing<'a>) -> Self {
        let (mut instructions, mut labels) = (Vec::new(), Vec::new());
        for line in &listing.lines {
            match line.label() {
                Some(block) => labels.push(block.to_string()),
                None => instructions.push(Instruction {
                    slot: line.slot,
                    labels: std::mem::take(&mut labels),
                    text: listing.text(line, |block| block),
                    note: listing.note(line),
                    source: line.source(),
                }),
            }
        }
        let function = listing.function;
        Self {
            name: &function.name,
            section: &function.section,
            linkage: match function.linkage {
                Linkage::Program => "program",
                Linkage::Static => "static",
                Linkage::Global => "global",
            },
            slots: function.slots(),
            not_decoded: function.verbatim.as_ref().map(|verbatim| &*verbatim.reason),
            instructions,
        }
    }

    fn print(&self, console: &mut Console) {
        let size = counted(self.slots, "slot");
        console.spans(&[
            (HEADING, &format!(".{} {}", self.linkage, self.name)),
            (FAINT, &format!("  ; section {}, {size}", self.section)),
        ]);
        if let Some(reason) = self.not_decoded {
            console.line(DOUBTFUL, &format!("; not decoded: {reason}"));
        }
        let width = self.slots.to_string().len();
        let mut shown = None;
        for instruction in &self.instructions {
            for label in &instruction.labels {
                console.line(PLAIN, &format!("{label}:"));
            }
            let comment = instruction.source.map(|source| source.comment());
            if let Some(new) = comment.as_ref().filter(|_| comment != shown) {
                console.line(FAINT, &format!("  {:width$}    {new}", ""));
                shown = comment;
            }
            let slot = format!("  {:>width$}", instruction.slot);
            let (code, note) = layout(&instruction.text, false, instruction.note.as_deref());
            console.spans(&[(FAINT, &slot), (PLAIN, &code), (FAINT, &note)]);
        }
    }
}
