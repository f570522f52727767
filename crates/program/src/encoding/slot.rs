//! The fields of an 8-byte instruction slot, and the numbers that RFC 9669 puts in them.

use crate::{AluOp, Condition, Endian, Size};

pub(super) const CLASS_MASK: u8 = 0x07;
pub(super) const LD: u8 = 0x00;
pub(super) const LDX: u8 = 0x01;
pub(super) const ST: u8 = 0x02;
pub(super) const STX: u8 = 0x03;
pub(super) const ALU32: u8 = 0x04;
pub(super) const JMP: u8 = 0x05;
pub(super) const JMP32: u8 = 0x06;
pub(super) const ALU64: u8 = 0x07;

pub(super) const OPERATION_MASK: u8 = 0xf0;
pub(super) const FROM_REGISTER: u8 = 0x08;
pub(super) const NEG: u8 = 0x80;
pub(super) const MOV: u8 = 0xb0;
pub(super) const END: u8 = 0xd0;

pub(super) const MODE_MASK: u8 = 0xe0;
pub(super) const SIZE_MASK: u8 = 0x18;
pub(super) const ABS: u8 = 0x20;
pub(super) const IND: u8 = 0x40;
pub(super) const MEM: u8 = 0x60;
pub(super) const MEMSX: u8 = 0x80;
pub(super) const ATOMIC: u8 = 0xc0;

pub(super) const LDDW: u8 = 0x18;
pub(super) const GOTO: u8 = 0x05;
pub(super) const GOTOL: u8 = 0x06;
pub(super) const GOTOX: u8 = 0x0d;
pub(super) const CALL: u8 = 0x85;
pub(super) const CALLX: u8 = 0x8d;
pub(super) const EXIT: u8 = 0x95;
pub(super) const MAY_GOTO: u8 = 0xe5;

pub(super) const FETCH: i32 = 0x01;
pub(super) const EXCHANGE: i32 = 0xe1;
pub(super) const COMPARE_EXCHANGE: i32 = 0xf1;
pub(super) const LOAD_ACQUIRE: i32 = 0x100;
pub(super) const STORE_RELEASE: i32 = 0x110;

/// The source field of a call to a function rather than to a helper.
pub(super) const PSEUDO_CALL: u8 = 1;
/// The source field of an `lddw` of a function's address.
pub(super) const PSEUDO_FUNC: u8 = 4;
/// The offset field that turns a 64-bit move into an address space cast.
pub(super) const ADDRESS_SPACE_CAST: i16 = 1;

/// Each operation, with its opcode bits and its offset field.
pub(super) const ALU_OPS: [(AluOp, (u8, i16)); 14] = [
    (AluOp::Mov, (MOV, 0)),
    (AluOp::Add, (0x00, 0)),
    (AluOp::Sub, (0x10, 0)),
    (AluOp::Mul, (0x20, 0)),
    (AluOp::Div, (0x30, 0)),
    (AluOp::SDiv, (0x30, 1)),
    (AluOp::Or, (0x40, 0)),
    (AluOp::And, (0x50, 0)),
    (AluOp::Lsh, (0x60, 0)),
    (AluOp::Rsh, (0x70, 0)),
    (AluOp::Mod, (0x90, 0)),
    (AluOp::SMod, (0x90, 1)),
    (AluOp::Xor, (0xa0, 0)),
    (AluOp::Arsh, (0xc0, 0)),
];

pub(super) const ATOMIC_OPS: [(AluOp, i32); 4] = [
    (AluOp::Add, 0x00),
    (AluOp::Or, 0x40),
    (AluOp::And, 0x50),
    (AluOp::Xor, 0xa0),
];

pub(super) const CONDITIONS: [(Condition, u8); 11] = [
    (Condition::Eq, 0x10),
    (Condition::Gt, 0x20),
    (Condition::Ge, 0x30),
    (Condition::Set, 0x40),
    (Condition::Ne, 0x50),
    (Condition::SGt, 0x60),
    (Condition::SGe, 0x70),
    (Condition::Lt, 0xa0),
    (Condition::Le, 0xb0),
    (Condition::SLt, 0xc0),
    (Condition::SLe, 0xd0),
];

