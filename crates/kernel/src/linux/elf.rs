//! The sections, symbols and functions of an object, as both loaders need them.

use std::collections::BTreeMap;
use std::ops::Range;

use object::read::elf::{ElfFile64, FileHeader, SectionHeader};
use object::{
    Endianness, Object, ObjectSection, ObjectSymbol, RelocationTarget, SectionKind, SymbolKind, elf,
};

use super::btf::Btf;
use crate::Error;

#[derive(Default)]
pub(super) struct Section {
    pub name: String,
    pub is_code: bool,
    /// Its place in the file. Empty for `.bss`.
    pub range: Range<usize>,
    pub size: u64,
    /// The index of the symbol that is referred to at each offset.
    pub relocations: BTreeMap<u64, usize>,
}

impl Section {
    /// Whether the name is `base`, or `base` with a suffix as in `.rodata.str1.1`.
    pub fn is(&self, base: &str) -> bool {
        let suffix = self.name.strip_prefix(base);
        suffix.is_some_and(|suffix| suffix.is_empty() || suffix.starts_with('.'))
    }
}

#[derive(Default)]
pub(super) struct Symbol {
    pub name: String,
    /// `None` for an extern.
    pub section: Option<usize>,
    pub offset: u64,
    pub size: u64,
    pub is_function: bool,
    pub is_global: bool,
    pub is_weak: bool,
    pub is_hidden: bool,
}

pub(super) struct Function {
    pub name: String,
    pub section: usize,
    /// Its place in its section, in bytes.
    pub range: Range<u64>,
    /// Whether it is an entry point.
    pub is_program: bool,
}

/// An object. Sections and symbols are at their ELF indices.
pub(super) struct Elf {
    pub bytes: Vec<u8>,
    pub sections: Vec<Section>,
    pub symbols: Vec<Symbol>,
    /// In the order of their sections and offsets.
    pub functions: Vec<Function>,
    pub btf: Option<Btf>,
}

fn malformed(cause: impl ToString) -> Error {
    Error::Malformed(cause.to_string())
}

impl Elf {
    pub fn parse(bytes: &[u8]) -> Result<Self, Error> {
        let file = ElfFile64::<Endianness>::parse(bytes).map_err(malformed)?;
        // Early versions of LLVM left the machine unset.
        if ![elf::EM_BPF, elf::EM_NONE].contains(&file.elf_header().e_machine(file.endian())) {
            return Err(malformed("it is for another machine"));
        }
        if file.is_little_endian() != cfg!(target_endian = "little") {
            return Err(Error::ForeignByteOrder);
        }
        let mut object = Self {
            bytes: bytes.to_vec(),
            sections: read_sections(&file).map_err(malformed)?,
            symbols: read_symbols(&file).map_err(malformed)?,
            functions: Vec::new(),
            btf: None,
        };
        object.check_indices()?;
        for section in 0..object.sections.len() {
            if object.sections[section].is_code {
                object.find_functions(section)?;
            }
        }
        if let Some(bytes) = object.data_of(".BTF") {
            object.btf = Some(Btf::parse(bytes).ok_or_else(|| malformed("its .BTF is corrupt"))?);
        }
        Ok(object)
    }

    fn check_indices(&self) -> Result<(), Error> {
        let mut sections = self.symbols.iter().filter_map(|symbol| symbol.section);
        let mut symbols = self.sections.iter().flat_map(|s| s.relocations.values());
        if sections.any(|index| index >= self.sections.len()) {
            return Err(malformed("a symbol's section does not exist"));
        }
        if symbols.any(|&index| index >= self.symbols.len()) {
            return Err(malformed("a relocation's symbol does not exist"));
        }
        Ok(())
    }

    fn find_functions(&mut self, index: usize) -> Result<(), Error> {
        let section = &self.sections[index];
        let mut starts: Vec<&Symbol> = self.symbols_in(index).collect();
        if starts.iter().any(|symbol| symbol.is_function) {
            starts.retain(|symbol| symbol.is_function);
        } else {
            // Early versions of LLVM gave functions neither a type nor a size.
            starts
                .retain(|symbol| !symbol.name.starts_with("LBB") && !symbol.name.starts_with(".L"));
        }
        starts.sort_by_key(|symbol| (symbol.offset, !symbol.is_global));
        starts.dedup_by_key(|symbol| symbol.offset);

        let length = section.range.len() as u64;
        let mut functions = Vec::new();
        for (position, symbol) in starts.iter().enumerate() {
            let end = match (symbol.size, starts.get(position + 1)) {
                (0, next) => next.map_or(length, |next| next.offset),
                (size, _) => symbol.offset.saturating_add(size),
            };
            if symbol.offset > end || end > length || (symbol.offset | end) % 8 != 0 {
                let name = &symbol.name;
                return Err(malformed(format!(
                    "function `{name}` does not fit its section"
                )));
            }
            functions.push(Function {
                name: symbol.name.clone(),
                section: index,
                range: symbol.offset..end,
                is_program: !section.is(".text") && (symbol.is_global || starts.len() == 1),
            });
        }
        self.functions.extend(functions);
        Ok(())
    }

    pub fn data(&self, section: usize) -> &[u8] {
        &self.bytes[self.sections[section].range.clone()]
    }

    pub fn section_named(&self, name: &str) -> Option<usize> {
        self.sections.iter().position(|s| s.name == name)
    }

    pub fn data_of(&self, name: &str) -> Option<&[u8]> {
        Some(self.data(self.section_named(name)?))
    }

    /// The named symbols of a section.
    pub fn symbols_in(&self, section: usize) -> impl Iterator<Item = &Symbol> {
        let symbols = self.symbols.iter();
        symbols.filter(move |symbol| symbol.section == Some(section) && !symbol.name.is_empty())
    }

    /// The index of the function that starts at an offset.
    pub fn function_at(&self, section: usize, offset: u64) -> Option<usize> {
        self.functions
            .binary_search_by_key(&(section, offset), |f| (f.section, f.range.start))
            .ok()
    }
}

fn read_sections(file: &ElfFile64<'_>) -> object::Result<Vec<Section>> {
    let mut sections = vec![Section::default()];
    for section in file.sections() {
        let length = section.data()?.len();
        let start = match length {
            0 => 0,
            _ => section.elf_section_header().sh_offset(file.endian()) as usize,
        };
        let relocations = section.relocations();
        sections.push(Section {
            name: section.name()?.to_owned(),
            is_code: section.kind() == SectionKind::Text,
            range: start..start + length,
            size: section.size(),
            relocations: relocations
                .filter_map(|(offset, relocation)| match relocation.target() {
                    RelocationTarget::Symbol(symbol) => Some((offset, symbol.0)),
                    _ => None,
                })
                .collect(),
        });
    }
    Ok(sections)
}

fn read_symbols(file: &ElfFile64<'_>) -> object::Result<Vec<Symbol>> {
    let mut symbols = vec![Symbol::default()];
    for symbol in file.symbols() {
        let name = match symbol.kind() {
            SymbolKind::Section | SymbolKind::File => "",
            _ => symbol.name()?,
        };
        let visibility = symbol.elf_symbol().st_visibility();
        symbols.push(Symbol {
            name: name.to_owned(),
            section: symbol.section_index().map(|index| index.0),
            offset: symbol.address(),
            size: symbol.size(),
            is_function: symbol.kind() == SymbolKind::Text,
            is_global: symbol.is_global(),
            is_weak: symbol.is_weak(),
            is_hidden: [elf::STV_HIDDEN, elf::STV_INTERNAL].contains(&visibility),
        });
    }
    Ok(symbols)
}
