//! What the benchmarks share.

use std::cell::LazyCell;
use std::hint::black_box;
use std::time::{Duration, Instant};

use criterion::measurement::WallTime;
use criterion::{BenchmarkGroup, Criterion, SamplingMode};

/// A group set up for work that takes up to seconds.
pub fn slow_group<'a>(criterion: &'a mut Criterion, name: &str) -> BenchmarkGroup<'a, WallTime> {
    let mut group = criterion.benchmark_group(name);
    group
        .sample_size(10)
        .sampling_mode(SamplingMode::Flat)
        .warm_up_time(Duration::from_secs(1));
    group
}

/// Benchmarks `work`, and returns its median time, which criterion keeps to itself. There is none
/// if the command line filters the benchmark out, and then `input` is not made either.
pub fn median_time<Input, Output>(
    group: &mut BenchmarkGroup<'_, WallTime>,
    name: &str,
    input: &LazyCell<Input, impl FnOnce() -> Input>,
    work: impl Fn(&Input) -> Output,
) -> Option<Duration> {
    let mut times = Vec::new();
    group.bench_function(name, |bencher| {
        let input = LazyCell::force(input);
        bencher.iter_custom(|iterations| {
            let start = Instant::now();
            for _ in 0..iterations {
                black_box(work(input));
            }
            let elapsed = start.elapsed();
            times.push(elapsed.div_f64(iterations as f64));
            elapsed
        });
    });
    times.sort();
    times.get(times.len() / 2).copied()
}

/// How a table says whether a figure is within its target.
pub fn verdict(is_met: bool) -> &'static str {
    if is_met { "met" } else { "MISSED" }
}

/// Prints a Markdown table, unless it has no rows.
pub fn print_table(header: &str, rows: &[String]) {
    if !rows.is_empty() {
        let rule = "|---".repeat(header.matches('|').count() - 1);
        println!("\n{header}\n{rule}|\n{}\n", rows.join("\n"));
    }
}
