//! Wrong transfer functions fail the proofs. Most of these are wrong for few inputs only.

use bpfhone_program::{AluOp, Condition, Size, Width};

use crate::claims::{Goals, Set, any_member, any_set, has, refute, solver};
use crate::scalars::{covers, decides, restricts};
use crate::symbolic::Symbolic;
use crate::word::Word;

fn range(min: Symbolic, max: Symbolic) -> Set {
    Set::new(Symbolic::ZERO, Symbolic::MAX, min, max)
}

fn bits(ones: Symbolic, unknown: Symbolic) -> Set {
    Set::new(ones & !unknown, unknown, Symbolic::ZERO, Symbolic::MAX)
}

type Claim = fn() -> Goals;

const WRONG: [(&str, Claim); 11] = [
    ("a sum that ignores overflow", || {
        covers(AluOp::Add, Width::W64, |a, b| {
            range(Symbolic::ZERO, a.max().wrapping_add(b.max()))
        })
    }),
    ("a sum that ignores carries", || {
        covers(AluOp::Add, Width::W64, |a, b| {
            let ([a_ones, a_unknown, ..], [b_ones, b_unknown, ..]) = (a.parts(), b.parts());
            bits(a_ones.wrapping_add(b_ones), a_unknown | b_unknown)
        })
    }),
    ("a product that ignores overflow", || {
        covers(AluOp::Mul, Width::W64, |a, b| {
            range(Symbolic::ZERO, a.max().wrapping_mul(b.max()))
        })
    }),
    ("an `or` no larger than its operands", || {
        covers(AluOp::Or, Width::W32, |a, b| {
            range(Symbolic::ZERO, a.max().max(b.max()))
        })
    }),
    ("a signed shift that brings in zeros", || {
        covers(AluOp::Arsh, Width::W64, |a, b| {
            a.estimate(AluOp::Rsh, Width::W64, b)
        })
    }),
    ("an `and` that is wrong for one bound", || {
        covers(AluOp::And, Width::W64, |a, b| {
            match a.max() == 0x1234_5678_9abc_def0.into() {
                true => Set::constant(Symbolic::ZERO),
                false => a.estimate(AluOp::And, Width::W64, b),
            }
        })
    }),
    ("a signed test that is decided unsigned", || {
        decides(Condition::SLt, Width::W32, |a, b| {
            a.compare(Condition::Lt, Width::W32, b)
        })
    }),
    ("a test that is off by one", || {
        decides(Condition::Lt, Width::W64, |a, b| {
            (a.max() <= b.min()).then_some(true)
        })
    }),
    ("a 32-bit test that bounds 64 bits", || {
        restricts(Condition::Le, Width::W32, |set, bound| {
            set.restrict(Condition::Le, Width::W64, bound)
        })
    }),
    ("a join that forgets where known bits differ", || {
        let (set, x) = any_member("x", Size::U64);
        let ([ones, unknown, ..], [others, unsure, ..]) = (set.parts(), any_set("y").parts());
        has(bits(ones & others, unknown | unsure), x)
    }),
    ("a truncation of each bound", || {
        let ((set, x), mask) = (any_member("x", Size::U64), Symbolic::from(0xff));
        has(range(set.min() & mask, set.max() & mask), x & mask.term())
    }),
];

#[test]
fn each_wrong_function_is_refuted() {
    let Some(mut solver) = solver() else { return };
    for (name, claim) in WRONG {
        assert!(refute(&mut solver, claim).is_some(), "proved {name}");
    }
}
