//! The input is a `.BTF` section followed by a `.BTF.ext`, to put in place of a sound object's.
//!
//! Unlike in the `elf` target, they can grow and shrink without breaking the file around them.

#![no_main]

use std::sync::LazyLock;

use bpfhone_testkit::test_object;
use object::read::elf::ElfFile64;
use object::{Object, ObjectSection};

/// One object with maps of every shape, and one with CO-RE records. `scripts/fuzz` seeds from them.
static HOSTS: LazyLock<[Vec<u8>; 2]> = LazyLock::new(|| {
    let sources = [
        "crates/workload/tests/workload/shapes.c",
        "crates/program/tests/objects/fixtures/core.c",
    ];
    sources.map(|source| test_object(source, "v2").expect("clang"))
});

/// Starts both sections.
const MAGIC: [u8; 4] = [0x9f, 0xeb, 1, 0];

/// Appends a section's new contents to the file, and points its header at them.
fn replace_section(bytes: &mut Vec<u8>, name: &str, contents: &[u8]) {
    const HEADER_BYTES: usize = 64;
    const OFFSET_AND_SIZE: usize = 24;
    let file: ElfFile64 = ElfFile64::parse(&bytes[..]).unwrap();
    let table = file.elf_header().e_shoff.get(file.endian()) as usize;
    let index = file.section_by_name(name).unwrap().index().0;

    bytes.resize(bytes.len().next_multiple_of(8), 0);
    let fields = [bytes.len(), contents.len()].map(|field| (field as u64).to_le_bytes());
    bytes[table + index * HEADER_BYTES + OFFSET_AND_SIZE..][..16].copy_from_slice(&fields.concat());
    bytes.extend(contents);
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let split = input.windows(MAGIC.len()).rposition(|it| it == MAGIC);
    let (types, records) = input.split_at(split.unwrap_or(input.len()));
    for mut bytes in HOSTS.clone() {
        replace_section(&mut bytes, ".BTF", types);
        replace_section(&mut bytes, ".BTF.ext", records);
        bpfhone_fuzz::exercise_object(&bytes);
    }
});
