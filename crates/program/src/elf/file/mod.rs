//! The ELF container: sections, symbols and relocations, with no knowledge of code.
//!
//! String tables are carried over as they are, so a name is never encoded again.

mod emit;
mod parse;

use object::Endianness;
use object::elf::{self, FileHeader64, SectionHeader64, Sym64};

use crate::{Endian, ReadError};

const SHT_LLVM_ADDRSIG: elf::SectionType = elf::SectionType(0x6fff_4c03);

/// A byte of a section.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Place {
    pub section: usize,
    pub offset: usize,
}

/// A relocation. Its addend is in the bytes that it applies to.
#[derive(Clone, Copy, Debug)]
pub(super) struct Relocation {
    pub offset: usize,
    pub symbol: usize,
    pub kind: u32,
}

impl Relocation {
    /// `R_BPF_64_64`: the address in an `lddw`.
    pub const LDDW: u32 = 1;
    /// `R_BPF_64_32`: the target of a call.
    pub const CALL: u32 = 10;
    const ABS64: u32 = 2;
    const ABS32: u32 = 3;
    const NODYLD32: u32 = 4;

    /// How many bytes it covers in a data section. Before version 13, LLVM used the kinds for
    /// instructions there too.
    pub fn data_width(self) -> Option<usize> {
        match self.kind {
            Self::ABS64 | Self::LDDW => Some(8),
            Self::ABS32 | Self::NODYLD32 | Self::CALL => Some(4),
            _ => None,
        }
    }
}

#[derive(Clone, Debug)]
pub(super) struct Section {
    header: SectionHeader64<Endianness>,
    pub name: String,
    /// What its position in the file must be a multiple of.
    alignment: usize,
    /// Empty for the tables of symbols and relocations, which are held decoded, and for DWARF.
    pub data: Vec<u8>,
    /// The relocations that apply to it, sorted by offset.
    pub relocations: Vec<Relocation>,
    pub is_code: bool,
    /// Whether it holds DWARF, unwind tables included, or names a file that does. Neither its
    /// bytes nor its relocations are read.
    pub is_dwarf: bool,
}

impl Section {
    /// What a linker keeps its start a multiple of.
    pub fn address_alignment(&self, endian: Endian) -> u64 {
        self.header.sh_addralign.get(endianness(endian)).max(1)
    }

    /// Its size in memory: `.bss` has no data.
    pub fn size(&self, endian: Endian) -> u64 {
        self.header.sh_size.get(endianness(endian))
    }
}

#[derive(Clone, Debug)]
pub(super) struct ElfSymbol {
    entry: Sym64<Endianness>,
    pub name: String,
    /// The section that defines it.
    pub section: Option<usize>,
    pub value: u64,
    pub size: u64,
    pub is_undefined: bool,
}

impl ElfSymbol {
    pub fn is_local(&self) -> bool {
        self.entry.st_bind() == elf::STB_LOCAL
    }

    pub fn is_weak(&self) -> bool {
        self.entry.st_bind() == elf::STB_WEAK
    }

    /// Whether only the objects that are linked with this one can name it.
    pub fn is_hidden(&self) -> bool {
        matches!(
            self.entry.st_visibility(),
            elf::STV_HIDDEN | elf::STV_INTERNAL
        )
    }

    pub fn is_function(&self) -> bool {
        self.entry.st_type() == elf::STT_FUNC
    }

    pub fn is_section(&self) -> bool {
        self.entry.st_type() == elf::STT_SECTION
    }

    /// Whether it only names a position for disassemblers, as `LBB0_1` does.
    pub fn is_local_label(&self) -> bool {
        self.is_local() && self.entry.st_type() == elf::STT_NOTYPE && self.size == 0
    }
}

/// A relocatable 64-bit ELF file. All its indices are in range, and so are the symbols and the
/// relocations of its code sections.
#[derive(Clone, Debug)]
pub(super) struct ElfFile {
    header: FileHeader64<Endianness>,
    pub endian: Endian,
    pub sections: Vec<Section>,
    pub symbols: Vec<ElfSymbol>,
}

impl ElfFile {
    /// The index of the data section with this name, unless it is empty. Fails if there are
    /// several, since loaders differ in which they read.
    pub fn find_data(&self, name: &str) -> Result<Option<usize>, ReadError> {
        let mut named = (self.sections.iter().enumerate())
            .filter(|(_, section)| section.name == name && !section.data.is_empty());
        let Some((index, section)) = named.next() else {
            return Ok(None);
        };
        let kind = section.header.sh_type.get(self.endianness());
        if named.next().is_some() {
            Err(ReadError::Corrupt(format!(
                "it has several {name} sections"
            )))
        } else if section.is_code || kind != elf::SHT_PROGBITS {
            Err(ReadError::Corrupt(format!("{name} is not a data section")))
        } else {
            Ok(Some(index))
        }
    }

    /// Where a symbol is, if a code section defines it.
    pub fn code_place(&self, symbol: usize) -> Option<Place> {
        let symbol = &self.symbols[symbol];
        let section = symbol
            .section
            .filter(|&index| self.sections[index].is_code)?;
        Some(Place {
            section,
            offset: symbol.value as usize,
        })
    }

    /// The code sections, with their indices.
    pub fn code_sections(&self) -> impl Iterator<Item = (usize, &Section)> {
        self.sections
            .iter()
            .enumerate()
            .filter(|(_, section)| section.is_code)
    }

    fn endianness(&self) -> Endianness {
        endianness(self.endian)
    }
}

fn endianness(endian: Endian) -> Endianness {
    match endian {
        Endian::Little => Endianness::Little,
        Endian::Big => Endianness::Big,
    }
}
