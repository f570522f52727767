//! Where functions start and end.

use std::ops::Range;

use super::file::{ElfFile, Place};
use super::records::Records;
use super::references::{Form, References};
use super::within;

/// The bytes of one function.
#[derive(Clone, Debug)]
pub(super) struct Extent {
    pub section: usize,
    pub bytes: Range<usize>,
    /// The symbols at its start, its section's aside, with the one that names it first.
    pub symbols: Vec<usize>,
}

impl Extent {
    pub fn start(&self) -> Place {
        Place {
            section: self.section,
            offset: self.bytes.start,
        }
    }

    pub fn code<'a>(&self, file: &'a ElfFile) -> &'a [u8] {
        &file.sections[self.section].data[self.bytes.clone()]
    }
}

/// Every function, in the object's order. Together they cover all code, and none is empty.
#[derive(Clone, Debug)]
pub(super) struct Extents(pub Vec<Extent>);

impl Extents {
    /// A function symbol with a size settles what it covers. Elsewhere, as in stripped objects and
    /// those of early LLVM, a function starts wherever anything says that one does.
    pub fn find(file: &ElfFile, records: &Records, references: &References) -> Self {
        let mut sized = vec![Vec::new(); file.sections.len()];
        let mut starts = vec![Vec::new(); file.sections.len()];
        let mut symbols = Vec::new();
        for (index, symbol) in file.symbols.iter().enumerate() {
            let Some(place) = file.code_place(index).filter(|_| !symbol.is_section()) else {
                continue;
            };
            symbols.push((place, index));
            if symbol.is_function() && symbol.size > 0 {
                sized[place.section].push(place.offset..place.offset + symbol.size as usize);
            } else if !symbol.is_local_label() {
                starts[place.section].push(place.offset);
            }
        }
        symbols.sort_by_key(|&(place, index)| {
            let symbol = &file.symbols[index];
            (
                place,
                !symbol.is_function(),
                symbol.size == 0,
                symbol.is_local(),
                symbol.is_weak(),
            )
        });
        for reference in &references.all {
            if !matches!(reference.form, Form::Data(_)) {
                starts[reference.target.section].push(reference.target.offset);
            }
        }

        let mut extents = Vec::new();
        for (section, contents) in file.code_sections() {
            let mut starts = std::mem::take(&mut starts[section]);
            starts.extend(
                records.sections[section]
                    .functions
                    .iter()
                    .map(|record| record.offset),
            );
            starts.extend([0, contents.data.len()]);
            for pair in boundaries(starts, std::mem::take(&mut sized[section])).windows(2) {
                let place = |offset| Place { section, offset };
                let at_start = within(&symbols, &(place(pair[0])..place(pair[0] + 1)), |entry| {
                    entry.0
                });
                let symbols = at_start.iter().map(|entry| entry.1).collect();
                extents.push(Extent {
                    section,
                    bytes: pair[0]..pair[1],
                    symbols,
                });
            }
        }
        Self(extents)
    }

    /// The index of the function that holds `place`. The end of a section is in none.
    pub fn containing(&self, place: Place) -> Option<usize> {
        let index = self
            .0
            .partition_point(|extent| extent.start() <= place)
            .checked_sub(1)?;
        let extent = &self.0[index];
        (extent.section == place.section && place.offset < extent.bytes.end).then_some(index)
    }

    /// The index of the function that holds `place` anywhere but at its start.
    pub fn interrupted_by(&self, place: Place) -> Option<usize> {
        self.containing(place)
            .filter(|&index| self.0[index].start() != place)
    }
}

/// The ends of the `sized` functions, overlapping ones taken as one, and the `starts` outside them.
fn boundaries(mut starts: Vec<usize>, mut sized: Vec<Range<usize>>) -> Vec<usize> {
    sized.sort_by_key(|range| range.start);
    sized.dedup_by(|next, merged| {
        let overlaps = next.start < merged.end;
        if overlaps {
            merged.end = merged.end.max(next.end);
        }
        overlaps
    });
    starts.retain(|start| {
        let candidate = sized.partition_point(|range| range.end <= *start);
        sized
            .get(candidate)
            .is_none_or(|range| !range.contains(start))
    });
    starts.extend(sized.iter().flat_map(|range| [range.start, range.end]));
    starts.sort_unstable();
    starts.dedup();
    starts
}
