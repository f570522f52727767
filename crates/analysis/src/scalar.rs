//! Sets of numbers, as known bits and an unsigned range.
//!
//! `crates/proofs` compiles this file with a symbolic [`Word`], and proves each function for all
//! inputs. The longer ones are in stages, because the solver can only take one stage at a time.

use std::fmt;

use bpfhone_program::{AluOp, Condition, Size, Width};

use crate::word::Word;

/// A set of 64-bit numbers.
pub type Scalar = Numbers<u64>;

/// The numbers in `min..=max` that equal `ones` but for the `unknown` bits.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Numbers<W> {
    ones: W,
    unknown: W,
    min: W,
    max: W,
}

impl<W: Word> Numbers<W> {
    /// Any number.
    pub const ANY: Self = Self::with_bits(W::ZERO, W::MAX);

    pub(crate) const fn new(ones: W, unknown: W, min: W, max: W) -> Self {
        Self {
            ones,
            unknown,
            min,
            max,
        }
    }

    /// The known ones, the unknown bits, and the two bounds.
    pub const fn parts(self) -> [W; 4] {
        [self.ones, self.unknown, self.min, self.max]
    }

    const fn with_bits(ones: W, unknown: W) -> Self {
        Self::new(ones, unknown, W::ZERO, W::MAX)
    }

    /// The numbers that agree with `bits` below the lowest `unsure` bit.
    fn with_low_bits(bits: W, unsure: W) -> Self {
        let unknown = unsure | unsure.wrapping_neg();
        Self::with_bits(bits & !unknown, unknown)
    }

    const fn within(self, min: W, max: W) -> Self {
        Self { min, max, ..self }
    }

    /// Exactly `value`.
    pub const fn constant(value: W) -> Self {
        Self::new(value, W::ZERO, value, value)
    }

    /// Any unsigned number of this size.
    pub fn of_size(size: Size) -> Self {
        let mask = size.mask().into();
        Self::new(W::ZERO, mask, W::ZERO, mask)
    }

    /// Lets the bits and the range tighten each other. `None` if they contradict.
    pub(crate) fn try_tighten(self) -> Option<Self> {
        let Self { ones, unknown, .. } = self;
        let (min, max) = (self.min.max(ones), self.max.min(ones | unknown));
        let varying = (min ^ max).smear();
        if min > max || (ones ^ min) & !varying & !unknown != W::ZERO {
            return None;
        }
        let (ones, unknown) = (ones | (min & !varying), unknown & varying);
        let (min, max) = (min.max(ones), max.min(ones | unknown));
        (min <= max).then_some(Self::new(ones, unknown, min, max))
    }

    pub(crate) fn tighten(self) -> Self {
        self.try_tighten().unwrap_or(Self::ANY)
    }

    /// The only member, if there is just one.
    pub fn as_constant(self) -> Option<W> {
        (self.min == self.max).then_some(self.min)
    }

    /// A lower bound.
    pub const fn min(self) -> W {
        self.min
    }

    /// An upper bound.
    pub const fn max(self) -> W {
        self.max
    }

    /// The bits that are set in every member.
    pub const fn known_ones(self) -> W {
        self.ones
    }

    /// The bits that may be set in some member.
    pub fn possible_ones(self) -> W {
        self.ones | self.unknown
    }

    /// Whether `value` is a member.
    pub fn contains(self, value: W) -> bool {
        self.min <= value && value <= self.max && value & !self.unknown == self.ones
    }

    /// Whether every member is an unsigned number of this size.
    pub fn fits(self, size: Size) -> bool {
        self.max <= size.mask().into()
    }

    /// Whether every member reads the same as a signed number of this size.
    pub fn fits_signed(self, size: Size) -> bool {
        self.max <= (size.mask() >> 1).into()
    }

    /// A set that holds both.
    #[must_use]
    pub fn join(self, other: Self) -> Self {
        let unknown = self.unknown | other.unknown | (self.ones ^ other.ones);
        Self::with_bits(self.ones & !unknown, unknown)
            .within(self.min.min(other.min), self.max.max(other.max))
    }

