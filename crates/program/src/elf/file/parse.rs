//! Reads and checks the container.

use std::collections::HashSet;

use object::elf::{self, FileHeader64, Rel64, SectionHeader64, Sym64};
use object::{Endianness, pod};

use super::{ElfFile, ElfSymbol, Relocation, SHT_LLVM_ADDRSIG, Section};
use crate::bytes::{TextBudget, string_at};
use crate::encoding::Slot;
use crate::{Endian, ReadError};

type Header = SectionHeader64<Endianness>;

/// How the names of sections start that hold DWARF, index it, or name a file that holds it.
const DWARF_PREFIXES: [&str; 4] = [".debug", ".zdebug", ".gdb_index", ".gnu_debug"];

fn corrupt(cause: impl Into<String>) -> ReadError {
    ReadError::Corrupt(cause.into())
}

fn unsupported(cause: impl Into<String>) -> ReadError {
    ReadError::Unsupported(cause.into())
}

impl ElfFile {
    pub fn parse(bytes: &[u8], budget: &TextBudget) -> Result<Self, ReadError> {
        let (header, endian) = file_header(bytes)?;
        let mut file = Self {
            header,
            endian,
            sections: Vec::new(),
            symbols: Vec::new(),
        };
        let e = file.endianness();
        let headers = section_headers(bytes, &header, e)?;
        let contents = section_contents(bytes, headers, e)?;
        let names = string_table(headers, &contents, header.e_shstrndx.get(e).0.into(), e)?;
        for (header, data) in headers.iter().zip(&contents) {
            let name = name_at(names, header.sh_name.get(e), budget)?;
            file.sections.push(section(*header, name, data, e)?);
        }
        let of_type =
            |kind| (0..headers.len()).filter(move |&index| headers[index].sh_type.get(e) == kind);
        if of_type(elf::SHT_SYMTAB).count() > 1 {
            return Err(corrupt("it has several symbol tables"));
        }
        if let Some(index) = of_type(elf::SHT_SYMTAB).next() {
            let names = string_table(
                headers,
                &contents,
                headers[index].sh_link.get(e) as usize,
                e,
            )?;
            file.read_symbols(contents[index], names, budget)?;
        }
        let mut relocated = HashSet::new();
        for index in of_type(elf::SHT_REL) {
            let target = headers[index].sh_info.get(e);
            if !relocated.insert(target) {
                return Err(corrupt(format!(
                    "section {target} has several relocation sections"
                )));
            }
            file.read_relocations(index, contents[index])?;
        }
        Ok(file)
    }

    fn read_symbols(
        &mut self,
        table: &[u8],
        names: &[u8],
        budget: &TextBudget,
    ) -> Result<(), ReadError> {
        let e = self.endianness();
        let entries: &[Sym64<Endianness>] = pod::slice_from_all_bytes(table)
            .map_err(|()| corrupt("the symbol table ends inside a symbol"))?;
        for &entry in entries {
            let index = entry.st_shndx.get(e).0;
            let symbol = ElfSymbol {
                entry,
                name: name_at(names, entry.st_name.get(e), budget)?,
                section: (1..elf::SHN_LORESERVE)
                    .contains(&index)
                    .then_some(index.into()),
                value: entry.st_value.get(e),
                size: entry.st_size.get(e),
                is_undefined: index == 0,
            };
            self.check_symbol(&symbol)
                .map_err(|fault| corrupt(format!("symbol {:?} {fault}", symbol.name)))?;
            self.symbols.push(symbol);
        }
        Ok(())
    }

