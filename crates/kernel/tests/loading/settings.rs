//! Loading as an application's own loader does.

use std::fs;

use bpfhone_kernel::{Error, Object, Settings};

use crate::{assert_returns, compile, load_all, open};

const VARIABLES: &str = r#"
    enum mode { OFF, FAST = 5 };
    const volatile enum mode mode;
    const volatile bool enabled;
    const volatile short offset;
    const volatile __u8 small;
    const volatile char name[4] = "abc";
    const volatile __u16 ports[3];
    const volatile struct { __u8 a, b; } pair;
    SEC("tc") int entry(void *c) {
        return mode + enabled + offset + small + name[0] + name[2] + ports[1] + pair.b;
    }"#;

fn with_rodata(values: &[(&str, &str)]) -> Settings {
    let owned = |&(name, value): &(&str, &str)| (name.to_owned(), value.to_owned());
    Settings {
        rodata: values.iter().map(owned).collect(),
        ..Settings::default()
    }
}

#[test]
fn variables_take_values_of_their_types() {
    let Some(bytes) = compile(VARIABLES) else {
        return;
    };
    let settings = with_rodata(&[
        ("mode", "FAST"),
        ("enabled", "true"),
        ("offset", "-300"),
        ("small", "0xff"),
        ("name", "A"),
        ("ports", "[1, 1000]"),
        ("pair", "hex:0010"),
    ]);
    assert_returns(&bytes, &settings, 5 + 1 + 255 + 65 + 1000 + 16 - 300);
}

#[test]
fn values_that_do_not_fit_are_explained() {
    let Some(bytes) = compile(VARIABLES) else {
        return;
    };
    for (name, value, explanation) in [
        ("small", "256", "it holds 0 to 255"),
        ("small", "-1", "it holds 0 to 255"),
        ("offset", "32768", "it holds -32768 to 32767"),
        ("offset", "x", "it is a number"),
        ("enabled", "yes", "`true` or `false`"),
        ("mode", "SLOW", "one of OFF, FAST"),
        ("name", "abcde", "it holds 4 bytes, not 5"),
        ("ports", "[1,2,3,4]", "it has 3 elements, not 4"),
        ("pair", "1", "give its 2 bytes as `hex:...`"),
        ("pair", "hex:1", "pairs of hexadecimal digits"),
        ("typo", "1", "enabled"),
    ] {
        let error = Object::open(&bytes, &with_rodata(&[(name, value)])).err();
        let message = error.expect("the value is refused").to_string();
        assert!(
            message.contains(name) && message.contains(explanation),
            "{message}"
        );
    }
}

#[test]
fn the_verifier_sees_the_values() {
    let source = r#"
        const volatile bool crash = true;
        SEC("tc") int entry(struct __sk_buff *c) { return crash ? *(int *)(long)c->len : 0; }"#;
    let Some(bytes) = compile(source) else { return };
    for (value, loads) in [("true", false), ("false", true)] {
        for object in open(&bytes, &with_rodata(&[("crash", value)])) {
            assert_eq!(object.verify("entry").unwrap().is_ok(), loads);
        }
    }
}

#[test]
fn programs_and_their_types_can_be_chosen() {
    let source = r#"
        SEC("socket") int a(struct __sk_buff *c) { return c->tc_classid; }
        SEC("mine") int b(void *c) { return bpf_xdp_adjust_head(c, 0); }
        SEC("mine") int c(void *c) { return *(int *)8; }"#;
    let Some(bytes) = compile(source) else { return };
    let mut settings = Settings {
        programs: vec!["b".to_owned(), "a".to_owned()],
        program_type: Some("tc".parse().unwrap()),
        program_types: [("b".to_owned(), "xdp".parse().unwrap())].into(),
        ..Settings::default()
    };
    for object in open(&bytes, &settings) {
        let instance = load_all(&object);
        let names: Vec<_> = instance.programs.iter().map(|p| p.name()).collect();
        assert_eq!(names, ["a", "b"]);
    }

    settings.programs.push("d".to_owned());
    let message = Object::open(&bytes, &settings).err().unwrap().to_string();
    assert_eq!(message, "no program is named `d`; the object has: a, b, c");
}

#[test]
fn co_re_is_resolved_against_external_btf() {
    let source = r#"
        #include <bpf/bpf_core_read.h>
        struct theirs { int field; } __attribute__((preserve_access_index));
        SEC("tc") int entry(void *c) { return bpf_core_field_offset(struct theirs, field); }"#;
    let target = "struct theirs { long before[5]; int field; } instance;";
    let (Some(bytes), Some(target)) = (compile(source), compile(target)) else {
        return;
    };
    let file = tempfile::NamedTempFile::new().unwrap();
    let settings = Settings {
        btf: Some(file.path().to_owned()),
        ..Settings::default()
    };
    assert!(matches!(
        Object::open(&bytes, &settings),
        Err(Error::ExternalBtf { .. })
    ));

    fs::write(&file, target).unwrap();
    assert_returns(&bytes, &settings, 40);

    fs::write(
        &file,
        compile("struct theirs { int other; } instance;").unwrap(),
    )
    .unwrap();
    for object in open(&bytes, &settings) {
        let rejection = object.verify("entry").unwrap().unwrap_err();
        assert!(rejection.reason.contains("CO-RE"), "{rejection}");
    }
}

#[test]
fn endless_or_huge_btf_is_refused() {
    let Some(bytes) = compile("") else { return };
    let sparse = tempfile::NamedTempFile::new().unwrap();
    sparse.as_file().set_len(3 << 30).unwrap();
    for (path, cause) in [("/dev/zero".as_ref(), "no BTF"), (sparse.path(), "2 GiB")] {
        let settings = Settings {
            btf: Some(path.to_owned()),
            ..Settings::default()
        };
        let error = Object::open(&bytes, &settings).err().unwrap();
        assert!(error.to_string().contains(cause), "{error}");
    }
}
