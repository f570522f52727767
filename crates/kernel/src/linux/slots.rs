//! References from an object's data to its programs and maps.

use super::elf::{Elf, Symbol};
use crate::Error;

/// A pointer in a map's `values`, or in a `struct_ops` variable.
pub(super) struct Slot {
    /// The map or the variable that holds it.
    pub owner: String,
    /// Its offset in the owner, in bytes.
    #[cfg_attr(not(feature = "libbpf"), expect(dead_code))]
    pub offset: u64,
    /// The name of the program or the map that it points to.
    pub target: String,
    pub place: Place,
}

/// What a slot is part of.
pub(super) enum Place {
    /// The initial value at this index of a program array or a map of maps.
    MapValue(u32),
    /// A member of a struct that the kernel calls into.
    StructOps { type_name: String, member: String },
}

pub(super) fn find(elf: &Elf) -> Result<Vec<Slot>, Error> {
    let mut slots = Vec::new();
    for (index, section) in elf.sections.iter().enumerate() {
        if section.name != ".maps"
            && !section
                .name
                .trim_start_matches('?')
                .starts_with(".struct_ops")
        {
            continue;
        }
        for (&offset, &symbol) in &section.relocations {
            let slot = read(elf, index, offset, &elf.symbols[symbol]).ok_or_else(|| {
                let name = &section.name;
                Error::Malformed(format!(
                    "offset {offset} of {name} points to no program or map"
                ))
            })?;
            slots.push(slot);
        }
    }
    Ok(slots)
}

fn read(elf: &Elf, section: usize, offset: u64, symbol: &Symbol) -> Option<Slot> {
    let addend = u64::from_ne_bytes(*elf.data(section).get(offset as usize..)?.first_chunk()?);
    let (target_section, target_offset) = (symbol.section?, symbol.offset.checked_add(addend)?);
    let target = match elf.function_at(target_section, target_offset) {
        Some(function) => &elf.functions[function].name,
        None if elf.sections[target_section].is_code => return None,
        None => {
            &elf.symbols_in(target_section)
                .find(|s| s.offset == target_offset)?
                .name
        }
    };

    let earlier = elf.symbols_in(section).filter(|s| s.offset <= offset);
    let owner = earlier.max_by_key(|symbol| symbol.offset)?;
    let offset = offset - owner.offset;
    let (btf, section_name) = (elf.btf.as_ref()?, &elf.sections[section].name);
    let type_id = btf.variable(section_name, &owner.name)?;
    let members = btf.members(type_id);
    let place = if section_name == ".maps" {
        let values = members.iter().find(|member| member.name == "values")?;
        Place::MapValue((offset.checked_sub(values.offset.into())? / 8) as u32)
    } else {
        let member = members.iter().find(|m| u64::from(m.offset) == offset)?;
        Place::StructOps {
            type_name: btf.string(btf.resolve(type_id)?.name).to_owned(),
            member: member.name.to_owned(),
        }
    };
    Some(Slot {
        owner: owner.name.clone(),
        offset,
        target: target.clone(),
        place,
    })
}
