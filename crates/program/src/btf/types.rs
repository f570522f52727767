//! The types and strings of `.BTF`.

use super::{corrupt, part, split_header};
use crate::bytes::{TextBudget, string_at};
use crate::{Endian, ReadError};

pub(super) const INT: u8 = 1;
pub(super) const POINTER: u8 = 2;
pub(super) const ARRAY: u8 = 3;
pub(super) const STRUCT: u8 = 4;
pub(super) const UNION: u8 = 5;
pub(super) const ENUM: u8 = 6;
pub(super) const FORWARD: u8 = 7;
pub(super) const TYPEDEF: u8 = 8;
const VOLATILE: u8 = 9;
const CONST: u8 = 10;
const RESTRICT: u8 = 11;
pub(super) const FUNCTION: u8 = 12;
pub(super) const PROTOTYPE: u8 = 13;
const VARIABLE: u8 = 14;
pub(super) const DATA_SECTION: u8 = 15;
pub(super) const FLOAT: u8 = 16;
pub(super) const DECLARATION_TAG: u8 = 17;
const TYPE_TAG: u8 = 18;
pub(super) const ENUM64: u8 = 19;

/// The longest chain of typedefs and qualifiers that the kernel follows.
pub(super) const MAX_RESOLVE_DEPTH: usize = 32;

/// One type, as encoded.
#[derive(Clone, Copy)]
pub(super) struct Type<'a> {
    pub name: u32,
    pub kind: u8,
    /// Whether a record gives the sizes of its bit-fields, or an enum has a sign.
    pub flag: bool,
    /// How many entries it has; for a function, its linkage.
    pub count: usize,
    /// Its size, or the type that it refers to.
    pub size_or_type: u32,
    /// The words that follow: members, parameters, or an array's description.
    pub tail: &'a [u32],
}

impl<'a> Type<'a> {
    /// Fails if the words are cut off. The tail of an unknown kind is empty.
    fn read(words: &'a [u32]) -> Option<Self> {
        let (&[name, info, size_or_type], rest) = words.split_first_chunk()?;
        let (kind, count) = ((info >> 24) as u8 & 0x7f, info as usize & 0xff_ffff);
        let length = match kind {
            INT | VARIABLE | DECLARATION_TAG => 1,
            ARRAY => 3,
            STRUCT | UNION | DATA_SECTION | ENUM64 => 3 * count,
            ENUM | PROTOTYPE => 2 * count,
            _ => 0,
        };
        Some(Self {
            name,
            kind,
            flag: info >> 31 != 0,
            count,
            size_or_type,
            tail: rest.get(..length)?,
        })
    }

    /// Whether it is a typedef or a qualifier.
    pub fn is_alias(&self) -> bool {
        matches!(self.kind, TYPEDEF | VOLATILE | CONST | RESTRICT | TYPE_TAG)
    }

    fn is_known(&self) -> bool {
        matches!(self.kind, INT..=FLOAT | DECLARATION_TAG..=ENUM64)
    }

    /// Its members, enumerators, parameters or variables.
    pub fn entries(&self) -> std::slice::ChunksExact<'a, u32> {
        self.tail
            .chunks_exact(if matches!(self.kind, ENUM | PROTOTYPE) {
                2
            } else {
                3
            })
    }
}

/// An object's types. The default has none, and stands for an object without BTF.
#[derive(Clone, Debug, Default)]
pub(crate) struct Btf {
    words: Vec<u32>,
    /// Where each type starts in `words`, from type 1 on.
    starts: Vec<usize>,
    strings: Vec<u8>,
}

impl Btf {
    pub fn parse(data: &[u8], endian: Endian) -> Result<Self, ReadError> {
        let (header, body) = split_header(data, endian, ".BTF")?;
        let (types, strings) = part(header, 8, body, endian)
            .zip(part(header, 16, body, endian))
            .ok_or_else(|| corrupt(".BTF is shorter than its header says"))?;
        let words: Vec<u32> = body[types]
            .chunks(4)
            .map_while(|word| endian.read_u32(word, 0))
            .collect();
        let mut starts = Vec::new();
        let mut at = 0;
        while at < words.len() {
            let ty = Type::read(&words[at..])
                .ok_or_else(|| corrupt(format!("type {} is cut off", starts.len() + 1)))?;
            if !ty.is_known() {
                // A newer kind has an unknown length. Types only add knowledge, so do without the rest.
                break;
            }
            starts.push(at);
            at += 3 + ty.tail.len();
        }
        Ok(Self {
            words,
            starts,
            strings: body[strings].to_vec(),
        })
    }

    /// The string at `offset`.
    pub fn string(&self, offset: u32, budget: &TextBudget) -> Result<String, ReadError> {
        budget.copy(
            self.raw_string(offset)
                .ok_or_else(|| corrupt(format!("there is no string at offset {offset}")))?,
        )
    }

    pub(super) fn raw_string(&self, offset: u32) -> Option<&[u8]> {
        string_at(&self.strings, offset)
    }

    pub(super) fn strings_from(&self, offset: u32) -> &[u8] {
        self.strings.get(offset as usize..).unwrap_or_default()
    }

    /// How many types there are.
    pub(super) fn len(&self) -> usize {
        self.starts.len()
    }

    /// Whether the string at `offset` is `text`, in time that does not depend on the string.
    pub(super) fn string_is(&self, offset: u32, text: &str) -> bool {
        self.strings_from(offset)
            .strip_prefix(text.as_bytes())
            .is_some_and(|rest| rest.first() == Some(&0))
    }

    /// The type with this id. `void` is none.
    pub(super) fn get(&self, id: u32) -> Option<Type<'_>> {
        Type::read(&self.words[*self.starts.get((id as usize).checked_sub(1)?)?..])
    }

    pub(super) fn types(&self) -> impl Iterator<Item = Type<'_>> {
        self.starts
            .iter()
            .filter_map(|&at| Type::read(&self.words[at..]))
    }

    /// The id of the type under any typedefs and qualifiers.
    pub(super) fn strip(&self, mut id: u32) -> u32 {
        for _ in 0..MAX_RESOLVE_DEPTH {
            match self.get(id) {
                Some(ty) if ty.is_alias() => id = ty.size_or_type,
                _ => break,
            }
        }
        id
    }

    /// The type under any typedefs and qualifiers.
    pub(super) fn resolve(&self, id: u32) -> Option<Type<'_>> {
        self.get(self.strip(id))
    }
}
