//! Every instruction decodes to what LLVM means by it, and encodes to the same bytes.

use std::fmt::Write;

use bpfhone_program::{Endian, FunctionId, Module, Object};
use bpfhone_testkit::clang;

use crate::fixture::{assemble, parse};

/// Each operation in each width, size and kind of operand, in LLVM's syntax.
fn forms() -> Vec<String> {
    let mut forms = Vec::new();
    for r in ["r", "w"] {
        for source in [format!("{r}9"), "-2".to_owned(), "305419896".to_owned()] {
            for op in "= += -= *= /= s/= %= s%= &= |= ^= <<= >>= s>>=".split(' ') {
                forms.push(format!("{r}3 {op} {source}"));
            }
            for op in "== != > >= < <= s> s>= s< s<= &".split(' ') {
                forms.push(format!("if {r}3 {op} {source} goto done"));
            }
        }
        forms.push(format!("{r}3 = -{r}3"));
        forms.extend([8, 16].map(|bits| format!("{r}3 = (s{bits}){r}9")));
    }
    for (bits, r) in [(8, "w"), (16, "w"), (32, "w"), (64, "r")] {
        let memory = format!("(u{bits} *)(r10 - 264)");
        forms.push(format!("{r}3 = *{memory}"));
        forms.push(format!("*{memory} = {r}3"));
        forms.push(format!("*{memory} = -7"));
        forms.push(format!("{r}3 = load_acquire({memory})"));
        forms.push(format!("store_release({memory}, {r}3)"));
        if bits > 8 {
            forms.extend(["le", "be", "bswap"].map(|order| format!("r3 = {order}{bits} r3")));
        }
        if bits < 64 {
            forms.push(format!("r3 = *(s{bits} *)(r9 + 258)"));
            forms.extend(["258", "r9"].map(|at| format!("r0 = *(u{bits} *)skb[{at}]")));
        }
        if bits >= 32 {
            for (op, name) in [("+", "add"), ("&", "and"), ("|", "or"), ("^", "xor")] {
                forms.push(format!("lock *{memory} {op}= {r}3"));
                forms.push(format!("{r}3 = atomic_fetch_{name}({memory}, {r}3)"));
            }
        }
    }
    forms.extend(
        [
            "r3 = (s32)r9",
            "r3 = xchg_64(r9 + 8, r3)",
            "w3 = xchg32_32(r9 + 8, w3)",
            "r0 = cmpxchg_64(r9 + 8, r0, r3)",
            "w0 = cmpxchg32_32(r9 + 8, w0, w3)",
            "r3 = addr_space_cast(r9, 0, 1)",
            "r3 = addr_space_cast(r9, 1, 0)",
            "r3 = 0x0123456789abcdef ll",
            "ld_pseudo r3, 1, 7",
            "call 181",
            "may_goto done",
            "goto done",
            "exit",
        ]
        .map(str::to_owned),
    );
    forms
}

#[test]
fn every_form_agrees_with_llvm_in_both_byte_orders() {
    let Some(clang) = clang(22) else { return };
    let text = forms().join("\n") + "\ndone:\nexit\n";
    let expected: Module = text.parse().unwrap();
    for (target, endian) in [
        ("--target=bpfel", Endian::Little),
        ("--target=bpfeb", Endian::Big),
    ] {
        let object = parse(&clang.assemble(&text, &[target, "-mcpu=v4"]));
        let function = &object.module().functions[0];
        assert_eq!(function.verbatim, None);
        assert_eq!(function.blocks, expected.functions[0].blocks);
        let code = function.encode(endian).unwrap();
        assert!(code == object.raw_slots(FunctionId(0)).as_flattened());
    }
}

#[test]
fn any_slot_is_kept_verbatim_or_encodes_to_itself() {
    let mut text = String::new();
    let mut count = 0;
    for opcode in 0..=0xff_u64 {
        for registers in [0x00, 0x03, 0x30, 0x93, 0xab] {
            for offset in [0, 1, 8, 32] {
                for imm in [0, 1, 16, 0x41, 0xe1, 0xf1, 0x100, 0x110, 0xffff_ffff] {
                    let slot = opcode | registers << 8 | offset << 16 | imm << 32;
                    // A jump out of one function would keep all the others from being decoded.
                    let is_jump = matches!(opcode & 7, 5 | 6);
                    if (is_jump && offset > 1) || (opcode == 0x06 && imm > 1) {
                        continue;
                    }
                    let second = if opcode == 0x18 { 0 } else { 0xb7 };
                    writeln!(
                        text,
                        ".globl f{count}\nf{count}: .quad {slot}, {second}, 0x95"
                    )
                    .unwrap();
                    count += 1;
                }
            }
        }
    }
    let Some(bytes) = assemble(&text) else { return };
    let object = Object::parse(&bytes).unwrap();
    assert_eq!(object.module().functions.len(), count);
    let mut opcodes = std::collections::BTreeSet::new();
    for (id, function) in (0..).map(FunctionId).zip(&object.module().functions) {
        let slots = object.raw_slots(id);
        assert_eq!(function.slots(), slots.len());
        if function.verbatim.is_none() {
            opcodes.insert(slots[0][0]);
            // A `gotol` that is not needed becomes a `goto`.
            if slots[0][0] != 0x06 {
                assert_eq!(
                    function.encode(Endian::Little).unwrap(),
                    slots.as_flattened()
                );
            }
        }
    }
    // 53 of arithmetic, 49 of control flow and 26 of memory.
    assert_eq!(opcodes.len(), 53 + 49 + 26);
}
