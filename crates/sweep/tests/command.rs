//! The sweep's command line, on directories of our own making.

use std::fs;
use std::path::Path;
use std::process::Command;

use bpfhone_testkit::{can_load_programs, firewall_object, workspace_root};

/// The exit status, and all that was printed.
fn sweep(path: &Path, flags: &[&str]) -> (Option<i32>, String) {
    let mut command = Command::new(env!("CARGO_BIN_EXE_sweep"));
    let output = command.arg(path).args(flags).output().unwrap();
    let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    (output.status.code(), text)
}

fn row<'a>(text: &'a str, name: &str) -> Vec<&'a str> {
    let start = format!("| {name} | ");
    let row = text.lines().find_map(|line| line.strip_prefix(&start));
    row.expect(text).split(" | ").collect()
}

#[test]
fn each_directory_is_a_suite_and_a_bad_object_costs_no_other_its_figures() {
    let root = tempfile::tempdir().unwrap();
    let nested = root.path().join("outer/inner");
    fs::create_dir_all(&nested).unwrap();
    for name in ["a.o", "b.o", "ignored.txt"] {
        fs::copy(firewall_object(), nested.join(name)).unwrap();
    }
    fs::write(root.path().join("outer/empty.o"), "").unwrap();

    let (status, text) = sweep(root.path(), &["--no-load"]);
    assert_eq!(status, Some(1), "{text}");
    assert_eq!(row(&text, "inner")[0], "2");
    assert!(text.contains("- outer/empty: "), "{text}");
}

#[test]
fn a_sweep_of_nothing_is_no_success() {
    let empty = tempfile::tempdir().unwrap();
    for path in [empty.path(), &empty.path().join("absent")] {
        let (status, text) = sweep(path, &["--no-load"]);
        assert_eq!(status, Some(2), "{text}");
        assert!(text.contains(path.to_str().unwrap()), "{text}");
    }
}

#[test]
fn loading_counts_every_program() {
    if !can_load_programs() {
        return;
    }
    let (status, text) = sweep(&workspace_root().join("examples/limiter/limiter.o"), &[]);
    assert_eq!(status, Some(0), "{text}");
    assert_eq!(row(&text, "limiter")[4..8], ["2", "0", "0", "0"]);
}
