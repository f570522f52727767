//! What stops a run, and how that is told.

use bpfhone_vm::{Cause, Fault, Machine};

use crate::{compile, load};

#[test]
fn a_bad_access_names_its_function_instruction_and_line() {
    let source = "static __noinline int peek(__u8 *data) {\n  return data[20];\n}
        XDP(entry) { return peek(DATA) + 1; }";
    let Some(mut loaded) = load(source) else {
        return;
    };
    assert_eq!(
        loaded.run("entry").unwrap_err().to_string(),
        "instruction 0 of \"peek\" (./snippet.c:11: \"return data[20];\"): \
         a 1-byte read at offset 20 of the packet, which has 20 bytes"
    );
}

#[test]
fn each_kind_of_memory_has_its_bounds() {
    let source = r#"
        MAP(table, ARRAY, 4, 8, 2);
        MAP(ring, RINGBUF, 0, 0, 4096);
        const volatile int setting = 1;
        static __noinline void leak(volatile long *out) { volatile int local = 0; *out = (long)&local; }
        static __u8 *value(__u32 key) { return bpf_map_lookup_elem(&table, &key); }
        XDP(before_packet) { return DATA[-1]; }
        XDP(after_value) { value(1); return value(0)[8]; }
        XDP(before_value) { value(0); return value(1)[-1]; }
        XDP(null) { return value(2)[3]; }
        XDP(read_only) { *(volatile int *)&setting = 2; return 0; }
        XDP(context) { ctx->rx_queue_index = 1; return 0; }
        XDP(stack) { asm volatile("r1 = 0; *(u8 *)(r10 - 513) = r1" ::: "r1"); return 0; }
        XDP(returned) { volatile long at; leak(&at); return *(int *)at; }
        XDP(short_key) { return !bpf_map_lookup_elem(&table, DATA + 17); }
        XDP(no_map) { return !bpf_map_lookup_elem(ctx, DATA); }
        XDP(submitted) { int *it = bpf_ringbuf_reserve(&ring, 4, 0); bpf_ringbuf_submit(it, 0); return *it; }
        SEC("socket") int filter(struct __sk_buff *ctx) { return DATA[0]; }
    "#;
    let Some(mut loaded) = load(source) else {
        return;
    };
    for (program, expected) in [
        ("before_packet", "at offset -1 of the packet"),
        ("after_value", "8 of a value of the map \"table\""),
        ("before_value", "-1 of a value of the map \"table\""),
        ("null", "at offset 3 of a null pointer"),
        ("read_only", "read-only map \".rodata\""),
        ("context", "4-byte write at offset 16 of the context"),
        ("stack", "at r10-513, beyond"),
        ("returned", "a function that has returned"),
        ("short_key", "4-byte read at offset 17 of the packet"),
        ("no_map", "needs a map"),
        ("submitted", "no longer reserved"),
        ("filter", "offset 76 of the context"),
    ] {
        let message = loaded.run(program).unwrap_err().to_string();
        assert!(message.contains(expected), "{program}: {message}");
    }
}

#[test]
fn what_only_a_kernel_has_is_named() {
    let source = r#"
        extern int LINUX_KERNEL_VERSION __kconfig;
        extern int bpf_unheard_of(void) __ksym;
        extern int bpf_optional(void) __ksym __weak;
        XDP(helper) { return bpf_get_current_pid_tgid(); }
        XDP(foreign) { return bpf_skb_vlan_pop((void *)ctx); }
        XDP(kfunc) { return bpf_unheard_of(); }
        XDP(kconfig) { return LINUX_KERNEL_VERSION; }
        XDP(weak) { return bpf_optional ? bpf_optional() : 7; }
        SEC("kprobe/x") int probe(void *ctx) { return 0; }
    "#;
    let Some(mut loaded) = load(source) else {
        return;
    };
    for (program, expected) in [
        ("helper", "bpf_get_current_pid_tgid (14)"),
        ("foreign", "bpf_skb_vlan_pop (19) for this type"),
        ("kfunc", "\"bpf_unheard_of\""),
        ("kconfig", "\"LINUX_KERNEL_VERSION\""),
        ("probe", "type Kprobe"),
    ] {
        let error = loaded.run(program).unwrap_err();
        assert!(matches!(error.cause, Cause::Lacks(_)), "{error}");
        assert!(error.to_string().contains(expected), "{error}");
        assert_eq!(error.place.function, program);
    }
    assert_eq!(loaded.verdict("weak"), 7);
}

#[test]
fn the_budget_covers_callbacks_and_starts_anew_for_each_run() {
    let source = "static long turn(__u32 index, void *none) { return 0; }
        XDP(endless) { for (;;) bpf_loop(1000, turn, 0, 0); }
        XDP(quick) { return 2; }";
    let Some(mut loaded) = load(source) else {
        return;
    };
    loaded.machine.set_budget(5000);
    let error = loaded.run("endless").unwrap_err();
    assert_eq!(error.cause, Cause::Fault(Fault::Budget(5000)));
    assert_eq!(error.place.function, "turn");
    assert_eq!(loaded.run("quick").unwrap().instructions, 2);
}

#[test]
fn a_map_that_no_kernel_would_create_is_refused() {
    let Some(object) = compile(19, "MAP(odd, ARRAY, 2, 8, 1);", &[]) else {
        return;
    };
    let message = Machine::new(&object).unwrap_err().to_string();
    assert_eq!(message, "the keys of map \"odd\" have 2 bytes, not 4");
}

#[test]
fn recursion_through_a_helper_stops() {
    let source = "static long again(__u32 index, void *none) { return bpf_loop(1, again, 0, 0); }
        XDP(entry) { return bpf_loop(1, again, 0, 0); }";
    let Some(mut loaded) = load(source) else {
        return;
    };
    assert_eq!(
        loaded.run("entry").unwrap_err().cause,
        Cause::Fault(Fault::TooDeep)
    );
}
