//! What the `elf` and `btf` targets demand of an object.

use bpfhone_bytecode_opt::{Goal, Options, optimize};
use bpfhone_program::{Module, Object};
use bpfhone_workload::Snapshot;

/// Bytes are either refused, or can be described, optimized, written and read again.
pub fn exercise_object(bytes: &[u8]) {
    let Ok(object) = Object::parse(bytes) else {
        return;
    };
    describe(&object);

    let mut options = Options::default();
    // Padding leaves an object valid, so the fuzzer can choose the settings by it.
    if bytes.len() % 2 == 1 {
        options.goal = Goal::Size;
        options.target.kernel = "6.12".parse().unwrap();
    }
    let mut module = object.module().clone();
    optimize(&mut module, &options);
    assert!(module.slots() <= object.module().slots());

    let written = object.write(&module).expect("the output can be written");
    let reread = Object::parse(&written.bytes).expect("the output can be read");
    assert_eq!(sizes(reread.module()), sizes(&module));
}

fn sizes(module: &Module) -> Vec<usize> {
    module.functions.iter().map(|it| it.slots()).collect()
}

/// Asks for what is only worked out on demand. An error is as good as an answer.
fn describe(object: &Object) {
    let types = object.types();
    for id in types.ids() {
        types.size(id);
        types.name(types.strip(id));
    }
    let functions = object.module().functions.iter();
    for core in functions.flat_map(|it| it.insns()).filter_map(|it| it.core) {
        assert!(object.describe_core(core).is_some());
    }
    if let Ok(snapshot) = Snapshot::new(object) {
        snapshot.write(&mut std::io::sink()).ok();
    }
}
