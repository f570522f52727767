//! What the writer drops, adds and refuses.

use bpfhone_program::{
    Address, BlockId, Callee, CoreId, EncodeError, FunctionId, Module, Op, Reg, SymbolId,
    Terminator, WriteError,
};
use object::read::elf::ElfFile64;
use object::{Object, ObjectSection, ObjectSymbol};

use crate::fixture::{self, assemble, builds_of, parse};
use crate::rewrite::padded;
use crate::snapshot::Snapshot;

fn elf(bytes: &[u8]) -> ElfFile64<'_, object::Endianness> {
    ElfFile64::parse(bytes).unwrap()
}

fn section_names(bytes: &[u8]) -> Vec<String> {
    let file = elf(bytes);
    file.sections()
        .map(|section| section.name().unwrap().to_owned())
        .collect()
}

#[test]
fn dwarf_is_dropped_with_a_notice_once_code_changes() {
    let has_dwarf = |bytes| {
        section_names(bytes)
            .iter()
            .any(|name| name.contains(".debug"))
    };
    for (fixture, module) in builds_of("calls.c") {
        let object = parse(&fixture.plain);
        assert_eq!(has_dwarf(&fixture.plain), fixture.has_btf);
        assert_eq!(object.write(&module).unwrap().notices, [""; 0]);
        let written = object.write(&padded(&module)).unwrap();
        assert!(
            !section_names(&written.bytes).concat().contains(".debug"),
            "{fixture}"
        );
        assert_eq!(written.notices.concat().contains("DWARF"), fixture.has_btf);
    }
}

#[test]
fn a_link_to_separate_dwarf_is_dropped_too() {
    let text = "function f\nexit\nend f\n.section .gnu_debuglink\n.asciz \"f.debug\"\n.long 0";
    let Some(bytes) = assemble(text) else { return };
    let object = parse(&bytes);
    let written = object.write(&padded(object.module())).unwrap();
    assert_eq!(
        section_names(&written.bytes),
        [".strtab", ".text", ".symtab"]
    );
    assert_eq!(written.notices.len(), 1);
}

#[test]
fn labels_remain_only_in_unchanged_functions() {
    let text = "
        function changed\nr0 = 0\nLBB0_1:\nexit\nend changed
        function same\nr0 = 0\nLBB1_1:\nexit\nend same";
    let Some(bytes) = assemble(text) else { return };
    let object = parse(&bytes);
    let mut module = object.module().clone();
    module.functions[0].blocks[0].insns.clear();
    let written = object.write(&module).unwrap().bytes;
    let file = elf(&written);
    let symbols = file
        .symbols()
        .map(|symbol| (symbol.name().unwrap(), symbol.address(), symbol.size()));
    let expected = [("changed", 0, 8), ("same", 8, 16), ("LBB1_1", 16, 0)];
    assert_eq!(symbols.collect::<Vec<_>>(), expected);
}

#[test]
fn sections_keep_their_alignment_in_the_file() {
    for (fixture, module) in builds_of("data.c") {
        let written = parse(&fixture.plain).write(&padded(&module)).unwrap().bytes;
        let file = elf(&written);
        let page = file.section_by_name(".data.page").unwrap();
        assert_eq!(page.file_range().unwrap().0 % 8192, 0, "{fixture}");
    }
}

#[test]
fn tables_and_groups_go_when_their_last_entry_does() {
    for (fixture, mut module) in builds_of("core.c") {
        for function in &mut module.functions {
            function.blocks = vec![bpfhone_program::Block::new(Vec::new(), Terminator::Exit)];
        }
        let written = parse(&fixture.plain).write(&module).unwrap().bytes;
        assert!(!section_names(&written).contains(&".rel.text".to_owned()));
        let snapshot = Snapshot::of(&written);
        assert_eq!(snapshot.facts("core .text"), [""; 0]);
        // The kernel demands both at the start of each function.
        for heading in ["func_info .text", "line_info .text"] {
            assert!(matches!(snapshot.facts(heading), [only] if only.starts_with("0 ")));
        }
    }
}

#[test]
fn a_section_gets_its_first_relocation() {
    let text = |call| {
        format!(
            ".globl callee\nfunction callee\nexit\nend callee
            .section xdp,\"ax\"\nfunction program\n{call}\nexit\nend program"
        )
    };
    let (Some(without), Some(with)) = (assemble(&text("")), assemble(&text("call callee"))) else {
        return;
    };
    let written = parse(&without).write(parse(&with).module()).unwrap().bytes;
    Snapshot::of(&written).assert_same_as(&Snapshot::of(&with), "a new call");
    assert!(section_names(&written).contains(&".relxdp".to_owned()));
}

#[test]
fn a_module_that_does_not_fit_the_object_is_refused() {
    let object = parse(&std::fs::read(bpfhone_testkit::firewall_object()).unwrap());
    let name = &object.module().functions[0].name;
    let error_after = |change: &dyn Fn(&mut Module)| {
        let mut module = object.module().clone();
        change(&mut module);
        object.write(&module).unwrap_err()
    };
    let foreign = WriteError::ForeignModule("its list of functions differs".to_owned());
    assert_eq!(error_after(&|module| module.functions.clear()), foreign);

    let nowhere = BlockId(u32::MAX);
    assert_eq!(
        error_after(&|module| module.functions[0].blocks[0].terminator = Terminator::Jump(nowhere)),
        WriteError::Unencodable {
            function: name.clone(),
            cause: EncodeError::NoSuchBlock(nowhere)
        }
    );

    let address = Address::Symbol(SymbolId(u32::MAX), 0);
    let mut constant: bpfhone_program::Insn = Op::LoadImm64 {
        dst: Reg::R1,
        value: 0,
    }
    .into();
    constant.core = Some(CoreId(u32::MAX));
    for insn in [
        Op::Call(Callee::Function(FunctionId(u32::MAX))).into(),
        Op::LoadAddress {
            dst: Reg::R1,
            address,
        }
        .into(),
        constant,
    ] {
        let error = error_after(&|module| module.functions[0].blocks[0].insns.push(insn));
        assert_eq!(error, WriteError::Unlinkable(name.clone()));
    }
}

#[test]
fn a_branch_beyond_sixteen_bits_is_refused() {
    let text = "function f\nif r1 == 0 goto +1\nr0 = 0\nexit\nend f";
    let Some(bytes) = fixture::assemble(text) else {
        return;
    };
    let object = parse(&bytes);
    let mut module = object.module().clone();
    let filler = module.functions[0].blocks[1].insns[0];
    module.functions[0].blocks[1].insns.resize(0x7fff, filler);
    assert!(parse(&object.write(&module).unwrap().bytes).module() == &module);
    module.functions[0].blocks[1].insns.push(filler);
    let cause = EncodeError::OutOfRange(BlockId::ENTRY);
    let expected = WriteError::Unencodable {
        function: "f".to_owned(),
        cause,
    };
    assert_eq!(object.write(&module), Err(expected));
}
