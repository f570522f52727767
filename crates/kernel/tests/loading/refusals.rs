//! Programs that do not load, and files that are no objects.

use std::fs;

use bpfhone_kernel::{Error, Loader, Object, Settings, Stage};

use crate::{compile, open};

#[test]
fn a_rejection_has_the_cause_and_the_instructions_before_it() {
    let source = r#"
        SEC("xdp") int unchecked(struct xdp_md *c) { return *(int *)(long)c->data; }
        SEC("xdp") int sound(struct xdp_md *c) { return 0; }
        SEC("mine") int untyped(void *c) { return 0; }"#;
    let Some(bytes) = compile(source) else { return };
    for object in open(&bytes, &Settings::default()) {
        let rejection = object.verify("unchecked").unwrap().unwrap_err();
        assert_eq!(
            (rejection.stage, rejection.errno),
            (Stage::Kernel, Some(13))
        );
        assert!(rejection.reason.contains("outside of the"), "{rejection}");
        assert!(
            rejection.log.contains("*(u32 *)(r1 +0)"),
            "{}",
            rejection.log
        );

        let rejection = object.verify("untyped").unwrap().unwrap_err();
        assert_eq!(rejection.stage, Stage::Loader);
        assert!(rejection.reason.contains("`mine`"), "{rejection}");

        object
            .verify("sound")
            .unwrap()
            .expect("its neighbours do not matter");
    }
}

#[test]
fn other_files_are_errors() {
    let own_executable = fs::read(std::env::current_exe().unwrap()).unwrap();
    for bytes in [&b""[..], b"text", &own_executable] {
        let result = Object::open(bytes, &Settings::default());
        assert!(matches!(result, Err(Error::Malformed(_))));
    }
}

#[test]
fn the_other_byte_order_is_an_error() {
    let Some(clang) = bpfhone_testkit::clang(19) else {
        return;
    };
    let other = if cfg!(target_endian = "little") {
        "--target=bpfeb"
    } else {
        "--target=bpfel"
    };
    let result = Object::open(&clang.assemble("exit", &[other]), &Settings::default());
    assert!(matches!(result, Err(Error::ForeignByteOrder)));
}

#[test]
fn no_damaged_byte_causes_a_panic() {
    // The map is read but unused, so a damaged size allocates nothing.
    let source = r#"
        const volatile int limit[2];
        struct { __uint(type, BPF_MAP_TYPE_QUEUE); __uint(max_entries, 1); __type(value, int); }
            queue SEC(".maps");
        static __noinline int first(void) { return limit[0]; }
        SEC("tc") int entry(void *c) { return limit[1] + first(); }"#;
    let Some(original) = compile(source) else {
        return;
    };
    let settings = Settings {
        loader: Some(Loader::Builtin),
        rodata: [("limit".to_owned(), "[1, 2]".to_owned())].into(),
        ..Settings::default()
    };
    let (mut loaded, mut refused) = (0, 0);
    for position in 0..original.len() {
        let mut bytes = original.clone();
        bytes[position] ^= 0x81;
        match Object::open(&bytes, &settings).and_then(|object| object.verify("entry")) {
            Ok(Ok(_)) => loaded += 1,
            _ => refused += 1,
        }
    }
    assert!(
        loaded > 0 && refused > 100,
        "{loaded} loaded, {refused} refused"
    );
}
