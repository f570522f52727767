//! Every place in an object that holds the position of code.

use super::file::{ElfFile, Place, Relocation, Section};
use crate::Endian;
use crate::encoding::Slot;

/// How a reference spells its target, counting from its symbol or else from itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Form {
    /// An immediate that counts slots, less one, as in a call.
    Slots,
    /// An immediate that counts bytes, as in an `lddw`.
    Bytes,
    /// So many bytes of data that count bytes.
    Data(usize),
}

impl Form {
    /// Points the reference that starts at `bytes` at a target `distance` bytes from its base.
    pub fn write(self, bytes: &mut [u8], distance: i64, endian: Endian) {
        match self {
            Self::Slots => {
                endian.write(&mut bytes[4..8], (distance / Slot::BYTES as i64 - 1) as u64)
            }
            Self::Bytes => endian.write(&mut bytes[4..8], distance as u64),
            Self::Data(width) => endian.write(&mut bytes[..width], distance as u64),
        }
    }
}

/// A call, an `lddw` or a word of data that holds the position of an instruction.
#[derive(Clone, Copy, Debug)]
pub(super) struct Reference {
    pub from: Place,
    pub form: Form,
    /// The symbol of its relocation, if it has one.
    pub symbol: Option<usize>,
    pub target: Place,
}

/// The references of an object.
#[derive(Clone, Debug, Default)]
pub(super) struct References {
    /// Sorted by where they are.
    pub all: Vec<Reference>,
    /// Where each one that cannot be followed is, and the code section that it refers to.
    pub untraceable: Vec<(Place, usize)>,
}

impl References {
    /// Finds them all, but for those in DWARF, in `.BTF.ext` and in jump tables.
    pub fn find(file: &ElfFile, ext_section: Option<usize>) -> Self {
        let mut references = Self::default();
        for (index, section) in file.sections.iter().enumerate() {
            if section.is_dwarf || Some(index) == ext_section {
                continue;
            }
            for (position, &relocation) in section.relocations.iter().enumerate() {
                let Some(base) = file.code_place(relocation.symbol) else {
                    continue;
                };
                let addend = addend(section, relocation, file.endian)
                    .filter(|_| stands_alone(section, position));
                let from = Place {
                    section: index,
                    offset: relocation.offset,
                };
                references.add(file, from, Some(relocation.symbol), base, addend);
            }
            if section.is_code {
                references.add_relative(file, index);
            }
        }
        references.all.sort_by_key(|reference| reference.from);
        references
    }

    /// Calls within a section need no relocation.
    fn add_relative(&mut self, file: &ElfFile, index: usize) {
        let section = &file.sections[index];
        for (at, slot) in slots(&section.data, file.endian).enumerate() {
            let from = Place {
                section: index,
                offset: at * Slot::BYTES,
            };
            if slot.is_relative_reference()
                && section
                    .relocations
                    .binary_search_by_key(&from.offset, |relocation| relocation.offset)
                    .is_err()
            {
                self.add(
                    file,
                    from,
                    None,
                    from,
                    Some((Form::Slots, call_distance(slot))),
                );
            }
        }
    }

    fn add(
        &mut self,
        file: &ElfFile,
        from: Place,
        symbol: Option<usize>,
        base: Place,
        addend: Option<(Form, i64)>,
    ) {
        let size = file.sections[base.section].data.len();
        let reference = addend.and_then(|(form, distance)| {
            let offset = base.offset.checked_add_signed(distance.try_into().ok()?)?;
            let target = Place { offset, ..base };
            (offset < size && offset.is_multiple_of(Slot::BYTES)).then_some(Reference {
                from,
                form,
                symbol,
                target,
            })
        });
        match reference {
            Some(reference) => self.all.push(reference),
            None => self.untraceable.push((from, base.section)),
        }
    }

    /// The references that these bytes of a section make.
    pub fn within(&self, section: usize, bytes: &std::ops::Range<usize>) -> &[Reference] {
        let place = |offset| Place { section, offset };
        super::within(
            &self.all,
            &(place(bytes.start)..place(bytes.end)),
            |reference| reference.from,
        )
    }
}

/// The slots that `code` holds.
pub(super) fn slots(code: &[u8], endian: Endian) -> impl Iterator<Item = Slot> {
    code.as_chunks()
        .0
        .iter()
        .map(move |&bytes| Slot::from_bytes(bytes, endian))
}

/// The form of a relocation of code, if it is of the kind that its instruction takes.
pub(super) fn instruction_form(
    section: &Section,
    relocation: Relocation,
    endian: Endian,
) -> Option<(Form, i64)> {
    if !relocation.offset.is_multiple_of(Slot::BYTES) {
        return None;
    }
    let mut slots = slots(&section.data[relocation.offset..], endian);
    let slot = slots.next()?;
    match relocation.kind {
        Relocation::CALL if slot.is_function_call() => Some((Form::Slots, call_distance(slot))),
        Relocation::LDDW if slot.is_lddw() => {
            Some((Form::Bytes, slot.wide_immediate(slots.next()?) as i64))
        }
        _ => None,
    }
}

fn call_distance(slot: Slot) -> i64 {
    (i64::from(slot.imm) + 1) * Slot::BYTES as i64
}

fn addend(section: &Section, relocation: Relocation, endian: Endian) -> Option<(Form, i64)> {
    if section.is_code {
        // Only the lower half of an `lddw` is ever patched.
        return instruction_form(section, relocation, endian)
            .filter(|&(form, distance)| form == Form::Slots || distance >= 0);
    }
    let width = relocation.data_width()?;
    let distance = endian.read(&section.data, relocation.offset, width)? as i64;
    Some((Form::Data(width), distance))
}

/// Whether no other relocation of the section applies to the same place as the one at `position`.
pub(super) fn stands_alone(section: &Section, position: usize) -> bool {
    let offset_of = |position: usize| {
        section
            .relocations
            .get(position)
            .map(|relocation| relocation.offset)
    };
    let offset = offset_of(position);
    offset != offset_of(position.wrapping_sub(1)) && offset != offset_of(position + 1)
}
