//! The layout of keys and values, worked out from BTF once.
//!
//! Whatever BTF says, a shape's parts lie within it and its depth is limited.

use std::collections::HashMap;
use std::sync::Arc;

use bpfhone_program::{Members, Type, TypeId, Types};

const MAX_DEPTH: usize = 32;

/// The most anonymous members that the search for one name may have to look into.
const MAX_ANONYMOUS: usize = 1024;

#[derive(Debug)]
pub(super) struct Shape {
    pub size: usize,
    pub kind: Kind,
    depth: usize,
}

#[derive(Debug)]
pub(super) enum Kind {
    /// Bytes of no known type.
    Opaque,
    Integer(Integer),
    Array(Arc<Shape>),
    Record(Record),
}

#[derive(Debug, Default)]
pub(super) struct Integer {
    pub is_signed: bool,
    pub is_bool: bool,
    /// Whether it is a `char`, which BPF makes signed and people do not.
    pub is_char: bool,
    /// Whether its type is `__be16`, `__be32` or `__be64`.
    pub is_network_order: bool,
    pub values: HashMap<String, i128>,
    pub names: HashMap<i128, String>,
}

#[derive(Debug, Default)]
pub(super) struct Record {
    pub is_union: bool,
    pub fields: Vec<Field>,
    by_name: HashMap<String, usize>,
    /// Positions in `fields`.
    pub anonymous: Vec<usize>,
    /// How many anonymous members it has at any depth.
    weight: usize,
}

#[derive(Debug)]
pub(super) struct Field {
    pub name: String,
    pub bit_offset: usize,
    /// Set for a bit-field, whose shape is an integer.
    pub bits: Option<usize>,
    pub shape: Arc<Shape>,
}

impl Shape {
    pub fn opaque(size: usize) -> Arc<Self> {
        let (kind, depth) = (Kind::Opaque, 0);
        Arc::new(Self { size, kind, depth })
    }
}

impl Record {
    /// The field of this name, in anonymous members too, and the byte that its offset counts from.
    pub fn find(&self, name: &str) -> Option<(usize, &Field)> {
        if let Some(&index) = self.by_name.get(name) {
            return Some((0, &self.fields[index]));
        }
        self.inner_records().find_map(|(start, record)| {
            let (offset, field) = record.find(name)?;
            Some((start + offset, field))
        })
    }

    /// The one field that takes any room, if there is just one.
    pub fn only_field(&self) -> Option<&Field> {
        let mut sized = self.fields.iter().filter(|field| field.shape.size > 0);
        sized.next().filter(|_| sized.next().is_none())
    }

    /// The names that [`Self::find`] knows.
    pub fn names(&self) -> Box<dyn Iterator<Item = &str> + '_> {
        let own = self.fields.iter().map(|field| field.name.as_str());
        let inner = self.inner_records().flat_map(|(_, record)| record.names());
        Box::new(own.filter(|name| !name.is_empty()).chain(inner))
    }

    fn inner_records(&self) -> impl Iterator<Item = (usize, &Self)> {
        let fields = self.anonymous.iter().map(|&index| &self.fields[index]);
        fields.filter_map(|field| match &field.shape.kind {
            Kind::Record(record) => Some((field.bit_offset / 8, record)),
            _ => None,
        })
    }
}

pub(super) struct Shapes<'a> {
    types: Types<'a>,
    /// By stripped type, and whether a typedef puts it in network order.
    known: HashMap<(TypeId, bool), Arc<Shape>>,
}

impl<'a> Shapes<'a> {
    pub fn new(types: Types<'a>) -> Self {
        let known = HashMap::new();
        Self { types, known }
    }

    /// The shape of `size` bytes that are said to have this type.
    pub fn sized(&mut self, id: Option<TypeId>, size: u32) -> Arc<Shape> {
        let shape = id.map(|id| self.shape(id, 0));
        (shape.filter(|shape| shape.size == size as usize))
            .unwrap_or_else(|| Shape::opaque(size as usize))
    }

    fn shape(&mut self, id: TypeId, level: usize) -> Arc<Shape> {
        let types = self.types;
        let is_network_order = (types.names(id))
            .any(|name| matches!(name.trim_start_matches('_'), "be16" | "be32" | "be64"));
        let key = (types.strip(id), is_network_order);
        if let Some(shape) = self.known.get(&key) {
            return Arc::clone(shape);
        }
        let size = types.size(id).unwrap_or(0) as usize;
        // This is what a type that contains itself finds.
        self.known.insert(key, Shape::opaque(size));
        let kind = match types.get(id) {
            _ if level > MAX_DEPTH => None,
            Type::Array { element, .. } => {
                let element = self.shape(element, level + 1);
                (element.size > 0).then_some(Kind::Array(element))
            }
            Type::Record {
                is_union, members, ..
            } => (self.record(size, is_union, members, level)).map(Kind::Record),
            other => {
                let integer = integer(other).filter(|_| (1..=16).contains(&size));
                integer.map(|integer| {
                    Kind::Integer(Integer {
                        is_network_order,
                        is_char: types.name(key.0) == "char",
                        ..integer
                    })
                })
            }
        };
        let kind = kind.unwrap_or(Kind::Opaque);
        let depth = 1 + match &kind {
            Kind::Array(element) => element.depth,
            Kind::Record(record) => {
                (record.fields.iter().map(|f| f.shape.depth).max()).unwrap_or(0)
            }
            _ => 0,
        };
        if depth <= MAX_DEPTH {
            self.known
                .insert(key, Arc::new(Shape { size, kind, depth }));
        }
        Arc::clone(&self.known[&key])
    }

    fn record(
        &mut self,
        size: usize,
        is_union: bool,
        members: Members<'_>,
        level: usize,
    ) -> Option<Record> {
        let mut record = Record {
            is_union,
            ..Record::default()
        };
        let mut used = 0;
        for member in members {
            let shape = self.shape(member.type_id, level + 1);
            let (start, bits) = (member.bit_offset as usize, member.bits.map(|b| b as usize));
            let end = start + bits.unwrap_or(8 * shape.size);
            let is_well_formed = match bits {
                Some(bits) => bits <= 128 && matches!(shape.kind, Kind::Integer(_)),
                None => start.is_multiple_of(8),
            };
            if !is_well_formed || end > 8 * size || (!is_union && start < used) {
                return None;
            }
            used = end;
            let position = record.fields.len();
            if member.name.is_empty() {
                record.anonymous.push(position);
                record.weight += match &shape.kind {
                    Kind::Record(inner) => 1 + inner.weight,
                    _ => 1,
                };
            } else {
                record.by_name.insert(member.name.to_owned(), position);
            }
            record.fields.push(Field {
                name: member.name.to_owned(),
                bit_offset: start,
                bits,
                shape,
            });
        }
        (record.weight <= MAX_ANONYMOUS).then_some(record)
    }
}

fn integer(ty: Type<'_>) -> Option<Integer> {
    let mut integer = Integer::default();
    match ty {
        Type::Integer {
            is_signed, is_bool, ..
        } => (integer.is_signed, integer.is_bool) = (is_signed, is_bool),
        Type::Pointer(_) => {}
        Type::Enum {
            is_signed,
            enumerators,
            ..
        } => {
            integer.is_signed = is_signed;
            for (name, value) in enumerators {
                integer.values.insert(name.to_owned(), value);
                integer.names.entry(value).or_insert(name.to_owned());
            }
        }
        _ => return None,
    }
    Some(integer)
}
