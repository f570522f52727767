//! What each compiler produces, once optimized, works in each loader as it did before.
//!
//! `tests/corpus.rs` puts the corpus through libbpf and bpftool.

mod loader;
mod traffic;
mod with_aya;
mod with_cilium;
mod with_libbpf;

use std::collections::BTreeSet;
use std::fs;
use std::iter::zip;
use std::path::PathBuf;

use bpfhone::{Goal, Optimizer};
use bpfhone_testkit::{can_load_programs, clang, corpus, firewall_object, limiter_object};
use rayon::prelude::*;

use loader::{Errors, Loader, Runner};
use with_aya::Aya;
use with_cilium::Cilium;
use with_libbpf::Skeleton;

const XDP_DROP: u32 = 1;
const XDP_PASS: u32 = 2;
const XDP_TX: u32 = 3;

#[test]
fn the_corpus_still_loads_in_aya() {
    check_corpus(&Aya, 180);
}

#[test]
fn the_corpus_still_loads_in_cilium_ebpf() {
    let Some(cilium) = Cilium::find() else { return };
    check_corpus(&cilium, 400);
}

#[test]
fn objects_from_clang_14_run_alike() {
    check_clang(14, &["v1", "v2", "v3"]);
}

#[test]
fn objects_from_clang_19_run_alike() {
    check_clang(19, &["v1", "v2", "v3", "v4"]);
}

#[test]
fn objects_from_clang_22_run_alike() {
    check_clang(22, &["v1", "v2", "v3", "v4"]);
}

#[test]
fn the_checked_in_firewall_runs_alike() {
    check_firewall("firewall.o", &fs::read(firewall_object()).unwrap());
}

#[test]
fn an_object_from_rustc_runs_alike() {
    let Some(cilium) = Cilium::find().filter(|_| can_load_programs()) else {
        return;
    };
    let object = fs::read(limiter_object()).unwrap();
    // libbpf takes no object with aya's kind of map definitions, optimized or not.
    check_runs_alike("limiter.o", &object, "limit", &[&Aya, &cilium]);
    check_all_programs_load("limiter.o", &object, &Aya);
    check_all_programs_load("limiter.o", &object, &cilium);
}

#[test]
fn objects_from_bpf2go_work_in_both_byte_orders() {
    let Some(cilium) = Cilium::find().filter(|_| can_load_programs()) else {
        return;
    };
    let Some([little, big]) = cilium.bpf2go(&firewall_source()) else {
        return;
    };
    for (origin, object) in [("bpfel", &little), ("bpfeb", &big)] {
        check_all_programs_load(origin, object, &cilium);
        let before = cilium.parse(object)["firewall"];
        for (setting, optimizer) in settings() {
            let optimized = optimizer.optimize(object).unwrap();
            let after = cilium.parse(&optimized.bytes)["firewall"];
            assert_eq!(after, optimized.report.slots_after * 8);
            assert!(after < before, "{origin}, {setting}: no gain");
        }
    }
    let is_little = cfg!(target_endian = "little");
    check_firewall("bpf2go", if is_little { &little } else { &big });
}

