//! Packet programs must do the same before and after optimization, with the kernel as the judge.
//!
//! A search guided by coverage finds packets and map entries for each program. Both sides then run
//! on them, and must agree in verdicts, packets, contexts, calls to the outside and maps.

#![cfg(target_os = "linux")]

mod case;
mod comparison;
mod harness;
mod scout;
mod script;
mod subject;
mod traffic;
mod world;

use std::fs;

use bpfhone_bytecode_opt::{Goal, Options, optimize};
use bpfhone_kernel::ProgramKind::{self, *};
use bpfhone_program::{
    Block, Callee, Condition, Memory, Module, Object, Op, Reg, Size, Terminator,
};
use bpfhone_testkit::{can_load_programs, corpus, firewall_object, limiter_object};
use rayon::prelude::*;

use comparison::{Baseline, Depth, Verdict};
use harness::{Pipeline, SABOTAGED_RUN, isolated_threads, options, sabotaged, with_atomics};
use subject::{Constants, Source};

/// The types of program that the kernel runs on a packet of our choice.
const KINDS: [ProgramKind; 5] = [
    BPF_PROG_TYPE_XDP,
    BPF_PROG_TYPE_SCHED_CLS,
    BPF_PROG_TYPE_SCHED_ACT,
    BPF_PROG_TYPE_SOCKET_FILTER,
    BPF_PROG_TYPE_FLOW_DISSECTOR,
];

/// The comparisons of one program.
struct Finding {
    name: String,
    depth: Depth,
    verdicts: Vec<Verdict>,
}

fn settings() -> [Options; 3] {
    let size = options("6.12", Goal::Size);
    [Options::default(), size, with_atomics(size)]
}

/// Compares every packet program of an object that loads.
fn examine(name: &str, bytes: &[u8], pipeline: &Pipeline, settings: &[Options]) -> Vec<Finding> {
    let loader = subject::open(bytes, &Constants::new());
    let programs = loader.programs().iter().filter_map(|program| {
        let kind = program.program_type.as_ref()?.kind();
        KINDS
            .contains(&kind)
            .then_some((program.name.as_str(), kind))
    });
    let programs: Vec<_> = programs.collect();
    if programs.is_empty() {
        return Vec::new();
    }
    let object = &Object::parse(bytes).unwrap();
    let module = object.module();
    let optimize = |options| {
        let mut module = module.clone();
        pipeline(&mut module, options);
        module
    };
    let optimized: Vec<_> = settings.iter().map(optimize).collect();

    let examine_as = |name: String, source: Source<'_>| {
        let baseline = match Baseline::new(source) {
            Ok(baseline) => baseline,
            Err(cause) => {
                let plain = subject::open(bytes, source.constants).load(&[source.program]);
                assert!(
                    plain.unwrap().is_err(),
                    "{name} needs the real world: {cause}"
                );
                return None;
            }
        };
        let verdict = |(index, options)| {
            let mut known = optimized[..index].iter().chain([module]);
            match known.any(|known| baseline.is_same_code(known, &optimized[index])) {
                true => Verdict::Unchanged,
                false => baseline.compare(&name, &optimized[index], pipeline, options),
            }
        };
        let verdicts = settings.iter().enumerate().map(verdict).collect();
        let depth = baseline.depth();
        println!("{name}: {depth:?}");
        Some(Finding {
            name,
            depth,
            verdicts,
        })
    };
    let ones = subject::all_ones(bytes);
    let examine_program = |(program, kind)| {
        let constants = &Constants::new();
        let source = Source {
            object,
            module,
            program,
            kind,
            constants,
        };
        let mut finding = examine_as(format!("{name}: {program}"), source)?;
        let name = format!("{}, with every constant's bits set", finding.name);
        let constants = &ones;
        if !ones.is_empty()
            && let Some(other) = examine_as(
                name,
                Source {
                    constants,
                    ..source
                },
            )
        {
            finding.merge(other);
        }
        Some(finding)
    };
    programs
        .into_par_iter()
        .filter_map(examine_program)
        .collect()
}

fn differences(findings: &[Finding]) -> Vec<String> {
    let first = |finding: &Finding| {
        finding.verdicts.iter().find_map(|verdict| match verdict {
            Verdict::Differs(how) => Some(how.clone()),
            _ => None,
        })
    };
    findings.iter().filter_map(first).collect()
}

/// Compares the programs of some objects, and fails if any differs.
fn compare(objects: &[(String, Vec<u8>)]) -> Vec<Finding> {
    let examine = |(name, bytes): &(String, Vec<u8>)| examine(name, bytes, &optimize, &settings());
    let findings: Vec<_> =
        isolated_threads().install(|| objects.par_iter().flat_map_iter(examine).collect());
    let differences = differences(&findings);
    assert!(differences.is_empty(), "\n{}", differences.join("\n"));
    findings
}

