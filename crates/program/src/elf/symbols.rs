//! What the symbols outside the code resolve to.

use std::collections::HashMap;

use super::file::{ElfFile, ElfSymbol};
use crate::btf::Btf;
use crate::bytes::TextBudget;
use crate::{ReadError, SymbolKind};

/// Hash, array, per-CPU hash, per-CPU array, LRU hash, per-CPU LRU hash and LPM trie.
const PLAIN_MAP_TYPES: [u32; 7] = [1, 2, 5, 6, 9, 10, 11];

fn is_legacy_maps(section: &str) -> bool {
    section == "maps" || section.starts_with("maps/")
}

/// The first word of a legacy definition.
fn legacy_map_type(file: &ElfFile, section: usize, offset: u64) -> Option<u32> {
    let data = &file.sections[section].data;
    file.endian.read_u32(data, offset.try_into().ok()?)
}

/// The kind of each symbol of the file. That of a symbol in code means nothing.
pub(super) fn kinds(
    file: &ElfFile,
    btf: &Btf,
    budget: &TextBudget,
) -> Result<Vec<SymbolKind>, ReadError> {
    let externs = btf.externs(budget)?;
    let is_plain = |map_type: Option<u32>| map_type.is_some_and(|ty| PLAIN_MAP_TYPES.contains(&ty));
    let mut plain_by_name = HashMap::new();
    for (name, map_type) in btf.maps(budget)? {
        *plain_by_name.entry(name).or_insert(true) &= is_plain(map_type);
    }
    let map = |is_plain| match is_plain {
        true => SymbolKind::Map,
        false => SymbolKind::ObjectMap,
    };
    let kind_of = |symbol: &ElfSymbol| {
        let Some(section) = symbol.section else {
            let kind = externs.get(&symbol.name).filter(|_| symbol.is_undefined);
            return kind.copied().unwrap_or(SymbolKind::Other);
        };
        match file.sections[section].name.as_str() {
            ".maps" => map(plain_by_name.get(&symbol.name) == Some(&true)),
            name if is_legacy_maps(name) => {
                // A section's symbol stands for any of the static maps in it.
                map(!symbol.is_section() && is_plain(legacy_map_type(file, section, symbol.value)))
            }
            name if name.starts_with(".rodata") => SymbolKind::Setting,
            name if name.starts_with(".data") || name.starts_with(".bss") => SymbolKind::Data,
            _ => SymbolKind::Other,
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
