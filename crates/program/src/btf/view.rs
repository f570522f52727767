//! A read-only view of an object's types.

use super::types::{self as encoded, Btf};

/// The kernel's limit on a name. Longer ones read as empty, so that each look costs little.
const MAX_NAME_BYTES: usize = 512;

/// The deepest nesting of arrays whose size is worked out.
const MAX_DIMENSIONS: usize = 32;

/// A type's number in an object's BTF.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TypeId(pub u32);

/// The types of an object. An object without BTF has none.
#[derive(Clone, Copy)]
pub struct Types<'a>(pub(crate) &'a Btf);

/// What a type is, under any typedefs and qualifiers.
#[derive(Clone)]
pub enum Type<'a> {
    /// `void`, or a type that is missing, only declared, or describes no value.
    Opaque,
    /// An integer.
    Integer {
        /// In bytes.
        size: u32,
        /// Whether it has a sign.
        is_signed: bool,
        /// Whether it is `_Bool`.
        is_bool: bool,
    },
    /// A floating-point number of so many bytes.
    Float(u32),
    /// A pointer to this type.
    Pointer(TypeId),
    /// An array.
    Array {
        /// The type of its elements.
        element: TypeId,
        /// How many it has.
        length: u32,
    },
    /// A struct or a union.
    Record {
        /// In bytes.
        size: u32,
        /// Whether its members overlap.
        is_union: bool,
        /// In order.
        members: Members<'a>,
    },
    /// An enum.
    Enum {
        /// In bytes.
        size: u32,
        /// Whether it has a sign. Compilers before LLVM 15 never say so.
        is_signed: bool,
        /// Its names and their values.
        enumerators: Enumerators<'a>,
    },
    /// A function or its prototype.
    Function {
        /// What it returns.
        result: TypeId,
        /// Its parameters, whose offsets are zero.
        parameters: Members<'a>,
    },
}

/// A member of a struct or a union.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Member<'a> {
    /// Empty if it is anonymous.
    pub name: &'a str,
    /// Its type.
    pub type_id: TypeId,
    /// In bits from the start of the record.
    pub bit_offset: u32,
    /// How many bits it has, if it is a bit-field.
    pub bits: Option<u32>,
}

/// Iterates over members. `nth` takes constant time.
#[derive(Clone)]
pub struct Members<'a> {
    types: Types<'a>,
    entries: std::slice::ChunksExact<'a, u32>,
    /// Whether an offset's top byte is a bit-field's size.
    has_bit_sizes: bool,
}

impl<'a> Iterator for Members<'a> {
    type Item = Member<'a>;

    fn next(&mut self) -> Option<Member<'a>> {
        self.nth(0)
    }

    fn nth(&mut self, n: usize) -> Option<Member<'a>> {
        let entry = self.entries.nth(n)?;
        let position = entry.get(2).copied().unwrap_or(0);
        let (bit_offset, bits) = if self.has_bit_sizes {
            (position & 0xff_ffff, position >> 24)
        } else {
            // The older way: an integer type of fewer bits than its size holds.
            match self.types.0.resolve(entry[1]) {
                Some(ty)
                    if ty.kind == encoded::INT
                        && ty.tail[0] & 0xff != ty.size_or_type.wrapping_mul(8) =>
                {
                    let shift = ty.tail[0] >> 16 & 0xff;
                    (position.saturating_add(shift), ty.tail[0] & 0xff)
                }
                _ => (position, 0),
            }
        };
        Some(Member {
            name: self.types.0.name(entry[0]),
            type_id: TypeId(entry[1]),
            bit_offset,
            bits: (bits != 0).then_some(bits),
        })
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        self.entries.size_hint()
    }
}

impl ExactSizeIterator for Members<'_> {}

/// Iterates over the names and values of an enum.
#[derive(Clone)]
pub struct Enumerators<'a> {
    types: Types<'a>,
    entries: std::slice::ChunksExact<'a, u32>,
    is_signed: bool,
}

impl<'a> Iterator for Enumerators<'a> {
    type Item = (&'a str, i128);

    fn next(&mut self) -> Option<Self::Item> {
        let entry = self.entries.next()?;
        let wide = |high: u32| u64::from(high) << 32 | u64::from(entry[1]);
        let value = match (entry.get(2), self.is_signed) {
            (None, true) => (entry[1] as i32).into(),
            (None, false) => entry[1].into(),
            (Some(&high), true) => (wide(high) as i64).into(),
            (Some(&high), false) => wide(high).into(),
        };
        Some((self.types.0.name(entry[0]), value))
    }
}

impl Btf {
    /// The name at `offset`; empty if it is missing, too long or not UTF-8.
    pub(crate) fn name(&self, offset: u32) -> &str {
        let rest = self.strings_from(offset);
        let name = std::ffi::CStr::from_bytes_until_nul(&rest[..rest.len().min(MAX_NAME_BYTES)]);
        name.map_or("", |name| name.to_str().unwrap_or(""))
    }
}

impl<'a> Types<'a> {
    /// Every type's number.
    pub fn ids(self) -> impl Iterator<Item = TypeId> + use<> {
        (1..=self.0.len() as u32).map(TypeId)
    }

