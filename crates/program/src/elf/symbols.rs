//! What the symbols outside the code resolve to.

use std::collections::HashMap;

use super::file::{ElfFile, ElfSymbol};
use crate::btf::Btf;
use crate::bytes::TextBudget;
use crate::{ReadError, SymbolKind};

/// Hash, array, per-CPU hash, per-CPU array, LRU hash, per-CPU LRU hash and LPM trie.
const PLAIN_MAP_TYPES: [u32; 7] = [1, 2, 5, 6, 9, 10, 11];
/// Its values follow their keys with no padding, although the verifier takes them as aligned.
const LPM_TRIE: u32 = 11;

pub(super) fn is_legacy_maps(section: &str) -> bool {
    section == "maps" || section.starts_with("maps/")
}

/// The first word of a legacy definition.
fn legacy_map_type(file: &ElfFile, section: usize, offset: u64) -> Option<u32> {
    let data = &file.sections[section].data;
    file.endian.read_u32(data, offset.try_into().ok()?)
}

/// What a variable's address is a multiple of, up to 8, wherever a linker puts its section.
fn variable_alignment(file: &ElfFile, section: usize, symbol: &ElfSymbol) -> u8 {
    if symbol.is_weak() {
        // Another object's definition may take its place.
        return 1;
    }
    let start = file.sections[section].address_alignment(file.endian);
    1 << (start | symbol.value | 8).trailing_zeros()
}

/// The kind and the alignment of each symbol of the file. Those of a symbol in code mean nothing.
pub(super) fn kinds(
    file: &ElfFile,
    btf: &Btf,
    budget: &TextBudget,
) -> Result<Vec<(SymbolKind, u8)>, ReadError> {
    let externs = btf.externs(budget)?;
    let mut types_by_name = HashMap::new();
    for (name, map_type) in btf.maps(budget)? {
        let known = types_by_name.entry(name).or_insert(map_type);
        *known = known.filter(|_| *known == map_type);
    }
    let map = |map_type: Option<u32>| match map_type {
        Some(LPM_TRIE) => (SymbolKind::Map, 1),
        Some(map_type) if PLAIN_MAP_TYPES.contains(&map_type) => (SymbolKind::Map, 8),
        _ => (SymbolKind::ObjectMap, 1),
    };
    let kind_of = |symbol: &ElfSymbol| {
        let Some(section) = symbol.section else {
            let kind = externs.get(&symbol.name).filter(|_| symbol.is_undefined);
            return (kind.copied().unwrap_or(SymbolKind::Other), 1);
        };
        let variable = |kind| (kind, variable_alignment(file, section, symbol));
        match file.sections[section].name.as_str() {
            ".maps" => map(types_by_name.get(&symbol.name).copied().flatten()),
            name if is_legacy_maps(name) => {
                // A section's symbol stands for any of the static maps in it.
                map(legacy_map_type(file, section, symbol.value).filter(|_| !symbol.is_section()))
            }
            name if name.starts_with(".rodata") => variable(SymbolKind::Setting),
            name if name.starts_with(".data") || name.starts_with(".bss") => {
                variable(SymbolKind::Data)
            }
            _ => (SymbolKind::Other, 1),
        }
    };
    Ok(file.symbols.iter().map(kind_of).collect())
}

/// Whether the object has an arena variable, or an arena among its legacy maps.
pub(super) fn declares_arena(file: &ElfFile) -> bool {
    let is_arena_map = |symbol: &ElfSymbol| {
        symbol.section.is_some_and(|section| {
            is_legacy_maps(&file.sections[section].name)
                && legacy_map_type(file, section, symbol.value) == Some(Btf::ARENA_MAP_TYPE)
        })
    };
    let mut names = file.sections.iter().map(|section| &section.name);
    names.any(|name| name.starts_with(".addr_space.") || name.starts_with(".arena."))
        || file.symbols.iter().any(is_arena_map)
}
