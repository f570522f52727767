//! The tables that `gotox` jumps through.
//!
//! An entry of `.jumptables` is an offset into the section of the function that loads the table's
//! address. No relocation says so.

use std::collections::HashSet;

use super::extents::Extents;
use super::file::{ElfFile, Place};
use super::references::{Form, instruction_form};

/// The size of an entry.
pub(super) const ENTRY_BYTES: usize = 8;

/// An object's jump tables.
#[derive(Clone, Debug, Default)]
pub(super) struct JumpTables {
    /// The functions that use one.
    pub users: Vec<usize>,
    /// Where each entry is, and where it points.
    pub entries: Vec<(Place, Place)>,
    /// Whether some table is not a symbol of its own that points into its one user.
    /// There are then no `entries`, and no user may move.
    pub are_irregular: bool,
}

impl JumpTables {
    pub fn find(file: &ElfFile, extents: &Extents) -> Self {
        let mut tables = Self::default();
        let mut seen_uses = HashSet::new();
        let mut seen_entries = HashSet::new();
        for (index, section) in file.code_sections() {
            for &relocation in &section.relocations {
                let symbol = &file.symbols[relocation.symbol];
                let (Some(home), Some(user)) = (
                    symbol
                        .section
                        .filter(|&home| file.sections[home].name == ".jumptables"),
                    extents.containing(Place {
                        section: index,
                        offset: relocation.offset,
                    }),
                ) else {
                    continue;
                };
                tables.users.push(user);
                tables.are_irregular |=
                    instruction_form(section, relocation, file.endian) != Some((Form::Bytes, 0));
                if tables.are_irregular || !seen_uses.insert((user, relocation.symbol)) {
                    continue;
                }
                let table = &file.sections[home];
                let mut read_entry = |position: u64| {
                    let offset = usize::try_from(symbol.value.checked_add(position)?).ok()?;
                    let target =
                        usize::try_from(file.endian.read(&table.data, offset, ENTRY_BYTES)?)
                            .ok()?;
                    let is_regular = offset.is_multiple_of(ENTRY_BYTES)
                        && extents.0[user].bytes.contains(&target)
                        && seen_entries.insert((home, offset));
                    is_regular.then_some((
                        Place {
                            section: home,
                            offset,
                        },
                        Place {
                            section: index,
                            offset: target,
                        },
                    ))
                };
                let entries: Option<Vec<_>> = (0..symbol.size)
                    .step_by(ENTRY_BYTES)
                    .map(&mut read_entry)
                    .collect();
                match entries {
                    Some(entries)
                        if !entries.is_empty()
                            && table.relocations.is_empty()
                            && !table.is_code =>
                    {
                        tables.entries.extend(entries)
                    }
                    _ => tables.are_irregular = true,
                }
            }
        }
        if tables.are_irregular {
            tables.entries.clear();
        }
        tables
    }
}
