//! `bpfhone run`, end to end.

#![cfg(target_os = "linux")]

mod bad_input;
mod executors;
mod firewall;
#[path = "../cli/objects.rs"]
#[expect(dead_code, reason = "the other commands' tests use the rest")]
mod objects;
#[path = "../cli/sandbox.rs"]
#[expect(dead_code, reason = "the other commands' tests use the rest")]
mod sandbox;

use std::fs;
use std::time::Duration;

use bpfhone_workload::{CaptureReader, CaptureWriter};
use serde_json::Value;

use sandbox::Sandbox;

/// A sandbox whose `in.o` is the firewall, with its `traffic.pcap` and `maps.json`.
fn firewall() -> Sandbox {
    let (sandbox, object) = (Sandbox::new(), bpfhone_testkit::firewall_object());
    sandbox.write("in.o", &fs::read(&object).unwrap());
    for name in ["traffic.pcap", "maps.json"] {
        sandbox.write(name, &fs::read(object.with_file_name(name)).unwrap());
    }
    sandbox
}

/// Frames a second apart.
fn capture(frames: &[Vec<u8>]) -> Vec<u8> {
    let mut writer = CaptureWriter::new(Vec::new()).unwrap();
    for (second, frame) in (1..).zip(frames) {
        writer.write(Duration::from_secs(second), frame).unwrap();
    }
    writer.into_inner()
}

fn frames(sandbox: &Sandbox, name: &str) -> Vec<Vec<u8>> {
    let bytes = sandbox.read(name);
    let mut reader = CaptureReader::new(&bytes[..]).unwrap();
    std::iter::from_fn(|| Some(reader.next_packet().unwrap()?.data.to_vec())).collect()
}

fn json_file(sandbox: &Sandbox, name: &str) -> Value {
    serde_json::from_slice(&sandbox.read(name)).unwrap()
}
