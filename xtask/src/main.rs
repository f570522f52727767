//! Development commands. `docs/development.md` describes them.

mod corpus;
mod debian;
mod examples;

use anyhow::Result;
use clap::Parser;

/// Development commands for bpfhone
#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Build the corpus of real eBPF objects from Debian 12's packages
    Corpus(corpus::Arguments),
    /// Rebuild the checked-in objects of the examples
    Examples(examples::Arguments),
}

fn main() -> Result<()> {
    match Task::parse() {
        Task::Corpus(arguments) => corpus::build(&arguments),
        Task::Examples(arguments) => examples::build(&arguments),
    }
}
