//! What objects may contain.

use std::fs;
use std::path::Path;

use bpfhone_kernel::{Loader, Object, ProgramKind, Settings};
use bpfhone_testkit::Suite;

use crate::{PACKET, assert_returns, compile, load_all, open};

#[track_caller]
fn assert_source_returns(source: &str, expected: u32) {
    if let Some(bytes) = compile(source) {
        assert_returns(&bytes, &Settings::default(), expected);
    }
}

#[test]
fn figures_describe_the_program() {
    let source = r#"SEC("xdp") int entry(void *c) { volatile long a[4]; a[0] = 2; return a[0]; }"#;
    let Some(bytes) = compile(source) else { return };
    for object in open(&bytes, &Settings::default()) {
        let figures = object.verify("entry").unwrap().unwrap();
        assert_eq!(figures.processed_instructions, 4);
        assert_eq!(figures.translated_bytes, 32);
        assert!(figures.stack_depth >= 8 && figures.verification_microseconds > 0);
    }
}

#[test]
fn calls_callbacks_and_global_data_are_linked() {
    let source = r#"
        int seven = 7, total;
        static int hundred = 100;
        static __noinline int twice(int x) { return 2 * x; }
        __noinline int global(int x) { return twice(x) + hundred++; }
        static int step(__u64 i, void *unused) { total += twice(i); return 0; }
        SEC("tc") int entry(void *c) { bpf_loop(3, step, 0, 0); return global(seven) + total; }"#;
    assert_source_returns(source, 120);
}

#[test]
fn program_arrays_and_inner_maps_get_their_initial_values() {
    let source = r#"
        struct inner { __uint(type, BPF_MAP_TYPE_ARRAY); __uint(max_entries, 1);
                       __type(key, int); __type(value, int); } inner SEC(".maps");
        struct { __uint(type, BPF_MAP_TYPE_ARRAY_OF_MAPS); __uint(max_entries, 3); __type(key, int);
                 __array(values, struct inner); } outer SEC(".maps") = { .values = { [2] = &inner } };
        SEC("tc") int next(void *c) { int k = 2; return bpf_map_lookup_elem(&outer, &k) ? 9 : 1; }
        struct { __uint(type, BPF_MAP_TYPE_PROG_ARRAY); __uint(max_entries, 2); __uint(key_size, 4);
                 __array(values, int(void *)); } jumps SEC(".maps") = { .values = { [1] = next } };
        SEC("tc") int entry(void *c) { bpf_tail_call(c, &jumps, 1); return 0; }"#;
    let Some(bytes) = compile(source) else { return };
    assert_returns(&bytes, &Settings::default(), 9);
    for object in open(&bytes, &Settings::default()) {
        object
            .verify("entry")
            .unwrap()
            .expect("it loads without `next`");
    }
}

#[test]
fn maps_get_their_types_and_a_size_but_no_pin() {
    let source = r#"
        struct value { struct bpf_spin_lock lock; int count; };
        struct { __uint(type, BPF_MAP_TYPE_ARRAY); __uint(pinning, LIBBPF_PIN_BY_NAME);
                 __type(key, int); __type(value, struct value); } bpfhone_locked SEC(".maps");
        struct { __uint(type, BPF_MAP_TYPE_RINGBUF); } ring SEC(".maps");
        SEC("tc") int entry(void *c) {
            int key = 1;
            struct value *v = bpf_map_lookup_elem(&bpfhone_locked, &key);
            if (!v) return 0;
            bpf_spin_lock(&v->lock); v->count += 5; bpf_spin_unlock(&v->lock);
            return 1 + bpf_ringbuf_output(&ring, &key, 4, 0);
        }"#;
    let Some(bytes) = compile(source) else { return };
    for object in open(&bytes, &Settings::default()) {
        let instance = load_all(&object);
        assert_eq!(
            instance.programs[0].test_run(&PACKET, &[]).unwrap().result,
            1
        );
        let map = instance.map("bpfhone_locked").unwrap();
        let value = map.get(&1_u32.to_ne_bytes()).unwrap().unwrap();
        assert_eq!(value[4..], 5_u32.to_ne_bytes());
        assert!(map.get(&[0]).is_err(), "a short key is refused");
        assert!(!Path::new("/sys/fs/bpf/bpfhone_locked").exists());
    }
}

