//! The arithmetic that sets of numbers are built from.

use std::ops::{BitAnd, BitOr, BitXor, Not, Shl, Shr};

use bpfhone_program::{AluOp, Condition, Width};

/// A `u64`, or what stands for every `u64` at once when `crates/proofs` runs the same code.
pub trait Word:
    Copy
    + Ord
    + From<u64>
    + Not<Output = Self>
    + BitAnd<Output = Self>
    + BitOr<Output = Self>
    + BitXor<Output = Self>
    + Shl<Output = Self>
    + Shr<Output = Self>
{
    /// No bit.
    const ZERO: Self;
    /// Every bit.
    const MAX: Self;

    /// The result of `self op= other`.
    fn compute(self, op: AluOp, width: Width, other: Self) -> Self;

    /// Whether `self condition other` is true.
    fn satisfies(self, condition: Condition, width: Width, other: Self) -> bool;

    /// Every bit up to the highest one that is set.
    fn smear(self) -> Self;

    /// The sum, modulo 2^64.
    fn wrapping_add(self, other: Self) -> Self;

    /// The difference, modulo 2^64.
    fn wrapping_sub(self, other: Self) -> Self;

    /// The product, modulo 2^64.
    fn wrapping_mul(self, other: Self) -> Self;

    /// The negation, modulo 2^64.
    fn wrapping_neg(self) -> Self {
        Self::ZERO.wrapping_sub(self)
    }

    /// The sum, if it fits.
    fn checked_add(self, other: Self) -> Option<Self> {
        let sum = self.wrapping_add(other);
        (sum >= self).then_some(sum)
    }

    /// The difference, if it is not negative.
    fn checked_sub(self, other: Self) -> Option<Self> {
        (self >= other).then(|| self.wrapping_sub(other))
    }
}

impl Word for u64 {
    const ZERO: Self = 0;
    const MAX: Self = Self::MAX;

    #[inline]
    fn compute(self, op: AluOp, width: Width, other: Self) -> Self {
        op.apply(width, self, other)
    }

    #[inline]
    fn satisfies(self, condition: Condition, width: Width, other: Self) -> bool {
        condition.holds(width, self, other)
    }

    #[inline]
    fn smear(self) -> Self {
        Self::MAX.unbounded_shr(self.leading_zeros())
    }

    #[inline]
    fn wrapping_add(self, other: Self) -> Self {
        self.wrapping_add(other)
    }

    #[inline]
    fn wrapping_sub(self, other: Self) -> Self {
        self.wrapping_sub(other)
    }

    #[inline]
    fn wrapping_mul(self, other: Self) -> Self {
        self.wrapping_mul(other)
    }
}
