//! What the tests ask of a loader.

use std::collections::BTreeMap;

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

pub trait Loader: Sync {
    /// Tries to load every program of each object.
    fn load(&self, objects: &[Vec<u8>]) -> Vec<Errors>;

    /// Loads an XDP program once, and test-runs it on each packet in turn.
    fn run(&self, object: &[u8], program: &str, packets: &[Vec<u8>]) -> Vec<Output>;
}
