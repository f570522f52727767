//! What a loader learns from an object.

use bpfhone_program::{
    Address, CoreKind, DataKind, Declarations, DeclaredMap, ExternKind, FunctionId, MapType,
    Object, Op, ProgramKind, ProgramType, Referent, Type,
};

use crate::fixture::{self, builds_of, parse};

fn map<'a>(declarations: &'a Declarations, name: &str) -> &'a DeclaredMap {
    let mut maps = declarations.maps.iter();
    maps.find(|map| map.name == name).unwrap()
}

fn id(object: &Object, name: &str) -> FunctionId {
    let mut functions = object.module().functions.iter();
    FunctionId(functions.position(|f| f.name == name).unwrap() as u32)
}

/// The names of what a function refers to, sorted.
fn referents(object: &Object, declarations: &Declarations, function: &str) -> Vec<String> {
    let name = |&(_, referent): &(usize, Referent)| match referent {
        Referent::Map(map) => declarations.maps[map].name.clone(),
        Referent::Extern(index) => declarations.externs[index].name.clone(),
        Referent::Data { section, offset } => {
            let mut variables = declarations.data[section].variables.iter();
            let variable = variables.find(|variable| u64::from(variable.offset) == offset);
            variable.unwrap().name.clone()
        }
        other => panic!("{other:?}"),
    };
    let links = declarations.links(id(object, function));
    let mut names: Vec<_> = links.iter().map(name).collect();
    names.sort();
    names.dedup();
    names
}

#[test]
fn maps_variables_and_externs_are_declared_and_resolved() {
    for (fixture, _) in builds_of("data.c") {
        let object = parse(&fixture.plain);
        if !fixture.has_btf {
            let error = object.declarations().unwrap_err().to_string();
            assert!(error.contains("-g"), "{error}");
            continue;
        }
        let declarations = object.declarations().unwrap();
        let trie = &map(&declarations, "trie").definition;
        assert_eq!(
            (trie.map_type, trie.key_size, trie.max_entries),
            (MapType::LPM_TRIE, 4, 4)
        );
        let programs = ["reader", "jumped_to"].map(|name| Referent::Function(id(&object, name)));
        assert_eq!(
            map(&declarations, "programs").initial,
            [(0, programs[0]), (1, programs[1])]
        );
        assert_eq!(
            referents(&object, &declarations, "reader").join(" "),
            "LINUX_KERNEL_VERSION counter devices far hash initialized kernel_variable maps near \
             page setting sockets trie typeless",
            "{fixture}"
        );
        let kind = |name| declarations.externs.iter().find(|e| e.name == name);
        assert_eq!(kind("kernel_variable").unwrap().kind, ExternKind::Ksym);
        assert_eq!(
            kind("LINUX_KERNEL_VERSION").unwrap().kind,
            ExternKind::Kconfig
        );

        let section = |name| declarations.data.iter().find(|s| s.name == name).unwrap();
        assert_eq!((section(".bss").size, section(".bss").bytes.len()), (4, 0));
        let rodata = section(".rodata");
        assert_eq!(rodata.kind, DataKind::ReadOnly);
        assert_eq!(rodata.bytes[if fixture.is_big_endian { 3 } else { 0 }], 5);
        assert!(matches!(
            object.types().get(rodata.variables[0].type_id.unwrap()),
            Type::Integer {
                size: 4,
                is_signed: true,
                ..
            }
        ));
    }
}

#[test]
fn legacy_maps_need_no_btf() {
    for (fixture, _) in builds_of("legacy.c") {
        let object = parse(&fixture.plain);
        let declarations = object.declarations().unwrap();
        let map_type = |name| map(&declarations, name).definition.map_type;
        assert_eq!(map_type("named"), MapType::LRU_HASH);
        assert_eq!(map_type("private"), MapType::XSKMAP);
        assert_eq!(
            referents(&object, &declarations, "filter"),
            ["array", "named", "private", "sockets"]
        );
        let program_type = object.program_type(id(&object, "filter")).unwrap();
        assert_eq!(program_type.kind, ProgramKind::SocketFilter);
    }
}

#[test]
fn the_module_and_the_raw_slots_agree_over_the_corpus() {
    for (name, bytes) in fixture::corpus_objects() {
        let object = parse(&bytes);
        let declarations = object.declarations().unwrap();
        for (index, function) in object.module().functions.iter().enumerate() {
            let id = FunctionId(index as u32);
            let raw: Vec<_> = declarations.links(id).iter().map(|link| link.1).collect();
            assert!(!raw.contains(&Referent::Unknown), "{name}");
            let cores = function.insns().filter_map(|insn| object.core(insn.core?));
            for (core, (_, raw)) in cores.zip(object.raw_cores(id)) {
                assert!(!matches!(core.kind, CoreKind::Unknown(_)) && !core.path.is_empty());
                assert_eq!(core, raw, "{name}");
            }
            for insn in function.insns() {
                if let Op::LoadAddress {
                    address: Address::Symbol(symbol, addend),
                    ..
                } = insn.op
                {
                    assert!(
                        raw.contains(&declarations.resolve(symbol, addend)),
                        "{name}"
                    );
                }
            }
        }
    }
}

#[test]
fn section_names_old_and_new_have_types() {
    for (section, kind) in [
        ("xdp_tx_iptunnel", Some(ProgramKind::Xdp)),
        ("classifier", Some(ProgramKind::SchedCls)),
        ("socket1", Some(ProgramKind::SocketFilter)),
        ("?raw_tp/sys_enter", Some(ProgramKind::RawTracepoint)),
        ("tp_btf/sched_switch", Some(ProgramKind::Tracing)),
        ("cgroup/sockopt", None),
        ("tcp_stats", None),
    ] {
        let found = ProgramType::from_section(section);
        assert_eq!(found.map(|found| found.kind), kind, "{section}");
    }
    assert_eq!(ProgramType::from_name("xdp_typo"), None);
}
