//! What a loader or an interpreter asks of an object. None of it is worked out until then.

use super::{Object, declare};
use crate::btf::{PerKind, Record};
use crate::bytes::TextBudget;
use crate::encoding::Slot;
use crate::{
    CoreId, CoreRecord, Declarations, FunctionId, ProgramType, ReadError, SourceLine, Type, TypeId,
    Types,
};

impl Object {
    /// The object's maps, global data and externs. Each call works them out anew.
    ///
    /// # Errors
    ///
    /// If a map's definition cannot be read, or a section is too large for a map.
    pub fn declarations(&self) -> Result<Declarations, ReadError> {
        let budget = TextBudget::for_file(self.bytes.len());
        declare::declare(&self.layout, &self.origins.symbols, &budget)
    }

    /// The object's BTF.
    pub fn types(&self) -> Types<'_> {
        Types(&self.layout.records.btf)
    }

    /// A function's type in BTF.
    pub fn function_type(&self, function: FunctionId) -> Option<TypeId> {
        let (_, record) = self.records(function, |all| all.functions).last()?;
        Some(TypeId(self.layout.records.ext.fields::<1>(record)[0]))
    }

    /// What a function is loaded as: what its section name says, else what its argument suggests.
    pub fn program_type(&self, function: FunctionId) -> Option<ProgramType> {
        let section = &self.module.functions.get(function.index())?.section;
        ProgramType::from_section(section).or_else(|| {
            let types = self.types();
            let Type::Function { mut parameters, .. } = types.get(self.function_type(function)?)
            else {
                return None;
            };
            let Type::Pointer(context) = types.get(parameters.next()?.type_id) else {
                return None;
            };
            ProgramType::from_context(types.name(types.strip(context)))
        })
    }

    /// What a CO-RE record asks the loader for.
    pub fn core(&self, core: CoreId) -> Option<CoreRecord> {
        Some(self.core_record(*self.origins.cores.get(core.0 as usize)?))
    }

    /// The CO-RE records of [`Self::raw_slots`], by slot.
    pub fn raw_cores(&self, function: FunctionId) -> Vec<(usize, CoreRecord)> {
        (self.records(function, |all| all.cores))
            .map(|(slot, record)| (slot, self.core_record(record)))
            .collect()
    }

    /// The source line of one of [`Self::raw_slots`].
    pub fn raw_line(&self, function: FunctionId, slot: usize) -> Option<SourceLine> {
        let (_, record) = self
            .records(function, |all| all.lines)
            .rfind(|&(at, _)| at <= slot)?;
        let records = &self.layout.records;
        let [file, text, position] = records.ext.fields(record);
        let budget = TextBudget::for_file(self.bytes.len());
        let string = |offset| Some(records.btf.string(offset, &budget).ok()?.into());
        Some(SourceLine::at(string(file)?, string(text)?, position))
    }

    /// Where a function starts in its section, in bytes. `.jumptables` holds such offsets.
    pub fn section_offset(&self, function: FunctionId) -> Option<usize> {
        Some(self.layout.extents.0.get(function.index())?.bytes.start)
    }

    fn core_record(&self, record: Record) -> CoreRecord {
        let records = &self.layout.records;
        records.btf.core_record(records.ext.fields(record))
    }

    /// A function's records of one kind, with their slots.
    fn records(
        &self,
        function: FunctionId,
        kind: fn(PerKind<&[Record]>) -> &[Record],
    ) -> impl DoubleEndedIterator<Item = (usize, Record)> {
        let extent = self.layout.extents.0.get(function.index());
        extent.into_iter().flat_map(move |extent| {
            let all = self.layout.records.within(extent.section, &extent.bytes);
            let slot_of = |record: &Record| (record.offset - extent.bytes.start) / Slot::BYTES;
            (kind(all).iter()).map(move |record| (slot_of(record), *record))
        })
    }
}
