//! Gathers the maps, global data and externs of an object, and resolves what refers to them.

use std::collections::HashMap;

use super::file::{ElfFile, ElfSymbol, Place, Relocation};
use super::layout::Layout;
use super::references::{Form, instruction_form};
use super::symbols::is_legacy_maps;
use crate::btf::MapReader;
use crate::bytes::TextBudget;
use crate::declarations::Base;
use crate::encoding::Slot;
use crate::{
    DataKind, DataSection, Declarations, DeclaredMap, Extern, ExternKind, FunctionId,
    MapDefinition, MapType, ReadError, Referent, Type, TypeId, Types, Variable,
};

const POINTER_BYTES: usize = 8;

struct Declarer<'a> {
    layout: &'a Layout,
    file: &'a ElfFile,
    types: Types<'a>,
    budget: &'a TextBudget,
    /// By section name, name, and offset if BTF has it. Linked objects can repeat a static name.
    variable_types: HashMap<(&'a str, &'a str, Option<u64>), TypeId>,
    /// The named symbols of each section, by offset.
    symbols_in: Vec<Vec<&'a ElfSymbol>>,
    /// By ELF symbol.
    bases: Vec<Base>,
    result: Declarations,
}

/// `symbols` holds the ELF symbol of each `SymbolId`.
pub(super) fn declare(
    layout: &Layout,
    symbols: &[usize],
    budget: &TextBudget,
) -> Result<Declarations, ReadError> {
    let (file, types) = (&layout.file, Types(&layout.records.btf));
    let mut variable_types = HashMap::new();
    for (section, name, offset, id) in types.variables() {
        for offset in [None, Some(offset.into())] {
            variable_types.entry((section, name, offset)).or_insert(id);
        }
    }
    let mut symbols_in = vec![Vec::new(); file.sections.len()];
    for symbol in &file.symbols {
        if let Some(section) = symbol.section
            && !symbol.is_section()
            && !symbol.name.is_empty()
        {
            symbols_in[section].push(symbol);
        }
    }
    for symbols in &mut symbols_in {
        symbols.sort_by_key(|symbol| (symbol.value, symbol.is_local()));
    }
    let mut declarer = Declarer {
        layout,
        file,
        types,
        budget,
        variable_types,
        symbols_in,
        bases: vec![Base::Other(Referent::Unknown); file.symbols.len()],
        result: Declarations::default(),
    };
    declarer.externs();
    let values = declarer.maps()?;
    let data_sections = declarer.data()?;
    declarer.initial_entries(&values);
    declarer.pointers(&data_sections);
    declarer.links();
    declarer.result.symbols = symbols.iter().map(|&index| declarer.bases[index]).collect();
    Ok(declarer.result)
}

fn holds_maps(section: &str) -> bool {
    section == ".maps" || is_legacy_maps(section)
}

