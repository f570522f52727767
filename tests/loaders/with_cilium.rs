//! cilium/ebpf, as a loader: the Go program in `cilium/` does the work.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Once;

use bpfhone_testkit::{tool, workspace_root};
use serde::de::DeserializeOwned;

use crate::loader::{Errors, Loader, Output, Runner, stdout_of};

pub struct Cilium {
    go: PathBuf,
}

impl Cilium {
    pub fn find() -> Option<Self> {
        static CACHE_FILLED: Once = Once::new();
        let cilium = Self { go: tool("go")? };
        // Otherwise each test that starts at once would compile the library for itself.
        CACHE_FILLED.call_once(|| {
            stdout_of(cilium.go().args(["build", "-o", "/dev/null"]));
        });
        Some(cilium)
    }

    /// Each program's size in bytes, with the functions that it calls.
    pub fn parse(&self, object: &[u8]) -> BTreeMap<String, usize> {
        self.ask("parse", &[object], &[])
    }

    /// The little-endian and the big-endian object that bpf2go makes of a C file.
    pub fn bpf2go(&self, source: &Path) -> Option<[Vec<u8>; 2]> {
        let (clang, strip) = (tool("clang-19")?, tool("llvm-strip-19")?);
        let directory = tempfile::tempdir().unwrap();
        let mut command = self.go();
        command.args(["tool", "bpf2go", "-go-package", "example"]);
        command.arg("-cc").arg(clang).arg("-strip").arg(strip);
        command.arg("-output-dir").arg(directory.path());
        stdout_of(command.arg("example").arg(source));
        let read = |target| fs::read(directory.path().join(format!("example_{target}.o")));
        Some(["bpfel", "bpfeb"].map(|target| read(target).unwrap()))
    }

    fn ask<T: DeserializeOwned>(&self, verb: &str, objects: &[&[u8]], rest: &[String]) -> T {
        let directory = tempfile::tempdir().unwrap();
        let mut command = self.go();
        command.args(["run", ".", verb]);
        for (index, object) in objects.iter().enumerate() {
            let path = directory.path().join(format!("{index}.o"));
            fs::write(&path, object).unwrap();
            command.arg(path);
        }
        serde_json::from_slice(&stdout_of(command.args(rest))).unwrap()
    }

    fn go(&self) -> Command {
        let mut command = Command::new(&self.go);
        command.current_dir(workspace_root().join("tests/loaders/cilium"));
        command.env("CGO_ENABLED", "0");
        // git will not answer root about another user's checkout.
        command.env("GOFLAGS", "-buildvcs=false");
        command
    }
}

impl Loader for Cilium {
    fn load(&self, objects: &[Vec<u8>]) -> Vec<Errors> {
        let objects: Vec<_> = objects.iter().map(Vec::as_slice).collect();
        self.ask("load", &objects, &[])
    }
}

impl Runner for Cilium {
    fn name(&self) -> &'static str {
        "cilium/ebpf"
    }

    fn run(&self, object: &[u8], program: &str, packets: &[Vec<u8>]) -> Vec<Output> {
        let mut arguments = vec![program.to_owned()];
        arguments.extend(packets.iter().map(hex::encode));
        self.ask("run", &[object], &arguments)
    }
}
