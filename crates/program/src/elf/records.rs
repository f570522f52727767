//! The records of `.BTF.ext`, filed under the code sections that they describe.

use std::collections::HashMap;

use super::file::{ElfFile, Relocation};
use super::within;
use crate::ReadError;
use crate::btf::{Btf, Ext, Group, PerKind, Record};
use crate::bytes::TextBudget;
use crate::encoding::Slot;

/// The records of one code section, sorted by offset.
pub(super) type SectionRecords = PerKind<Vec<Record>>;

/// An object's BTF.
#[derive(Clone, Debug, Default)]
pub(super) struct Records {
    pub btf: Btf,
    pub ext: Ext,
    /// The index of `.BTF.ext`.
    pub ext_section: Option<usize>,
    /// By section index.
    pub sections: Vec<SectionRecords>,
    /// The code section that each group's name stands for, where there is exactly one.
    named: HashMap<u32, usize>,
    /// Code sections that may have records which cannot be moved.
    pub untraceable: Vec<usize>,
}

impl Records {
    pub fn read(file: &ElfFile, budget: &TextBudget) -> Result<Self, ReadError> {
        let mut records = Self {
            ext_section: file.find_data(".BTF.ext")?,
            sections: vec![SectionRecords::default(); file.sections.len()],
            ..Self::default()
        };
        let btf_section = file.find_data(".BTF")?;
        if let Some(index) = btf_section {
            records.btf = Btf::parse(&file.sections[index].data, file.endian)?;
        }
        if let Some(index) = records.ext_section {
            records.ext = Ext::parse(&file.sections[index].data, file.endian)?;
            if btf_section.is_none() || records.ext.has_unknown_parts {
                records.untraceable = file.code_sections().map(|(index, _)| index).collect();
            } else {
                records.file_groups(file, budget)?;
            }
        }
        Ok(records)
    }

    fn file_groups(&mut self, file: &ElfFile, budget: &TextBudget) -> Result<(), ReadError> {
        let mut by_name: HashMap<&str, Vec<usize>> = HashMap::new();
        for (index, section) in file
            .code_sections()
            .filter(|(_, section)| !section.data.is_empty())
        {
            by_name.entry(&section.name).or_default().push(index);
        }
        for (kind, groups) in self.ext.groups.each().into_iter().enumerate() {
            for group in groups {
                let name = self.btf.string(group.section_name, budget)?;
                let Some(candidates) = by_name.get_mut(name.as_str()) else {
                    continue;
                };
                let &[index] = candidates.as_slice() else {
                    self.untraceable.append(candidates);
                    continue;
                };
                // The end itself is where the records of an empty last function point.
                let size = file.sections[index].data.len();
                if group.records.iter().any(|record| {
                    record.offset > size || !record.offset.is_multiple_of(Slot::BYTES)
                }) {
                    return Err(ReadError::CorruptBtf(format!(
                        "a record points at no instruction of section {name:?}"
                    )));
                }
                self.named.insert(group.section_name, index);
                self.sections[index].each_mut()[kind].extend(&group.records);
            }
        }
        for list in self.sections.iter_mut().flat_map(PerKind::each_mut) {
            list.sort_by_key(|record| record.offset);
        }
        Ok(())
    }

    /// The records of each kind for these bytes of a section.
    pub fn within(&self, section: usize, bytes: &std::ops::Range<usize>) -> PerKind<&[Record]> {
        let [functions, lines, cores] = self.sections[section]
            .each()
            .map(|list| within(list, bytes, |record| record.offset));
        PerKind {
            functions,
            lines,
            cores,
        }
    }

    /// Replaces `.BTF.ext` and its relocations. Fails with the index of a section that now has
    /// records and had none, so that BTF lacks its name.
    pub fn write(
        &self,
        file: &mut ElfFile,
        mut sections: Vec<SectionRecords>,
    ) -> Result<(), usize> {
        let Some(ext_section) = self.ext_section else {
            return Ok(());
        };
        let mut names = vec![None::<u32>; sections.len()];
        for (&name, &index) in &self.named {
            names[index] = Some(names[index].map_or(name, |other| other.min(name)));
        }
        let mut groups = self.ext.groups.clone();
        for (kind, groups) in groups.each_mut().into_iter().enumerate() {
            let mut take = |index: usize| std::mem::take(sections[index].each_mut()[kind]);
            for group in groups.iter_mut() {
                if let Some(&index) = self.named.get(&group.section_name) {
                    group.records = take(index);
                }
            }
            for (index, name) in names.iter().enumerate() {
                let records = take(index);
                if !records.is_empty() {
                    groups.push(Group {
                        section_name: name.ok_or(index)?,
                        records,
                    });
                }
            }
        }

        // Loaders ignore these relocations, but LLVM writes one a record, against its section.
        let mut patterns = HashMap::new();
        for &relocation in &file.sections[ext_section].relocations {
            let symbol = &file.symbols[relocation.symbol];
            if let Some(section) = symbol.section.filter(|_| symbol.is_section()) {
                patterns.insert(section, relocation);
            }
        }
        let mut relocations = Vec::new();
        file.sections[ext_section].data = self.ext.write(&groups, |group, offset| {
            let pattern = self
                .named
                .get(&group.section_name)
                .and_then(|section| patterns.get(section));
            relocations.extend(pattern.map(|&pattern| Relocation { offset, ..pattern }));
        });
        file.sections[ext_section].relocations = relocations;
        Ok(())
    }
}
