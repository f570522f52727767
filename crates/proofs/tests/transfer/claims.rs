//! How a claim about sets of numbers is stated, and put to the solver.

use bpfhone_program::Size;
use bpfhone_proofs::{Model, Solver, Term};

use crate::scalar::Numbers;
use crate::symbolic::{Symbolic, assume, explore};

pub type Set = Numbers<Symbolic>;

/// What must all be true at the end of a path.
pub type Goals = Vec<Term>;

/// Any four words, even those that no operation would produce.
pub fn any_set(name: &str) -> Set {
    let part = |part| Symbolic::named(&format!("{name}_{part}"));
    Set::new(part("ones"), part("unknown"), part("min"), part("max"))
}

/// What it means for `value` to be in `set`.
pub fn has(set: Set, value: Term) -> Goals {
    let [ones, unknown, min, max] = set.parts().map(Symbolic::term);
    let agrees = (value & !unknown).equals(ones);
    vec![agrees, min.at_most(value), value.at_most(max)]
}

pub fn fits(set: Set, size: Size) -> Term {
    set.max().term().at_most(Term::constant(size.mask(), 64))
}

/// Any set of numbers of this size, and any member of it.
pub fn any_member(name: &str, size: Size) -> (Set, Term) {
    let (set, member) = (any_set(name), Term::variable(name, 64));
    has(set, member).into_iter().for_each(assume);
    assume(fits(set, size));
    (set, member)
}

pub fn solver() -> Option<Solver> {
    bpfhone_testkit::tool("z3")?;
    Some(Solver::new().unwrap().hiding_products())
}

/// Inputs for which a goal of `claim` fails. The solver is quickest with one goal at a time.
pub fn refute(solver: &mut Solver, claim: impl Fn() -> Goals) -> Option<Model> {
    let paths = explore(claim);
    let most_goals = paths.iter().map(|(_, goals)| goals.len()).max().unwrap();
    assert!(most_goals > 0, "nothing is claimed");
    (0..most_goals).find_map(|index| {
        let fails = |(path, goals): &(Term, Goals)| Some(*path & !*goals.get(index)?);
        let formula = Term::any(paths.iter().filter_map(fails));
        solver.satisfy(formula).unwrap()
    })
}

pub fn prove(solver: &mut Solver, name: &str, claim: impl Fn() -> Goals) {
    if let Some(model) = refute(solver, claim) {
        panic!("{name} is wrong for {model}");
    }
}
