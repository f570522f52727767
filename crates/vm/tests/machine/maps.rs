//! Maps, from outside and from within.

use bpfhone_vm::{MapError, Record};

use crate::load;

#[test]
fn huge_maps_take_memory_only_as_they_fill() {
    let source =
        "MAP(array, ARRAY, 4, 1 << 20, 0x7fffffff); MAP(hash, HASH, 4, 1 << 20, 0x7fffffff);
        XDP(last) {
            __u32 key = 0x7ffffffe;
            __u8 *value = bpf_map_lookup_elem(&array, &key);
            value[0xfffff] = 9;
            bpf_map_update_elem(&hash, &key, value, BPF_ANY);
            return ((__u8 *)bpf_map_lookup_elem(&hash, &key))[0xfffff];
        }";
    let Some(mut loaded) = load(source) else {
        return;
    };
    assert_eq!(loaded.verdict("last"), 9);
    assert!(loaded.machine.maps().all(|map| map.entries().len() == 1));
}

#[test]
fn an_entry_that_does_not_fit_is_refused() {
    let source =
        "MAP(array, ARRAY, 4, 1, 2); MAP(hash, HASH, 1, 1, 1); MAP(trie, LPM_TRIE, 5, 1, 9);";
    let Some(mut loaded) = load(source) else {
        return;
    };
    let mut set =
        |map, key: &[u8], value: &[u8]| loaded.machine.map_mut(map).unwrap().set(key, value);
    assert_eq!(set("array", &[0], &[1]), Err(MapError::KeySize(4)));
    assert_eq!(set("array", &[0; 4], &[]), Err(MapError::ValueSize(1)));
    assert_eq!(set("array", &[2, 0, 0, 0], &[1]), Err(MapError::Index(2)));
    assert_eq!(
        set("trie", &[9, 0, 0, 0, 0], &[1]),
        Err(MapError::PrefixLength(8))
    );
    assert_eq!(set("hash", &[1], &[1]), Ok(()));
    assert_eq!(set("hash", &[1], &[2]), Ok(()));
    assert_eq!(set("hash", &[2], &[1]), Err(MapError::Full(1)));
}

#[test]
fn a_trie_finds_the_longest_prefix() {
    let Some(mut loaded) = load("MAP(trie, LPM_TRIE, 6, 1, 9);") else {
        return;
    };
    let trie = loaded.machine.map_mut("trie").unwrap();
    let key = |length, bits: u16| [&[length, 0, 0, 0], &bits.to_be_bytes()[..]].concat();
    for (length, bits) in [(0, 0xffff), (3, 0xbfff), (9, 0xa080), (16, 0xa081)] {
        trie.set(&key(length, bits), &[length]).unwrap();
    }
    let found = [(16, 0xa081), (15, 0xa081), (16, 0xa000), (16, 0xc000)]
        .map(|(length, bits)| trie.get(&key(length, bits)).unwrap()[0]);
    assert_eq!(found, [16, 9, 3, 0]);
    assert_eq!(trie.remove(&key(3, 0xa000)), Ok(true));
    assert_eq!(trie.get(&key(16, 0xa000)).unwrap(), [0]);
}

#[test]
fn an_lru_map_drops_what_was_used_longest_ago() {
    let source = "MAP(lru, LRU_HASH, 4, 1, 2);
        XDP(touch) { int key = 1; return !!bpf_map_lookup_elem(&lru, &key); }";
    let Some(mut loaded) = load(source) else {
        return;
    };
    for key in 1..100 {
        loaded.set("lru", key, &[7]);
        assert_eq!(loaded.verdict("touch"), 1);
    }
    let entries = loaded.machine.map("lru").unwrap().entries();
    assert_eq!(entries, [1, 99].map(|key| (vec![key, 0, 0, 0], vec![7])));
}

#[test]
fn a_pointer_outlives_its_entry() {
    let source = "MAP(hash, HASH, 4, 4, 1);
        XDP(stale) {
            int key = 0, new = 2, *old = bpf_map_lookup_elem(&hash, &key);
            bpf_map_update_elem(&hash, &key, &new, BPF_ANY);
            bpf_map_delete_elem(&hash, &key);
            return *old;
        }";
    let Some(mut loaded) = load(source) else {
        return;
    };
    loaded.set("hash", 0, &[1, 0, 0, 0]);
    assert_eq!(loaded.verdict("stale"), 1);
}

#[test]
fn a_bloom_filter_knows_its_values() {
    let source = "MAP(bloom, BLOOM_FILTER, 0, 1, 9);
        XDP(seen) { int known = !bpf_map_peek_elem(&bloom, DATA); bpf_map_push_elem(&bloom, DATA, 0); return known; }";
    let Some(mut loaded) = load(source) else {
        return;
    };
    assert_eq!([(); 2].map(|()| loaded.verdict("seen")), [0, 1]);
}

#[test]
fn records_come_out_and_a_full_ring_is_emptied_between_runs() {
    let source = r#"MAP(ring, RINGBUF, 0, 0, 4096); MAP(perf, PERF_EVENT_ARRAY, 4, 4, 0);
        XDP(emit) {
            struct bpf_dynptr dynptr;
            bpf_ringbuf_output(&ring, DATA, 3, 0);
            bpf_ringbuf_discard(bpf_ringbuf_reserve(&ring, 4000, 0), 0);
            bpf_ringbuf_reserve_dynptr(&ring, 2, 0, &dynptr);
            *(__u8 *)bpf_dynptr_data(&dynptr, 1, 1) = '!';
            bpf_ringbuf_submit_dynptr(&dynptr, 0);
            bpf_perf_event_output(ctx, &perf, 2ULL << 32 | BPF_F_CURRENT_CPU, DATA + 14, 6);
            return !bpf_ringbuf_reserve(&ring, 48, 0);
        }"#;
    let Some(mut loaded) = load(source) else {
        return;
    };
    let expected = [("ring", "dst"), ("ring", "\0!"), ("perf", "packetds")];
    let expected = expected.map(|(map, data)| Record {
        map: map.into(),
        data: data.into(),
    });
    for _ in 0..2 {
        let outcome = loaded.run("emit").unwrap();
        assert_eq!((outcome.verdict, outcome.records), (1, &expected[..]));
    }
}
