//! Everything about an object that depends on offsets.

use super::extents::{Extent, Extents};
use super::file::{ElfFile, Relocation};
use super::jump_tables::JumpTables;
use super::records::Records;
use super::references::References;
use crate::ReadError;
use crate::bytes::TextBudget;

/// An object as it was read: where its functions are, and what points at them.
#[derive(Clone, Debug)]
pub(super) struct Layout {
    pub file: ElfFile,
    pub records: Records,
    pub references: References,
    pub extents: Extents,
    pub jump_tables: JumpTables,
}

impl Layout {
    pub fn read(bytes: &[u8], budget: &TextBudget) -> Result<Self, ReadError> {
        let file = ElfFile::parse(bytes, budget)?;
        let records = Records::read(&file, budget)?;
        let references = References::find(&file, records.ext_section);
        let extents = Extents::find(&file, &records, &references);
        let jump_tables = JumpTables::find(&file, &extents);
        Ok(Self {
            file,
            records,
            references,
            extents,
            jump_tables,
        })
    }

    /// The relocations of a function.
    pub fn relocations(&self, extent: &Extent) -> &[Relocation] {
        let all = &self.file.sections[extent.section].relocations;
        super::within(all, &extent.bytes, |relocation| relocation.offset)
    }
}