pub(super) const SIZES: [(Size, u8); 4] = [
    (Size::U32, 0x00),
    (Size::U16, 0x08),
    (Size::U8, 0x10),
    (Size::U64, 0x18),
];

/// The bits that stand for `meaning` in one of the tables above.
pub(super) fn bits_of<M: PartialEq, B: Copy>(table: &[(M, B)], meaning: M) -> Option<B> {
    let row = table.iter().find(|row| row.0 == meaning)?;
    Some(row.1)
}

/// What `bits` stand for in one of the tables above.
pub(super) fn meaning_of<M: Copy, B: PartialEq>(table: &[(M, B)], bits: B) -> Option<M> {
    let row = table.iter().find(|row| row.1 == bits)?;
    Some(row.0)
}

/// One slot, whether or not it is a valid instruction.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Slot {
    /// The operation and its class.
    pub opcode: u8,
    /// The destination register.
    pub dst: u8,
    /// The source register.
    pub src: u8,
    /// The offset field.
    pub offset: i16,
    /// The immediate.
    pub imm: i32,
}

impl Slot {
    /// A slot's size.
    pub const BYTES: usize = 8;

    pub(super) fn new(opcode: u8) -> Self {
        Self {
            opcode,
            ..Self::default()
        }
    }

    /// Splits a slot of an object into its fields.
    pub fn from_bytes(bytes: [u8; 8], endian: Endian) -> Self {
        let [opcode, registers, o0, o1, imm @ ..] = bytes;
        let (low, high) = (registers & 0xf, registers >> 4);
        let (dst, src, offset, imm) = match endian {
            Endian::Little => (
                low,
                high,
                i16::from_le_bytes([o0, o1]),
                i32::from_le_bytes(imm),
            ),
            Endian::Big => (
                high,
                low,
                i16::from_be_bytes([o0, o1]),
                i32::from_be_bytes(imm),
            ),
        };
        Self {
            opcode,
            dst,
            src,
            offset,
            imm,
        }
    }

    /// The slot as an object holds it.
    pub fn to_bytes(self, endian: Endian) -> [u8; 8] {
        let Self {
            opcode,
            dst,
            src,
            offset,
            imm,
        } = self;
        let (registers, [o0, o1], [i0, i1, i2, i3]) = match endian {
            Endian::Little => (src << 4 | dst, offset.to_le_bytes(), imm.to_le_bytes()),
            Endian::Big => (dst << 4 | src, offset.to_be_bytes(), imm.to_be_bytes()),
        };
        [opcode, registers, o0, o1, i0, i1, i2, i3]
    }

    /// Whether it is the first half of a 64-bit load.
    pub fn is_lddw(self) -> bool {
        self.opcode == LDDW
    }

    /// The 64-bit immediate of an `lddw` whose other half is `second`.
    pub fn wide_immediate(self, second: Self) -> u64 {
        u64::from(self.imm as u32) | u64::from(second.imm as u32) << 32
    }

    /// Whether it calls a function rather than a helper.
    pub fn is_function_call(self) -> bool {
        self.opcode == CALL && self.src == PSEUDO_CALL
    }

    /// Whether, unless it is relocated, its immediate is the distance to a function.
    pub fn is_relative_reference(self) -> bool {
        self.is_function_call() || (self.is_lddw() && self.src == PSEUDO_FUNC)
    }

    /// Whether it converts a pointer to or from an arena.
    pub fn is_address_space_cast(self) -> bool {
        self.opcode == ALU64 | MOV | FROM_REGISTER && self.offset == ADDRESS_SPACE_CAST
    }

    /// Whether it is a `gotol`.
    pub fn is_long_jump(self) -> bool {
        self.opcode == GOTOL
    }

    /// Whether the slot after it can run next.
    pub fn falls_through(self) -> bool {
        !matches!(self.opcode, GOTO | GOTOL | GOTOX | EXIT)
    }

    /// How far beyond the next slot it jumps. An unknown opcode of a jump class counts as a jump.
    pub fn jump_distance(self) -> Option<i32> {
        match self.opcode {
            CALL | CALLX | EXIT | GOTOX => None,
            GOTOL => Some(self.imm),
            opcode => matches!(opcode & CLASS_MASK, JMP | JMP32).then_some(self.offset.into()),
        }
    }
}
