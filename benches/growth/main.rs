//! How time and memory grow with the size of the code.

#[path = "../common/mod.rs"]
mod common;
mod synthetic;

use std::cell::LazyCell;
use std::process::Command;
use std::time::Duration;
use std::{env, fs};

use bpfhone::{Goal, Optimized, Optimizer};
use bpfhone_testkit::{Clang, clang};
use criterion::{Criterion, criterion_group};

use synthetic::Shape;

/// With this variable naming an object, the process only optimizes that and prints its peak memory.
const MEASURE_MEMORY: &str = "BPFHONE_MEASURE_MEMORY";

const SIZES: [(&str, usize); 3] = [("10k", 10_000), ("100k", 100_000), ("1M", 1_000_000)];
/// The most that ten times the instructions may multiply the time by.
const TARGET_FACTOR: f64 = 15.0;
const TARGET_BYTES: u64 = 1_000_000_000;
/// After a run this long, sampling ten times the size would take a quarter of an hour or more.
const TOO_SLOW_TO_GROW: Duration = Duration::from_secs(10);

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
    let rows = Shape::ALL.map(|shape| measure(criterion, &clang, shape));
    let header =
        "| Shape | Slots before | after | Time | Over the row above | Peak memory | Target |";
    common::print_table(header, &rows.concat());
}

/// Returns a row for each size.
fn measure(criterion: &mut Criterion, clang: &Clang, shape: Shape) -> Vec<String> {
    let mut group = common::slow_group(criterion, shape.name);
    let mut rows = Vec::new();
    let mut time_of_a_tenth = None;
    for (name, size) in SIZES {
        if time_of_a_tenth > Some(TOO_SLOW_TO_GROW) {
            let missed = common::verdict(false);
            rows.push(format!(
                "| {} | {name} | - | too slow | - | - | {missed} |",
                shape.name
            ));
            break;
        }
        let object = LazyCell::new(|| clang.assemble(&shape.assembly(size), &[]));
        let time = common::median_time(&mut group, name, &object, |object| optimize(object));
        rows.extend(time.map(|time| row(shape, &object, time, time_of_a_tenth)));
        time_of_a_tenth = time;
    }
    rows
}

fn row(shape: Shape, object: &[u8], time: Duration, time_of_a_tenth: Option<Duration>) -> String {
    let report = optimize(object).report;
    // A function that is left alone would make any size look cheap.
    let kept = report.functions.iter().find_map(|f| f.kept.as_ref());
    let factor = time_of_a_tenth.map(|tenth| time.div_duration_f64(tenth));
    let peak = peak_bytes(object);
    let is_met = factor <= Some(TARGET_FACTOR) && peak <= TARGET_BYTES;
    format!(
        "| {} | {} | {} | {time:.2?} | {} | {} MB | {} |",
        shape.name,
        report.slots_before,
        report.slots_after,
        factor.map_or("-".to_owned(), |factor| format!("{factor:.1}")),
        peak.div_ceil(1_000_000),
        kept.map_or(common::verdict(is_met).to_owned(), |why| format!(
            "not optimized: {why}"
        )),
    )
}

/// The peak resident memory of a process that does nothing but optimize `object`.
fn peak_bytes(object: &[u8]) -> u64 {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, object).unwrap();
    let mut child = Command::new(env::current_exe().unwrap());
    let output = child.env(MEASURE_MEMORY, file.path()).output().unwrap();
    let kibibytes: u64 = String::from_utf8(output.stdout).unwrap().parse().unwrap();
    kibibytes * 1024
}

criterion_group!(benches, growth);
