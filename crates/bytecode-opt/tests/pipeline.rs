//! What the pipeline promises, beyond the code that it gives for small cases.

use bpfhone_bytecode_opt::{Options, PassSet, optimize};
use bpfhone_program::{Module, Terminator};

/// Code that no pass can shorten.
fn filler(slots: usize) -> String {
    "call 7\n".repeat(slots)
}

fn longest_jump(module: &Module) -> usize {
    let function = &module.functions[0];
    let offsets = function.block_offsets();
    let lengths = function.block_ids().flat_map(|from| {
        let (end, offsets) = (offsets[from.next().index()], &offsets);
        let targets = function[from].terminator.successors();
        targets.map(move |to| end.abs_diff(offsets[to.index()]))
    });
    lengths.max().unwrap()
}

/// A jump that gets to its end in two hops of this length. `hop` is what stands between them.
fn two_hops(length: usize, hop: &str) -> Module {
    let filler = filler(length);
    let text = format!(
        "r6 = 0\ncall 7\nif r0 == 1 goto hop\n{filler}r6 = r0\nif r0 == 2 goto rest\n\
         hop:\n{hop}\nrest:\n{filler}end:\nr0 = 0\nexit"
    );
    text.parse().unwrap()
}

#[test]
fn hops_are_joined_only_where_the_jump_stays_short() {
    for hop in ["goto end", "if r6 == 0 goto end"] {
        let (mut near, mut far) = (two_hops(1000, hop), two_hops(20_000, hop));
        optimize(&mut near, &Options::default());
        optimize(&mut far, &Options::default());
        assert!(longest_jump(&near) > 2000, "{hop}");
        assert!(longest_jump(&far) < 20_010, "{hop}");
    }
}

const WASTEFUL: &str =
    "call 7\nr1 = 1\nr2 = r0\nr2 += r1\nif r1 == 0 goto end\nr0 = r2\nend:\nexit";

#[test]
fn the_report_accounts_for_every_slot() {
    let mut module: Module = WASTEFUL.parse().unwrap();
    let report = optimize(&mut module, &Options::default()).remove(0);
    assert_eq!(module.to_string(), "    call 7\n    r0 += 1\n    exit\n");
    assert_eq!((report.before, report.after), (7, 3));
    assert_eq!(
        report.passes.iter().map(|pass| pass.saved).sum::<usize>(),
        4
    );
}

#[test]
fn no_pass_runs_unless_it_is_asked_for() {
    let original: Module = WASTEFUL.parse().unwrap();
    let no_passes = Options {
        passes: PassSet::EMPTY,
        ..Options::default()
    };
    let no_runs = Options {
        pass_run_limit: Some(0),
        ..Options::default()
    };
    for options in [no_passes, no_runs] {
        let mut module = original.clone();
        assert!(optimize(&mut module, &options)[0].passes.is_empty());
        assert_eq!(module, original);
    }
}

#[test]
fn a_jump_out_of_the_function_is_reported() {
    let mut module: Module = WASTEFUL.parse().unwrap();
    let last = module.functions[0].block_ids().last().unwrap();
    module.functions[0][last].terminator = Terminator::Jump(last.next());
    let kept = optimize(&mut module, &Options::default()).remove(0).kept;
    assert_eq!(
        kept.unwrap(),
        "it runs past its end, which the verifier refuses"
    );
}
