//! What the reader makes of each construct.

use bpfhone_program::{
    Address, Callee, Endian, Function, Linkage, Module, Op, Parameter, SymbolKind, Terminator,
};

use crate::fixture::{self, builds_of, function, parse};

/// The functions and symbols that a function calls or takes the address of, in order.
fn names_in<'a>(module: &'a Module, function: &Function) -> Vec<&'a str> {
    let name = |op| match op {
        Op::Call(Callee::Function(id))
        | Op::LoadAddress {
            address: Address::Function(id),
            ..
        } => Some(module.functions[id.index()].name.as_str()),
        Op::Call(Callee::Extern(id))
        | Op::LoadAddress {
            address: Address::Symbol(id, _),
            ..
        } => Some(module.symbols[id.0 as usize].name.as_str()),
        _ => None,
    };
    function.insns().filter_map(|insn| name(insn.op)).collect()
}

fn kind_of(module: &Module, name: &str) -> SymbolKind {
    let symbol = module.symbols.iter().find(|symbol| symbol.name == name);
    symbol.unwrap_or_else(|| panic!("no symbol {name}")).kind
}

#[test]
fn calls_and_callbacks_name_their_functions() {
    for (fixture, module) in builds_of("calls.c") {
        let optional = "optional_function";
        for (name, linkage, names) in [
            (
                "first",
                Linkage::Program,
                &["step", "exported", "hidden"][..],
            ),
            (
                "second",
                Linkage::Program,
                &[optional, optional, "inner", "kernel_function"],
            ),
            ("exported", Linkage::Global, &["inner"]),
            ("replaceable", Linkage::Global, &[]),
            ("step", Linkage::Static, &["replaceable"]),
            ("inner", Linkage::Static, &["leaf", "leaf"]),
        ] {
            let function = function(&module, name);
            assert_eq!(names_in(&module, function), names, "{fixture}");
            assert_eq!(function.linkage, linkage, "{fixture}: {name}");
            assert!(!function.has_unseen_callers, "{fixture}: {name}");
        }
        let arguments = fixture.has_btf.then_some(2);
        assert_eq!(
            kind_of(&module, "kernel_function"),
            SymbolKind::ExternFunction { arguments }
        );
        assert_eq!(module.endian == Endian::Big, fixture.is_big_endian);
        assert!(!module.has_arena);
    }
}

#[test]
fn only_global_functions_have_parameters() {
    use Parameter::{PacketContext, Pointer, Scalar};
    for (fixture, module) in builds_of("calls.c") {
        for (name, parameters) in [
            ("exported", Some(vec![PacketContext, Scalar, Pointer])),
            // The verifier lets its callers pass any pointer.
            ("hidden", Some(vec![Pointer])),
            ("inner", None),
        ] {
            let expected = parameters.filter(|_| fixture.has_btf);
            assert_eq!(
                function(&module, name).parameters,
                expected,
                "{fixture}: {name}"
            );
        }
    }
}

#[test]
fn symbols_say_what_a_loader_makes_of_them() {
    use SymbolKind::{Data, Map, ObjectMap, Other, Setting};
    for (fixture, module) in builds_of("data.c") {
        for (name, with_btf, without) in [
            ("hash", Map, ObjectMap),
            ("trie", Map, ObjectMap),
            ("sockets", ObjectMap, ObjectMap),
            ("devices", ObjectMap, ObjectMap),
            ("maps", ObjectMap, ObjectMap),
            ("typeless", ObjectMap, ObjectMap),
            ("counter", Data, Data),
            ("page", Data, Data),
            (".data", Data, Data),
            ("setting", Setting, Setting),
            ("LINUX_KERNEL_VERSION", Setting, Other),
            ("kernel_variable", Other, Other),
        ] {
            let expected = if fixture.has_btf { with_btf } else { without };
            assert_eq!(kind_of(&module, name), expected, "{fixture}: {name}");
        }
        // Data points at each of them.
        assert!(
            module
                .functions
                .iter()
                .all(|function| function.has_unseen_callers)
        );
    }
    for (fixture, module) in builds_of("legacy.c") {
        let kinds = ["array", "named", "sockets", "maps"].map(|name| kind_of(&module, name));
        assert_eq!(kinds, [Map, Map, ObjectMap, ObjectMap], "{fixture}");
    }
}

#[test]
fn alignment_is_what_any_linking_keeps() {
    let alignments = |module: &Module, names: &[&str]| -> Vec<u8> {
        let find = |name| module.symbols.iter().find(|symbol| symbol.name == name);
        (names.iter().map(|&name| find(name).unwrap().alignment)).collect()
    };
    for (fixture, module) in builds_of("data.c").filter(|(fixture, _)| fixture.has_btf) {
        let names = ["hash", "trie", "LINUX_KERNEL_VERSION"];
        assert_eq!(alignments(&module, &names), [8, 1, 1], "{fixture}");
    }
    let names = ["first", "second", "replaceable", "loose"];
    let loads = names.map(|name| format!("r1 = {name} ll\n")).concat();
    let Some(bytes) = fixture::assemble(&format!(
        "function main\n{loads}exit\nend main
        .globl first, second, loose
        .weak replaceable
        .data
        .p2align 4
        first: .long 0
        second: .long 0
        replaceable: .quad 0
        .section .data.loose,\"aw\"
        .p2align 1
        loose: .quad 0"
    )) else {
        return;
    };
    assert_eq!(alignments(parse(&bytes).module(), &names), [8, 4, 1, 2]);
}

