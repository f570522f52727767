//! A word that stands for every number, and the search that follows each way its comparisons go.

use std::cell::RefCell;
use std::cmp::Ordering;
use std::ops::{BitAnd, BitOr, BitXor, Not, Shl, Shr};

use bpfhone_program::{AluOp, Condition, Width};
use bpfhone_proofs::{Term, compute, holds};

use crate::word::Word;

#[derive(Clone, Copy, Debug)]
pub enum Symbolic {
    Known(u64),
    Term(Term),
}

impl Symbolic {
    pub fn named(name: &str) -> Self {
        Self::Term(Term::variable(name, 64))
    }

    pub fn term(self) -> Term {
        match self {
            Self::Known(value) => Term::constant(value, 64),
            Self::Term(term) => term,
        }
    }

    fn is(self, condition: Condition, other: &Self) -> bool {
        self.satisfies(condition, Width::W64, *other)
    }

    /// Rust leaves a shift by 64 or more to the build's settings, so here it gives anything.
    fn shift(self, op: AluOp, by: Self) -> Self {
        let in_range = by.term().at_most(Term::constant(63, 64));
        let shifted = self.compute(op, Width::W64, by).term();
        Self::Term(in_range.choose(shifted, Term::variable("overshifted", 64)))
    }
}

/// One run of the code under proof.
#[derive(Default)]
struct Run {
    /// The outcomes that its first comparisons must have. Any later one is true.
    planned: Vec<bool>,
    taken: Vec<(Term, bool)>,
    assumed: Vec<Term>,
}

thread_local! {
    static RUN: RefCell<Run> = RefCell::default();
}

/// Goes on as if `condition` were true, and in another run as if it were false.
pub fn fork(condition: Term) -> bool {
    RUN.with_borrow_mut(|run| {
        if run.assumed.contains(&condition) {
            return true;
        }
        if let Some(&(_, outcome)) = run.taken.iter().find(|(seen, _)| *seen == condition) {
            return outcome;
        }
        let outcome = run.planned.get(run.taken.len()).is_none_or(|&plan| plan);
        run.taken.push((condition, outcome));
        outcome
    })
}

/// Leaves out the inputs for which `condition` is false.
pub fn assume(condition: Term) {
    RUN.with_borrow_mut(|run| run.assumed.push(condition));
}

/// The result of `code` on each of its paths, with the condition for taking that path.
pub fn explore<T>(code: impl Fn() -> T) -> Vec<(Term, T)> {
    let mut paths = Vec::new();
    loop {
        let result = code();
        let Run { taken, assumed, .. } = RUN.take();
        let outcomes = (taken.iter()).map(|&(test, outcome)| if outcome { test } else { !test });
        paths.push((Term::all(outcomes.chain(assumed)), result));
        let Some(last_true) = taken.iter().rposition(|&(_, outcome)| outcome) else {
            return paths;
        };
        let same_start = taken[..last_true].iter().map(|&(_, outcome)| outcome);
        RUN.with_borrow_mut(|run| run.planned = same_start.chain([false]).collect());
    }
}

impl Word for Symbolic {
    const ZERO: Self = Self::Known(0);
    const MAX: Self = Self::Known(u64::MAX);

    fn compute(self, op: AluOp, width: Width, other: Self) -> Self {
        Self::Term(compute(op, width, self.term(), other.term()))
    }

    fn satisfies(self, condition: Condition, width: Width, other: Self) -> bool {
        fork(holds(condition, width, self.term(), other.term()))
    }

    fn smear(self) -> Self {
        let spread = |bits: Self, by: u64| bits | bits >> by.into();
        [1, 2, 4, 8, 16, 32].into_iter().fold(self, spread)
    }

    fn wrapping_add(self, other: Self) -> Self {
        self.compute(AluOp::Add, Width::W64, other)
    }

    /// z3 orders differences ten times as fast in this form. A test proves that it is the same.
    fn wrapping_sub(self, other: Self) -> Self {
        !(!self).wrapping_add(other)
    }

    fn wrapping_mul(self, other: Self) -> Self {
        self.compute(AluOp::Mul, Width::W64, other)
    }
}

impl From<u64> for Symbolic {
    fn from(value: u64) -> Self {
        Self::Known(value)
    }
}

impl PartialEq for Symbolic {
    fn eq(&self, other: &Self) -> bool {
        self.is(Condition::Eq, other)
    }
}

impl Eq for Symbolic {}

impl PartialOrd for Symbolic {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }

    fn le(&self, other: &Self) -> bool {
        self.is(Condition::Le, other)
    }

    fn ge(&self, other: &Self) -> bool {
        other.le(self)
    }

    fn lt(&self, other: &Self) -> bool {
        !other.le(self)
    }

    fn gt(&self, other: &Self) -> bool {
        !self.le(other)
    }
}

impl Ord for Symbolic {
    fn cmp(&self, other: &Self) -> Ordering {
        self.gt(other).cmp(&self.lt(other))
    }

    fn min(self, other: Self) -> Self {
        let (a, b) = (self.term(), other.term());
        Self::Term(a.at_most(b).choose(a, b))
    }

    fn max(self, other: Self) -> Self {
        let (a, b) = (self.term(), other.term());
        Self::Term(a.at_most(b).choose(b, a))
    }
}

impl Not for Symbolic {
    type Output = Self;
    fn not(self) -> Self {
        Self::Term(!self.term())
    }
}

macro_rules! operator {
    ($name:ident, $method:ident, |$a:ident, $b:ident| $result:expr) => {
        impl $name for Symbolic {
            type Output = Self;
            fn $method(self, $b: Self) -> Self {
                let $a = self;
                $result
            }
        }
    };
}

operator!(BitAnd, bitand, |a, b| Self::Term(a.term() & b.term()));
operator!(BitOr, bitor, |a, b| Self::Term(a.term() | b.term()));
operator!(BitXor, bitxor, |a, b| Self::Term(a.term() ^ b.term()));
operator!(Shl, shl, |a, by| a.shift(AluOp::Lsh, by));
operator!(Shr, shr, |a, by| a.shift(AluOp::Rsh, by));