impl Declarer<'_> {
    fn variable_type(&self, section: &str, symbol: &ElfSymbol) -> Option<TypeId> {
        let find = |offset| self.variable_types.get(&(section, &symbol.name, offset));
        find(Some(symbol.value)).or_else(|| find(None)).copied()
    }

    fn externs(&mut self) {
        let functions: HashMap<_, _> = self.types.functions().collect();
        for (index, symbol) in self.file.symbols.iter().enumerate() {
            if !symbol.is_undefined || symbol.name.is_empty() {
                continue;
            }
            let (kind, type_id) = [
                (ExternKind::Function, functions.get(&*symbol.name).copied()),
                (ExternKind::Kconfig, self.variable_type(".kconfig", symbol)),
                (ExternKind::Ksym, self.variable_type(".ksyms", symbol)),
            ]
            .into_iter()
            .find(|(_, type_id)| type_id.is_some())
            .unwrap_or((ExternKind::Other, None));
            self.bases[index] = Base::Other(Referent::Extern(self.result.externs.len()));
            self.result.externs.push(Extern {
                name: symbol.name.clone(),
                kind,
                is_weak: symbol.is_weak(),
                type_id,
            });
        }
    }

    /// Returns the offset in each map's definition at which its first entries are listed.
    fn maps(&mut self) -> Result<Vec<Option<u32>>, ReadError> {
        let mut reader = MapReader::new(self.types);
        let annotations = self.legacy_annotations();
        let mut values = Vec::new();
        for (index, section) in self.file.sections.iter().enumerate() {
            if section.is_code || !holds_maps(&section.name) {
                continue;
            }
            let mut symbols = std::mem::take(&mut self.symbols_in[index]);
            symbols.dedup_by_key(|symbol| symbol.value);
            for (position, symbol) in symbols.iter().enumerate() {
                let name = &symbol.name;
                let read = if section.name == ".maps" {
                    (self.variable_type(".maps", symbol)).and_then(|id| reader.read(id))
                } else {
                    // Early versions of LLVM gave symbols no size.
                    let end = symbols.get(position + 1).map(|next| next.value as usize);
                    let end = end.unwrap_or(section.data.len());
                    let bytes = section.data.get(symbol.value as usize..end);
                    let types = annotations.get(name.as_str()).copied();
                    (bytes.and_then(|bytes| self.legacy_map(bytes, types))).map(|map| (map, None))
                };
                let (definition, first) = read.ok_or_else(|| {
                    ReadError::Unsupported(format!(
                        "the definition of map {name:?} cannot be read; one in .maps needs the \
                         BTF that -g adds"
                    ))
                })?;
                values.push(first);
                self.result.map_places.push((index, symbol.value));
                self.result.maps.push(DeclaredMap {
                    name: name.clone(),
                    definition,
                    initial: Vec::new(),
                });
            }
        }
        Ok(values)
    }

    /// The types of keys and values that `BPF_ANNOTATE_KV_PAIR` records, by map.
    fn legacy_annotations(&self) -> HashMap<String, [TypeId; 2]> {
        let annotation = |id| {
            let map = self.types.name(id).strip_prefix("____btf_map_")?;
            let Type::Record { mut members, .. } = self.types.get(id) else {
                return None;
            };
            let pair = [members.next()?.type_id, members.next()?.type_id];
            Some((map.to_owned(), pair))
        };
        self.types.ids().filter_map(annotation).collect()
    }

    /// libbpf's and iproute2's definitions start with the same words.
    fn legacy_map(&self, bytes: &[u8], types: Option<[TypeId; 2]>) -> Option<MapDefinition> {
        let word = |index: usize| self.file.endian.read_u32(bytes, 4 * index);
        let (key_size, value_size) = (word(1)?, word(2)?);
        let typed = |index: usize, size| {
            (types.map(|types| types[index])).filter(|&id| self.types.size(id) == Some(size))
        };
        Some(MapDefinition {
            map_type: MapType(word(0)?),
            key_size,
            value_size,
            max_entries: word(3)?,
            flags: word(4).unwrap_or(0),
            key_type: typed(0, key_size),
            value_type: typed(1, value_size),
            inner: None,
        })
    }

    /// Returns the ELF index of each section of data, and settles where each symbol is.
    fn data(&mut self) -> Result<Vec<usize>, ReadError> {
        let file = self.file;
        let mut is_used = vec![false; file.sections.len()];
        for relocation in (file.code_sections()).flat_map(|(_, code)| &code.relocations) {
            if let Some(section) = file.symbols[relocation.symbol].section {
                is_used[section] = true;
            }
        }
        let mut indices = Vec::new();
        for (index, section) in file.sections.iter().enumerate() {
            let name = section.name.as_str();
            let size = section.size(file.endian);
            let kind = if section.is_code || holds_maps(name) || (size == 0 && !is_used[index]) {
                continue;
            } else if name.starts_with(".rodata") {
                DataKind::ReadOnly
            } else if name.starts_with(".data") || name.starts_with(".bss") {
                DataKind::Writable
            } else if is_used[index] {
                DataKind::Other
            } else {
                continue;
            };
            let size = u32::try_from(size).map_err(|_| {
                ReadError::Unsupported(format!("section {name:?} is larger than 4 GiB"))
            })?;
            let mut variables = Vec::new();
            for symbol in &self.symbols_in[index] {
                // Looking a type up reads the section's name once more.
                self.budget.copy(name.as_bytes())?;
                if symbol.size > 0 && symbol.value.saturating_add(symbol.size) <= size.into() {
                    variables.push(Variable {
                        name: symbol.name.clone(),
                        offset: symbol.value as u32,
                        size: symbol.size as u32,
                        type_id: self.variable_type(name, symbol),
                    });
                }
            }
            indices.push(index);
            self.result.data.push(DataSection {
                name: name.to_owned(),
                kind,
                size,
                bytes: section.data.clone(),
                variables,
                pointers: Vec::new(),
            });
        }
        for (base, symbol) in self.bases.iter_mut().zip(&file.symbols) {
            let (Some(index), offset) = (symbol.section, symbol.value) else {
                continue;
            };
            *base = match indices.binary_search(&index) {
                Ok(section) => Base::Other(Referent::Data { section, offset }),
                Err(_) => Base::Maps(index, offset),
            };
        }
        Ok(indices)
    }

    fn function_at(&self, place: Place) -> Referent {
        let extents = &self.layout.extents;
        match extents.containing(place) {
            Some(index) if extents.0[index].start() == place => {
                Referent::Function(FunctionId(index as u32))
            }
            _ => Referent::Unknown,
        }
    }

    /// What a relocation of data refers to, if it is a pointer.
    fn pointer(&self, section: usize, relocation: Relocation) -> Option<Referent> {
        let width = relocation.data_width().filter(|&w| w == POINTER_BYTES)?;
        let data = &self.file.sections[section].data;
        let addend = self.file.endian.read(data, relocation.offset, width)?;
        Some(match self.file.code_place(relocation.symbol) {
            Some(place) => self.function_at(Place {
                offset: place.offset.wrapping_add(addend as usize),
                ..place
            }),
            None => self.result.offset(self.bases[relocation.symbol], addend),
        })
    }

    fn initial_entries(&mut self, values: &[Option<u32>]) {
        for (map, first) in values.iter().enumerate() {
            let (section, offset) = self.result.map_places[map];
            let Some(first) = first else { continue };
            let start = (offset as usize).saturating_add(*first as usize);
            let end = match self.result.map_places.get(map + 1) {
                Some(&(next_section, next)) if next_section == section => next as usize,
                _ => usize::MAX,
            };
            let relocations = &self.file.sections[section].relocations;
            for &relocation in super::within(relocations, &(start..end), |r| r.offset) {
                let index = ((relocation.offset - start) / POINTER_BYTES) as u32;
                let referent = self.pointer(section, relocation);
                let entry = (index, referent.unwrap_or(Referent::Unknown));
                self.result.maps[map].initial.push(entry);
            }
        }
    }

    fn pointers(&mut self, sections: &[usize]) {
        for (position, &section) in sections.iter().enumerate() {
            let relocations = self.file.sections[section].relocations.iter();
            self.result.data[position].pointers = relocations
                .filter_map(|&r| Some((r.offset as u32, self.pointer(section, r)?)))
                .collect();
        }
    }

    fn links(&mut self) {
        let (layout, file) = (self.layout, self.file);
        for extent in &layout.extents.0 {
            let slot_of = |offset: usize| (offset - extent.bytes.start) / Slot::BYTES;
            let references = layout.references.within(extent.section, &extent.bytes);
            let mut links: Vec<_> = (references.iter())
                .map(|to| (slot_of(to.from.offset), self.function_at(to.target)))
                .collect();
            for &relocation in layout.relocations(extent) {
                let (section, base) = (&file.sections[extent.section], relocation.symbol);
                let referent = match instruction_form(section, relocation, file.endian) {
                    Some((Form::Bytes, addend)) => {
                        self.result.offset(self.bases[base], addend as u64)
                    }
                    Some(_) => self.result.offset(self.bases[base], 0),
                    None => Referent::Unknown,
                };
                links.push((slot_of(relocation.offset), referent));
            }
            // A reference to code comes before its own relocation, and wins.
            links.sort_by_key(|link| link.0);
            links.dedup_by_key(|link| link.0);
            self.result.links.push(links);
        }
    }
}
