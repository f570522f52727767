//! Captures and snapshots.

mod bpftool;
mod captures;
mod snapshots;

use std::sync::LazyLock;

use bpfhone_program::Object;
use bpfhone_workload::{Entries, Origin, Snapshot, Value};

fn compile(target: &str) -> Option<Vec<u8>> {
    let clang = bpfhone_testkit::clang(19)?;
    Some(clang.compile(include_str!("shapes.c"), &[target, "-g"]))
}

/// `shapes.c` as a loader leaves it, for little-endian and for big-endian machines.
fn shapes() -> Option<&'static [Snapshot; 2]> {
    static SHAPES: LazyLock<Option<[Snapshot; 2]>> = LazyLock::new(|| {
        let snapshot = |target| Snapshot::new(&Object::parse(&compile(target)?).unwrap()).ok();
        Some([snapshot("--target=bpfel")?, snapshot("--target=bpfeb")?])
    });
    SHAPES.as_ref()
}

fn read(start: &Snapshot, text: &str) -> Snapshot {
    let mut snapshot = start.clone();
    let result = snapshot.read(text.as_bytes(), Origin::Unknown);
    result.unwrap_or_else(|error| panic!("{error}\n{text}"));
    snapshot
}

fn entries<'a>(snapshot: &'a Snapshot, name: &str) -> &'a Entries {
    let mut tables = snapshot.tables().iter();
    &tables.find(|table| table.name == name).unwrap().entries
}

/// The first key and value of a map, in hexadecimal.
fn first(snapshot: &Snapshot, name: &str) -> (String, String) {
    match entries(snapshot, name).first_key_value() {
        Some((key, Value::Bytes(value))) => (hex::encode(key), hex::encode(value)),
        other => panic!("{name}: {other:?}"),
    }
}
