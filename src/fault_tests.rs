//! The command against the kernel, with a pipeline that really breaks or mends a program.

use std::fs;
use std::path::Path;

use bpfhone_bytecode_opt::{self as opt, FunctionReport, Options};
use bpfhone_program::{AluOp, Block, Module, Object, Op, Operand, Reg, Width};
use bpfhone_testkit::{can_load_programs, firewall_object};
use serde_json::Value;

use crate::Optimizer;
use crate::cli::{Status, run};

type Pipeline = fn(&mut Module, &Options) -> Vec<FunctionReport>;

/// Reads `r2`, which a program's entry leaves uninitialized.
fn break_program(module: &mut Module) {
    let read = Op::Alu {
        op: AluOp::Mov,
        width: Width::W64,
        dst: Reg::R0,
        src: Operand::Reg(Reg::R2),
    };
    firewall_blocks(module)[0].insns.insert(0, read.into());
}

fn firewall_blocks(module: &mut Module) -> &mut Vec<Block> {
    let mut functions = module.functions.iter_mut();
    &mut functions
        .find(|function| function.name == "firewall")
        .unwrap()
        .blocks
}

/// The real pipeline, but `dead-code` breaks the program when it runs for the second time.
fn faulty_pass(module: &mut Module, options: &Options) -> Vec<FunctionReport> {
    let reports = opt::optimize(module, options);
    let runs = 0..options.pass_run_limit.unwrap_or(options.max_pass_runs());
    let passes = runs.filter_map(|run| options.pass_of_run(run));
    if passes.filter(|pass| pass.name == "dead-code").count() >= 2 {
        break_program(module);
    }
    reports
}

fn faulty_with_no_pass(module: &mut Module, options: &Options) -> Vec<FunctionReport> {
    break_program(module);
    opt::optimize(
        module,
        &Options {
            pass_run_limit: Some(0),
            ..*options
        },
    )
}

/// Undoes [`break_program`].
fn mending(module: &mut Module, options: &Options) -> Vec<FunctionReport> {
    firewall_blocks(module)[0].insns.remove(0);
    opt::optimize(module, options)
}

struct Ending {
    status: Status,
    stdout: String,
    stderr: String,
    output: Vec<u8>,
}

const EARLIER_OUTPUT: &[u8] = b"an earlier output";

fn verify(pipeline: Pipeline, input: &Path, flags: &[&str]) -> Ending {
    let directory = tempfile::tempdir().unwrap();
    let output = directory.path().join("out.o");
    fs::write(&output, EARLIER_OUTPUT).unwrap();
    let paths = [input, &output].map(|path| path.to_str().unwrap());
    let words = ["bpfhone", "optimize", "--verify", paths[0], "-o", paths[1]];
    let words: Vec<_> = words.iter().chain(flags).map(Into::into).collect();

    let mut optimizer = Optimizer::new();
    optimizer.pipeline = pipeline;
    let (mut stdout, mut stderr) = (Vec::new(), Vec::new());
    let status = run(&words, optimizer, &mut stdout, &mut stderr);
    Ending {
        status,
        stdout: String::from_utf8(stdout).unwrap(),
        stderr: String::from_utf8(stderr).unwrap(),
        output: fs::read(output).unwrap(),
    }
}

#[test]
fn a_regression_names_its_pass_and_writes_nothing() {
    if !can_load_programs() {
        return;
    }
    let ending = verify(faulty_pass, &firewall_object(), &[]);
    assert_eq!(ending.status, Status::Finding);
    assert_eq!(ending.output, EARLIER_OUTPUT);
    assert!(ending.stdout.contains("R2 !read_ok"), "{}", ending.stdout);
    for expected in ["firewall.o", "`dead-code` is at fault", "--skip dead-code"] {
        assert!(ending.stderr.contains(expected), "{}", ending.stderr);
    }

    let advised = verify(faulty_pass, &firewall_object(), &["--skip", "dead-code"]);
    assert_eq!(advised.status, Status::Success);
    assert_ne!(advised.output, EARLIER_OUTPUT);
}

#[test]
fn a_regression_on_a_kernel_older_than_the_target_says_so() {
    if !can_load_programs() {
        return;
    }
    let hints = |kernel| {
        let ending = verify(faulty_pass, &firewall_object(), &["--kernel", kernel]);
        assert_eq!(ending.status, Status::Finding);
        ending.stderr.contains("older than --kernel")
    };
    assert!(hints("99.0"));
    assert!(!hints("4.19"));
}

#[test]
fn a_panic_is_reported_as_a_bug_and_writes_nothing() {
    let ending = verify(|_, _| panic!("a bug"), &firewall_object(), &["--json"]);
    assert_eq!(ending.status, Status::BadInput);
    assert_eq!(ending.output, EARLIER_OUTPUT);
    let json: Value = serde_json::from_str(&ending.stdout).unwrap();
    assert_eq!(json["error"]["kind"], "internal");
}

#[test]
fn a_regression_is_one_json_document() {
    if !can_load_programs() {
        return;
    }
    let ending = verify(faulty_pass, &firewall_object(), &["--json"]);
    let json: Value = serde_json::from_str(&ending.stdout).unwrap();
    assert_eq!(json["error"]["kind"], "regression");
    assert_eq!(json["output"], Value::Null);
    let program = &json["verification"]["programs"][0];
    assert_eq!(program["outcome"], "regressed");
    assert_eq!(program["pass_at_fault"], "dead-code");
    assert_eq!(program["loads_without"], "dead-code");
    assert_eq!(program["after"]["status"], "rejected");
}

#[test]
fn a_fault_outside_the_passes_blames_none_of_them() {
    if !can_load_programs() {
        return;
    }
    let ending = verify(faulty_with_no_pass, &firewall_object(), &[]);
    assert_eq!(ending.status, Status::Finding);
    assert_eq!(ending.output, EARLIER_OUTPUT);
    assert!(
        ending.stderr.contains("even with no pass"),
        "{}",
        ending.stderr
    );
}

#[test]
fn a_program_that_only_loads_afterwards_has_not_passed() {
    if !can_load_programs() {
        return;
    }
    let object = Object::parse(&fs::read(firewall_object()).unwrap()).unwrap();
    let mut module = object.module().clone();
    break_program(&mut module);
    let broken = tempfile::NamedTempFile::new().unwrap();
    fs::write(&broken, object.write(&module).unwrap().bytes).unwrap();

    let ending = verify(mending, broken.path(), &[]);
    assert_eq!(ending.status, Status::Success, "{}", ending.stderr);
    assert!(ending.stdout.contains("1 now loads"), "{}", ending.stdout);
    assert!(!ending.stdout.contains("passed"));
}