fn settings() -> [(&'static str, Optimizer); 2] {
    let for_size = Optimizer::new().goal(Goal::Size);
    [
        ("default settings", Optimizer::new()),
        ("size, 6.12", for_size.kernel("6.12".parse().unwrap())),
    ]
}

fn firewall_source() -> PathBuf {
    firewall_object().with_extension("c")
}

fn check_clang(version: u32, cpus: &[&str]) {
    let Some(clang) = clang(version) else { return };
    for cpu in cpus {
        let flag = format!("-mcpu={cpu}");
        let object = clang.compile_file(&firewall_source(), &[&flag]);
        check_firewall(&format!("clang-{version} {flag}"), &object);
    }
    // Only cilium/ebpf can be talked into loading the other byte order.
    let Some(cilium) = Cilium::find().filter(|_| can_load_programs()) else {
        return;
    };
    let object = clang.compile_file(&firewall_source(), &["--target=bpfeb"]);
    check_all_programs_load(&format!("clang-{version} bpfeb"), &object, &cilium);
}

fn check_firewall(origin: &str, object: &[u8]) {
    let tools = Cilium::find().zip(Skeleton::find());
    let Some((cilium, skeleton)) = tools.filter(|_| can_load_programs()) else {
        return;
    };
    let runners: [&dyn Runner; _] = [&Aya, &cilium, &skeleton, &skeleton.after_linking()];
    check_runs_alike(origin, object, "firewall", &runners);
}

/// Checks that an example shrinks, and that every runner then gives the original's results.
fn check_runs_alike(origin: &str, object: &[u8], program: &str, runners: &[&dyn Runner]) {
    let packets = traffic::packets();
    let expected = runners[0].run(object, program, &packets);
    let verdicts: BTreeSet<_> = expected.iter().map(|output| output.verdict).collect();
    assert_eq!(verdicts, [XDP_DROP, XDP_PASS, XDP_TX].into(), "{origin}");

    for (setting, optimizer) in settings() {
        let optimized = optimizer.optimize(object).unwrap();
        for runner in runners {
            let case = format!("{origin}, {setting}, {}", runner.name());
            // The harness shows this if the runner panics.
            println!("{case}");
            let actual = runner.run(&optimized.bytes, program, &packets);
            assert_eq!(actual.len(), packets.len(), "{case}");
            for (packet, (actual, expected)) in zip(&packets, zip(&actual, &expected)) {
                assert_eq!(actual, expected, "{case}, packet {}", hex::encode(packet));
            }
        }
        let (before, after) = (optimized.report.slots_before, optimized.report.slots_after);
        assert!(after < before, "{origin}, {setting}: no gain");
    }
}

fn check_all_programs_load(origin: &str, object: &[u8], loader: &dyn Loader) {
    for (setting, optimizer) in settings() {
        let optimized = optimizer.optimize(object).unwrap();
        let errors = loader.load(&[optimized.bytes]).remove(0);
        let all_load = !errors.is_empty() && errors.values().all(Option::is_none);
        assert!(all_load, "{origin}, {setting}: {errors:#?}");
    }
}

/// `floor` is the fewest programs that must load before, lest a broken set-up pass.
fn check_corpus(loader: &dyn Loader, floor: usize) {
    let Some(corpus) = corpus().filter(|_| can_load_programs()) else {
        return;
    };
    let mut objects = corpus.objects();
    let originals: Vec<_> = objects.iter().map(|object| object.read()).collect();
    let mut loaded: Vec<_> = loader.load(&originals).iter().map(loaded_names).collect();
    let count: usize = loaded.iter().map(Vec::len).sum();
    println!("{count} programs load before");
    assert!(count >= floor, "only {count} programs load before");
    (objects, loaded) = zip(objects, loaded)
        .filter(|(_, names)| !names.is_empty())
        .unzip();

    let mut failures = Vec::new();
    for (setting, optimizer) in settings() {
        let optimized: Vec<_> = objects
            .par_iter()
            .map(|object| optimizer.optimize(&object.read()).unwrap().bytes)
            .collect();
        let outcomes = loader.load(&optimized);
        assert_eq!(outcomes.len(), objects.len());
        for ((object, names), errors) in zip(zip(&objects, &loaded), outcomes) {
            for name in names.iter().filter(|name| errors.get(*name) != Some(&None)) {
                let cause = errors.get(name).or(errors.get(""));
                failures.push(format!("{object} `{name}`, {setting}: {cause:?}"));
            }
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

fn loaded_names(errors: &Errors) -> Vec<String> {
    let loaded = errors.iter().filter(|(_, error)| error.is_none());
    loaded.map(|(name, _)| name.clone()).collect()
}