    /// Like [`Self::join`], but gives up on a set that grows, so that loops settle.
    #[must_use]
    pub fn widen(self, other: Self) -> Self {
        let joined = self.join(other);
        if joined == self {
            return self;
        }
        // Alignment is what survives a loop.
        Self::with_low_bits(joined.ones, joined.unknown).tighten()
    }

    /// The numbers that agree with its known bits, whatever its range.
    pub(crate) fn bits_only(self) -> Self {
        Self::with_bits(self.ones, self.unknown).tighten()
    }

    /// The low bytes of each member.
    #[must_use]
    pub fn truncate(self, size: Size) -> Self {
        if self.fits(size) {
            return self;
        }
        let mask = size.mask().into();
        Self::new(self.ones & mask, self.unknown & mask, W::ZERO, mask).tighten()
    }

    /// The results of `self op= other`, for any members of the two.
    #[must_use]
    pub fn apply(self, op: AluOp, width: Width, other: Self) -> Self {
        let size = width.size();
        let (a, b) = (self.truncate(size), other.truncate(size));
        match a.fold(op, width, b) {
            Some(result) => Self::constant(result),
            None if op == AluOp::Mov => b,
            None => a.estimate(op, width, b).tighten().truncate(size),
        }
    }

    /// The result of `self op= other`, if both are constants.
    pub(crate) fn fold(self, op: AluOp, width: Width, other: Self) -> Option<W> {
        Some(self.as_constant()?.compute(op, width, other.as_constant()?))
    }

    /// [`Self::apply`] for operands that fit `width`. A 32-bit result may still have an upper half.
    pub(crate) fn estimate(self, op: AluOp, width: Width, other: Self) -> Self {
        let (a, b) = (self, other);
        let top_bit = W::from(u64::from(width.bits() - 1));
        match (op, b.as_constant().filter(|&by| by <= top_bit)) {
            (AluOp::Add, _) => a.sum(b),
            (AluOp::Sub, _) => a.difference(b),
            (AluOp::Mul, _) => a.product(b, width),
            (AluOp::And, _) => {
                let ones = a.ones & b.ones;
                Self::with_bits(ones, a.possible_ones() & b.possible_ones() & !ones)
                    .within(W::ZERO, a.max.min(b.max))
            }
            (AluOp::Or, _) => {
                let ones = a.ones | b.ones;
                Self::with_bits(ones, (a.unknown | b.unknown) & !ones)
            }
            (AluOp::Xor, _) => {
                let unknown = a.unknown | b.unknown;
                Self::with_bits((a.ones ^ b.ones) & !unknown, unknown)
            }
            (AluOp::Lsh, Some(by)) => {
                let bits = Self::with_bits(a.ones << by, a.unknown << by);
                // Verifiers give up on a range that reaches the sign bit.
                match a.max >> top_bit.wrapping_sub(by) == W::ZERO {
                    true => bits.within(a.min << by, a.max << by),
                    false => bits,
                }
            }
            (AluOp::Rsh, Some(by)) => {
                Self::new(a.ones >> by, a.unknown >> by, a.min >> by, a.max >> by)
            }
            (AluOp::Arsh, Some(by)) if a.fits_signed(width.size()) => {
                Self::with_bits(a.ones >> by, a.unknown >> by)
            }
            _ => Self::ANY,
        }
    }

    fn sum(self, other: Self) -> Self {
        let least = self.ones.wrapping_add(other.ones);
        let Some(max) = self.max.checked_add(other.max) else {
            return Self::with_low_bits(least, self.unknown | other.unknown);
        };
        // A bit is unsure if an operand's is, or if the carry into it depends on unsure bits.
        let most = self.possible_ones().wrapping_add(other.possible_ones());
        let unknown = (least ^ most) | self.unknown | other.unknown;
        Self::with_bits(least & !unknown, unknown).within(self.min.wrapping_add(other.min), max)
    }

    fn difference(self, other: Self) -> Self {
        let bits = Self::with_low_bits(
            self.ones.wrapping_sub(other.ones),
            self.unknown | other.unknown,
        );
        match self.min.checked_sub(other.max) {
            Some(min) => bits.within(min, self.max.wrapping_sub(other.min)),
            None => bits,
        }
    }

