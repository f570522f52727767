//! The objects that the tests read.

use std::fmt;
use std::fs;
use std::ops::Range;
use std::path::Path;
use std::sync::LazyLock;

use bpfhone_program::{Function, Module, Object};
use bpfhone_testkit::{clang, firewall_object, limiter_object};
use object::read::elf::ElfFile64;
use object::{Object as _, ObjectSection};

/// Each source in `fixtures/`, the oldest clang that compiles it, and its instruction set.
const SOURCES: [(&str, u32, &str); 7] = [
    ("calls.c", 14, "-mcpu=v2"),
    ("core.c", 14, "-mcpu=v3"),
    ("data.c", 14, "-mcpu=v1"),
    ("legacy.c", 14, "-mcpu=v1"),
    ("untyped.S", 14, "-mcpu=v1"),
    ("arena.c", 19, "-mcpu=v4"),
    ("jump_table.c", 22, "-mcpu=v4"),
];

/// The version of clang, the target, and whether there is BTF and DWARF.
const BUILDS: [(u32, &str, &str); 5] = [
    (14, "--target=bpfel", "-g"),
    (19, "--target=bpfel", "-g"),
    (22, "--target=bpfel", "-g"),
    (22, "--target=bpfeb", "-g"),
    (19, "--target=bpfel", "-g0"),
];

/// One source, compiled one way.
pub struct Fixture {
    pub source: &'static str,
    pub clang: u32,
    pub is_big_endian: bool,
    pub has_btf: bool,
    pub plain: Vec<u8>,
    /// The same with `r9 = r9` at each `MARK`.
    pub marked: Vec<u8>,
}

impl fmt::Display for Fixture {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let order = if self.is_big_endian { " bpfeb" } else { "" };
        let debug = if self.has_btf { " -g" } else { "" };
        write!(
            formatter,
            "{} (clang {}{order}{debug})",
            self.source, self.clang
        )
    }
}

/// Every build of every source, for the versions of clang that are installed.
pub fn all() -> &'static [Fixture] {
    static ALL: LazyLock<Vec<Fixture>> = LazyLock::new(|| {
        let directory = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/objects/fixtures");
        let mut fixtures = Vec::new();
        for (version, target, debug) in BUILDS {
            let Some(clang) = clang(version) else {
                continue;
            };
            for (source, oldest, cpu) in SOURCES {
                // CO-RE cannot do without BTF.
                if version < oldest || (source, debug) == ("core.c", "-g0") {
                    continue;
                }
                let compile = |marks| {
                    clang.compile_file(&directory.join(source), &[target, debug, cpu, marks])
                };
                fixtures.push(Fixture {
                    source,
                    clang: version,
                    is_big_endian: target.ends_with("eb"),
                    has_btf: debug == "-g" && source.ends_with(".c"),
                    plain: compile("-UMARKED"),
                    marked: compile("-DMARKED"),
                });
            }
        }
        fixtures
    });
    &ALL
}

/// Each build of one source, and its module.
pub fn builds_of(source: &str) -> impl Iterator<Item = (&'static Fixture, Module)> {
    assert!(SOURCES.iter().any(|row| row.0 == source));
    let builds = all().iter().filter(move |fixture| fixture.source == source);
    builds.map(|fixture| (fixture, parse(&fixture.plain).module().clone()))
}

/// The fixtures and the checked-in examples, by name.
pub fn own_objects() -> Vec<(String, Vec<u8>)> {
    let examples = [firewall_object(), limiter_object()]
        .map(|path| (path.display().to_string(), fs::read(path).unwrap()));
    let fixtures = (all().iter()).map(|fixture| (fixture.to_string(), fixture.plain.clone()));
    fixtures.chain(examples).collect()
}

/// The objects of the corpus, by name.
pub fn corpus_objects() -> impl Iterator<Item = (String, Vec<u8>)> {
    let objects = bpfhone_testkit::corpus().map_or(Vec::new(), |corpus| corpus.objects());
    (objects.into_iter()).map(|object| (object.to_string(), object.read()))
}

/// Assembles text in which `function NAME` and `end NAME` enclose a function with a size.
pub fn assemble(text: &str) -> Option<Vec<u8>> {
    const MACROS: &str = r"
        .macro function name
        .type \name,@function
        \name:
        .endm
        .macro end name
        .size \name, . - \name
        .endm
    ";
    Some(clang(22)?.assemble(&format!("{MACROS}\n{text}\n"), &["-mcpu=v4"]))
}

pub fn parse(bytes: &[u8]) -> Object {
    Object::parse(bytes).unwrap()
}

pub fn function<'a>(module: &'a Module, name: &str) -> &'a Function {
    let mut functions = module.functions.iter();
    (functions.find(|function| function.name == name)).unwrap_or_else(|| panic!("no {name}"))
}

/// Where a section is in the file.
pub fn section_range(bytes: &[u8], name: &str) -> Range<usize> {
    let file: ElfFile64 = ElfFile64::parse(bytes).unwrap();
    let (start, size) = file.section_by_name(name).unwrap().file_range().unwrap();
    start as usize..(start + size) as usize
}
