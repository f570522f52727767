//! How time and memory grow with the size of the code.

#[path = "../common/mod.rs"]
mod common;
mod synthetic;

use std::cell::LazyCell;
use std::process::Command;

use std::{env, fs};

use bpfhone::{Goal, Optimized, Optimizer};
use bpfhone_testkit::clang;
use criterion::{Criterion, criterion_group};

use synthetic::Shape;

/// With this variable naming an object, the process only optimizes that and prints its peak memory.
const MEASURE_MEMORY: &str = "BPFHONE_MEASURE_MEMORY";

fn main() {
    if let Some(path) = env::var_os(MEASURE_MEMORY) {
        optimize(&fs::read(path).unwrap());
        let status = fs::read_to_string("/proc/self/status").unwrap();
        let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:"));
        print!("{}", peak.unwrap().trim_end_matches("kB").trim());
    } else {
        benches();
    }
}

fn optimize(object: &[u8]) -> Optimized {
    let optimizer = Optimizer::new().goal(Goal::Size);
    let optimizer = optimizer.kernel("6.12".parse().unwrap());
    optimizer.optimize(object).unwrap()
}

fn growth(criterion: &mut Criterion) {
    let Some(clang) = clang(19) else { return };
    let mut rows = Vec::new();
    for shape in [Shape::ManyFunctions, Shape::OneFunction] {
        let mut group = common::slow_group(criterion, shape.name());
        let mut time_of_a_tenth = None;
        for (name, size) in [("10k", 10_000), ("100k", 100_000), ("1M", 1_000_000)] {
            // Lazy, so that a size that is filtered out costs nothing. Warming up pays for it.
            let object = LazyCell::new(|| clang.assemble(&shape.assembly(size), &[]));
            let time = common::median_time(&mut group, name, || optimize(&object));
            if let Some(time) = time {
                let factor = time_of_a_tenth.map(|tenth| time.div_duration_f64(tenth));
                let factor = factor.map_or("-".to_owned(), |factor| format!("{factor:.1}"));
                let report = optimize(&object).report;
                // A function that is left alone would make any size look cheap.
                assert!(report.functions.iter().all(|f| f.kept.is_none()));
                rows.push(format!(
                    "| {} | {} | {} | {time:.2?} | {factor} | {} MiB |",
                    shape.name(),
                    report.slots_before,
                    report.slots_after,
                    peak_mebibytes(&object),
                ));
            }
            time_of_a_tenth = time;
        }
        group.finish();
    }
    let header = "| Shape | Slots before | after | Time | Over the row above | Peak memory |";
    common::print_table(header, &rows);
}

/// The peak resident memory of a process that does nothing but optimize `object`.
fn peak_mebibytes(object: &[u8]) -> u64 {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, object).unwrap();
    let mut child = Command::new(env::current_exe().unwrap());
    let output = child.env(MEASURE_MEMORY, file.path()).output().unwrap();
    let kibibytes: u64 = String::from_utf8(output.stdout).unwrap().parse().unwrap();
    kibibytes.div_ceil(1024)
}

criterion_group!(benches, growth);