    /// A type's own name, which is empty for qualifiers, pointers and anonymous types.
    pub fn name(self, id: TypeId) -> &'a str {
        self.0.get(id.0).map_or("", |ty| self.0.name(ty.name))
    }

    /// The type under any typedefs and qualifiers.
    pub fn strip(self, id: TypeId) -> TypeId {
        TypeId(self.0.strip(id.0))
    }

    /// The names of a type, from the outermost typedef in: `__be32`, `__u32`, `unsigned int`.
    pub fn names(self, id: TypeId) -> impl Iterator<Item = &'a str> {
        let chain = std::iter::successors(self.0.get(id.0), move |ty| {
            self.0.get(ty.size_or_type).filter(|_| ty.is_alias())
        });
        (chain.take(encoded::MAX_RESOLVE_DEPTH))
            .map(move |ty| self.0.name(ty.name))
            .filter(|name| !name.is_empty())
    }

    /// What a type is. Corrupt BTF can make a type contain itself, so limit any recursion.
    pub fn get(self, id: TypeId) -> Type<'a> {
        let Some(mut ty) = self.0.resolve(id.0) else {
            return Type::Opaque;
        };
        if ty.kind == encoded::FUNCTION {
            match self.0.get(ty.size_or_type) {
                Some(prototype) if prototype.kind == encoded::PROTOTYPE => ty = prototype,
                _ => return Type::Opaque,
            }
        }
        let size = ty.size_or_type;
        let members = |has_bit_sizes| Members {
            types: self,
            entries: ty.entries(),
            has_bit_sizes,
        };
        match ty.kind {
            encoded::INT => Type::Integer {
                size,
                is_signed: ty.tail[0] >> 24 & 1 != 0,
                is_bool: ty.tail[0] >> 24 & 4 != 0,
            },
            encoded::FLOAT => Type::Float(size),
            encoded::POINTER => Type::Pointer(TypeId(ty.size_or_type)),
            encoded::ARRAY => Type::Array {
                element: TypeId(ty.tail[0]),
                length: ty.tail[2],
            },
            encoded::STRUCT | encoded::UNION => Type::Record {
                size,
                is_union: ty.kind == encoded::UNION,
                members: members(ty.flag),
            },
            encoded::ENUM | encoded::ENUM64 => Type::Enum {
                size,
                is_signed: ty.flag,
                enumerators: Enumerators {
                    types: self,
                    entries: ty.entries(),
                    is_signed: ty.flag,
                },
            },
            encoded::PROTOTYPE => Type::Function {
                result: TypeId(ty.size_or_type),
                parameters: members(true),
            },
            _ => Type::Opaque,
        }
    }

    /// The size of a value in bytes, if it has one.
    pub fn size(self, mut id: TypeId) -> Option<u32> {
        let mut count = 1_u32;
        for _ in 0..MAX_DIMENSIONS {
            match self.get(id) {
                Type::Array { element, length } => {
                    (id, count) = (element, count.checked_mul(length)?);
                }
                Type::Integer { size, .. }
                | Type::Float(size)
                | Type::Record { size, .. }
                | Type::Enum { size, .. } => return count.checked_mul(size),
                Type::Pointer(_) => return count.checked_mul(8),
                Type::Opaque | Type::Function { .. } => return None,
            }
        }
        None
    }

    /// The text of each `btf_decl_tag`, with the declaration that it is on.
    pub fn tags(self) -> impl Iterator<Item = (&'a str, TypeId)> {
        let tags = (self.0.types()).filter(|ty| ty.kind == encoded::DECLARATION_TAG);
        tags.map(move |tag| (self.0.name(tag.name), TypeId(tag.size_or_type)))
    }

    /// Each variable or extern function of each section: the section's name, its own name, its
    /// offset (zero until a linker sets it) and its type.
    pub(crate) fn variables(self) -> impl Iterator<Item = (&'a str, &'a str, u32, TypeId)> {
        let btf = self.0;
        let sections = btf.types().filter(|ty| ty.kind == encoded::DATA_SECTION);
        sections.flat_map(move |section| {
            section.entries().filter_map(move |entry| {
                let variable = btf.get(entry[0])?;
                let (name, id) = (btf.name(variable.name), TypeId(variable.size_or_type));
                Some((btf.name(section.name), name, entry[1], id))
            })
        })
    }

    /// The name and the number of each function.
    pub(crate) fn functions(self) -> impl Iterator<Item = (&'a str, TypeId)> {
        let is_function =
            move |id: &TypeId| (self.0.get(id.0)).is_some_and(|ty| ty.kind == encoded::FUNCTION);
        (self.ids().filter(is_function)).map(move |id| (self.name(id), id))
    }
}
