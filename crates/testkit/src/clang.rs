//! Compiles test programs to eBPF objects.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use crate::tool;

/// Finds `clang-VERSION`, or reports it missing. `scripts/test` installs 14, 19 and 22.
pub fn clang(version: u32) -> Option<Clang> {
    tool(&format!("clang-{version}")).map(|program| Clang { program })
}

/// One version of clang, targeting eBPF.
///
/// Its methods return the object's bytes, and panic with clang's diagnostics on an error.
#[derive(Clone, Debug)]
pub struct Clang {
    program: PathBuf,
}

impl Clang {
    /// Compiles C text with `-O2 -g` and then `flags`, which therefore win.
    ///
    /// The kernel's UAPI headers and libbpf's (`<bpf/bpf_helpers.h>`) can be included.
    pub fn compile(&self, source: &str, flags: &[&str]) -> Vec<u8> {
        with_file("snippet.c", source, |path| self.compile_file(path, flags))
    }

    /// Like [`Clang::compile`], for a file. The object does not record the file's directory.
    pub fn compile_file(&self, source: &Path, flags: &[&str]) -> Vec<u8> {
        // The BPF target has no <asm/types.h> of its own.
        let host_headers = format!("/usr/include/{}-linux-gnu", env::consts::ARCH);
        let defaults = ["-O2", "-g", "-fdebug-compilation-dir=."];
        let includes = ["-idirafter", &host_headers];
        self.run(source, &[&defaults[..], &includes, flags].concat())
    }

    /// Assembles text in LLVM's eBPF syntax, such as `r0 = 0`.
    pub fn assemble(&self, source: &str, flags: &[&str]) -> Vec<u8> {
        with_file("snippet.s", source, |path| self.run(path, flags))
    }

    fn run(&self, source: &Path, flags: &[&str]) -> Vec<u8> {
        let source = std::path::absolute(source).expect("the source has a path");
        let output = Command::new(&self.program)
            .current_dir(source.parent().expect("the source is in a directory"))
            .arg("--target=bpf")
            .args(flags)
            .args(["-o", "-", "-c"])
            .arg(source.file_name().expect("the source is a file"))
            .output()
            .unwrap_or_else(|error| panic!("cannot run {}: {error}", self.program.display()));
        assert!(
            output.status.success(),
            "{} failed on {}:\n{}",
            self.program.display(),
            source.display(),
            String::from_utf8_lossy(&output.stderr)
        );
        output.stdout
    }
}

fn with_file<T>(name: &str, text: &str, action: impl FnOnce(&Path) -> T) -> T {
    let directory = tempfile::tempdir().expect("a temporary directory");
    let path = directory.path().join(name);
    fs::write(&path, text).expect("the temporary directory is writable");
    action(&path)
}