    fn check_symbol(&self, symbol: &ElfSymbol) -> Result<(), &'static str> {
        let Some(index) = symbol.section else {
            return Ok(());
        };
        let section = self
            .sections
            .get(index)
            .ok_or("is in a section that does not exist")?;
        if section.header.sh_type.get(self.endianness()) == elf::SHT_REL {
            Err("is in a relocation section")
        } else if !section.is_code {
            Ok(())
        } else if symbol.value.saturating_add(symbol.size) > section.data.len() as u64 {
            Err("reaches beyond its section")
        } else if !(symbol.value | symbol.size).is_multiple_of(Slot::BYTES as u64) {
            Err("starts or ends inside an instruction")
        } else {
            Ok(())
        }
    }

    fn read_relocations(&mut self, index: usize, table: &[u8]) -> Result<(), ReadError> {
        let e = self.endianness();
        let Section { header, name, .. } = &self.sections[index];
        let fault = |what: &str| corrupt(format!("relocation section {name:?} {what}"));
        let entries: &[Rel64<Endianness>] =
            pod::slice_from_all_bytes(table).map_err(|()| fault("ends inside a relocation"))?;
        let target_index = header.sh_info.get(e) as usize;
        let target = self
            .sections
            .get(target_index)
            .ok_or_else(|| fault("applies to a section that does not exist"))?;
        if target.is_dwarf {
            return Ok(());
        }
        let kind = target.header.sh_type.get(e);
        if matches!(kind, elf::SHT_STRTAB | elf::SHT_GROUP | SHT_LLVM_ADDRSIG) {
            return Err(fault("applies to a table"));
        }
        let mut relocations = Vec::with_capacity(entries.len());
        for entry in entries {
            let offset = usize::try_from(entry.r_offset.get(e)).unwrap_or(usize::MAX);
            let relocation = Relocation {
                offset,
                symbol: entry.r_sym(e) as usize,
                kind: entry.r_type(e).0,
            };
            let symbol = self
                .symbols
                .get(relocation.symbol)
                .ok_or_else(|| fault("names a symbol that does not exist"))?;
            if offset >= target.data.len() {
                return Err(fault("reaches beyond its section"));
            }
            if symbol
                .section
                .is_some_and(|index| self.sections[index].is_dwarf)
            {
                return Err(unsupported(format!(
                    "section {:?} refers to DWARF",
                    target.name
                )));
            }
            relocations.push(relocation);
        }
        relocations.sort_by_key(|relocation| relocation.offset);
        self.sections[target_index].relocations = relocations;
        Ok(())
    }
}

fn file_header(bytes: &[u8]) -> Result<(FileHeader64<Endianness>, Endian), ReadError> {
    if bytes.is_empty() {
        return Err(ReadError::Empty);
    }
    if !bytes.starts_with(&elf::ELFMAG) && !elf::ELFMAG.starts_with(bytes) {
        return Err(ReadError::NotElf);
    }
    let (header, _) = pod::from_bytes::<FileHeader64<Endianness>>(bytes)
        .map_err(|()| ReadError::Truncated("the ELF header".to_owned()))?;
    let (endian, e) = match header.e_ident.data {
        elf::ELFDATA2LSB => (Endian::Little, Endianness::Little),
        elf::ELFDATA2MSB => (Endian::Big, Endianness::Big),
        _ => return Err(corrupt("its byte order is unknown")),
    };
    let not_bpf = |cause: &str| Err(ReadError::NotBpf(cause.to_owned()));
    match header.e_machine.get(e) {
        // LLVM wrote no machine before eBPF had a number.
        elf::EM_BPF | elf::EM_NONE => {}
        elf::EM_X86_64 => return not_bpf("it is for x86-64; compile with --target=bpf"),
        elf::EM_AARCH64 => return not_bpf("it is for arm64; compile with --target=bpf"),
        other => return not_bpf(&format!("it is for ELF machine {}", other.0)),
    }
    if header.e_ident.class != elf::ELFCLASS64 {
        return not_bpf("it is not a 64-bit file");
    }
    if header.e_type.get(e) != elf::ET_REL || header.e_phnum.get(e) != 0 {
        return not_bpf("it is not a relocatable file");
    }
    Ok((*header, endian))
}

fn section_headers<'a>(
    bytes: &'a [u8],
    header: &FileHeader64<Endianness>,
    e: Endianness,
) -> Result<&'a [Header], ReadError> {
    let count = header.e_shnum.get(e);
    if count == 0 || count >= elf::SHN_LORESERVE {
        return Err(unsupported("it has no sections, or more than 65,279"));
    }
    if usize::from(header.e_shentsize.get(e)) != size_of::<Header>() {
        return Err(corrupt("its section headers have the wrong size"));
    }
    let length = usize::from(count) * size_of::<Header>();
    let headers: &[Header] = slice(bytes, header.e_shoff.get(e), length as u64)
        .and_then(|table| pod::slice_from_all_bytes(table).ok())
        .ok_or_else(|| ReadError::Truncated("the section table".to_owned()))?;
    if headers[0].sh_type.get(e) != elf::SHT_NULL {
        return Err(corrupt("its first section is not the null section"));
    }
    Ok(headers)
}

