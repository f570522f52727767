//! The system's libbpf, used as most C applications do: through a skeleton from bpftool.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use bpfhone_testkit::{tool, workspace_root};

use crate::loader::{Output, Runner, stdout_of};

#[derive(Clone)]
pub struct Skeleton {
    bpftool: PathBuf,
    compiler: PathBuf,
    links_first: bool,
}

impl Skeleton {
    pub fn find() -> Option<Self> {
        Some(Self {
            bpftool: tool("bpftool")?,
            compiler: tool("cc")?,
            links_first: false,
        })
    }

    /// The same, with each object put through `bpftool gen object` first.
    pub fn after_linking(&self) -> Self {
        Self {
            links_first: true,
            ..self.clone()
        }
    }
}

impl Runner for Skeleton {
    fn name(&self) -> &'static str {
        if self.links_first {
            "libbpf after linking"
        } else {
            "libbpf"
        }
    }

    fn run(&self, object: &[u8], program: &str, packets: &[Vec<u8>]) -> Vec<Output> {
        let scratch = tempfile::tempdir().unwrap();
        let path = |name| scratch.path().join(name);
        let bpftool = |arguments: &str| {
            let mut command = Command::new(&self.bpftool);
            stdout_of(command.current_dir(&scratch).args(arguments.split(' ')))
        };
        if self.links_first {
            fs::write(path("unlinked.o"), object).unwrap();
            bpftool("gen object subject.o unlinked.o");
        } else {
            fs::write(path("subject.o"), object).unwrap();
        }
        fs::write(path("subject.skel.h"), bpftool("gen skeleton subject.o")).unwrap();

        let mut compile = Command::new(&self.compiler);
        compile.arg(workspace_root().join("tests/loaders/skeleton.c"));
        compile.arg(format!("-DPROGRAM={program}"));
        compile.args(["-I.", "-Wall", "-o", "run", "-lbpf"]);
        stdout_of(compile.current_dir(&scratch));

        let printed = stdout_of(Command::new(path("run")).args(packets.iter().map(hex::encode)));
        let outputs = serde_json::Deserializer::from_slice(&printed).into_iter();
        outputs.map(Result::unwrap).collect()
    }
}
