//! z3 cannot reason about products of 64-bit unknowns. The transfer function of multiplication is
//! proved from two laws of arithmetic instead, and those are proved for short words.

use bpfhone_proofs::{Solver, Term};

use crate::claims::{Set, prove};
use crate::symbolic::assume;
use crate::word::Word;

const SHORT_WORD: u32 = 12;

fn times(a: Term, b: Term) -> Term {
    a.apply("bvmul", b)
}

/// Of factors that fit half a word, larger ones give no smaller product.
fn grows([a, b]: [Term; 2], [x, y]: [Term; 2]) -> Term {
    let bits = a.bits();
    let half = Term::constant((1 << (bits / 2)) - 1, bits);
    let ordered = a.at_most(x) & b.at_most(y) & x.at_most(half) & y.at_most(half);
    ordered.implies(times(a, b).at_most(times(x, y)))
}

/// Multiples of two powers of two give a multiple of their product. Zero stands for any power that
/// is too large for the word.
fn keeps_steps([u, v]: [Term; 2], [x, y]: [Term; 2]) -> Term {
    let [zero, one] = [0, 1].map(|value| Term::constant(value, u.bits()));
    let divides = |step: Term, value: Term| (value & step.apply("bvsub", one)).equals(zero);
    let are_powers = divides(u, u) & divides(v, v);
    (are_powers & divides(u, x) & divides(v, y)).implies(divides(times(u, v), times(x, y)))
}

/// States both laws for the members and the bounds of two sets.
pub fn assume_laws((a, x): (Set, Term), (b, y): (Set, Term)) {
    let lowest_bit = |set: Set| (set.possible_ones() & set.possible_ones().wrapping_neg()).term();
    assume(grows([a.min().term(), b.min().term()], [x, y]));
    assume(grows([x, y], [a.max().term(), b.max().term()]));
    assume(keeps_steps([a, b].map(lowest_bit), [x, y]));
}

#[test]
fn the_laws_hold_for_short_words() {
    if bpfhone_testkit::tool("z3").is_none() {
        return;
    }
    let [a, b, x, y] = ["a", "b", "x", "y"].map(|name| Term::variable(name, SHORT_WORD));
    prove(&mut Solver::new().unwrap(), "a law of products", || {
        vec![grows([a, b], [x, y]), keeps_steps([a, b], [x, y])]
    });
}
