//! Sets of numbers, as known bits and an unsigned range.

use std::fmt;

use bpfhone_program::{AluOp, Condition, Size, Width};

/// The numbers in `min..=max` that agree with some known bits.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Scalar {
    ones: u64,
    unknown: u64,
    min: u64,
    max: u64,
}

/// Every bit up to the highest one of `value`.
const fn smear(value: u64) -> u64 {
    if value == 0 {
        0
    } else {
        u64::MAX >> value.leading_zeros()
    }
}

impl Scalar {
    /// Any number.
    pub const ANY: Self = Self::of_size(Size::U64);

    /// Exactly `value`.
    pub const fn constant(value: u64) -> Self {
        Self {
            ones: value,
            unknown: 0,
            min: value,
            max: value,
        }
    }

    /// Any unsigned number of this size.
    pub const fn of_size(size: Size) -> Self {
        Self {
            ones: 0,
            unknown: size.mask(),
            min: 0,
            max: size.mask(),
        }
    }

    /// Lets the bits and the range tighten each other. `None` if they contradict.
    fn checked(ones: u64, unknown: u64, min: u64, max: u64) -> Option<Self> {
        let (min, max) = (min.max(ones), max.min(ones | unknown));
        let varying = smear(min ^ max);
        if min > max || (ones ^ min) & !varying & !unknown != 0 {
            return None;
        }
        let (ones, unknown) = (ones | (min & !varying), unknown & varying);
        let (min, max) = (min.max(ones), max.min(ones | unknown));
        (min <= max).then_some(Self {
            ones,
            unknown,
            min,
            max,
        })
    }

    fn new(ones: u64, unknown: u64, min: u64, max: u64) -> Self {
        Self::checked(ones, unknown, min, max).unwrap_or(Self::ANY)
    }

    /// The only member, if there is just one.
    pub const fn as_constant(self) -> Option<u64> {
        if self.min == self.max {
            Some(self.min)
        } else {
            None
        }
    }

    /// A lower bound.
    pub const fn min(self) -> u64 {
        self.min
    }

    /// An upper bound.
    pub const fn max(self) -> u64 {
        self.max
    }

    /// The bits that are set in every member.
    pub const fn known_ones(self) -> u64 {
        self.ones
    }

    /// The bits that may be set in some member.
    pub const fn possible_ones(self) -> u64 {
        self.ones | self.unknown
    }

    /// Whether `value` is a member.
    pub const fn contains(self, value: u64) -> bool {
        self.min <= value && value <= self.max && value & !self.unknown == self.ones
    }

    /// Whether every member is an unsigned number of this size.
    pub const fn fits(self, size: Size) -> bool {
        self.max <= size.mask()
    }

    /// Whether every member reads the same as a signed number of this size.
    pub const fn fits_signed(self, size: Size) -> bool {
        self.max <= size.mask() >> 1
    }

    /// A set that holds both.
    #[must_use]
    pub fn join(self, other: Self) -> Self {
        let unknown = self.unknown | other.unknown | (self.ones ^ other.ones);
        Self {
            ones: self.ones & !unknown,
            unknown,
            min: self.min.min(other.min),
            max: self.max.max(other.max),
        }
    }

    /// Like [`Self::join`], but gives up on a set that grows, so that loops settle.
    #[must_use]
    pub fn widen(self, other: Self) -> Self {
        let joined = self.join(other);
        if joined == self {
            return self;
        }
        // Alignment is what survives a loop.
        Self::low_bits(joined.ones, joined.unknown)
    }

    /// The numbers that agree with `bits` below the lowest `unsure` bit.
    fn low_bits(bits: u64, unsure: u64) -> Self {
        let unknown = unsure | unsure.wrapping_neg();
        Self::new(bits & !unknown, unknown, 0, u64::MAX)
    }

    /// The numbers that agree with its known bits, whatever its range.
    pub(crate) fn bits_only(self) -> Self {
        Self::new(self.ones, self.unknown, 0, u64::MAX)
    }

    /// The low bytes of each member.
    #[must_use]
    pub fn truncate(self, size: Size) -> Self {
        let mask = size.mask();
        if self.max <= mask {
            return self;
        }
        Self::new(self.ones & mask, self.unknown & mask, 0, mask)
    }

