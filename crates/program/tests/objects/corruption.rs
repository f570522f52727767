//! Damaged files give a typed error or a usable object, and never a panic.

use std::fs;
use std::ops::Range;

use bpfhone_program::{Function, Module, Object, ReadError};
use bpfhone_testkit::firewall_object;
use object::read::elf::ElfFile64;
use object::{Object as _, ObjectSection};
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::{Config, RngSeed, TestRunner};

use crate::fixture::{self, section_range};
use crate::rewrite::padded;

const CASES_AN_OBJECT: u32 = 1000;

fn firewall() -> Vec<u8> {
    fs::read(firewall_object()).unwrap()
}

/// The file's header, its section table, and each section that the reader looks into.
fn regions(bytes: &[u8]) -> Vec<Range<usize>> {
    let file: ElfFile64 = ElfFile64::parse(bytes).unwrap();
    let table = file.elf_header().e_shoff.get(file.endian()) as usize;
    let sections = (file.sections())
        .filter(|section| !section.name().unwrap().contains(".debug"))
        .filter_map(|section| section.file_range())
        .map(|(start, size)| start as usize..(start + size) as usize);
    let all = sections.chain([0..64, table..bytes.len(), table..bytes.len()]);
    all.filter(|region| !region.is_empty()).collect()
}

/// Whatever is accepted can be described, rewritten and read again, and does not balloon.
fn check_is_refused_or_usable(bytes: &[u8]) -> bool {
    let Ok(object) = Object::parse(bytes) else {
        return false;
    };
    let module = object.module();
    if let Ok(declarations) = object.declarations() {
        for variable in declarations.data.iter().flat_map(|data| &data.variables) {
            assert_ne!(variable.size, 0);
        }
    }
    for id in object.types().ids() {
        object.types().size(id);
    }
    for insn in module
        .functions
        .iter()
        .flat_map(|function| function.insns())
    {
        assert!(
            insn.core
                .is_none_or(|core| object.describe_core(core).is_some())
        );
    }
    let longer = padded(module);
    let written = object.write(&longer).unwrap().bytes;
    assert!(written.len() < 4 * bytes.len());
    let reread = Object::parse(&written).unwrap();
    let shape = |function: &Function| (function.slots(), function.verbatim.clone());
    let shapes = |module: &Module| module.functions.iter().map(shape).collect::<Vec<_>>();
    assert_eq!(shapes(reread.module()), shapes(&longer));
    true
}

#[test]
fn damaged_objects_are_refused_or_usable() {
    // Small numbers and multiples of eight get past more checks than random ones do.
    let byte = prop_oneof![
        any::<u8>(),
        0..20u8,
        (0..32u8).prop_map(|slots| slots * 8),
        Just(0xff)
    ];
    let edits = prop::collection::vec((any::<Index>(), any::<Index>(), any::<bool>(), byte), 1..5);
    for (name, bytes) in fixture::own_objects() {
        let regions = regions(&bytes);
        let accepted = std::cell::Cell::new(0);
        let mut runner = TestRunner::new(Config {
            cases: CASES_AN_OBJECT,
            rng_seed: RngSeed::Fixed(bytes.len() as u64),
            failure_persistence: None,
            ..Config::default()
        });
        let outcome = runner.run(&edits, |edits| {
            let mut damaged = bytes.clone();
            for (region, position, is_aligned, byte) in edits {
                let region = region.get(&regions);
                let offset = position.index(region.len());
                damaged[region.start + if is_aligned { offset & !3 } else { offset }] = byte;
            }
            accepted.set(accepted.get() + u32::from(check_is_refused_or_usable(&damaged)));
            Ok(())
        });
        outcome.unwrap_or_else(|error| panic!("{name}: {error}"));
        assert!((1..CASES_AN_OBJECT).contains(&accepted.get()), "{name}");
    }
}

#[test]
fn a_file_that_is_cut_off_anywhere_says_so() {
    let bytes = firewall();
    assert_eq!(Object::parse(&[]).unwrap_err(), ReadError::Empty);
    for length in 1..bytes.len() {
        let error = Object::parse(&bytes[..length]).unwrap_err();
        assert!(
            matches!(error, ReadError::Truncated(_)),
            "{length}: {error}"
        );
    }
}

#[test]
fn each_fault_is_named() {
    let bytes = firewall();
    let start = |name| section_range(&bytes, name).start;
    for (offset, new, message) in [
        (0, &b"#!/b"[..], "not an ELF file"),
        (4, &[1], "not an eBPF object: it is not a 64-bit file"),
        (5, &[3], "corrupt object: its byte order is unknown"),
        (16, &[2], "not an eBPF object: it is not a relocatable file"),
        (
            18,
            &[62],
            "not an eBPF object: it is for x86-64; compile with --target=bpf",
        ),
        (
            60,
            &[0, 0],
            "unsupported object: it has no sections, or more than 65,279",
        ),
        (
            start(".symtab") + 24,
            &[0xff; 4],
            "corrupt object: a name lies outside its string table",
        ),
        (
            start(".relxdp"),
            &[0xff; 8],
            "corrupt object: relocation section \".relxdp\" reaches beyond its section",
        ),
        (
            start(".relxdp") + 12,
            &[0xff; 4],
            "corrupt object: relocation section \".relxdp\" names a symbol that does not exist",
        ),
        (
            start(".BTF"),
            &[0],
            "corrupt BTF: .BTF has the wrong magic number",
        ),
        (
            start(".BTF") + 12,
            &[0xff; 4],
            "corrupt BTF: .BTF is shorter than its header says",
        ),
        (
            start(".BTF.ext") + 40,
            &[0xff; 4],
            "corrupt BTF: the func_info records of .BTF.ext are malformed",
        ),
    ] {
        let mut damaged = bytes.clone();
        damaged[offset..][..new.len()].copy_from_slice(new);
        assert_eq!(Object::parse(&damaged).unwrap_err().to_string(), message);
    }
}

#[test]
fn a_file_over_the_limit_is_refused() {
    // Zeroed pages that nothing touches take no memory.
    let error = Object::parse(&vec![0; Object::MAX_BYTES + 1]).unwrap_err();
    assert_eq!(error, ReadError::TooLarge);
}

#[test]
fn symbols_that_share_one_long_name_cannot_exhaust_memory() {
    let long_name = "n".repeat(100_000);
    let labels: String = (0..1000).map(|index| format!("label{index}:\n")).collect();
    let Some(mut bytes) = fixture::assemble(&format!("{long_name}:\n{labels}exit")) else {
        return;
    };
    let table = section_range(&bytes, ".symtab");
    let first = table.start + 24;
    for symbol in (first..table.end).step_by(24) {
        bytes.copy_within(first..first + 4, symbol);
    }
    let message = "unsupported object: its names add up to many times its size";
    assert_eq!(Object::parse(&bytes).unwrap_err().to_string(), message);
}
