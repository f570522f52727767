//! The structs that define maps in `.maps`.

use std::collections::HashMap;

use super::{Type, TypeId, Types};
use crate::{MapDefinition, MapType};

/// A map, and the offset of the member `values`, which lists its first entries.
type Definition = (MapDefinition, Option<u32>);

/// Reads definitions, each struct once however many maps share it.
pub(crate) struct MapReader<'a> {
    types: Types<'a>,
    known: HashMap<(TypeId, bool), Option<Definition>>,
}

impl<'a> MapReader<'a> {
    pub fn new(types: Types<'a>) -> Self {
        Self {
            types,
            known: HashMap::new(),
        }
    }

    pub fn read(&mut self, id: TypeId) -> Option<Definition> {
        self.cached(id, false)
    }

    fn cached(&mut self, id: TypeId, is_inner: bool) -> Option<Definition> {
        let id = self.unwrapped(id);
        let key = (self.types.strip(id), is_inner);
        if !self.known.contains_key(&key) {
            let definition = self.definition(id, is_inner);
            self.known.insert(key, definition);
        }
        self.known[&key].clone()
    }

    fn definition(&mut self, id: TypeId, is_inner: bool) -> Option<Definition> {
        let types = self.types;
        let Type::Record { members, .. } = types.get(id) else {
            return None;
        };
        let (mut map, mut values) = (MapDefinition::default(), None);
        for member in members {
            let pointee = self.pointee(member.type_id);
            // A number is spelled as a pointer to an array of that length.
            let number = || match types.get(pointee?) {
                Type::Array { length, .. } => Some(length),
                _ => None,
            };
            match member.name {
                "type" => map.map_type = MapType(number()?),
                "max_entries" => map.max_entries = number()?,
                "map_flags" => map.flags = number()?,
                "key_size" => map.key_size = number()?,
                "value_size" => map.value_size = number()?,
                "key" => (map.key_size, map.key_type) = (types.size(pointee?)?, pointee),
                "value" => (map.value_size, map.value_type) = (types.size(pointee?)?, pointee),
                "values" if !is_inner => {
                    let Type::Array { element, .. } = types.get(member.type_id) else {
                        return None;
                    };
                    let inner = self.cached(self.pointee(element)?, true);
                    map.inner = inner.map(|(inner, _)| Box::new(inner));
                    (map.value_size, values) = (4, Some(member.bit_offset / 8));
                }
                _ => {}
            }
        }
        Some((map, values))
    }

    /// aya wraps its definitions in structs of one member.
    fn unwrapped(&self, mut id: TypeId) -> TypeId {
        const MAX_WRAPPERS: usize = 4;
        for _ in 0..MAX_WRAPPERS {
            if let Type::Record { mut members, .. } = self.types.get(id)
                && let (Some(only), None) = (members.next(), members.next())
                && self.pointee(only.type_id).is_none()
            {
                id = only.type_id;
            }
        }
        id
    }

    fn pointee(&self, id: TypeId) -> Option<TypeId> {
        match self.types.get(id) {
            Type::Pointer(pointee) => Some(pointee),
            _ => None,
        }
    }
}