fn slice(bytes: &[u8], offset: u64, length: u64) -> Option<&[u8]> {
    bytes
        .get(usize::try_from(offset).ok()?..)?
        .get(..usize::try_from(length).ok()?)
}

/// The bytes of each section. They cannot overlap, so together they are no larger than the file.
fn section_contents<'a>(
    bytes: &'a [u8],
    headers: &[Header],
    e: Endianness,
) -> Result<Vec<&'a [u8]>, ReadError> {
    let mut contents = Vec::with_capacity(headers.len());
    let mut spans = Vec::new();
    for (index, header) in headers.iter().enumerate() {
        let (offset, size) = (header.sh_offset.get(e), header.sh_size.get(e));
        if size == 0 || matches!(header.sh_type.get(e), elf::SHT_NULL | elf::SHT_NOBITS) {
            contents.push(&bytes[..0]);
            continue;
        }
        if offset < size_of::<FileHeader64<Endianness>>() as u64 {
            return Err(corrupt(format!("section {index} overlaps the ELF header")));
        }
        contents.push(
            slice(bytes, offset, size)
                .ok_or_else(|| ReadError::Truncated(format!("section {index}")))?,
        );
        spans.push((offset, offset + size, index));
    }
    spans.sort_unstable();
    match spans.windows(2).find(|pair| pair[0].1 > pair[1].0) {
        Some(pair) => Err(corrupt(format!(
            "sections {} and {} overlap",
            pair[0].2, pair[1].2
        ))),
        None => Ok(contents),
    }
}

fn string_table<'a>(
    headers: &[Header],
    contents: &[&'a [u8]],
    index: usize,
    e: Endianness,
) -> Result<&'a [u8], ReadError> {
    match headers.get(index) {
        Some(header) if header.sh_type.get(e) == elf::SHT_STRTAB => Ok(contents[index]),
        _ => Err(corrupt(format!("section {index} should be a string table"))),
    }
}

fn name_at(table: &[u8], offset: u32, budget: &TextBudget) -> Result<String, ReadError> {
    budget.copy(
        string_at(table, offset).ok_or_else(|| corrupt("a name lies outside its string table"))?,
    )
}

fn section(header: Header, name: String, data: &[u8], e: Endianness) -> Result<Section, ReadError> {
    let kind = header.sh_type.get(e);
    let has = |flag: elf::SectionFlags| header.sh_flags.get(e).0 & flag.0 != 0;
    if matches!(kind, elf::SHT_RELA | elf::SHT_CREL | elf::SHT_SYMTAB_SHNDX) {
        return Err(unsupported(format!(
            "section {name:?} has a type that eBPF loaders do not read"
        )));
    }
    let is_code = kind == elf::SHT_PROGBITS && has(elf::SHF_EXECINSTR);
    if is_code && !data.len().is_multiple_of(Slot::BYTES) {
        return Err(corrupt(format!(
            "section {name:?} ends inside an instruction"
        )));
    }
    let is_debug =
        !has(elf::SHF_ALLOC) && DWARF_PREFIXES.iter().any(|prefix| name.starts_with(prefix));
    let is_dwarf = kind == elf::SHT_PROGBITS && !is_code && (is_debug || name == ".eh_frame");
    Ok(Section {
        header,
        alignment: alignment(&header, data, e),
        data: match kind {
            _ if is_dwarf => Vec::new(),
            elf::SHT_SYMTAB | elf::SHT_REL => Vec::new(),
            _ => data.to_vec(),
        },
        relocations: Vec::new(),
        is_code,
        is_dwarf,
        name,
    })
}

/// libbpf's linker refuses a section whose alignment exceeds its offset. A section keeps no more
/// alignment than the file gave it, so that a corrupt header cannot ask for endless padding.
fn alignment(header: &Header, data: &[u8], e: Endianness) -> usize {
    if data.is_empty() {
        return 1;
    }
    let wanted = header.sh_addralign.get(e).max(8);
    1 << wanted
        .trailing_zeros()
        .min(header.sh_offset.get(e).trailing_zeros())
}
