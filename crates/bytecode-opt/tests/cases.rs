//! Runs the text files in `cases/`. Each is named after the pass that it runs, or `pipeline`.
//!
//! A case is a title after `===`, an optional line of options, the input, `---`, and the exact
//! output. `UPDATE_CASES=1 cargo test -p bpfhone-bytecode-opt` rewrites the outputs.

use std::fmt::Write;
use std::fs;
use std::path::{Path, PathBuf};

use bpfhone_bytecode_opt::{Goal, Options, PASSES, Pass, PassSet, optimize};
use bpfhone_program::{Arch, Module};

fn case_file(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/cases/{name}.s"))
}

/// Reads `; options: kernel=6.12 size strict with=dead-code,copies`.
fn options(input: &str, passes: PassSet) -> Options {
    let mut options = Options {
        passes,
        ..Options::default()
    };
    let line = input
        .lines()
        .find_map(|line| line.strip_prefix("; options:"));
    for word in line.unwrap_or_default().split_whitespace() {
        match word.split_once('=').unwrap_or((word, "")) {
            ("kernel", version) => options.target.kernel = version.parse().unwrap(),
            ("size", _) => options.goal = Goal::Size,
            ("strict", _) => options.target.arch = Arch::StrictAlignment,
            ("with", names) => {
                let named = names.split(',').map(|name| Pass::named(name).unwrap());
                options.passes = named.fold(options.passes, PassSet::with);
            }
            _ => panic!("unknown option {word}"),
        }
    }
    options
}

fn output(input: &str, passes: PassSet) -> String {
    let original: Module = input
        .parse()
        .unwrap_or_else(|error| panic!("{error} in\n{input}"));
    let mut module = original.clone();
    let reports = optimize(&mut module, &options(input, passes));
    let mut text = module.to_string();
    if text == original.to_string() {
        text = "; unchanged\n".to_owned();
    }
    for report in reports {
        if let Some(reason) = report.kept {
            writeln!(text, "; kept: {reason}").unwrap();
        }
        for skipped in report.skipped {
            let needs = skipped
                .needs_kernel
                .map(|kernel| format!(" (needs {kernel})"));
            writeln!(
                text,
                "; {}: {}{}",
                skipped.pass,
                skipped.reason,
                needs.unwrap_or_default()
            )
            .unwrap();
        }
    }
    text
}

/// The cases of one file that fail, with their output.
fn failures(name: &str, passes: PassSet) -> Vec<String> {
    let path = case_file(name);
    let file = fs::read_to_string(&path).unwrap_or_else(|_| panic!("{name} has no cases"));
    let mut updated = Vec::new();
    let mut failures = Vec::new();
    for case in file.split("=== ").skip(1) {
        let (title, rest) = case.split_once('\n').unwrap();
        let (input, expected) = rest.split_once("---\n").unwrap_or((rest, ""));
        let actual = output(input, passes);
        if actual.trim() != expected.trim() {
            failures.push(format!("{name}: {title}\n{actual}"));
        }
        updated.push(format!("=== {title}\n{}\n---\n{actual}", input.trim_end()));
    }
    assert!(!updated.is_empty(), "{name} has no cases");
    if std::env::var_os("UPDATE_CASES").is_some() {
        fs::write(path, updated.join("\n")).unwrap();
        failures.clear();
    }
    failures
}

#[test]
fn each_pass_gives_the_expected_code() {
    let alone = |pass: &Pass| failures(pass.name, PassSet::EMPTY.with(pass));
    let failed: Vec<String> = PASSES.iter().flat_map(alone).collect();
    assert!(failed.is_empty(), "{}", failed.join("\n"));
}

#[test]
fn the_pipeline_gives_the_expected_code() {
    let failed = failures("pipeline", PassSet::default());
    assert!(failed.is_empty(), "{}", failed.join("\n"));
}
