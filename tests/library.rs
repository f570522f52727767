//! The library, as a crate that depends on it sees it.

use std::collections::HashSet;
use std::fs;

use bpfhone::{
    Arch, Error, Goal, KernelVersion, LoadSettings, Loader, Optimized, Optimizer, Outcome, Pass,
};
use bpfhone_testkit::{can_load_programs, firewall_object, limiter_object};

fn firewall() -> Vec<u8> {
    fs::read(firewall_object()).unwrap()
}

fn thorough() -> Optimizer {
    Optimizer::new()
        .goal(Goal::Size)
        .kernel("6.12".parse().unwrap())
}

#[test]
fn the_examples_shrink_and_the_report_adds_up() {
    for path in [firewall_object(), limiter_object()] {
        let Optimized { bytes, report, .. } =
            thorough().optimize(&fs::read(path).unwrap()).unwrap();
        assert!(report.slots_after < report.slots_before);
        let sizes = report.functions.iter().map(|function| function.slots_after);
        assert_eq!(sizes.sum::<usize>(), report.slots_after);
        assert_eq!(report.verification, None);

        let again = thorough().optimize(&bytes).unwrap().report;
        assert_eq!(again.slots_before, report.slots_after);
        assert!(again.slots_after <= again.slots_before);
    }
}

#[test]
fn one_optimizer_serves_many_threads_alike() {
    let (optimizer, object) = (thorough(), firewall());
    let [first, second] = std::thread::scope(|scope| {
        let threads = [(); 2].map(|()| scope.spawn(|| optimizer.optimize(&object)));
        threads.map(|thread| thread.join().unwrap().unwrap())
    });
    assert!(first == second);
}

#[test]
fn a_skip_wins_whatever_the_order() {
    let object = firewall();
    let every_pass = |optimizer: Optimizer| optimizer.passes(Pass::all()).fuse_atomics(true);
    let no_pass = |optimizer| Pass::all().fold(optimizer, Optimizer::skip);
    for optimizer in [
        every_pass(no_pass(thorough())),
        no_pass(every_pass(thorough())),
        thorough().passes([]),
    ] {
        assert!(optimizer.optimize(&object).unwrap().bytes == object);
    }
}

#[test]
fn every_pass_has_a_name_of_its_own() {
    for pass in Pass::all() {
        assert_eq!(pass.to_string().parse::<Pass>().unwrap(), pass);
        assert_eq!(serde_json::to_value(pass).unwrap(), pass.name());
        // The command gives these a meaning of their own.
        assert!(pass != "none" && !pass.name().contains(','));
    }
    assert_eq!(
        Pass::all().collect::<HashSet<_>>().len(),
        Pass::all().count()
    );
}

#[test]
fn settings_parse_from_their_names() {
    assert_eq!("size".parse::<Goal>().unwrap(), Goal::Size);
    assert_eq!("aarch64".parse::<Arch>().unwrap(), Arch::Arm64);
    assert_eq!("builtin".parse::<Loader>().unwrap(), Loader::Builtin);
    let kernel = |text: &str| text.parse::<KernelVersion>().unwrap();
    assert!(kernel("6.9") < kernel("6.12"));

    for error in [
        "other".parse::<Goal>().unwrap_err(),
        "other".parse::<Arch>().unwrap_err(),
        "other".parse::<Loader>().unwrap_err(),
        "other".parse::<Pass>().unwrap_err(),
        "other".parse::<KernelVersion>().unwrap_err(),
    ] {
        assert!(matches!(&error, Error::InvalidSetting { reason, .. } if reason.contains("other")));
    }
}

#[test]
fn an_object_cut_off_anywhere_is_invalid() {
    let object = firewall();
    for length in 0..object.len() {
        let result = Optimizer::new().optimize(&object[..length]);
        assert!(
            matches!(result, Err(Error::InvalidObject { .. })),
            "{length} bytes"
        );
    }
}

#[test]
fn a_damaged_byte_is_never_a_panic_or_an_internal_error() {
    let object = firewall();
    // The step is prime, so that it meets every field of the tables and instructions.
    for position in (0..object.len()).step_by(37) {
        let mut damaged = object.clone();
        damaged[position] ^= 1 << (position / 8 % 8);
        match thorough().optimize(&damaged) {
            Ok(Optimized { report, .. }) => assert!(report.slots_after <= report.slots_before),
            Err(error) => assert!(
                matches!(error, Error::InvalidObject { .. }),
                "byte {position}: {error}"
            ),
        }
    }
}

#[test]
fn verification_loads_as_it_is_told_and_leaves_the_output_alone() {
    if !can_load_programs() {
        return;
    }
    let object = firewall();
    let settings = LoadSettings::new()
        .loader(Loader::Builtin)
        .rodata("minimum_ttl", "0x40");
    for (program_type, outcome) in [("xdp", Outcome::Passed), ("socket", Outcome::Unverified)] {
        let settings = settings.clone().program_type_of("firewall", program_type);
        let optimized = thorough().verify(settings).optimize(&object).unwrap();
        assert!(optimized.bytes == thorough().optimize(&object).unwrap().bytes);
        assert_eq!(optimized.report.regressions().count(), 0);
        let program = &optimized.report.verification.unwrap().programs[0];
        assert_eq!(program.outcome, outcome);
        assert_eq!(
            program.after.figures().is_some(),
            outcome == Outcome::Passed
        );
    }
}
