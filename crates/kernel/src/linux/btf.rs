//! Just enough BTF for a loader: aya-obj keeps the contents of its types private.

use aya_obj::btf::BtfKind as Kind;

const MAGIC: u16 = 0xeb9f;
const HEADER_LENGTH: u32 = 24;
/// How long a chain of typedefs, qualifiers or arrays may be. This is what ends a cycle.
const MAX_DEPTH: usize = 32;

/// Reads bytes as words of this machine's byte order.
pub(super) fn words(bytes: &[u8]) -> Vec<u32> {
    let (words, _) = bytes.as_chunks();
    words.iter().copied().map(u32::from_ne_bytes).collect()
}

/// One type, in the kernel's encoding.
#[derive(Clone, Debug)]
pub(super) struct Type {
    pub name: u32,
    pub kind: Kind,
    /// The kind flag and the item count or linkage, in their places in the `info` word.
    pub info: u32,
    pub size_or_type: u32,
    /// The words that follow: members, parameters, enumerators or variables.
    pub items: Vec<u32>,
}

/// A member of a struct, or a variable in a data section.
pub(super) struct Member<'a> {
    pub name: &'a str,
    pub type_id: u32,
    /// In bytes.
    pub offset: u32,
}

/// A table of types. Id 0, `void`, has no entry.
#[derive(Clone, Debug)]
pub(super) struct Btf {
    pub types: Vec<Type>,
    strings: Vec<u8>,
}

impl Btf {
    pub fn parse(bytes: &[u8]) -> Option<Self> {
        let header = words(bytes.get(..HEADER_LENGTH as usize)?);
        if bytes[..2] != MAGIC.to_ne_bytes() {
            return None;
        }
        let body = bytes.get(header[1] as usize..)?;
        let part = |offset: u32, length: u32| body.get(offset as usize..)?.get(..length as usize);
        let type_words = words(part(header[2], header[3])?);
        let mut rest = type_words.as_slice();
        let mut types = Vec::new();
        while let Some((&[name, info, size_or_type], after)) = rest.split_first_chunk() {
            let kind = Kind::try_from((info >> 24) & 0x1f).ok()?;
            let count = (info & 0xffff) as usize;
            let length = match kind {
                Kind::Int | Kind::Var | Kind::DeclTag => 1,
                Kind::Array => 3,
                Kind::Enum | Kind::FuncProto => 2 * count,
                Kind::Struct | Kind::Union | Kind::DataSec | Kind::Enum64 => 3 * count,
                _ => 0,
            };
            let (items, after) = after.split_at_checked(length)?;
            types.push(Type {
                name,
                kind,
                info: info & 0x8000_ffff,
                size_or_type,
                items: items.to_vec(),
            });
            rest = after;
        }
        let strings = part(header[4], header[5])?.to_vec();
        Some(Self { types, strings })
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        let mut words = Vec::new();
        for ty in &self.types {
            words.extend([ty.name, ty.info | (ty.kind as u32) << 24, ty.size_or_type]);
            words.extend(&ty.items);
        }
        let (types, strings) = (4 * words.len() as u32, self.strings.len() as u32);
        let lengths = [HEADER_LENGTH, 0, types, types, strings];
        let mut bytes = preamble();
        bytes.extend(lengths.iter().chain(&words).flat_map(|w| w.to_ne_bytes()));
        bytes.extend(&self.strings);
        bytes
    }

    pub fn string(&self, offset: u32) -> &str {
        let rest = self.strings.get(offset as usize..).unwrap_or_default();
        let bytes = rest.split(|&byte| byte == 0).next().unwrap_or_default();
        str::from_utf8(bytes).unwrap_or_default()
    }

    pub fn add_string(&mut self, text: &str) -> u32 {
        let offset = self.strings.len() as u32;
        self.strings.extend(text.bytes().chain([0]));
        offset
    }

    pub fn get(&self, id: u32) -> Option<&Type> {
        self.types.get(id.checked_sub(1)? as usize)
    }

    /// The id and the entry of the first type of this kind and name.
    pub fn find(&self, kind: Kind, name: &str) -> Option<(u32, &Type)> {
        (1..)
            .zip(&self.types)
            .find(|(_, ty)| ty.kind == kind && self.string(ty.name) == name)
    }

    /// The type behind any typedefs and qualifiers. `None` for `void`.
    pub fn resolve(&self, mut id: u32) -> Option<&Type> {
        for _ in 0..MAX_DEPTH {
            let ty = self.get(id)?;
            match ty.kind {
                Kind::Typedef | Kind::Const | Kind::Volatile | Kind::Restrict | Kind::TypeTag => {
                    id = ty.size_or_type;
                }
                _ => return Some(ty),
            }
        }
        None
    }

