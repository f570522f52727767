//! Every operation on sets of numbers covers the arithmetic on their members.

use bpfhone_analysis::Scalar;
use bpfhone_program::{AluOp, Condition, Size, Width};
use fastrand::Rng;

use crate::table::range;

const CASES: usize = 20_000;
const WIDTHS: [Width; 2] = [Width::W32, Width::W64];
const OPS: [AluOp; 14] = {
    use AluOp::*;
    [
        Mov, Add, Sub, Mul, Div, SDiv, Mod, SMod, And, Or, Xor, Lsh, Rsh, Arsh,
    ]
};
const CONDITIONS: [Condition; 11] = {
    use Condition::*;
    [Eq, Ne, Gt, Ge, Lt, Le, SGt, SGe, SLt, SLe, Set]
};

/// Mostly near the places where a sign changes or a sum overflows.
fn number(rng: &mut Rng) -> u64 {
    let edge: u64 = rng.choice([0, 1 << 16, 1 << 31, 1 << 32, 1 << 63]).unwrap();
    match rng.u8(..4) {
        0 => rng.u64(..70),
        1 => edge.wrapping_add_signed(rng.i64(-4..=4)),
        2 => rng.u64(..) >> rng.u32(..64),
        _ => rng.u64(..256) << rng.u32(..64),
    }
}

/// A set, and one of its members.
fn sample(rng: &mut Rng) -> (Scalar, u64) {
    let (member, other) = (number(rng), number(rng));
    let (low, high) = (member.min(other), member.max(other));
    match rng.u8(..4) {
        0 => (Scalar::constant(member), member),
        1 => (
            Scalar::constant(member).join(Scalar::constant(other)),
            member,
        ),
        2 => (range(low, high), rng.u64(low..=high)),
        _ => {
            let ((left, a), op) = (sample(rng), rng.choice(OPS).unwrap());
            let result = left.apply(op, Width::W64, Scalar::constant(other));
            (result, op.apply(Width::W64, a, other))
        }
    }
}

fn for_pairs(seed: u64, check: impl Fn((Scalar, u64), (Scalar, u64))) {
    let mut rng = Rng::with_seed(seed);
    for _ in 0..CASES {
        check(sample(&mut rng), sample(&mut rng));
    }
}

#[test]
fn a_result_holds_that_of_any_members() {
    for_pairs(1, |(left, a), (right, b)| {
        for (op, width) in OPS
            .into_iter()
            .flat_map(|op| WIDTHS.map(|width| (op, width)))
        {
            let result = left.apply(op, width, right);
            assert!(
                result.contains(op.apply(width, a, b)),
                "{a:#x} in {left:?} {op:?} {width:?} {b:#x} in {right:?} is not in {result:?}"
            );
        }
    });
}

#[test]
fn joins_and_truncations_lose_no_member() {
    for_pairs(2, |(left, a), (right, b)| {
        for both in [left.join(right), left.widen(right)] {
            assert!(
                both.contains(a) && both.contains(b),
                "{left:?} with {right:?}"
            );
        }
        for size in [Size::U8, Size::U16, Size::U32, Size::U64] {
            assert!(left.truncate(size).contains(a & size.mask()), "{left:?}");
            assert!(!left.fits(size) || a <= size.mask());
            assert!(!left.fits_signed(size) || size.sign_extend(a) as u64 == a);
        }
    });
}

#[test]
fn compares_agree_with_any_members() {
    for_pairs(3, |(left, a), (right, b)| {
        for (condition, width) in CONDITIONS
            .into_iter()
            .flat_map(|test| WIDTHS.map(|width| (test, width)))
        {
            let holds = condition.holds(width, a, b);
            let narrowed = left.assume(condition, width, b);
            assert!(
                left.decide(condition, width, right) != Some(!holds)
                    && (!holds || narrowed.is_some_and(|set| set.contains(a))),
                "{a:#x} in {left:?} {condition:?} {width:?} {b:#x} in {right:?}"
            );
        }
    });
}

#[test]
fn widening_settles() {
    let mut rng = Rng::with_seed(4);
    for _ in 0..100 {
        let (mut set, mut growths) = (sample(&mut rng).0, 0);
        for step in 0..500 {
            let wider = set.widen(Scalar::constant(
                set.max().wrapping_add(1 << (63 - step % 64)),
            ));
            growths += usize::from(wider != set);
            set = wider;
        }
        // Each growth gives up the range or one more bit.
        assert!(growths <= 65 && set == Scalar::ANY, "{growths}, {set:?}");
    }
}
