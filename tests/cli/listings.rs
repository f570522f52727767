//! `disasm` and `diff`.

use bpfhone_testkit::{clang, limiter_object, workspace_root};

use crate::objects::{self, DEAD_INSTRUCTION};
use crate::sandbox::{Sandbox, assert_fields, items, named};

#[test]
fn disassembly_names_source_lines_helpers_and_maps() {
    let phrases = [
        ".program firewall",
        ".static count",
        DEAD_INSTRUCTION,
        "; firewall.c:",
        "counter->packets++;",
        "; bpf_map_lookup_elem",
        "verdicts ll",
    ];
    Sandbox::new()
        .run("disasm in.o")
        .succeeds()
        .prints(&phrases);
}

#[test]
fn source_lines_are_those_of_the_source_file_after_optimization_too() {
    let path = workspace_root().join("examples/firewall/firewall.c");
    let source = std::fs::read_to_string(path).unwrap();
    let lines: Vec<_> = source.lines().collect();
    let sandbox = Sandbox::new();
    sandbox.run("optimize in.o -o new.o").succeeds();
    let listing = sandbox.run("disasm new.o --json").succeeds().json();
    assert_fields(&listing, "version input functions");

    let program = named(&listing["functions"], "firewall");
    assert_fields(
        program,
        "name section linkage slots not_decoded instructions",
    );
    assert_fields(&program["instructions"][0], "slot labels text note source");
    let instructions = items(&program["instructions"]).iter();
    let places = instructions.map(|instruction| &instruction["source"]);
    let places: Vec<_> = places.filter(|place| !place.is_null()).collect();
    assert!(!places.is_empty());
    for place in places {
        assert_fields(place, "file line column text");
        assert_eq!(
            place["text"],
            lines[place["line"].as_u64().unwrap() as usize - 1]
        );
    }
}

#[test]
fn functions_can_be_chosen() {
    let sandbox = Sandbox::new();
    let listing = sandbox.run("disasm in.o --function count --json").json();
    assert_eq!(items(&listing["functions"]).len(), 1);
    assert_eq!(listing["functions"][0]["name"], "count");
    let run = sandbox.run("disasm in.o --function cuont");
    run.refuses(&["in.o", "`cuont`", "count, firewall"]);
}

#[test]
fn code_that_cannot_be_decoded_is_shown_as_bytes() {
    let sandbox = Sandbox::new();
    sandbox.write("odd.o", &objects::undecodable());
    let run = sandbox.run("disasm odd.o").succeeds();
    run.prints(&["not decoded", ".byte 0xff, 0x00"]);
    sandbox.run("diff odd.o odd.o").succeeds();
    sandbox.run("diff odd.o in.o").exits(1);
}

#[test]
fn an_enormous_source_line_is_cut_short() {
    let Some(clang) = clang(19) else { return };
    let source = format!("int f(void) {{ return 1; }} /* {} */", "é".repeat(50_000));
    let sandbox = Sandbox::new();
    sandbox.write("long.o", &clang.compile(&source, &[]));
    for command in ["disasm long.o", "disasm long.o --json"] {
        let run = sandbox.run(command).succeeds().prints(&["return 1;"]);
        assert!(run.stdout().len() < 5_000);
    }
}

#[test]
fn an_object_without_code_is_no_error() {
    let Some(clang) = clang(19) else { return };
    let sandbox = Sandbox::new();
    sandbox.write("data.o", &clang.compile("int variable = 1;", &[]));
    sandbox.run("disasm data.o").succeeds().prints(&["no code"]);
    sandbox.run("optimize data.o -o new.o").succeeds();
    assert_eq!(sandbox.read("new.o"), sandbox.read("data.o"));
}

#[test]
fn the_same_code_is_no_finding() {
    let sandbox = Sandbox::new();
    sandbox
        .run("diff in.o in.o")
        .succeeds()
        .prints(&["the code is the same"]);
    let json = sandbox.run("diff in.o in.o --json").succeeds().json();
    assert_fields(&json, "version before after diff");
    assert!(items(&json["diff"]).is_empty());
}

#[test]
fn one_instruction_less_is_one_changed_line() {
    let sandbox = Sandbox::new();
    sandbox.write("lean.o", &objects::firewall());
    let text = sandbox.run("diff in.o lean.o").exits(1).stdout();
    let changed: Vec<_> = text
        .lines()
        .filter(|line| line.starts_with(['-', '+']))
        .collect();
    assert_eq!(changed[..2], ["--- in.o", "+++ lean.o"]);
    assert!(
        matches!(changed[2..], [line] if line.starts_with('-') && line.ends_with(DEAD_INSTRUCTION))
    );

    let json = sandbox.run("diff lean.o in.o --json").exits(1).json();
    let program = named(&json["diff"], "firewall");
    assert_fields(program, "name section slots_before slots_after hunks");
    let line = &program["hunks"][0][0];
    assert_fields(
        line,
        "change slot_before slot_after is_label text note source",
    );
    assert_eq!(line["change"], "added");
    assert_eq!(line["text"], DEAD_INSTRUCTION);
}

#[test]
fn a_function_that_one_object_lacks_is_a_finding() {
    let sandbox = Sandbox::new();
    sandbox.write("other.o", &std::fs::read(limiter_object()).unwrap());
    let json = sandbox.run("diff in.o other.o --json").exits(1).json();
    assert!(named(&json["diff"], "firewall")["slots_after"].is_null());
    assert!(named(&json["diff"], "limit")["slots_before"].is_null());
}
