//! Bad files and bad usage exit 2, say why, and change nothing.

use std::fs::{self, File};

use crate::objects::{firewall, patched};
use crate::sandbox::{OLD, Sandbox, assert_fields, assert_mentions};

/// Gives `file` to every command that reads one, with and without `--json`.
#[track_caller]
fn assert_refused(sandbox: &Sandbox, file: &str, kind: &str, cause: &str) {
    let files = sandbox.files();
    for command in [
        format!("optimize {file} -o old.o"),
        format!("optimize {file} -o new.o --verify"),
        format!("disasm {file}"),
        format!("diff {file} in.o"),
        format!("diff in.o {file}"),
    ] {
        let phrases = [&format!("error: {file}: "), cause];
        assert_eq!(sandbox.run(&command).refuses(&phrases).stdout(), "");

        let json = sandbox
            .run(&format!("{command} --json"))
            .refuses(&phrases)
            .json();
        assert_fields(&json, "version error");
        assert_fields(&json["error"], "kind file message");
        assert_eq!(json["error"]["kind"], kind);
        assert_eq!(json["error"]["file"], file);
        assert_mentions(json["error"]["message"].as_str().unwrap(), &[cause]);
    }
    assert_eq!(sandbox.read("old.o"), OLD);
    assert_eq!(sandbox.files(), files);
}

#[test]
fn a_file_that_is_no_object_is_named_with_the_cause() {
    const E_MACHINE: usize = 18;
    const EM_X86_64: u8 = 62;
    let whole = firewall();
    let mut native = whole.clone();
    native[E_MACHINE] = EM_X86_64;
    let corrupt = patched(whole.clone(), b"\x9f\xeb\x01\x00", b"\x00\x00\x01\x00");

    let sandbox = Sandbox::new();
    for (file, bytes, cause) in [
        ("empty.o", &[][..], "empty"),
        ("source.c", b"int main() {}\n", "not an ELF file"),
        ("header.o", &whole[..20], "cut off"),
        ("half.o", &whole[..whole.len() / 2], "cut off"),
        ("almost.o", &whole[..whole.len() - 1], "cut off"),
        ("native.o", &native, "not an eBPF object"),
        ("btf.o", &corrupt, "corrupt"),
    ] {
        sandbox.write(file, bytes);
        assert_refused(&sandbox, file, "invalid_object", cause);
    }
}

#[test]
fn a_file_that_cannot_be_read_is_named_with_the_cause() {
    let sandbox = Sandbox::new();
    fs::create_dir(sandbox.path("directory")).unwrap();
    assert_refused(&sandbox, "missing.o", "io", "cannot read: No such file");
    assert_refused(&sandbox, "directory", "io", "cannot read: Is a directory");
}

#[test]
fn huge_and_endless_files_are_refused_without_reading_them() {
    let sandbox = Sandbox::new();
    sandbox.write("huge.o", &firewall());
    let huge = File::options().write(true).open(sandbox.path("huge.o"));
    huge.unwrap().set_len(1 << 36).unwrap();
    assert_refused(&sandbox, "huge.o", "invalid_object", "limit of 1024 MiB");
    assert_refused(&sandbox, "/dev/zero", "invalid_object", "not an ELF file");
}

#[test]
fn a_bad_file_that_is_its_own_output_stays() {
    let sandbox = Sandbox::new();
    sandbox.run("optimize old.o -o old.o").refuses(&["old.o"]);
    assert_eq!(sandbox.read("old.o"), OLD);
}

#[test]
fn a_bad_flag_says_what_would_do() {
    let sandbox = Sandbox::new();
    for (flags, advice) in [
        ("--goal fast", "speed, size"),
        ("--kernel 612", "such as 6.12"),
        ("--kernel 4.14", "4.19"),
        ("--arch vax", "x86-64, arm64"),
        ("--passes dead-cod", "dead-code"),
        ("--skip dead-code,other", "fuse-atomics"),
        ("--program firewall", "--verify"),
        ("--type xdp", "--verify"),
        ("--rodata minimum_ttl=1", "--verify"),
        ("--btf in.o", "--verify"),
        ("--verify --rodata minimum_ttl", "NAME=VALUE"),
        ("--verify --loader cilium", "builtin"),
        ("--fast", "--fast"),
    ] {
        let command = format!("optimize in.o -o old.o {flags}");
        assert_eq!(sandbox.run(&command).refuses(&[advice]).stdout(), "");
        let json = sandbox.run(&format!("{command} --json")).exits(2).json();
        assert_eq!(json["error"]["kind"], "usage");
        assert_mentions(json["error"]["message"].as_str().unwrap(), &[advice]);
    }
    assert_eq!(sandbox.read("old.o"), OLD);
}

#[test]
fn what_is_missing_from_the_command_line_is_named() {
    let sandbox = Sandbox::new();
    sandbox.run("optimize in.o").refuses(&["--output"]);
    sandbox.run("diff in.o").refuses(&["B.o"]);
    let json = sandbox.run("--json").refuses(&["subcommand"]).json();
    assert_eq!(json["error"]["kind"], "usage");
}

#[test]
fn help_and_version_are_no_errors() {
    let sandbox = Sandbox::new();
    let commands = ["optimize", "passes", "disasm", "diff", "Exit status"];
    sandbox.run("--help").succeeds().prints(&commands);
    let version = env!("CARGO_PKG_VERSION");
    sandbox.run("--version").succeeds().prints(&[version]);
}
