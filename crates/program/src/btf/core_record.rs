//! CO-RE records, decoded.

use super::{Btf, TypeId};

/// libbpf's limit on an access string.
const MAX_STEPS: usize = 64;

/// What a CO-RE record asks for: `enum bpf_core_relo_kind`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum CoreKind {
    /// A field's offset in bytes.
    FieldOffset,
    /// A field's size in bytes.
    FieldSize,
    /// Whether a field exists.
    FieldExists,
    /// Whether a field has a sign.
    FieldSigned,
    /// The left shift that extracts a bit-field.
    FieldLeftShift,
    /// The right shift that follows it.
    FieldRightShift,
    /// A type's number in the object.
    LocalTypeId,
    /// A type's number in the kernel.
    TargetTypeId,
    /// Whether a type exists.
    TypeExists,
    /// A type's size in bytes.
    TypeSize,
    /// Whether an enumerator exists.
    EnumeratorExists,
    /// An enumerator's value.
    EnumeratorValue,
    /// Whether the kernel's type has the same shape.
    TypeMatches,
    /// A kind that is newer than these.
    Unknown(u32),
}

/// What a loader is to put into one instruction.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct CoreRecord {
    /// What is asked for.
    pub kind: CoreKind,
    /// The type that the path starts from.
    pub root: TypeId,
    /// For a field: an index into an array of `root`, then that of each member or element. For an
    /// enumerator, its position. Empty if it is malformed.
    pub path: Vec<u32>,
}

impl Btf {
    /// Decodes a CO-RE record, given the fields that follow its offset.
    pub fn core_record(&self, [root, access, kind]: [u32; 3]) -> CoreRecord {
        use CoreKind::*;
        const KINDS: [CoreKind; 13] = [
            FieldOffset,
            FieldSize,
            FieldExists,
            FieldSigned,
            FieldLeftShift,
            FieldRightShift,
            LocalTypeId,
            TargetTypeId,
            TypeExists,
            TypeSize,
            EnumeratorExists,
            EnumeratorValue,
            TypeMatches,
        ];
        let steps = self.name(access).splitn(MAX_STEPS, ':').map(str::parse);
        CoreRecord {
            kind: KINDS.get(kind as usize).copied().unwrap_or(Unknown(kind)),
            root: TypeId(root),
            path: steps.collect::<Result<_, _>>().unwrap_or_default(),
        }
    }
}
