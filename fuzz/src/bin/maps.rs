//! The input is a file for `--maps`. What is read must survive being written.

#![no_main]

use std::sync::LazyLock;

use bpfhone_program::Object;
use bpfhone_testkit::test_object;
use bpfhone_workload::{Origin, Snapshot};

/// Maps of every shape, as a loader leaves them.
static FRESH: LazyLock<Snapshot> = LazyLock::new(|| {
    let bytes = test_object("crates/workload/tests/workload/shapes.c", "v2").expect("clang");
    Snapshot::new(&Object::parse(&bytes).unwrap()).unwrap()
});

libfuzzer_sys::fuzz_target!(|file: &[u8]| {
    // A dump does not name its map. The file's length chooses one, which a space can change.
    let tables = FRESH.tables();
    let origin = Origin::FileStem(&tables[file.len() % tables.len()].name);
    let mut first = FRESH.clone();
    if let Err(error) = first.read(file, origin) {
        assert!(!error.to_string().is_empty());
        return;
    }
    let (mut text, mut second) = (Vec::new(), FRESH.clone());
    first.write(&mut text).unwrap();
    let reread = second.read(&text, Origin::Unknown);
    reread.expect("what was written can be read");
    for (first, second) in first.tables().iter().zip(second.tables()) {
        assert_eq!(first.entries, second.entries, "{}", first.name);
    }
    assert_eq!(first.routes(), second.routes());
});