    /// The id of what a pointer points to.
    pub fn pointee(&self, id: u32) -> Option<u32> {
        let ty = self.resolve(id)?;
        (ty.kind == Kind::Ptr).then_some(ty.size_or_type)
    }

    /// The element type and the length of an array.
    pub fn array(&self, id: u32) -> Option<(u32, u32)> {
        let ty = self.resolve(id)?;
        (ty.kind == Kind::Array).then(|| (ty.items[0], ty.items[2]))
    }

    /// A type's size in bytes.
    pub fn size(&self, mut id: u32) -> Option<u32> {
        let mut count = 1_u32;
        for _ in 0..MAX_DEPTH {
            let ty = self.resolve(id)?;
            match ty.kind {
                Kind::Array => (id, count) = (ty.items[0], count.checked_mul(ty.items[2])?),
                Kind::Ptr => return count.checked_mul(8),
                Kind::Fwd | Kind::Func | Kind::FuncProto | Kind::Var | Kind::DeclTag => break,
                _ => return count.checked_mul(ty.size_or_type),
            }
        }
        None
    }

    /// The members of a struct or a union. Other types have none.
    pub fn members(&self, id: u32) -> Vec<Member<'_>> {
        let composite = |ty: &&Type| matches!(ty.kind, Kind::Struct | Kind::Union);
        let items = self.resolve(id).filter(composite).map(|ty| &ty.items[..]);
        let (members, _) = items.unwrap_or_default().as_chunks();
        let member = |&[name, type_id, bits]: &[u32; 3]| Member {
            name: self.string(name),
            type_id,
            offset: (bits & 0x00ff_ffff) / 8,
        };
        members.iter().map(member).collect()
    }

    /// The type of a variable in a data section.
    pub fn variable(&self, section: &str, name: &str) -> Option<u32> {
        let (_, section) = self.find(Kind::DataSec, section)?;
        let variables = section.items.iter().step_by(3);
        variables
            .filter_map(|&id| self.get(id))
            .find(|ty| ty.kind == Kind::Var && self.string(ty.name) == name)
            .map(|variable| variable.size_or_type)
    }

    /// The names and the values of an enum. Other types have none.
    pub fn enumerators(&self, ty: &Type) -> Vec<(&str, i128)> {
        let value = |item: &[u32]| match (item, ty.is_signed()) {
            (&[_, low, high], true) => i128::from((u64::from(high) << 32 | u64::from(low)) as i64),
            (&[_, low, high], false) => i128::from(high) << 32 | i128::from(low),
            (_, true) => i128::from(item[1] as i32),
            (_, false) => i128::from(item[1]),
        };
        let stride = match ty.kind {
            Kind::Enum => 2,
            Kind::Enum64 => 3,
            _ => return Vec::new(),
        };
        let items = ty.items.chunks_exact(stride);
        items
            .map(|item| (self.string(item[0]), value(item)))
            .collect()
    }

    /// The declaration tags on a function.
    pub fn tags_of(&self, function: &str) -> impl Iterator<Item = &str> {
        let id = self.find(Kind::Func, function).map(|(id, _)| id);
        let tags = self.types.iter().filter(|ty| ty.kind == Kind::DeclTag);
        tags.filter(move |tag| Some(tag.size_or_type) == id)
            .map(|tag| self.string(tag.name))
    }

    /// The name of the struct that a function's first parameter points to.
    pub fn context_of(&self, function: &str) -> Option<&str> {
        let (_, function) = self.find(Kind::Func, function)?;
        let first = *self.get(function.size_or_type)?.items.get(1)?;
        Some(self.string(self.resolve(self.pointee(first)?)?.name))
    }
}

impl Type {
    fn has_encoding(&self, bit: u32) -> bool {
        self.kind == Kind::Int && (self.items[0] >> 24) & bit != 0
    }

    pub fn is_bool(&self) -> bool {
        self.has_encoding(aya_obj::generated::BTF_INT_BOOL)
    }

    pub fn is_signed(&self) -> bool {
        match self.kind {
            Kind::Enum | Kind::Enum64 => self.info >> 31 != 0,
            _ => self.has_encoding(aya_obj::generated::BTF_INT_SIGNED),
        }
    }
}

/// The first four bytes of `.BTF` and of `.BTF.ext`: magic number, version and flags.
pub(super) fn preamble() -> Vec<u8> {
    [MAGIC.to_ne_bytes(), [1, 0]].concat()
}