    /// The results of `self op= other`, for any members of the two.
    #[must_use]
    pub fn apply(self, op: AluOp, width: Width, other: Self) -> Self {
        let size = width.size();
        let (a, b) = (self.truncate(size), other.truncate(size));
        if let (Some(a), Some(b)) = (a.as_constant(), b.as_constant()) {
            return Self::constant(op.apply(width, a, b));
        }
        let shift = b
            .as_constant()
            .filter(|&by| by < u64::from(width.bits()))
            .map(|by| by as u32);
        let result = match (op, shift) {
            (AluOp::Mov, _) => b,
            (AluOp::Add, _) => a.sum(b),
            (AluOp::Sub, _) => a.difference(b),
            (AluOp::Mul, _) => a.product(b, width),
            (AluOp::And, _) => {
                let ones = a.ones & b.ones;
                Self::new(
                    ones,
                    a.possible_ones() & b.possible_ones() & !ones,
                    0,
                    a.max.min(b.max),
                )
            }
            (AluOp::Or, _) => {
                let ones = a.ones | b.ones;
                Self::new(ones, (a.unknown | b.unknown) & !ones, 0, u64::MAX)
            }
            (AluOp::Xor, _) => {
                let unknown = a.unknown | b.unknown;
                Self::new((a.ones ^ b.ones) & !unknown, unknown, 0, u64::MAX)
            }
            (AluOp::Lsh, Some(by)) => {
                // Verifiers give up on a range that reaches the sign bit.
                let keeps_order = a.max >> (width.bits() - 1 - by) == 0;
                let (min, max) = if keeps_order {
                    (a.min << by, a.max << by)
                } else {
                    (0, u64::MAX)
                };
                Self::new(a.ones << by, a.unknown << by, min, max)
            }
            (AluOp::Rsh, Some(by)) => {
                Self::new(a.ones >> by, a.unknown >> by, a.min >> by, a.max >> by)
            }
            (AluOp::Arsh, Some(by)) if a.fits_signed(size) => {
                Self::new(a.ones >> by, a.unknown >> by, 0, u64::MAX)
            }
            _ => Self::ANY,
        };
        result.truncate(size)
    }

    fn sum(self, other: Self) -> Self {
        let least = self.ones.wrapping_add(other.ones);
        let Some(max) = self.max.checked_add(other.max) else {
            return Self::low_bits(least, self.unknown | other.unknown);
        };
        // A bit is unsure if an operand's is, or if the carry into it depends on unsure bits.
        let most = self.possible_ones().wrapping_add(other.possible_ones());
        let unknown = (least ^ most) | self.unknown | other.unknown;
        Self::new(least & !unknown, unknown, self.min + other.min, max)
    }

    fn product(self, other: Self, width: Width) -> Self {
        let zeros = self.possible_ones().trailing_zeros() + other.possible_ones().trailing_zeros();
        let unknown = u64::MAX.checked_shl(zeros).unwrap_or(0);
        // Verifiers give up on the range of a product of more than half words.
        if self.max.max(other.max) >> (width.bits() / 2) == 0 {
            Self::new(0, unknown, self.min * other.min, self.max * other.max)
        } else {
            Self::new(0, unknown, 0, u64::MAX)
        }
    }

    fn difference(self, other: Self) -> Self {
        let low = Self::low_bits(
            self.ones.wrapping_sub(other.ones),
            self.unknown | other.unknown,
        );
        match self.min.checked_sub(other.max) {
            Some(min) => Self::new(low.ones, low.unknown, min, self.max - other.min),
            None => low,
        }
    }

    /// The outcome of `self cond other`, if it is the same for all members.
    pub fn decide(self, condition: Condition, width: Width, other: Self) -> Option<bool> {
        let size = width.size();
        let (a, b) = (self.truncate(size), other.truncate(size));
        if let (Some(a), Some(b)) = (a.as_constant(), b.as_constant()) {
            return Some(condition.holds(width, a, b));
        }
        match condition {
            Condition::Eq | Condition::Ne => {
                let bits_differ = (a.ones ^ b.ones) & !a.unknown & !b.unknown != 0;
                (bits_differ || a.max < b.min || b.max < a.min)
                    .then_some(condition == Condition::Ne)
            }
            Condition::Set if a.ones & b.ones != 0 => Some(true),
            Condition::Set => (a.possible_ones() & b.possible_ones() == 0).then_some(false),
            _ => {
                let one_sign = |set: Self| (set.min ^ set.max) >> (width.bits() - 1) == 0;
                let ordered = !condition.is_signed() || (one_sign(a) && one_sign(b));
                let outcome = condition.holds(width, a.min, b.max);
                (ordered && outcome == condition.holds(width, a.max, b.min)).then_some(outcome)
            }
        }
    }

    /// A set that holds the members for which `self cond bound` is true. `None` if there are none.
    pub fn assume(self, condition: Condition, width: Width, bound: u64) -> Option<Self> {
        let size = width.size();
        let bound = bound & width.mask();
        let non_negative = self.fits_signed(size) && Self::constant(bound).fits_signed(size);
        if !self.fits(size) || (condition.is_signed() && !non_negative) {
            return Some(self);
        }
        let (min, max) = match condition {
            Condition::Eq => (bound, bound),
            Condition::Ne if bound == self.min => (bound.checked_add(1)?, u64::MAX),
            Condition::Ne if bound == self.max => (0, bound.checked_sub(1)?),
            Condition::Gt | Condition::SGt => (bound.checked_add(1)?, u64::MAX),
            Condition::Ge | Condition::SGe => (bound, u64::MAX),
            Condition::Lt | Condition::SLt => (0, bound.checked_sub(1)?),
            Condition::Le | Condition::SLe => (0, bound),
            Condition::Ne | Condition::Set => return Some(self),
        };
        Self::checked(
            self.ones,
            self.unknown,
            self.min.max(min),
            self.max.min(max),
        )
    }
}

impl fmt::Debug for Scalar {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.as_constant() {
            Some(value) => write!(f, "{value:#x}"),
            None if *self == Self::ANY => f.write_str("number"),
            None => {
                write!(f, "{:#x}..={:#x}", self.min, self.max)?;
                if self.unknown != smear(self.min ^ self.max) {
                    write!(f, " bits {:#x}/{:#x}", self.ones, self.unknown)?;
                }
                Ok(())
            }
        }
    }
}
