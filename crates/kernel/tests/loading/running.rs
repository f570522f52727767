//! What tests of behaviour need: whole maps, strict alignment and isolation.

use std::{fs, thread};

use bpfhone_kernel::{Map, MapDefinition, MapKind, ProgramType, Settings, isolate_thread};
use bpfhone_testkit::can_load_programs;

use crate::{compile, open};

#[test]
fn entries_are_what_was_set_and_not_removed() {
    if !can_load_programs() {
        return;
    }
    // More than one batch holds. A device map has no batches.
    for (kind, value_size, max_entries) in [
        (MapKind::BPF_MAP_TYPE_HASH, 512, 2000),
        (MapKind::BPF_MAP_TYPE_PERCPU_HASH, 504, 1000),
        (MapKind::BPF_MAP_TYPE_ARRAY, 512, 2000),
        (MapKind::BPF_MAP_TYPE_DEVMAP, 4, 3),
    ] {
        let definition = MapDefinition {
            map_type: kind as u32,
            key_size: 4,
            value_size,
            max_entries,
            ..MapDefinition::default()
        };
        let map = Map::create("test", &definition).unwrap();
        let mut expected = Vec::new();
        for index in 0..max_entries {
            // The loopback device is number 1 in every namespace.
            let word = if value_size == 4 { 1 } else { index };
            let value = word.to_ne_bytes().repeat(map.value_length().unwrap() / 4);
            map.set(&index.to_ne_bytes(), &value).unwrap();
            expected.push((index.to_ne_bytes().to_vec(), value));
        }
        if kind != MapKind::BPF_MAP_TYPE_ARRAY {
            assert!(map.remove(&expected.remove(1).0).unwrap());
        }
        assert!(map.remove(&[0; 3]).is_err());
        expected.sort();
        assert!(map.entries().unwrap() == expected, "{kind:?}");
    }
}

#[test]
fn strict_alignment_refuses_a_misaligned_access() {
    let source = r#"long words[2];
        SEC("xdp") int entry(void *c) { return *(volatile int *)((char *)words + 1); }"#;
    let Some(bytes) = compile(source) else { return };
    let xdp: ProgramType = "xdp".parse().unwrap();
    let settings = Settings {
        program_type: Some(xdp.with_strict_alignment()),
        ..Settings::default()
    };
    for object in open(&bytes, &settings) {
        let rejection = object.verify("entry").unwrap().unwrap_err();
        assert!(rejection.reason.contains("misaligned"), "{rejection}");
    }
}

#[test]
fn an_isolated_thread_has_one_cpu_and_a_network_of_its_own() {
    if !can_load_programs() {
        return;
    }
    let network = || fs::read_link("/proc/thread-self/ns/net").unwrap();
    let outside = network();
    let inside = thread::spawn(move || {
        isolate_thread(7).unwrap();
        assert_eq!(thread::available_parallelism().unwrap().get(), 1);
        network()
    });
    assert_ne!(inside.join().unwrap(), outside);
    assert_eq!(network(), outside);
}
