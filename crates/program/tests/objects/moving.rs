//! When code moves, all that points at it moves too.

use bpfhone_program::Module;

use crate::fixture::{self, parse};
use crate::rewrite::{padded, unmarked};
use crate::snapshot::Snapshot;

/// Pads every function, reads the result, and takes the padding out again.
pub fn check_there_and_back(name: &str, bytes: &[u8]) {
    let object = parse(bytes);
    let module = object.module();
    assert!(object.write(module).unwrap().bytes == bytes, "{name}");

    let longer = padded(module);
    assert!(longer.slots() > module.slots(), "{name}");
    let moved = parse(&object.write(&longer).unwrap().bytes);
    assert_same_module(moved.module(), &longer, name);

    let back = moved.write(module).unwrap().bytes;
    assert!(back.len() <= bytes.len(), "{name} grew");
    Snapshot::of(&back).assert_same_as(&Snapshot::of(bytes), name);
}

/// Compares piece by piece, so that a failure is short.
fn assert_same_module(found: &Module, expected: &Module, name: &str) {
    for (found, expected) in found.functions.iter().zip(&expected.functions) {
        for (block, expected) in found.blocks.iter().zip(&expected.blocks) {
            assert_eq!(block, expected, "{name}: {}", found.name);
        }
        assert_eq!(found, expected, "{name}");
    }
    assert!(found == expected, "{name}");
}

#[test]
fn own_objects_survive_growing_and_shrinking() {
    for (name, bytes) in fixture::own_objects() {
        check_there_and_back(&name, &bytes);
    }
}

#[test]
fn the_corpus_survives_growing_and_shrinking() {
    for (name, bytes) in fixture::corpus_objects() {
        check_there_and_back(&name, &bytes);
        for function in &parse(&bytes).module().functions {
            assert_eq!(function.verbatim, None, "{name}: {}", function.name);
        }
    }
}

#[test]
fn removing_instructions_gives_what_clang_writes_without_them() {
    for fixture in fixture::all() {
        let object = parse(&fixture.marked);
        let shorter = unmarked(object.module());
        assert!(shorter.slots() < object.module().slots(), "{fixture}");
        let written = object.write(&shorter).unwrap().bytes;
        // The marks are lines of their own, whose text is among BTF's strings.
        let snapshot = |bytes| Snapshot::of(bytes).without(&[".BTF", "line_info"]);
        snapshot(&written).assert_same_as(&snapshot(&fixture.plain), &fixture.to_string());
    }
}

#[test]
fn unchanged_functions_move_around_changed_ones() {
    for (name, bytes) in fixture::own_objects() {
        let object = parse(&bytes);
        for (index, longer) in padded(object.module()).functions.into_iter().enumerate() {
            let mut module = object.module().clone();
            module.functions[index] = longer;
            let moved = parse(&object.write(&module).unwrap().bytes);
            assert_same_module(moved.module(), &module, &name);
        }
    }
}

#[test]
fn long_jumps_become_short_and_long_again() {
    let text = "
        function far
            if r1 == 0 goto +1
            gotol done
            .rept 40000
            r9 = r9
            .endr
        done:
            exit
        end far";
    let Some(bytes) = fixture::assemble(text) else {
        return;
    };
    let jump_of =
        |object: &bpfhone_program::Object| object.raw_slots(bpfhone_program::FunctionId(0))[1];
    let object = parse(&bytes);
    for (distance, jump) in [
        (100, [0x05, 0, 100, 0, 0, 0, 0, 0]),
        (0x3fff, [0x05, 0, 0xff, 0x3f, 0, 0, 0, 0]),
        // The verifier may lengthen it, so it stays long although 16 bits would do.
        (0x4000, [0x06, 0, 0, 0, 0, 0x40, 0, 0]),
        (0x9000, [0x06, 0, 0, 0, 0, 0x90, 0, 0]),
    ] {
        let mut module = object.module().clone();
        module.functions[0].blocks[2].insns.truncate(distance);
        let moved = parse(&object.write(&module).unwrap().bytes);
        assert_eq!(jump_of(&moved), jump);
        assert!(moved.module() == &module);
    }
}
