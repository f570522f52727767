//! What types say about functions, externs and maps.

use std::collections::HashMap;

use super::types::*;
use crate::bytes::TextBudget;
use crate::{Parameter, ReadError, Reg, SymbolKind};

const STATIC_LINKAGE: usize = 0;
const EXTERN_LINKAGE: usize = 2;

/// What undefined symbols resolve to, by name.
type Externs = HashMap<String, SymbolKind>;

impl Btf {
    /// `BPF_MAP_TYPE_ARENA`
    pub const ARENA_MAP_TYPE: u32 = 33;

    fn function(&self, id: u32) -> Option<Type<'_>> {
        self.get(id).filter(|ty| ty.kind == FUNCTION)
    }

    /// The offset of a function's name.
    pub fn function_name(&self, id: u32) -> Option<u32> {
        Some(self.function(id)?.name)
    }

    /// Whether the verifier may check this function alone. It may if the type cannot be read.
    pub fn is_global_function(&self, id: u32) -> bool {
        self.function(id)
            .is_none_or(|function| function.count != STATIC_LINKAGE)
    }

    /// A function's parameters, if each of them is known to take exactly one register.
    pub fn parameters(&self, id: u32) -> Option<Vec<Parameter>> {
        self.parameters_of(self.function(id)?)
    }

    fn parameters_of(&self, function: Type<'_>) -> Option<Vec<Parameter>> {
        let prototype = self
            .resolve(function.size_or_type)
            .filter(|ty| ty.kind == PROTOTYPE && ty.count <= Reg::ARGUMENTS.len())?;
        // An aggregate is returned through a pointer that the prototype does not list.
        if self.strip(prototype.size_or_type) != 0 {
            self.parameter(prototype.size_or_type)?;
        }
        prototype
            .entries()
            .map(|entry| self.parameter(entry[1]))
            .collect()
    }

    /// The `void` that stands for `...` is no parameter.
    fn parameter(&self, id: u32) -> Option<Parameter> {
        let ty = self.resolve(id)?;
        match ty.kind {
            INT | ENUM | ENUM64 if (1..=8).contains(&ty.size_or_type) => Some(Parameter::Scalar),
            POINTER if self.is_packet_context(ty.size_or_type) => Some(Parameter::PacketContext),
            POINTER => Some(Parameter::Pointer),
            _ => None,
        }
    }

    fn is_packet_context(&self, id: u32) -> bool {
        self.resolve(id).is_some_and(|ty| {
            ty.kind == STRUCT
                && (self.string_is(ty.name, "xdp_md") || self.string_is(ty.name, "__sk_buff"))
        })
    }

    /// The extern functions and `.kconfig` variables.
    pub fn externs(&self, budget: &TextBudget) -> Result<Externs, ReadError> {
        let mut externs = Externs::new();
        for ty in self.types() {
            if ty.kind == FUNCTION && ty.count == EXTERN_LINKAGE {
                let arguments = self.parameters_of(ty).map(|list| list.len() as u8);
                externs.insert(
                    self.string(ty.name, budget)?,
                    SymbolKind::ExternFunction { arguments },
                );
            } else if ty.kind == DATA_SECTION && self.string_is(ty.name, ".kconfig") {
                for variable in ty.entries().filter_map(|entry| self.get(entry[0])) {
                    externs.insert(self.string(variable.name, budget)?, SymbolKind::Setting);
                }
            }
        }
        Ok(externs)
    }

    /// The name of each variable in `.maps`, and its map type if that can be read.
    pub fn maps(&self, budget: &TextBudget) -> Result<Vec<(String, Option<u32>)>, ReadError> {
        // Any number of maps can share one long definition.
        let mut types = HashMap::new();
        self.types()
            .filter(|ty| ty.kind == DATA_SECTION && self.string_is(ty.name, ".maps"))
            .flat_map(|ty| ty.entries())
            .filter_map(|entry| self.get(entry[0]))
            .map(|variable| {
                let definition = self.strip(variable.size_or_type);
                let map_type = *types
                    .entry(definition)
                    .or_insert_with(|| self.map_type(definition));
                Ok((self.string(variable.name, budget)?, map_type))
            })
            .collect()
    }

    /// The value of a structure's only member `__uint(type, ...)`.
    fn map_type(&self, definition: u32) -> Option<u32> {
        let definition = self.get(definition).filter(|ty| ty.kind == STRUCT)?;
        let mut members = (definition.entries()).filter(|member| self.string_is(member[0], "type"));
        let member = members.next().filter(|_| members.next().is_none())?;
        self.map_attribute(member[1])
    }

    /// Whether some structure has the member `__uint(type, BPF_MAP_TYPE_ARENA)`.
    pub fn declares_arena(&self) -> bool {
        self.types()
            .filter(|ty| ty.kind == STRUCT)
            .flat_map(|ty| ty.entries())
            .filter(|member| self.string_is(member[0], "type"))
            .any(|member| self.map_attribute(member[1]) == Some(Self::ARENA_MAP_TYPE))
    }

    /// Map definitions spell a number as a pointer to an array of that length.
    fn map_attribute(&self, id: u32) -> Option<u32> {
        let pointer = self.resolve(id).filter(|ty| ty.kind == POINTER)?;
        let array = self
            .resolve(pointer.size_or_type)
            .filter(|ty| ty.kind == ARRAY)?;
        Some(array.tail[2])
    }
}
