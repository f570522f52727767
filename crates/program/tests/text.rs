//! Assembly text: what it means, that it round-trips, and how it is refused.

use bpfhone_program::{
    Address, AluOp, AtomicOp, BlockId, Callee, Endian, FunctionId, Memory, Module, Op, Operand,
    Parameter, Reg, Size, SymbolId, Terminator, Width,
};
use proptest::prelude::*;

/// One instruction of each form, as it is printed.
const FORMS: &[&str] = &[
    "r1 = r2",
    "w1 += 3",
    "r1 s>>= -2147483648",
    "w3 s%= w4",
    "r1 = -5",
    "w1 = -w1",
    "r1 = (s32)r2",
    "w1 = (s8)w2",
    "r1 = be16 r1",
    "r1 = le32 r1",
    "r1 = bswap64 r1",
    "r1 = addr_space_cast(r2, 65535, 1)",
    "r1 = 0x100000000 ll",
    "r1 = counters ll",
    "r1 = .rodata + 8 ll",
    "ld_pseudo r1, 2, 0x800000003",
    "r1 = *(u16 *)(r2 + 4)",
    "r1 = *(s8 *)(r10 - 32768)",
    "r1 = *(u64 *)(r2 + 8) @core",
    "r1 = 0x7 ll @core",
    "*(u8 *)(r1 + 0) = r2",
    "*(u64 *)(r10 - 8) = -1",
    "lock *(u64 *)(r1 + 0) += r2",
    "lock *(u32 *)(r1 + 0) ^= r2",
    "w2 = atomic_fetch_or((u32 *)(r1 + 4), w2)",
    "r2 = xchg_64(r1 - 8, r2)",
    "w0 = cmpxchg32_32(r1 + 0, w0, w2)",
    "w2 = load_acquire((u8 *)(r1 + 0))",
    "store_release((u64 *)(r1 + 0), r2)",
    "r0 = *(u8 *)skb[-4096]",
    "r0 = *(u16 *)skb[r7]",
    "r0 = *(u32 *)skb[r7 + 2]",
    "call 1",
    "call bpf_task_acquire",
];

fn parse(text: &str) -> Module {
    text.parse()
        .unwrap_or_else(|error| panic!("{error} in:\n{text}"))
}

fn op(line: &str) -> Op {
    parse(&format!("{line}\nexit")).functions[0].blocks[0].insns[0].op
}

#[test]
fn every_form_prints_as_it_was_written() {
    for form in FORMS {
        let code = format!("    {form}\n    exit\n");
        let printed = parse(&code).to_string();
        assert!(printed.ends_with(&code), "{form} became:\n{printed}");
    }
}

#[test]
fn operands_land_in_their_fields() {
    let and = Op::Alu {
        op: AluOp::And,
        width: Width::W32,
        dst: Reg::R1,
        src: Operand::Imm(-256),
    };
    assert_eq!(op("w1 &= 0xffffff00"), and);
    let exchange = Op::Atomic {
        op: AtomicOp::CompareExchange,
        mem: Memory {
            size: Size::U64,
            base: Reg::FP,
            offset: -8,
        },
        reg: Reg::R3,
    };
    assert_eq!(op("r0 = cmpxchg_64(r10-8,r0,r3)"), exchange);
    let cast = Op::AddressSpaceCast {
        dst: Reg::R1,
        src: Reg::R2,
        spaces: 0x10000,
    };
    assert_eq!(op("r1 = addr_space_cast(r2, 1, 0)"), cast);
    assert_eq!(op("r1 = -1 ll").to_string(), "r1 = 0xffffffffffffffff ll");
}

#[test]
fn a_module_keeps_its_declarations_and_functions() {
    let text = "\
.big_endian
.arena
.map counters
.data total align 4
.setting limit
.object_map sockets
.kfunc acquire 2
.symbol jiffies
.program filter
    call check
    r2 = step ll
    r1 = total + 8 ll
    exit
.global check context scalar
L0:
    may_goto L2
    if w1 s> 5 goto L0
L2:
    exit
.static step
    exit
";
    let module = parse(text);
    assert_eq!(module.to_string(), text);
    assert_eq!(module.endian, Endian::Big);
    let parameters = vec![Parameter::PacketContext, Parameter::Scalar];
    assert_eq!(module.functions[1].parameters, Some(parameters));
    let load = |dst, address| Op::LoadAddress { dst, address };
    assert!(module.functions[0].insns().map(|insn| insn.op).eq([
        Op::Call(Callee::Function(FunctionId(1))),
        load(Reg::R2, Address::Function(FunctionId(2))),
        load(Reg::R1, Address::Symbol(SymbolId(1), 8)),
    ]));
}