impl Finding {
    /// Adds the comparisons of the same program under other constants.
    fn merge(&mut self, other: Self) {
        if other.depth.reached > self.depth.reached {
            self.depth = other.depth;
        }
        self.verdicts.extend(other.verdicts);
    }

    fn was_compared(&self) -> bool {
        self.verdicts
            .iter()
            .any(|verdict| matches!(verdict, Verdict::Same))
    }

    fn is_unrepeatable(&self) -> bool {
        self.verdicts
            .iter()
            .any(|verdict| matches!(verdict, Verdict::Unrepeatable))
    }
}

#[test]
fn the_corpus_behaves_as_before() {
    let Some(corpus) = corpus().filter(|_| can_load_programs()) else {
        return;
    };
    let objects = corpus.objects().into_iter();
    let findings = compare(
        &objects
            .map(|it| (it.to_string(), it.read()))
            .collect::<Vec<_>>(),
    );

    let count = |test: fn(&Finding) -> bool| findings.iter().filter(|it| test(it)).count();
    let sum = |part: fn(&Depth) -> usize| findings.iter().map(|it| part(&it.depth)).sum::<usize>();
    // The floors leave room for other kernels, and for Debian's updates of the sources.
    let figures = [
        ("programs run", findings.len(), 250),
        ("changed and compared", count(Finding::was_compared), 200),
        (
            "with several verdicts",
            count(|it| it.depth.verdicts > 1),
            100,
        ),
        (
            "that change packets",
            count(|it| it.depth.changes_packets),
            55,
        ),
        ("that change maps", count(|it| it.depth.changes_maps), 45),
        ("whose lookups hit", count(|it| it.depth.hits_entries), 45),
        (
            "percent of blocks reached",
            100 * sum(|it| it.reached) / sum(|it| it.blocks),
            72,
        ),
    ];
    let unrepeatable = findings.iter().filter(|it| it.is_unrepeatable());
    let unrepeatable: Vec<_> = unrepeatable.map(|it| &it.name).collect();
    println!("figures and their floors: {figures:?}\nunrepeatable: {unrepeatable:?}");
    assert!(figures.iter().all(|(_, figure, floor)| figure >= floor));
    assert!(unrepeatable.len() <= 4);
}

#[test]
fn the_examples_behave_as_before() {
    if !can_load_programs() {
        return;
    }
    let paths = [firewall_object(), limiter_object()];
    let findings =
        compare(&paths.map(|path| (path.display().to_string(), fs::read(path).unwrap())));
    assert_eq!(findings.len(), 3);
    for finding in findings {
        let Finding { name, depth, .. } = &finding;
        assert!(!finding.is_unrepeatable(), "{name}");
        assert!(10 * depth.reached >= 8 * depth.blocks, "{name}: {depth:?}");
    }
}

/// Checks that `damage` to each block of the firewall is caught, blamed, and seen in `part`.
fn assert_caught(part: &str, damage: fn(&mut Block)) {
    if !can_load_programs() {
        return;
    }
    let pipeline = sabotaged(move |module: &mut Module| {
        module
            .functions
            .iter_mut()
            .flat_map(|f| &mut f.blocks)
            .for_each(damage);
    });
    let (bytes, options) = (fs::read(firewall_object()).unwrap(), Options::default());
    let findings = isolated_threads().install(|| examine("example", &bytes, &pipeline, &[options]));
    let report = differences(&findings).pop().expect("the fault is caught");
    let blame = format!(
        "at fault: {},",
        options.pass_of_run(SABOTAGED_RUN).unwrap().name
    );
    for expected in ["example: firewall", &blame, "packet: ", part] {
        assert!(report.contains(expected), "{report}");
    }
}

#[test]
fn a_planted_bounds_check_that_is_off_by_one_is_caught() {
    assert_caught("verdict after", |block| {
        if let Terminator::Branch { compare, .. } = &mut block.terminator
            && compare.condition == Condition::Gt
            && compare.rhs.reg().is_some()
        {
            compare.condition = Condition::Ge;
        }
    });
}

#[test]
fn a_planted_loss_of_packet_bytes_is_caught() {
    assert_caught("packet after", |block| {
        let is_lost = |mem: Memory| mem.size == Size::U8 && mem.base != Reg::FP;
        block
            .insns
            .retain(|insn| !matches!(insn.op, Op::Store { mem, .. } if is_lost(mem)));
    });
}

#[test]
fn a_planted_loss_of_a_count_is_caught() {
    assert_caught("map values after", |block| {
        block
            .insns
            .retain(|insn| !matches!(insn.op, Op::Atomic { .. }));
    });
}

#[test]
fn a_planted_loss_of_an_event_is_caught() {
    assert_caught("calls after", |block| {
        block
            .insns
            .retain(|insn| insn.op != Op::Call(Callee::Helper(25)));
    });
}