#[test]
fn the_maps_of_the_rust_example_are_recognized() {
    let object = parse(&std::fs::read(bpfhone_testkit::limiter_object()).unwrap());
    let module = object.module();
    assert!(
        module
            .symbols
            .iter()
            .any(|symbol| symbol.kind == SymbolKind::Map)
    );
    for name in ["limit", "mark"] {
        assert_eq!(function(module, name).linkage, Linkage::Program);
        assert_eq!(function(module, name).verbatim, None);
    }
}

#[test]
fn untyped_symbols_and_calls_delimit_functions() {
    for (fixture, module) in builds_of("untyped.S") {
        let functions = (module.functions.iter())
            .map(|function| (function.name.as_str(), function.linkage, function.slots()));
        let expected = [
            ("double", Linkage::Static, 3),
            ("quadruple", Linkage::Static, 4),
            ("count", Linkage::Program, 6),
            ("accept", Linkage::Program, 2),
        ];
        assert_eq!(functions.collect::<Vec<_>>(), expected, "{fixture}");
        assert_eq!(kind_of(&module, "counters"), SymbolKind::Map);
    }
}

#[test]
fn every_kind_of_core_record_is_on_its_instruction() {
    for (fixture, module) in builds_of("core.c") {
        let object = parse(&fixture.plain);
        let records = |name| {
            let insns = function(&module, name).insns();
            let mut records: Vec<_> = insns
                .filter_map(|insn| {
                    let form = match insn.op {
                        Op::Alu { .. } => "alu",
                        Op::LoadImm64 { .. } => "lddw",
                        Op::Load { .. } => "load",
                        Op::Store { .. } => "store",
                        _ => "other",
                    };
                    Some(format!("{form} {}", object.describe_core(insn.core?)?))
                })
                .collect();
            records.sort();
            records
        };
        let accesses = [
            "load byte_off struct task.pid",
            "store byte_off struct task.inner.slots[2]",
        ];
        assert_eq!(records("accesses"), accesses, "{fixture}");
        let mut kinds = vec![
            "alu byte_off struct task.bits",
            "alu byte_sz struct task.bits",
            "alu field_exists struct task.bits",
            "alu lshift_u64 struct task.bits",
            "alu rshift_u64 struct task.bits",
            "alu signed struct task.bits",
            "alu type_exists struct task",
            "alu type_matches struct task",
            "alu type_size struct task",
            "lddw enumval_exists enum state::BUSY",
            "lddw enumval_value enum state::BUSY",
            "lddw local_type_id struct task",
            "lddw target_type_id struct task",
        ];
        kinds.retain(|kind| fixture.clang > 14 || !kind.contains("type_matches"));
        assert_eq!(records("kinds"), kinds, "{fixture}");
    }
}

#[test]
fn instructions_know_their_source_lines() {
    for (fixture, module) in builds_of("core.c") {
        let mut insns = function(&module, "accesses").insns();
        let load = insns.find(|insn| insn.core.is_some()).unwrap();
        let line = &module.lines[load.line.unwrap().0 as usize];
        assert!(line.file.ends_with("core.c"), "{fixture}");
        assert_eq!(
            (&*line.text, line.column),
            ("\tout = task->pid;", 14),
            "{fixture}"
        );
        let mut source = include_str!("fixtures/core.c").lines();
        assert_eq!(source.nth(line.line as usize - 1), Some(&*line.text));
    }
}

#[test]
fn arenas_and_may_goto_are_modelled() {
    for (fixture, module) in builds_of("arena.c") {
        let fill = function(&module, "fill");
        assert!(module.has_arena, "{fixture}");
        assert!(
            fill.insns()
                .any(|insn| matches!(insn.op, Op::AddressSpaceCast { .. }))
        );
        let mut terminators = fill.blocks.iter().map(|block| block.terminator);
        assert!(terminators.any(|end| matches!(end, Terminator::MayGoto { .. })));
    }
}

#[test]
fn only_the_users_of_jump_tables_keep_their_code() {
    for (fixture, module) in builds_of("jump_table.c") {
        let kept = module.functions.iter().filter_map(|function| {
            Some((
                function.name.as_str(),
                function.verbatim.as_ref()?.reason.as_str(),
            ))
        });
        let reason = "it uses a jump table (gotox)";
        let expected = [
            ("dispatch", reason),
            ("computed", "data points into its middle"),
            ("indirect", reason),
        ];
        assert_eq!(kept.collect::<Vec<_>>(), expected, "{fixture}");
    }
}

#[test]
fn an_object_without_code_has_no_functions() {
    let Some(bytes) = fixture::assemble(".data\n.long 1") else {
        return;
    };
    let object = parse(&bytes);
    assert_eq!(object.module().functions, []);
    assert_eq!(object.write(object.module()).unwrap().bytes, bytes);
}