#[test]
fn only_gotos_that_take_a_slot_are_printed() {
    let mut module = parse("if r1 & 1 goto b\nunused: r0 = 1\ngoto b\nb: exit");
    let expected = "    if r1 & 1 goto L2\n    r0 = 1\nL2:\n    exit\n";
    assert_eq!(module.to_string(), expected);

    let entry = &mut module.functions[0].blocks[0].terminator;
    entry.map_successors(|to| BlockId(3 - to.0));
    assert!(matches!(entry, Terminator::Branch { taken, .. } if taken.0 == 1));
    let expected = "    if r1 & 1 goto L1\n    goto L2\nL1:\n    r0 = 1\nL2:\n    exit\n";
    assert_eq!(module.to_string(), expected);
}

#[test]
fn errors_name_the_line_and_the_cause() {
    for (text, message) in [
        ("exit\nr11 = 0", "line 2: expected an instruction"),
        ("r1 += w2", "line 1: expected a 64-bit register"),
        ("r1 &= 0xffffffff", "line 1: 4294967295 does not fit"),
        ("r1 = *(u8 *)(r2 + 32768)", "line 1: 32768 does not fit"),
        ("r1 = be16 r2", "line 1: no such instruction"),
        ("exit now", "line 1: expected the end of the line"),
        ("\n\ngoto out", "line 3: undefined label \"out\""),
        ("a:\na: exit", "line 2: \"a\" is defined twice"),
        (".map m\ncall m", "line 2: \"m\" is not a function"),
        (".data x align 3", "line 1: expected 1, 2, 4 or 8"),
        (".section x", "line 1: unknown directive"),
        (
            "exit\n.static f",
            "line 2: control runs off the end of \"f\"",
        ),
        ("a: if r1 > 0 goto a", "line 1: control runs off the end"),
    ] {
        let error = text.parse::<Module>().unwrap_err().to_string();
        assert!(error.starts_with(message), "{text:?} gave: {error}");
    }
}

/// Code that defines four labels, in any order among instructions and jumps.
fn program() -> impl Strategy<Value = String> {
    let line = prop_oneof![
        prop::sample::select(FORMS).prop_map(str::to_owned),
        "goto [a-d]",
        "(may_goto|if (r1|w2) (==|!=|&|s?[<>]=?) -?[0-9]{1,9} goto) [a-d]|exit",
        "[rw]1 (|[-+*&|^]|s?[/%]|<<|s?>>)= -?[0-9]{1,9}",
    ];
    prop::collection::vec(line, 0..12)
        .prop_map(|lines| [lines, ["a:", "b:", "c:", "d:"].map(String::from).into()].concat())
        .prop_shuffle()
        .prop_map(|lines| lines.join("\n") + "\nexit")
}

proptest! {
    #[test]
    fn printing_loses_nothing(text in program()) {
        let module = parse(&text);
        prop_assert_eq!(parse(&module.to_string()), module);
    }

    #[test]
    fn statements_fill_the_function(text in program()) {
        let function = &parse(&text).functions[0];
        let slots: usize = function.statements().map(|(_, statement)| statement.slots()).sum();
        prop_assert_eq!(slots, function.slots());
    }

    #[test]
    fn damaged_text_is_read_or_refused_by_line(
        text in program(),
        at: prop::sample::Index,
        junk in "\\PC{0,3}",
    ) {
        let at = at.index(text.len());
        let damaged = format!("{}{junk}{}", &text[..at], &text[at + 1..]);
        match damaged.parse::<Module>() {
            Ok(module) => prop_assert_eq!(parse(&module.to_string()), module),
            Err(error) => prop_assert!((1..=damaged.lines().count()).contains(&error.line)),
        }
    }
}
