//! Other tools accept what is written.

use std::fs;
use std::path::Path;
use std::process::Command;

use bpfhone_testkit::tool;

use crate::fixture::{self, parse};
use crate::moving::check_there_and_back;
use crate::rewrite::padded;

/// Runs a tool on `in.o`. Returns `out.o`, or nothing if it wrote none; fails on any warning.
fn run(program: &Path, arguments: &str, object: &[u8]) -> Result<Vec<u8>, String> {
    let directory = tempfile::tempdir().unwrap();
    fs::write(directory.path().join("in.o"), object).unwrap();
    let output = Command::new(program)
        .current_dir(&directory)
        .args(arguments.split(' '))
        .output()
        .unwrap();
    let errors = String::from_utf8_lossy(&output.stderr);
    if !output.status.success() || errors.contains("warning") {
        return Err(errors.into_owned());
    }
    Ok(fs::read(directory.path().join("out.o")).unwrap_or_default())
}

/// Checks that the tool accepts each rewritten object whose original it accepts, which most are.
fn check_accepts(program: &str, arguments: &str, objects: &[(String, Vec<u8>)]) {
    let Some(program) = tool(program) else { return };
    let mut accepted = 0;
    for (name, bytes) in objects {
        let object = parse(bytes);
        let written = object.write(&padded(object.module())).unwrap().bytes;
        match run(&program, arguments, &written) {
            Ok(_) => accepted += 1,
            Err(errors) => assert!(run(&program, arguments, bytes).is_err(), "{name}: {errors}"),
        }
    }
    assert!(
        accepted * 3 >= objects.len(),
        "only {accepted} objects were accepted"
    );
}

#[test]
fn llvm_reads_the_output() {
    let objects = fixture::own_objects();
    check_accepts("llvm-readelf-19", "--all --addrsig in.o", &objects);
    check_accepts("llvm-objdump-19", "--disassemble --reloc in.o", &objects);
    check_accepts("llvm-strip-19", "-g in.o -o out.o", &objects);
}

#[test]
fn bpftool_links_the_output_and_makes_skeletons_of_it() {
    let mut objects = fixture::own_objects();
    objects.extend(fixture::corpus_objects());
    check_accepts("bpftool", "gen object out.o in.o", &objects);
    check_accepts("bpftool", "gen skeleton in.o", &objects);
}

#[test]
fn linked_and_stripped_objects_can_be_rewritten() {
    let (Some(bpftool), Some(strip)) = (tool("bpftool"), tool("llvm-strip-19")) else {
        return;
    };
    for fixture in fixture::all().iter().filter(|fixture| fixture.has_btf) {
        let stripped = run(&strip, "-g in.o -o out.o", &fixture.plain).unwrap();
        check_there_and_back(&format!("stripped {fixture}"), &stripped);
        if ["calls.c", "core.c"].contains(&fixture.source) && !fixture.is_big_endian {
            let linked = run(&bpftool, "gen object out.o in.o", &fixture.plain).unwrap();
            check_there_and_back(&format!("linked {fixture}"), &linked);
        }
    }
}
