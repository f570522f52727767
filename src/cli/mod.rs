//! The `bpfhone` command. It lives in the library so that tests can run it with a faulty pass.

mod changes;
mod console;
mod diff;
mod disasm;
mod failure;
mod files;
mod listing;
mod optimize;
mod passes;
mod summary;
mod table;
#[cfg(test)]
mod tests;

use std::ffi::OsString;
use std::process::ExitCode;

use clap::{Parser, Subcommand};

use self::console::Console;
use self::failure::{Failure, Status};
use crate::Optimizer;

/// Makes compiled eBPF programs smaller and faster, with no change to their source or the kernel.
#[derive(Parser)]
#[command(
    name = "bpfhone",
    version,
    after_help = "Exit status: 0 success, 1 a finding, 2 bad input or usage."
)]
struct Arguments {
    /// Print one JSON document on standard output, for errors too
    #[arg(long, global = true, display_order = 100)]
    json: bool,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Rewrite an object into a smaller one that loads and behaves the same
    Optimize(Box<optimize::Arguments>),
    /// List the passes, in the order in which they run
    Passes,
    /// Disassemble an object, with its source lines
    Disasm(disasm::Arguments),
    /// Show how the code of two objects differs; exits 1 if it does
    Diff(diff::Arguments),
}

/// Runs the command with the process's arguments.
pub fn main() -> ExitCode {
    let words: Vec<OsString> = std::env::args_os().collect();
    // Both streams drop colours unless they lead to a terminal and NO_COLOR is unset.
    let mut stdout = std::io::BufWriter::new(anstream::stdout());
    let mut stderr = anstream::stderr();
    let status = run(
        &words,
        Optimizer::new(),
        &mut Console::new(&mut stdout, &mut stderr),
    );
    ExitCode::from(status as u8)
}

fn run(words: &[OsString], optimizer: Optimizer, console: &mut Console) -> Status {
    let result = match Arguments::try_parse_from(words) {
        Ok(arguments) => {
            console.wants_json = arguments.json;
            match arguments.command {
                Command::Optimize(arguments) => optimize::run(&arguments, optimizer, console),
                Command::Passes => Ok(passes::run(console)),
                Command::Disasm(arguments) => disasm::run(&arguments, console),
                Command::Diff(arguments) => diff::run(&arguments, console),
            }
        }
        Err(error) => {
            let mut options = words.iter().take_while(|word| *word != "--");
            console.wants_json = options.any(|word| word == "--json");
            Ok(failure::report_usage(&error, console))
        }
    };
    let status = result.unwrap_or_else(|failure| failure.report(console));
    match console.finish() {
        Ok(()) => status,
        Err(cause) => Failure::io("standard output".as_ref(), &cause).report(console),
    }
}