    fn product(self, other: Self, width: Width) -> Self {
        let lowest_bit = |bits: W| bits & bits.wrapping_neg();
        let step = lowest_bit(self.possible_ones()).wrapping_mul(lowest_bit(other.possible_ones()));
        let multiples = Self::with_bits(W::ZERO, step.wrapping_neg());
        // Verifiers give up on the range of a product of more than half words.
        if self.max.max(other.max) >> u64::from(width.bits() / 2).into() != W::ZERO {
            return multiples;
        }
        multiples.within(
            self.min.wrapping_mul(other.min),
            self.max.wrapping_mul(other.max),
        )
    }

    /// The outcome of `self cond other`, if it is the same for all members.
    pub fn decide(self, condition: Condition, width: Width, other: Self) -> Option<bool> {
        let size = width.size();
        (self.truncate(size)).compare(condition, width, other.truncate(size))
    }

    /// [`Self::decide`] for operands that fit `width`.
    pub(crate) fn compare(self, condition: Condition, width: Width, other: Self) -> Option<bool> {
        let (a, b) = (self, other);
        if let (Some(a), Some(b)) = (a.as_constant(), b.as_constant()) {
            return Some(a.satisfies(condition, width, b));
        }
        match condition {
            Condition::Eq | Condition::Ne => {
                let bits_differ = (a.ones ^ b.ones) & !a.unknown & !b.unknown != W::ZERO;
                (bits_differ || a.max < b.min || b.max < a.min)
                    .then_some(condition == Condition::Ne)
            }
            Condition::Set if a.ones & b.ones != W::ZERO => Some(true),
            Condition::Set => (a.possible_ones() & b.possible_ones() == W::ZERO).then_some(false),
            _ => {
                let one_sign = |set: Self| set.min ^ set.max <= (width.mask() >> 1).into();
                let ordered = !condition.is_signed() || (one_sign(a) && one_sign(b));
                let outcome = a.min.satisfies(condition, width, b.max);
                (ordered && outcome == a.max.satisfies(condition, width, b.min)).then_some(outcome)
            }
        }
    }

    /// A set that holds the members for which `self cond bound` is true. `None` if there are none.
    pub fn assume(self, condition: Condition, width: Width, bound: W) -> Option<Self> {
        // Tightening a second time can find more, which a verifier that learns nothing here misses.
        match self.restrict(condition, width, bound)? {
            same if same == self => Some(self),
            narrower => narrower.try_tighten(),
        }
    }

    /// [`Self::assume`] for the range alone.
    pub(crate) fn restrict(self, condition: Condition, width: Width, bound: W) -> Option<Self> {
        let (size, one) = (width.size(), W::from(1));
        let bound = bound & width.mask().into();
        let non_negative = || self.fits_signed(size) && Self::constant(bound).fits_signed(size);
        if !self.fits(size) || (condition.is_signed() && !non_negative()) {
            return Some(self);
        }
        let (min, max) = match condition {
            Condition::Eq => (bound, bound),
            Condition::Ne if bound == self.min => (bound.checked_add(one)?, W::MAX),
            Condition::Ne if bound == self.max => (W::ZERO, bound.checked_sub(one)?),
            Condition::Gt | Condition::SGt => (bound.checked_add(one)?, W::MAX),
            Condition::Ge | Condition::SGe => (bound, W::MAX),
            Condition::Lt | Condition::SLt => (W::ZERO, bound.checked_sub(one)?),
            Condition::Le | Condition::SLe => (W::ZERO, bound),
            Condition::Ne | Condition::Set => return Some(self),
        };
        Some(self.within(self.min.max(min), self.max.min(max)))
    }
}

impl fmt::Debug for Scalar {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.as_constant() {
            Some(value) => write!(f, "{value:#x}"),
            None if *self == Self::ANY => f.write_str("number"),
            None => {
                write!(f, "{:#x}..={:#x}", self.min, self.max)?;
                if self.unknown != (self.min ^ self.max).smear() {
                    write!(f, " bits {:#x}/{:#x}", self.ones, self.unknown)?;
                }
                Ok(())
            }
        }
    }
}
