//! Listing, selecting and skipping passes.

use std::collections::BTreeSet;

use crate::sandbox::{Sandbox, assert_fields, items, named};

/// The passes that changed any function of `in.o`.
fn passes_at_work(sandbox: &Sandbox, flags: &str) -> BTreeSet<String> {
    let run = sandbox.run(&format!("optimize in.o -o new.o --json {flags}"));
    let report = run.succeeds().json();
    let functions = items(&report["functions"]).iter();
    let effects = functions.flat_map(|function| items(&function["passes"]));
    effects
        .map(|effect| effect["pass"].as_str().unwrap().to_owned())
        .collect()
}

#[test]
fn the_list_says_what_each_pass_does_and_whether_it_is_on() {
    let sandbox = Sandbox::new();
    let passes = &sandbox.run("passes --json").succeeds().json()["passes"];
    assert_eq!(named(passes, "dead-code")["opt_in"], false);
    assert_eq!(named(passes, "fuse-atomics")["opt_in"], true);

    let table = sandbox.run("passes").succeeds().stdout();
    assert_eq!(table.lines().count(), 1 + items(passes).len());
    for (pass, row) in items(passes).iter().zip(table.lines().skip(1)) {
        assert_fields(pass, "name summary opt_in");
        let words: Vec<_> = row.split_whitespace().collect();
        assert_eq!(pass["name"], words[0]);
        assert_eq!(pass["opt_in"], words[1] == "off");
        assert_eq!(pass["summary"], words[2..].join(" "));
    }
}

#[test]
fn every_listed_pass_can_be_skipped() {
    let sandbox = Sandbox::new();
    for pass in items(&sandbox.run("passes --json").json()["passes"]) {
        let name = pass["name"].as_str().unwrap();
        let flags = format!("--goal size --kernel 6.12 --fuse-atomics --skip {name}");
        assert!(!passes_at_work(&sandbox, &flags).contains(name));
    }
}

#[test]
fn only_the_selected_passes_run() {
    let ran = passes_at_work(&Sandbox::new(), "--passes dead-code");
    assert_eq!(Vec::from_iter(ran), ["dead-code"]);
}

#[test]
fn with_no_pass_the_output_is_the_input() {
    let sandbox = Sandbox::new();
    for flags in [
        "--passes none",
        "--passes dead-code --skip dead-code",
        "--passes dead-code --fuse-atomics --skip fuse-atomics --skip dead-code",
    ] {
        assert!(passes_at_work(&sandbox, flags).is_empty());
        assert!(sandbox.read("new.o") == sandbox.read("in.o"), "{flags}");
    }
}

#[test]
fn atomics_are_fused_only_on_request() {
    let sandbox = Sandbox::new();
    let fuses = |flags| passes_at_work(&sandbox, flags).contains("fuse-atomics");
    assert!(!fuses("--goal size --kernel 6.12"));
    assert!(fuses("--goal size --kernel 6.12 --fuse-atomics"));
    assert!(fuses(
        "--goal size --kernel 6.12 --passes dead-code,fuse-atomics"
    ));
}
