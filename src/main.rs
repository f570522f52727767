//! The `bpfhone` command.

#![forbid(unsafe_code)]

mod cli;

use std::process::ExitCode;

fn main() -> ExitCode {
    let words: Vec<_> = std::env::args_os().collect();
    // Both streams drop colours unless they lead to a terminal and NO_COLOR is unset.
    let mut stdout = std::io::BufWriter::new(anstream::stdout());
    let mut stderr = anstream::stderr();
    let status = cli::run(&words, bpfhone::Optimizer::new(), &mut stdout, &mut stderr);
    ExitCode::from(status as u8)
}