#[test]
fn externs_are_resolved_and_weak_ones_may_be_missing() {
    let source = r#"
        extern int LINUX_KERNEL_VERSION __kconfig;
        extern bool CONFIG_NO_SUCH_OPTION __kconfig __weak;
        extern void no_such_function(void) __ksym __weak;
        extern const int no_such_variable __ksym __weak;
        SEC("tc") int entry(void *c) {
            if (no_such_function) no_such_function();
            if (CONFIG_NO_SUCH_OPTION || &no_such_variable) return 0;
            return LINUX_KERNEL_VERSION > KERNEL_VERSION(4, 0, 0);
        }"#;
    assert_source_returns(source, 1);
}

#[test]
fn co_re_is_resolved_against_the_kernel() {
    // Our `iphdr` has `saddr` at offset 0, and the kernel's has it at 12. aya-obj cannot evaluate
    // the second program's relocation, so the kernel does.
    let source = r#"
        #include <bpf/bpf_core_read.h>
        struct iphdr { __u32 saddr; } __attribute__((preserve_access_index));
        struct list_head { struct list_head *next; } __attribute__((preserve_access_index));
        SEC("tc") int entry(void *c) { return bpf_core_field_offset(struct iphdr, saddr); }
        SEC("tc") int matches(void *c) { return bpf_core_type_matches(struct list_head); }"#;
    let Some(bytes) = compile(source) else { return };
    assert_returns(&bytes, &Settings::default(), 12);
    for object in open(&bytes, &Settings::default()) {
        let instance = load_all(&object);
        assert_eq!(
            instance.programs[1].test_run(&PACKET, &[]).unwrap().result,
            1
        );
    }
}

#[test]
fn types_come_from_section_names_or_the_argument() {
    let source = r#"
        SEC("xdp_old_style") int old(void *c) { return 0; }
        SEC("anything") int by_argument(struct __sk_buff *c) { return c->tc_classid; }
        SEC("tp_btf/sched_switch") int traced(__u64 *c) { return 0; }"#;
    let Some(bytes) = compile(source) else { return };
    for object in open(&bytes, &Settings::default()) {
        let types = object.programs().iter().flat_map(|p| &p.program_type);
        let kinds: Vec<_> = types.map(|program_type| program_type.kind()).collect();
        use ProgramKind::*;
        assert_eq!(
            kinds,
            [
                BPF_PROG_TYPE_XDP,
                BPF_PROG_TYPE_SCHED_CLS,
                BPF_PROG_TYPE_TRACING
            ]
        );
        load_all(&object);
    }
}

#[test]
fn an_object_of_early_llvm_loads_with_the_builtin_loader() {
    // No BTF, a legacy map, and symbols without a type or a size.
    let source = "
        .section socket1,\"ax\"\n .globl entry\nentry:
        r1 = 0\n *(u32 *)(r10 - 4) = r1\n r2 = r10\n r2 += -4\n r1 = second ll\n call 1
        if r0 == 0 goto LBB0_1\n r0 = *(u64 *)(r0 + 8)\n r0 += 3\nLBB0_1:\n exit
        .section maps,\"aw\"\n .globl first\nfirst:\n .long 2, 4, 8, 1
        .globl second\nsecond:\n .long 2, 4, 16, 1\n";
    let Some(clang) = bpfhone_testkit::clang(19) else {
        return;
    };
    if !bpfhone_testkit::can_load_programs() {
        return;
    }
    let object = Object::open(&clang.assemble(source, &[]), &Settings::default()).unwrap();
    assert_eq!(object.loader(), Loader::Builtin);
    let run = load_all(&object).programs[0].test_run(&PACKET, &[]);
    assert_eq!(run.unwrap().result, 3);
}

#[test]
fn the_examples_load() {
    if !bpfhone_testkit::can_load_programs() {
        return;
    }
    for path in [
        bpfhone_testkit::firewall_object(),
        bpfhone_testkit::limiter_object(),
    ] {
        let object = Object::open(&fs::read(path).unwrap(), &Settings::default()).unwrap();
        assert!(!load_all(&object).programs.is_empty());
    }
}

#[test]
fn every_xdp_program_of_xdp_tools_loads() {
    let Some(corpus) = bpfhone_testkit::corpus() else {
        return;
    };
    if !bpfhone_testkit::can_load_programs() {
        return;
    }
    let mut loaded = 0;
    for file in corpus.suite(Suite::XdpTools) {
        for object in open(&file.read(), &Settings::default()) {
            for program in object
                .programs()
                .iter()
                .filter(|p| p.section.starts_with("xdp"))
            {
                let verdict = object.verify(&program.name).unwrap();
                verdict.unwrap_or_else(|why| panic!("{file}: {why}"));
                loaded += 1;
            }
        }
    }
    assert!(loaded >= 14 * crate::LOADERS.len());
}
