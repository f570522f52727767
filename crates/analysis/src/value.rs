//! What a register or a stack slot may hold.

use std::fmt;

use bpfhone_program::SymbolId;

use crate::Scalar;
use crate::alignment::Alignment;

bitflags::bitflags! {
    /// The kinds of thing that a value may be, on one path or another.
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub struct Kinds: u16 {
        /// A number, null included.
        const NUMBER = 1;
        /// A pointer into this function's frame.
        const STACK = 1 << 1;
        /// A pointer into the frame of a function further up.
        const CALLER_STACK = 1 << 2;
        /// The program's context.
        const CONTEXT = 1 << 3;
        /// A pointer to the packet, its metadata or its end.
        const PACKET = 1 << 4;
        /// A pointer into a map's value or a global variable.
        const MAP_VALUE = 1 << 5;
        /// A pointer into a reserved ring-buffer record.
        const RECORD = 1 << 6;
        /// A map.
        const MAP = 1 << 7;
        /// Any other pointer. It may lead to the same bytes as a pointer of another kind.
        const OTHER = 1 << 8;
        /// A pointer into an arena, which stays one under any arithmetic.
        const ARENA = 1 << 9;
    }
}

/// An abstract value. Each field describes it on the paths where it is of the matching kind.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Value {
    /// What it may be.
    pub kinds: Kinds,
    /// Where it is a number: which.
    pub number: Scalar,
    /// Where it is a pointer: its distance from the start of its object, or from `r10`.
    pub offset: Option<i32>,
    /// Where it is a pointer: the map or the variable that it leads to.
    pub origin: Option<SymbolId>,
    /// Where it is a pointer: the low bits of its address, if its kind of object is aligned.
    pub(crate) alignment: Alignment,
}

impl Value {
    /// Any number. An unset register or stack slot is one too.
    pub const NUMBER: Self = Self::any(Kinds::NUMBER);

    /// Anything of these kinds.
    pub const fn any(kinds: Kinds) -> Self {
        Self {
            kinds,
            number: Scalar::ANY,
            offset: None,
            origin: None,
            alignment: Alignment::UNKNOWN,
        }
    }

    /// One of these numbers.
    pub const fn number(number: Scalar) -> Self {
        Self {
            number,
            ..Self::NUMBER
        }
    }

    /// Exactly this number.
    pub const fn constant(value: u64) -> Self {
        Self::number(Scalar::constant(value))
    }

    /// A pointer of this kind at this offset.
    pub const fn pointer(kind: Kinds, offset: i32) -> Self {
        Self {
            offset: Some(offset),
            alignment: Alignment::new(8, offset as u64),
            ..Self::any(kind)
        }
    }

    /// Its members, if it is a number on every path.
    pub fn as_number(&self) -> Option<Scalar> {
        (self.kinds == Kinds::NUMBER).then_some(self.number)
    }

    /// Its value, if it is the same number on every path.
    pub fn as_constant(&self) -> Option<u64> {
        self.as_number()?.as_constant()
    }

    /// What an access through it may reach. The verifier refuses an access through a number.
    pub fn pointee(&self) -> Kinds {
        self.kinds - Kinds::NUMBER
    }

    /// Whether an access through it reaches one of `kinds`, and nothing else.
    pub fn points_only_to(&self, kinds: Kinds) -> bool {
        !self.pointee().is_empty() && kinds.contains(self.pointee())
    }

    /// Its distance from `r10`, if an access through it surely reaches that place in this frame.
    pub fn stack_offset(&self) -> Option<i32> {
        self.offset.filter(|_| self.pointee() == Kinds::STACK)
    }

    /// A value that covers both.
    #[must_use]
    pub fn join(&self, other: &Self) -> Self {
        self.merge(other, Scalar::join)
    }

    pub(crate) fn merge(&self, other: &Self, numbers: fn(Scalar, Scalar) -> Scalar) -> Self {
        let number = match (
            self.kinds.contains(Kinds::NUMBER),
            other.kinds.contains(Kinds::NUMBER),
        ) {
            (true, true) => numbers(self.number, other.number),
            (false, true) => other.number,
            (_, false) => self.number,
        };
        let (offset, origin, alignment) =
            match (self.pointee().is_empty(), other.pointee().is_empty()) {
                (false, false) => (
                    self.offset.filter(|_| self.offset == other.offset),
                    self.origin.filter(|_| self.origin == other.origin),
                    self.alignment.join(other.alignment),
                ),
                (true, false) => (other.offset, other.origin, other.alignment),
                (_, true) => (self.offset, self.origin, self.alignment),
            };
        Self {
            kinds: self.kinds | other.kinds,
            number,
            offset,
            origin,
            alignment,
        }
    }
}

impl fmt::Debug for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut parts: Vec<String> = Vec::new();
        if self.kinds.contains(Kinds::NUMBER) {
            parts.push(format!("{:?}", self.number));
        }
        let offset = self
            .offset
            .map(|offset| format!("{offset:+}"))
            .unwrap_or_default();
        parts.extend(
            self.pointee()
                .iter_names()
                .map(|(name, _)| name.to_lowercase() + &offset),
        );
        f.write_str(&parts.join(" | "))
    }
}
