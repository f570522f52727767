//! How operators and keywords are written. The printer and the parser share these tables.

use crate::{AluOp, ByteOrder, Condition, Linkage, Parameter, Size, SymbolKind};

/// Each value with its spelling. A spelling comes before those that it starts with.
pub(super) type Table<T> = &'static [(T, &'static str)];

/// The spelling of `value`, or `?` for one that no instruction can hold.
pub(super) fn spell<T: PartialEq>(table: Table<T>, value: T) -> &'static str {
    let entry = table.iter().find(|(known, _)| *known == value);
    entry.map_or("?", |(_, text)| text)
}

/// The value that is spelled `text`.
pub(super) fn meaning<T: Copy>(table: Table<T>, text: &str) -> Option<T> {
    let entry = table.iter().find(|(_, known)| *known == text);
    entry.map(|(value, _)| *value)
}

pub(super) const ALU_OPS: Table<AluOp> = &[
    (AluOp::Mov, "="),
    (AluOp::Add, "+="),
    (AluOp::Sub, "-="),
    (AluOp::Mul, "*="),
    (AluOp::Div, "/="),
    (AluOp::SDiv, "s/="),
    (AluOp::Mod, "%="),
    (AluOp::SMod, "s%="),
    (AluOp::And, "&="),
    (AluOp::Or, "|="),
    (AluOp::Xor, "^="),
    (AluOp::Lsh, "<<="),
    (AluOp::Rsh, ">>="),
    (AluOp::Arsh, "s>>="),
];

pub(super) const CONDITIONS: Table<Condition> = &[
    (Condition::Eq, "=="),
    (Condition::Ne, "!="),
    (Condition::Ge, ">="),
    (Condition::Gt, ">"),
    (Condition::Le, "<="),
    (Condition::Lt, "<"),
    (Condition::SGe, "s>="),
    (Condition::SGt, "s>"),
    (Condition::SLe, "s<="),
    (Condition::SLt, "s<"),
    (Condition::Set, "&"),
];

pub(super) const FETCHES: Table<AluOp> = &[
    (AluOp::Add, "atomic_fetch_add"),
    (AluOp::And, "atomic_fetch_and"),
    (AluOp::Or, "atomic_fetch_or"),
    (AluOp::Xor, "atomic_fetch_xor"),
];

pub(super) const EXCHANGES: Table<Size> = &[(Size::U32, "xchg32_32"), (Size::U64, "xchg_64")];

pub(super) const COMPARE_EXCHANGES: Table<Size> =
    &[(Size::U32, "cmpxchg32_32"), (Size::U64, "cmpxchg_64")];

pub(super) const BYTE_ORDERS: Table<ByteOrder> = &[
    (ByteOrder::Little, "le"),
    (ByteOrder::Big, "be"),
    (ByteOrder::Reversed, "bswap"),
];

pub(super) const SIZES: Table<Size> = &[
    (Size::U8, "8"),
    (Size::U16, "16"),
    (Size::U32, "32"),
    (Size::U64, "64"),
];

pub(super) const LINKAGES: Table<Linkage> = &[
    (Linkage::Program, ".program"),
    (Linkage::Static, ".static"),
    (Linkage::Global, ".global"),
];

pub(super) const PARAMETERS: Table<Parameter> = &[
    (Parameter::Scalar, "scalar"),
    (Parameter::PacketContext, "context"),
    (Parameter::Pointer, "pointer"),
];

/// All kinds but functions, whose directive takes a count.
pub(super) const SYMBOL_KINDS: Table<SymbolKind> = &[
    (SymbolKind::Map, ".map"),
    (SymbolKind::ObjectMap, ".object_map"),
    (SymbolKind::Data, ".data"),
    (SymbolKind::Setting, ".setting"),
    (SymbolKind::Other, ".symbol"),
];

pub(super) const ALIGNMENTS: Table<u8> = &[(1, "1"), (2, "2"), (4, "4"), (8, "8")];

/// The name of the program that needs no header.
pub(super) const IMPLICIT_PROGRAM: &str = "main";
