//! Each way in which a program's two loads can turn out.

use bpfhone_measure::{Settings, compare};

/// An object of XDP programs, each of which loads or returns without a result.
fn object(programs: &[(&str, bool)]) -> Option<Vec<u8>> {
    let mut source = ".section xdp,\"ax\"\n".to_owned();
    for &(name, loads) in programs {
        let result = if loads { "r0" } else { "r1" };
        source += &format!(".globl {name}\n.type {name},@function\n{name}:\n");
        source += &format!("{result} = 2\nexit\n.size {name},16\n");
    }
    let clang = bpfhone_testkit::clang(19)?;
    bpfhone_testkit::can_load_programs().then(|| clang.assemble(&source, &[]))
}

#[test]
fn only_a_program_that_loads_both_times_passes() {
    let before = object(&[
        ("a", true),
        ("b", false),
        ("c", false),
        ("d", true),
        ("e", true),
    ]);
    let after = object(&[("d", false), ("c", false), ("b", true), ("a", true)]);
    let (Some(before), Some(after)) = (before, after) else {
        return;
    };

    let comparison = compare(&before, &after, &Settings::default()).unwrap();
    let labels: Vec<_> = comparison
        .programs
        .iter()
        .map(|p| p.outcome.label())
        .collect();
    assert_eq!(
        labels,
        [
            "passed",
            "now loads",
            "unverified",
            "regressed",
            "regressed"
        ]
    );
    let regressed: Vec<_> = comparison.regressions().map(|p| &p.name).collect();
    assert_eq!(regressed, ["d", "e"]);
    assert_eq!(
        comparison.programs[0]
            .outcome
            .after()
            .unwrap()
            .processed_instructions,
        2
    );
}

#[test]
fn a_corrupt_result_is_a_regression_and_a_corrupt_original_an_error() {
    let Some(sound) = object(&[("a", true)]) else {
        return;
    };
    let comparison = compare(&sound, &sound[..100], &Settings::default()).unwrap();
    assert_eq!(comparison.regressions().count(), 1);
    assert!(compare(&sound[..100], &sound, &Settings::default()).is_err());
}
