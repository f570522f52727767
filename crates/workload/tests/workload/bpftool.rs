//! What the real bpftool prints.

use std::fs;
use std::process::Command;

use bpfhone_testkit::{can_load_programs, tool};
use bpfhone_workload::Origin;

use crate::{compile, entries, first, read, shapes};

/// Each map, and a key and a value whose padding is zero, since the decoded form omits it.
const CONTENTS: [(&str, &str, &str); 7] = [
    (
        "records",
        "01000000",
        "0a000001 1f90 020000000001 6122620000000000 a2 fe 01 00 fdffffff 00000000 \
         fbffffffffffffff fdf70500 c2c3c4c5 c6c7c8c9cacbcccd 0100020003000400 \
         0000000000000000 0000000000000000 0102030405060708090a0b0c0d0e0fff",
    ),
    (
        "prefixes",
        "2000000020010db8000000000000000000000000",
        "ffffffffffffffff",
    ),
    ("counters", "00000000", "0900000000000000"),
    ("texts", "00000000", "61ff6364"),
    ("untyped", "01020304", "0506"),
    (
        "untyped_long",
        "01020304",
        "0102030405060708090a0b0c0d0e0f101112",
    ),
    (
        "untyped_per_cpu",
        "0102030405060708090a0b0c0d0e0f1011121314",
        "010203",
    ),
];

#[test]
fn every_form_of_dump_gives_the_bytes_that_were_put_in() {
    let (Some(bpftool), Some(unshare), Some([start, _]), Some(object), true) = (
        tool("bpftool"),
        tool("unshare"),
        shapes(),
        compile("--target=bpfel"),
        can_load_programs(),
    ) else {
        return;
    };
    let directory = tempfile::tempdir().unwrap();
    fs::write(directory.path().join("shapes.o"), object).unwrap();
    let mut script = "mkdir fs; mount -t bpf bpf fs; $0 prog loadall shapes.o fs/a pinmaps fs/maps
        $0 prog loadall shapes.o fs/b
        dump() { $0 map dump pinned fs/maps/$1 >$1.txt; $0 -j map dump pinned fs/maps/$1 >$1.json; }
        dump shapes_rodata; dump jumps\n"
        .to_owned();
    for (map, key, value) in CONTENTS {
        let [key, value] = [key, value].map(|digits| {
            let bytes = hex::decode(digits.replace(' ', "")).unwrap();
            bytes
                .iter()
                .map(|byte| format!(" {byte}"))
                .collect::<String>()
        });
        script +=
            &format!("$0 map update pinned fs/maps/{map} key{key} value{value}; dump {map}\n");
    }
    // With two maps of one name, bpftool prints the names too.
    script += "$0 map dump name untyped_long >named.txt; $0 map dump name prefixes >named.json";
    let mut command = Command::new(unshare);
    command.args(["-m", "sh", "-ec", &script]).arg(bpftool);
    let output = command.current_dir(&directory).output().unwrap();
    assert!(output.status.success(), "{output:?}");

    let dump = |file: String| fs::read_to_string(directory.path().join(file)).unwrap();
    for extension in ["txt", "json"] {
        for (map, key, value) in CONTENTS {
            let (text, mut snapshot) = (dump(format!("{map}.{extension}")), start.clone());
            let result = snapshot.read(text.as_bytes(), Origin::FileStem(map));
            result.unwrap_or_else(|error| panic!("{error}\n{text}"));
            let expected = (key.to_owned(), value.replace(' ', ""));
            assert_eq!(first(&snapshot, map), expected, "{text}");
        }
        let mut snapshot = start.clone();
        let rodata = dump(format!("shapes_rodata.{extension}"));
        (snapshot.read(rodata.as_bytes(), Origin::FileStem("shapes_rodata"))).unwrap();
        assert_eq!(first(&snapshot, ".rodata").1, "070000000100");

        let jumps = dump(format!("jumps.{extension}"));
        let error = snapshot.read(jumps.as_bytes(), Origin::Map("jumps"));
        assert!(error.unwrap_err().to_string().contains("a program's name"));
    }
    for (file, map) in [
        ("named.txt", "untyped_long"),
        ("named.json", "prefixes"),
        ("records.txt", "records"),
        ("untyped.txt", "untyped"),
    ] {
        assert_eq!(entries(&read(start, &dump(file.to_owned())), map).len(), 1);
    }
}
