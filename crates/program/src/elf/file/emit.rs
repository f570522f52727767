//! Writes the container, without its DWARF.

use object::elf::{self, FileHeader64, Rel64, SectionHeader64};
use object::{Endianness, U64, pod};

use super::{ElfFile, SHT_LLVM_ADDRSIG, Section};
use crate::WriteError;

/// The new index of each entry of a table that loses some.
struct Renumbering(Vec<Option<u32>>);

impl Renumbering {
    fn keeping(keep: impl Iterator<Item = bool>) -> Self {
        let mut next = 0..;
        Self(
            keep.map(|keep| if keep { next.next() } else { None })
                .collect(),
        )
    }

    fn get(&self, old: usize) -> Option<u32> {
        *self.0.get(old)?
    }

    /// For fields in which zero means none.
    fn or_zero(&self, old: u32) -> u32 {
        self.get(old as usize).unwrap_or(0)
    }
}

impl ElfFile {
    /// The file, less its DWARF and the symbols for which `keep_symbol` is false.
    /// No remaining relocation may name one of those.
    pub fn emit(mut self, keep_symbol: &[bool]) -> Result<Vec<u8>, WriteError> {
        self.add_relocation_sections();
        let e = self.endianness();
        let sections =
            Renumbering::keeping(self.sections.iter().map(|section| self.keeps(section)));
        let symbols =
            Renumbering::keeping(self.symbols.iter().zip(keep_symbol).map(|(symbol, &keep)| {
                keep && symbol
                    .section
                    .is_none_or(|index| !self.sections[index].is_dwarf)
            }));

        let kept: Vec<&Section> = (self.sections.iter())
            .filter(|section| self.keeps(section))
            .collect();
        if kept.len() >= usize::from(elf::SHN_LORESERVE) {
            return Err(WriteError::TooManySections);
        }
        let mut headers: Vec<_> = kept.iter().map(|section| section.header).collect();
        // In their old order, sections need no more padding than they had.
        let mut order: Vec<usize> = (0..kept.len()).collect();
        order.sort_by_key(|&index| headers[index].sh_offset.get(e));

        let mut out = vec![0; size_of::<FileHeader64<Endianness>>()];
        for index in order {
            let (section, header) = (kept[index], &mut headers[index]);
            let kind = header.sh_type.get(e);
            if kind == elf::SHT_NULL {
                continue;
            }
            out.resize(out.len().next_multiple_of(section.alignment), 0);
            let start = out.len();
            self.push_contents(&mut out, section, &sections, &symbols);
            header.sh_offset.set(e, start as u64);
            if kind != elf::SHT_NOBITS {
                header.sh_size.set(e, (out.len() - start) as u64);
            }
            let link = sections.or_zero(header.sh_link.get(e));
            let info = renumber_info(header, &sections, &symbols, e);
            header.sh_link.set(e, link);
            header.sh_info.set(e, info);
        }

        out.resize(out.len().next_multiple_of(8), 0);
        let mut header = self.header;
        header.e_shoff.set(e, out.len() as u64);
        header.e_shnum.set(e, headers.len() as u16);
        let names = sections.or_zero(header.e_shstrndx.get(e).0.into());
        header.e_shstrndx.set(e, elf::SymbolSection(names as u16));
        out[..size_of_val(&header)].copy_from_slice(pod::bytes_of(&header));
        out.extend(pod::bytes_of_slice(&headers));
        Ok(out)
    }

    /// The section that a relocation section applies to.
    fn relocated_by(&self, section: &Section) -> Option<usize> {
        let e = self.endianness();
        (section.header.sh_type.get(e) == elf::SHT_REL)
            .then(|| section.header.sh_info.get(e) as usize)
    }

    fn keeps(&self, section: &Section) -> bool {
        match self
            .relocated_by(section)
            .map(|index| &self.sections[index])
        {
            Some(target) => !target.is_dwarf && !target.relocations.is_empty(),
            None => !section.is_dwarf,
        }
    }

