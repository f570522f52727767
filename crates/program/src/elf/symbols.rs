//! What the symbols outside the code resolve to.

use super::file::{ElfFile, ElfSymbol};
use crate::SymbolKind;
use crate::btf::{Btf, Externs};

fn is_legacy_maps(section: &str) -> bool {
    section == "maps" || section.starts_with("maps/")
}

/// The kind of a symbol that is not defined in code.
pub(super) fn kind_of(file: &ElfFile, symbol: &ElfSymbol, externs: &Externs) -> SymbolKind {
    if symbol.is_undefined {
        return externs
            .get(&symbol.name)
            .copied()
            .unwrap_or(SymbolKind::Other);
    }
    match symbol
        .section
        .map(|index| file.sections[index].name.as_str())
    {
        Some(name) if name == ".maps" || is_legacy_maps(name) => SymbolKind::Map,
        Some(name) if name.starts_with(".rodata") => SymbolKind::Setting,
        Some(name) if name.starts_with(".data") || name.starts_with(".bss") => SymbolKind::Data,
        _ => SymbolKind::Other,
    }
}

/// Whether the object has an arena variable, or an arena among its legacy maps.
pub(super) fn declares_arena(file: &ElfFile) -> bool {
    let is_arena_map = |symbol: &ElfSymbol| {
        symbol
            .section
            .map(|index| &file.sections[index])
            .is_some_and(|section| {
                is_legacy_maps(&section.name)
                    && file.endian.read_u32(&section.data, symbol.value as usize)
                        == Some(Btf::ARENA_MAP_TYPE)
            })
    };
    let mut names = file.sections.iter().map(|section| &section.name);
    names.any(|name| name.starts_with(".addr_space.") || name.starts_with(".arena."))
        || file.symbols.iter().any(is_arena_map)
}
