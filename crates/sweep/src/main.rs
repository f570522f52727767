//! The program behind `cargo xtask sweep`.

use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use bpfhone::{Arch, Goal, KernelVersion, LoadSettings, Loader, Optimizer, Pass};
use bpfhone_sweep::Sweep;
use bpfhone_testkit::{Corpus, CorpusObject, Suite, has_bpf_privileges};
use clap::Parser;

/// Optimizes the corpus, loads it before and after, and prints the figures as Markdown.
///
/// Exits 1 if a program stops loading, an object grows or one cannot be optimized.
#[derive(Parser)]
#[command(name = "sweep", bin_name = "cargo xtask sweep")]
struct Arguments {
    /// What to favour: speed or size
    #[arg(long, default_value = "speed")]
    goal: Goal,
    /// The oldest kernel that the output must load on
    #[arg(long, value_name = "X.Y")]
    kernel: Option<KernelVersion>,
    /// The architectures that the output must load on
    #[arg(long, value_delimiter = ',')]
    arch: Vec<Arch>,
    /// Also fuse read-modify-write sequences into atomics
    #[arg(long)]
    fuse_atomics: bool,
    /// Run only these passes
    #[arg(long, value_delimiter = ',')]
    passes: Vec<Pass>,
    /// Leave these passes out
    #[arg(long, value_delimiter = ',')]
    skip: Vec<Pass>,
    /// The suites to take [default: all but selftests]
    #[arg(long, value_delimiter = ',')]
    suite: Vec<Suite>,
    /// Take only the objects whose name contains this text
    #[arg(long, value_name = "TEXT")]
    only: Option<String>,
    /// Measure sizes only, which needs no privileges
    #[arg(long)]
    no_load: bool,
    /// libbpf or builtin [default: libbpf, where it can open the object]
    #[arg(long, conflicts_with = "no_load")]
    loader: Option<Loader>,
    /// Add a row for each object
    #[arg(long)]
    objects: bool,
}

impl Arguments {
    fn optimizer(&self) -> Optimizer {
        let mut optimizer = Optimizer::new()
            .goal(self.goal)
            .fuse_atomics(self.fuse_atomics);
        if let Some(kernel) = self.kernel {
            optimizer = optimizer.kernel(kernel);
        }
        if !self.arch.is_empty() {
            optimizer = optimizer.architectures(self.arch.iter().copied());
        }
        if !self.passes.is_empty() {
            optimizer = optimizer.passes(self.passes.iter().copied());
        }
        if !self.no_load {
            let loaders = self.loader.into_iter();
            optimizer = optimizer.verify(loaders.fold(LoadSettings::new(), LoadSettings::loader));
        }
        self.skip.iter().copied().fold(optimizer, Optimizer::skip)
    }

    fn corpus_objects(&self) -> Result<Vec<CorpusObject>> {
        let corpus = Corpus::open().context("there is no corpus: run `cargo xtask corpus`")?;
        let mut objects = Vec::new();
        for &suite in &self.suite {
            let advice = "run `cargo xtask corpus --selftests`";
            ensure!(corpus.has(suite), "{suite} is not built: {advice}");
            objects.extend(corpus.suite(suite));
        }
        if self.suite.is_empty() {
            objects = corpus.objects();
        }
        if let Some(text) = &self.only {
            objects.retain(|object| object.name.contains(text));
            ensure!(!objects.is_empty(), "no object's name contains {text:?}");
        }
        Ok(objects)
    }
}

fn run(arguments: &Arguments) -> Result<ExitCode> {
    let can_go_on = arguments.no_load || has_bpf_privileges();
    ensure!(can_go_on, "loading needs root; --no-load does without");
    let sweep = Sweep::run(&arguments.optimizer(), arguments.corpus_objects()?);
    if arguments.objects {
        write!(io::stdout(), "{sweep:#}")?;
    } else {
        write!(io::stdout(), "{sweep}")?;
    }
    Ok(u8::from(!sweep.regressions().is_empty()).into())
}

fn main() -> ExitCode {
    run(&Arguments::parse()).unwrap_or_else(|error| {
        eprintln!("error: {error:#}");
        ExitCode::from(2)
    })
}
