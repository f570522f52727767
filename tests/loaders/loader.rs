//! What the tests ask of a loader.

use std::collections::BTreeMap;
use std::process::Command;

use serde::Deserialize;

/// Each program's error, or `None` if it loaded. A failure of the whole object has an empty name.
pub type Errors = BTreeMap<String, Option<String>>;

/// What a program made of a packet.
#[derive(Debug, Deserialize, PartialEq, Eq)]
pub struct Output {
    pub verdict: u32,
    #[serde(with = "hex")]
    pub packet: Vec<u8>,
}

pub trait Loader {
    /// Tries to load every program of each object, each on its own.
    fn load(&self, objects: &[Vec<u8>]) -> Vec<Errors>;
}

pub trait Runner {
    fn name(&self) -> &'static str;

    /// Loads an XDP program once, and test-runs it on each packet in turn.
    fn run(&self, object: &[u8], program: &str, packets: &[Vec<u8>]) -> Vec<Output>;
}

/// What a command prints. It must succeed.
pub fn stdout_of(command: &mut Command) -> Vec<u8> {
    let output = command.output().unwrap();
    let errors = String::from_utf8_lossy(&output.stderr);
    let program = command.get_program().display();
    assert!(output.status.success(), "{program} failed:\n{errors}");
    output.stdout
}