    /// Gives a table to each section that had no relocations and now has some.
    fn add_relocation_sections(&mut self) {
        let e = self.endianness();
        let mut has_table = vec![false; self.sections.len()];
        for index in self
            .sections
            .iter()
            .filter_map(|section| self.relocated_by(section))
        {
            has_table[index] = true;
        }
        let symbol_table = self
            .sections
            .iter()
            .position(|section| section.header.sh_type.get(e) == elf::SHT_SYMTAB);
        for (index, has_table) in has_table.into_iter().enumerate() {
            if has_table || self.sections[index].relocations.is_empty() {
                continue;
            }
            let name = format!(".rel{}", self.sections[index].name);
            let mut header = self.sections[index].header;
            let names = &mut self.sections[usize::from(self.header.e_shstrndx.get(e).0)].data;
            header.sh_name.set(e, names.len() as u32);
            names.extend(name.bytes().chain([0]));
            header.sh_type.set(e, elf::SHT_REL);
            header.sh_flags.set(e, elf::SHF_INFO_LINK);
            header.sh_link.set(e, symbol_table.unwrap_or(0) as u32);
            header.sh_info.set(e, index as u32);
            header.sh_offset.set(e, u64::MAX);
            header.sh_addralign.set(e, 8);
            header
                .sh_entsize
                .set(e, size_of::<Rel64<Endianness>>() as u64);
            self.sections.push(Section {
                header,
                name,
                alignment: 8,
                data: Vec::new(),
                relocations: Vec::new(),
                is_code: false,
                is_dwarf: false,
            });
        }
    }

    fn push_contents(
        &self,
        out: &mut Vec<u8>,
        section: &Section,
        sections: &Renumbering,
        symbols: &Renumbering,
    ) {
        let e = self.endianness();
        match section.header.sh_type.get(e) {
            elf::SHT_SYMTAB => {
                for (index, symbol) in self.symbols.iter().enumerate() {
                    if symbols.get(index).is_none() {
                        continue;
                    }
                    let mut entry = symbol.entry;
                    entry.st_value.set(e, symbol.value);
                    entry.st_size.set(e, symbol.size);
                    if let Some(section) = symbol.section {
                        entry.st_shndx.set(
                            e,
                            elf::SymbolSection(sections.or_zero(section as u32) as u16),
                        );
                    }
                    out.extend(pod::bytes_of(&entry));
                }
            }
            elf::SHT_REL => {
                for relocation in &self.sections[section.header.sh_info.get(e) as usize].relocations
                {
                    let symbol = symbols.or_zero(relocation.symbol as u32);
                    out.extend(pod::bytes_of(&Rel64 {
                        r_offset: U64::new(e, relocation.offset as u64),
                        r_info: Rel64::r_info(e, symbol, elf::RelocationType(relocation.kind)),
                    }));
                }
            }
            elf::SHT_GROUP => {
                let mut words = section
                    .data
                    .chunks(4)
                    .filter_map(|word| self.endian.read_u32(word, 0));
                let flags = words.next();
                for word in flags
                    .into_iter()
                    .chain(words.filter_map(|member| sections.get(member as usize)))
                {
                    self.endian.push_u32(out, word);
                }
            }
            SHT_LLVM_ADDRSIG => {
                for symbol in read_uleb128s(&section.data).filter_map(|symbol| symbols.get(symbol))
                {
                    push_uleb128(out, symbol);
                }
            }
            _ => out.extend(&section.data),
        }
    }
}

/// `sh_info`, whose meaning depends on the section's type.
fn renumber_info(
    header: &SectionHeader64<Endianness>,
    sections: &Renumbering,
    symbols: &Renumbering,
    e: Endianness,
) -> u32 {
    let info = header.sh_info.get(e);
    match header.sh_type.get(e) {
        // The number of local symbols.
        elf::SHT_SYMTAB => symbols.0.iter().take(info as usize).flatten().count() as u32,
        elf::SHT_GROUP => symbols.or_zero(info),
        elf::SHT_REL => sections.or_zero(info),
        _ if header.sh_flags.get(e).0 & elf::SHF_INFO_LINK.0 != 0 => sections.or_zero(info),
        _ => info,
    }
}

fn read_uleb128s(data: &[u8]) -> impl Iterator<Item = usize> {
    data.split_inclusive(|byte| byte & 0x80 == 0).map(|number| {
        number.iter().rev().fold(0usize, |value, byte| {
            value.saturating_mul(128) | usize::from(byte & 0x7f)
        })
    })
}

fn push_uleb128(out: &mut Vec<u8>, mut value: u32) {
    while value >= 0x80 {
        out.push(value as u8 | 0x80);
        value >>= 7;
    }
    out.push(value as u8);
}
