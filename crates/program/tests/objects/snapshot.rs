//! What an object holds, read without the code under test, in a form that can be compared.

use std::collections::BTreeMap;
use std::ffi::CStr;

use object::read::elf::ElfFile64;
use object::{
    Endian, Object, ObjectSection, ObjectSymbol, RelocationTarget, SymbolIndex, SymbolKind,
};

type File<'a> = ElfFile64<'a, object::Endianness>;

/// Lists of facts under headings. Indices are replaced by names; DWARF and labels are left out.
pub struct Snapshot(BTreeMap<String, Vec<String>>);

impl Snapshot {
    pub fn of(bytes: &[u8]) -> Self {
        let file = File::parse(bytes).unwrap();
        let mut snapshot = Self(BTreeMap::new());
        snapshot.add_sections(&file);
        snapshot.add_symbols(&file);
        snapshot.add_records(&file);
        snapshot
    }

    /// Leaves out the headings that start with any of `prefixes`.
    pub fn without(mut self, prefixes: &[&str]) -> Self {
        (self.0).retain(|heading, _| !prefixes.iter().any(|prefix| heading.starts_with(prefix)));
        self
    }

    pub fn facts(&self, heading: &str) -> &[String] {
        self.0.get(heading).map_or(&[], Vec::as_slice)
    }

    #[track_caller]
    pub fn assert_same_as(&self, expected: &Self, name: &str) {
        for heading in self.0.keys().chain(expected.0.keys()) {
            let (found, expected) = (self.facts(heading), expected.facts(heading));
            for index in 0..found.len().max(expected.len()) {
                assert_eq!(
                    found.get(index),
                    expected.get(index),
                    "{name}: {heading}, {index}"
                );
            }
        }
    }

    fn add(&mut self, heading: &str, facts: impl IntoIterator<Item = String>) {
        self.0.entry(heading.to_owned()).or_default().extend(facts);
    }

    fn add_sections(&mut self, file: &File) {
        for section in file.sections() {
            let (name, data) = (section.name().unwrap(), section.data().unwrap());
            let left_out = [
                ".debug",
                ".rel",
                ".symtab",
                ".strtab",
                ".shstrtab",
                ".BTF.ext",
            ];
            if left_out.iter().any(|prefix| name.starts_with(prefix)) {
                continue;
            }
            if name == ".llvm_addrsig" {
                // A tool that renumbers symbols and not this list unlinks it from them.
                if section.elf_section_header().sh_link.get(file.endian()) != 0 {
                    self.add(name, significant_symbols(file, data));
                }
                continue;
            }
            let header = format!(
                "{:?} {} {}",
                section.flags(),
                section.align(),
                section.size()
            );
            self.add(name, data.chunks(8).map(|bytes| format!("{bytes:02x?}")));
            self.add(name, [header]);
            let mut relocations: Vec<_> = section.relocations().collect();
            relocations.sort_by_key(|entry| entry.0);
            let relocations = relocations.iter().map(|(offset, relocation)| {
                let RelocationTarget::Symbol(symbol) = relocation.target() else {
                    panic!("{name} has a relocation with no symbol");
                };
                format!(
                    "{offset} {:?} {}",
                    relocation.flags(),
                    symbol_name(file, symbol)
                )
            });
            self.add(&format!("{name} relocations"), relocations);
        }
    }

    fn add_symbols(&mut self, file: &File) {
        let mut facts = Vec::new();
        for symbol in file.symbols() {
            let section = symbol.section_index().map_or("", |index| {
                file.section_by_index(index).unwrap().name().unwrap()
            });
            let name = symbol.name().unwrap();
            let is_label = symbol.is_local() && symbol.kind() == SymbolKind::Unknown;
            // LLVM writes a section's symbol whenever DWARF needs it.
            if !(section.starts_with(".debug") || is_label || symbol.kind() == SymbolKind::Section)
            {
                let (start, size, flags) = (symbol.address(), symbol.size(), symbol.flags());
                facts.push(format!("{name} {section} {start} {size} {flags:?}"));
            }
        }
        facts.sort();
        self.add("symbols", facts);
    }

    fn add_records(&mut self, file: &File) {
        let data = |name| {
            file.section_by_name(name)
                .map(|section| section.data().unwrap())
        };
        let (Some(btf), Some(ext)) = (data(".BTF"), data(".BTF.ext")) else {
            return;
        };
        let word = |bytes: &[u8], at: usize| {
            file.endian()
                .read_u32(bytes[at..at + 4].try_into().unwrap()) as usize
        };
        let strings = &btf[word(btf, 4) + word(btf, 16)..];
        let string = |at: usize| CStr::from_bytes_until_nul(&strings[word(ext, at)..]).unwrap();
        for (kind, field) in [("func_info", 8), ("line_info", 16), ("core", 24)] {
            let start = word(ext, 4) + word(ext, field);
            let (mut at, end) = (start + 4, start + word(ext, field + 4));
            while at < end {
                let (section, count) = (string(at).to_str().unwrap(), word(ext, at + 4));
                assert!(count > 0, "libbpf refuses an empty group");
                at += 8;
                let mut records = Vec::new();
                for _ in 0..count {
                    let (first, last) = (|| word(ext, at + 4), || word(ext, at + 12));
                    let fields = match kind {
                        "func_info" => first().to_string(),
                        "line_info" => {
                            format!("{:?} {:?} {}", string(at + 4), string(at + 8), last())
                        }
                        _ => format!("{} {:?} {}", first(), string(at + 8), last()),
                    };
                    records.push((word(ext, at), fields));
                    at += word(ext, start);
                }
                // A line stays in effect, so repeating it means nothing inside a function.
                let starts = self.facts(&format!("func_info {section}"));
                let is_start = |offset| {
                    starts
                        .iter()
                        .any(|fact| fact.starts_with(&format!("{offset} ")))
                };
                records.dedup_by(|next, last| {
                    kind == "line_info" && next.1 == last.1 && !is_start(next.0)
                });
                let facts = records
                    .iter()
                    .map(|(offset, fields)| format!("{offset} {fields}"));
                self.add(&format!("{kind} {section}"), facts);
            }
        }
    }
}

fn symbol_name(file: &File, index: SymbolIndex) -> String {
    let symbol = file.symbol_by_index(index).unwrap();
    let name = match symbol.section_index() {
        Some(section) if symbol.kind() == SymbolKind::Section => {
            file.section_by_index(section).unwrap().name()
        }
        _ => symbol.name(),
    };
    name.unwrap().to_owned()
}

/// The names in `.llvm_addrsig`, which lists symbols as ULEB128 indices.
fn significant_symbols(file: &File, data: &[u8]) -> Vec<String> {
    let mut bytes = object::Bytes(data);
    std::iter::from_fn(|| bytes.read_uleb128().ok())
        .map(|index| symbol_name(file, SymbolIndex(index as usize)))
        .collect()
}
