//! The corpus: other projects' eBPF objects, which `cargo xtask corpus` builds.

use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::{env, fmt, fs};

use crate::{Compilation, report_missing, workspace_root};

/// Finds the corpus, or reports it missing.
pub fn corpus() -> Option<Corpus> {
    let corpus = Corpus::open();
    if corpus.is_none() {
        report_missing("the corpus (`cargo xtask corpus`)");
    }
    corpus
}

/// A group of objects with one origin and one set of compiler flags.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Suite {
    /// The objects that Debian's xdp-tools ships.
    XdpTools,
    /// The objects embedded in Debian's libbpf-tools.
    LibbpfTools,
    /// Chosen Linux samples and selftests at `-mcpu=v2`.
    KernelV2,
    /// The same sources at `-mcpu=v3`.
    KernelV3,
    /// Every Linux selftest program that compiles. Only built on request.
    Selftests,
}

impl Suite {
    /// The suites that every corpus has.
    pub const STANDARD: [Self; 4] = [
        Self::XdpTools,
        Self::LibbpfTools,
        Self::KernelV2,
        Self::KernelV3,
    ];

    /// The suite's name, which is also its directory.
    pub fn name(self) -> &'static str {
        match self {
            Self::XdpTools => "xdp-tools",
            Self::LibbpfTools => "libbpf-tools",
            Self::KernelV2 => "kernel-v2",
            Self::KernelV3 => "kernel-v3",
            Self::Selftests => "selftests",
        }
    }
}

impl fmt::Display for Suite {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(self.name())
    }
}

impl FromStr for Suite {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        let all = [&Self::STANDARD[..], &[Self::Selftests]].concat();
        let found = all.iter().copied().find(|suite| suite.name() == name);
        found.ok_or_else(|| {
            let names: Vec<_> = all.into_iter().map(Self::name).collect();
            format!("the suites are {}", names.join(", "))
        })
    }
}

/// A built corpus.
#[derive(Clone, Debug)]
pub struct Corpus {
    directory: PathBuf,
}

impl Corpus {
    /// Where the corpus is built: `$BPFHONE_CORPUS`, or else `.cache/corpus`. A relative path
    /// starts at the root of the source tree.
    pub fn location() -> PathBuf {
        let directory = env::var_os("BPFHONE_CORPUS").unwrap_or_else(|| ".cache/corpus".into());
        workspace_root().join(directory)
    }

    /// Where the sources and headers of the Linux suites are.
    pub fn sources() -> PathBuf {
        Self::location().join(".work")
    }

    /// The corpus, if all its standard suites are built. Tests call [`corpus`] instead.
    pub fn open() -> Option<Self> {
        let corpus = Self {
            directory: Self::location(),
        };
        let complete = Suite::STANDARD.iter().all(|&suite| corpus.has(suite));
        complete.then_some(corpus)
    }

    /// Whether a suite is built. Its directory only appears once it is complete.
    pub fn has(&self, suite: Suite) -> bool {
        self.directory.join(suite.name()).is_dir()
    }

    /// The objects of all standard suites.
    pub fn objects(&self) -> Vec<CorpusObject> {
        let suites = Suite::STANDARD.into_iter();
        suites.flat_map(|suite| self.suite(suite)).collect()
    }

    /// The objects of one suite, sorted by name.
    ///
    /// # Panics
    ///
    /// If the suite is not built.
    pub fn suite(&self, suite: Suite) -> Vec<CorpusObject> {
        let directory = self.directory.join(suite.name());
        let entries = fs::read_dir(&directory)
            .unwrap_or_else(|error| panic!("{}: {error}", directory.display()));
        let mut objects: Vec<_> = entries
            .map(|entry| entry.expect("the suite can be listed").path())
            .filter_map(|path| CorpusObject::at(suite, &path))
            .collect();
        objects.sort_by(|left, right| left.name.cmp(&right.name));
        objects
    }

    /// The compiler runs that gave a suite's objects: none, if Debian compiled them.
    pub fn compilations(&self, suite: Suite) -> Vec<Compilation> {
        let mut log = Compilation::read_log(&self.directory.join(suite.name())).unwrap_or_default();
        log.retain(|compilation| compilation.time.is_some());
        log
    }

    /// One object, by its file name without `.o`.
    ///
    /// # Panics
    ///
    /// If there is no such object.
    pub fn object(&self, suite: Suite, name: &str) -> CorpusObject {
        let mut objects = self.suite(suite).into_iter();
        objects
            .find(|object| object.name == name)
            .unwrap_or_else(|| panic!("the corpus has no {suite}/{name}"))
    }
}

/// One object file of the corpus. It displays as `suite/name`.
#[derive(Clone, Debug)]
pub struct CorpusObject {
    /// The suite that it belongs to.
    pub suite: Suite,
    /// The file name without `.o`.
    pub name: String,
    /// Where the file is.
    pub path: PathBuf,
}

impl CorpusObject {
    fn at(suite: Suite, path: &Path) -> Option<Self> {
        let name = path.file_name()?.to_str()?.strip_suffix(".o")?;
        Some(Self {
            suite,
            name: name.to_owned(),
            path: path.to_owned(),
        })
    }

    /// The file's bytes.
    pub fn read(&self) -> Vec<u8> {
        fs::read(&self.path).unwrap_or_else(|error| panic!("{}: {error}", self.path.display()))
    }

    /// Whether this is one of the packet-processing objects of a Linux suite, going by its name.
    pub fn is_networking(&self) -> bool {
        const MARKS: &str = "xdp l4lb cls_red flow tc_ tunnel sockex parse_ tcbpf seg6 test_tcp";
        !matches!(self.suite, Suite::XdpTools | Suite::LibbpfTools)
            && MARKS.split(' ').any(|mark| self.name.contains(mark))
    }
}

impl fmt::Display for CorpusObject {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}/{}", self.suite, self.name)
    }
}
