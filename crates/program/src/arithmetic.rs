//! What instructions compute, as RFC 9669 defines it.

use crate::{AluOp, ByteOrder, Condition, Endian, Size, Width};

impl Width {
    /// 32 or 64.
    pub const fn bits(self) -> u32 {
        self.size().bits()
    }

    /// The same width as a size.
    pub const fn size(self) -> Size {
        match self {
            Self::W32 => Size::U32,
            Self::W64 => Size::U64,
        }
    }

    /// The bits that an operation of this width uses.
    pub const fn mask(self) -> u64 {
        self.size().mask()
    }

    /// The immediate that an operation of this width reads as `value`, if there is one.
    pub fn immediate(self, value: u64) -> Option<i32> {
        self.size().immediate(value)
    }
}

impl Size {
    /// The size of this many bytes, if there is one.
    pub const fn from_bytes(bytes: usize) -> Option<Self> {
        match bytes {
            1 => Some(Self::U8),
            2 => Some(Self::U16),
            4 => Some(Self::U32),
            8 => Some(Self::U64),
            _ => None,
        }
    }

    /// 1, 2, 4 or 8.
    pub const fn bytes(self) -> usize {
        1 << self as usize
    }

    /// 8, 16, 32 or 64.
    pub const fn bits(self) -> u32 {
        8 << self as u32
    }

    /// The largest unsigned value of this size.
    pub const fn mask(self) -> u64 {
        u64::MAX >> (64 - self.bits())
    }

    /// Reads the low bytes of `value` as a signed number.
    pub const fn sign_extend(self, value: u64) -> i64 {
        let unused = 64 - self.bits();
        (value << unused) as i64 >> unused
    }

    /// The immediate whose low bytes, once it is sign-extended, are those of `value`.
    pub fn immediate(self, value: u64) -> Option<i32> {
        match self {
            Self::U64 => i32::try_from(value as i64).ok(),
            _ => Some((value & self.mask()) as i32),
        }
    }
}

impl AluOp {
    /// The result of `dst op= src`.
    pub fn apply(self, width: Width, dst: u64, src: u64) -> u64 {
        let (a, b) = (dst & width.mask(), src & width.mask());
        let signed = |value| width.size().sign_extend(value);
        let shift = b as u32 & (width.bits() - 1);
        let result = match self {
            Self::Mov => b,
            Self::Add => a.wrapping_add(b),
            Self::Sub => a.wrapping_sub(b),
            Self::Mul => a.wrapping_mul(b),
            Self::Div | Self::SDiv if b == 0 => 0,
            Self::Mod | Self::SMod if b == 0 => a,
            Self::Div => a / b,
            Self::Mod => a % b,
            Self::SDiv => signed(a).wrapping_div(signed(b)) as u64,
            Self::SMod => signed(a).wrapping_rem(signed(b)) as u64,
            Self::And => a & b,
            Self::Or => a | b,
            Self::Xor => a ^ b,
            Self::Lsh => a << shift,
            Self::Rsh => a >> shift,
            Self::Arsh => (signed(a) >> shift) as u64,
        };
        result & width.mask()
    }

    /// Whether the operands may change places.
    pub const fn is_commutative(self) -> bool {
        matches!(
            self,
            Self::Add | Self::Mul | Self::And | Self::Or | Self::Xor
        )
    }

    /// Whether the verifier accepts `imm` as the right operand. It refuses to divide by zero and
    /// to shift out of range, which are both defined for a register.
    pub const fn accepts_immediate(self, width: Width, imm: i32) -> bool {
        match self {
            Self::Div | Self::SDiv | Self::Mod | Self::SMod => imm != 0,
            Self::Lsh | Self::Rsh | Self::Arsh => (imm as u32) < width.bits(),
            _ => true,
        }
    }
}

impl Condition {
    /// Whether `lhs cond rhs` is true.
    pub fn holds(self, width: Width, lhs: u64, rhs: u64) -> bool {
        let (a, b) = (lhs & width.mask(), rhs & width.mask());
        let (signed_a, signed_b) = (width.size().sign_extend(a), width.size().sign_extend(b));
        match self {
            Self::Eq => a == b,
            Self::Ne => a != b,
            Self::Gt => a > b,
            Self::Ge => a >= b,
            Self::Lt => a < b,
            Self::Le => a <= b,
            Self::SGt => signed_a > signed_b,
            Self::SGe => signed_a >= signed_b,
            Self::SLt => signed_a < signed_b,
            Self::SLe => signed_a <= signed_b,
            Self::Set => a & b != 0,
        }
    }

    /// The opposite condition. A bit test has none.
    pub const fn negated(self) -> Option<Self> {
        Some(match self {
            Self::Eq => Self::Ne,
            Self::Ne => Self::Eq,
            Self::Gt => Self::Le,
            Self::Ge => Self::Lt,
            Self::Lt => Self::Ge,
            Self::Le => Self::Gt,
            Self::SGt => Self::SLe,
            Self::SGe => Self::SLt,
            Self::SLt => Self::SGe,
            Self::SLe => Self::SGt,
            Self::Set => return None,
        })
    }

    /// The same test with its operands exchanged.
    pub const fn mirrored(self) -> Self {
        match self {
            Self::Gt => Self::Lt,
            Self::Ge => Self::Le,
            Self::Lt => Self::Gt,
            Self::Le => Self::Ge,
            Self::SGt => Self::SLt,
            Self::SGe => Self::SLe,
            Self::SLt => Self::SGt,
            Self::SLe => Self::SGe,
            Self::Eq | Self::Ne | Self::Set => self,
        }
    }

    /// Whether the operands are read as signed numbers.
    pub const fn is_signed(self) -> bool {
        matches!(self, Self::SGt | Self::SGe | Self::SLt | Self::SLe)
    }
}

impl ByteOrder {
    /// Whether converting to this order reverses bytes on a machine of byte order `endian`.
    pub const fn reverses(self, endian: Endian) -> bool {
        !matches!(
            (self, endian),
            (Self::Little, Endian::Little) | (Self::Big, Endian::Big)
        )
    }

    /// The result of converting the low `size` bytes of `value`.
    pub const fn apply(self, endian: Endian, size: Size, value: u64) -> u64 {
        if self.reverses(endian) {
            value.swap_bytes() >> (64 - size.bits())
        } else {
            value & size.mask()
        }
    }
}
