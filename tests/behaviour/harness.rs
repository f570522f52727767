//! What both suites that ask the kernel about behaviour need.

use bpfhone_bytecode_opt::{FunctionReport, Goal, Options, Pass, PassSet};
use bpfhone_program::{Arch, KernelVersion, Module, Target};
use rayon::{ThreadPool, ThreadPoolBuilder};

/// The optimizer, or one with a planted fault.
pub type Pipeline = dyn Fn(&mut Module, &Options) -> Vec<FunctionReport> + Sync;

/// Threads that are fit for test runs.
pub fn isolated_threads() -> ThreadPool {
    let pool = ThreadPoolBuilder::new().build().unwrap();
    for result in pool.broadcast(|thread| bpfhone_kernel::isolate_thread(thread.index())) {
        result.expect("a thread gets its own network namespace");
    }
    pool
}

pub fn host_kernel() -> KernelVersion {
    let release = std::fs::read_to_string("/proc/sys/kernel/osrelease");
    release.unwrap().parse().unwrap()
}

/// Settings for `kernel`, or for the host's if that is older and so might refuse the output.
pub fn options(kernel: &str, goal: Goal) -> Options {
    Options {
        target: Target {
            kernel: host_kernel().min(kernel.parse().unwrap()),
            ..Target::default()
        },
        goal,
        ..Options::default()
    }
}

pub fn with_atomics(options: Options) -> Options {
    Options {
        passes: options.passes.with(Pass::named("fuse-atomics").unwrap()),
        ..options
    }
}

pub fn describe(options: &Options) -> String {
    let mut text = format!("kernel {}, goal {:?}", options.target.kernel, options.goal);
    if options.target.arch == Arch::StrictAlignment {
        text += ", strict alignment";
    }
    if options.passes != PassSet::default() {
        let all = options.passes.iter().count() > PassSet::default().iter().count();
        let named = options.passes.iter().filter(|pass| pass.opt_in || !all);
        let names: Vec<_> = named.map(|pass| pass.name).collect();
        text += &format!(
            ", {} {}",
            if all { "with" } else { "only" },
            names.join(", ")
        );
    }
    text
}

pub fn stopped_after(runs: usize, options: &Options) -> Options {
    Options {
        pass_run_limit: Some(runs),
        ..*options
    }
}

/// A count in `1..=most` at which `fails` starts to hold. It must hold at `most`.
pub fn first_failure(most: usize, mut fails: impl FnMut(usize) -> bool) -> usize {
    let (mut good, mut bad) = (0, most);
    while bad - good > 1 {
        let middle = good.midpoint(bad);
        *if fails(middle) { &mut bad } else { &mut good } = middle;
    }
    bad
}

/// The pass run that brings a failure about, counted from zero, and the name of its pass.
pub fn run_at_fault(options: &Options, fails: impl Fn(&Options) -> bool) -> (usize, &'static str) {
    if fails(&stopped_after(0, options)) {
        return (0, "none: it fails before any pass has run");
    }
    let fails_after = |runs| fails(&stopped_after(runs, options));
    let run = first_failure(options.max_pass_runs(), fails_after) - 1;
    (run, options.pass_of_run(run).unwrap().name)
}

/// The pass run in which [`sabotaged`] strikes.
pub const SABOTAGED_RUN: usize = 1;

/// A pipeline in which one pass run does `damage`, and the others nothing.
pub fn sabotaged(damage: impl Fn(&mut Module) + Sync + 'static) -> Box<Pipeline> {
    Box::new(move |module, options| {
        if options
            .pass_run_limit
            .is_none_or(|runs| runs > SABOTAGED_RUN)
        {
            damage(module);
        }
        Vec::new()
    })
}
