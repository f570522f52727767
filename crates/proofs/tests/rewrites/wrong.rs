//! Wrong rules fail the proof. Each is a slip away from a rule that is right.

use bpfhone_program::Endian::{self, Big, Little};

use crate::harness::{Rewrite, program, refute};

struct Rule {
    endian: Endian,
    before: &'static str,
    right: &'static str,
    wrong: &'static str,
}

const fn rule(endian: Endian, [before, right, wrong]: [&'static str; 3]) -> Rule {
    Rule {
        endian,
        before,
        right,
        wrong,
    }
}

#[rustfmt::skip]
const RULES: [Rule; 14] = [
    // The upper half, the sign and a shift count.
    rule(Little, ["w6 += 0", "w6 = w6", ""]),
    rule(Little, ["r6 <<= 32; r6 s>>= 32", "r6 = (s32)r6", "w6 = w6"]),
    rule(Little, ["r8 = 0xf0000000 ll; r6 &= r8", "w6 &= -268435456", "r6 &= -268435456"]),
    rule(Little, ["r8 = 33; w6 <<= w8", "w6 <<= 1", "w6 = 0"]),
    // Wrong for one input.
    rule(Little, ["if r6 > 128 goto out; r6 = (s8)r6",
                  "if r6 != 128 goto out; r6 = -128",
                  "if r6 > 128 goto out"]),
    rule(Little, ["w8 = w6; if r8 s< 5 goto out; r0 = 1",
                  "if w6 < 5 goto out; r0 = 1",
                  "if w6 s< 5 goto out; r0 = 1"]),
    // A register that the shape leaves alone.
    rule(Little, ["r8 = 1; r6 += r8", "r6 += 1", "r9 = 1; r6 += r9"]),
    // Byte order.
    rule(Big, ["r6 = be16 r6", "r6 &= 0xffff", "r6 = bswap16 r6"]),
    rule(Big, ["*(u8 *)(r2 + 0) = 1; *(u8 *)(r2 + 1) = 2",
               "*(u16 *)(r2 + 0) = 0x102",
               "*(u16 *)(r2 + 0) = 0x201"]),
    // A byte too many.
    rule(Little, ["w8 = w6; *(u8 *)(r10 - 8) = r8", "*(u8 *)(r10 - 8) = r6", "*(u16 *)(r10 - 8) = r6"]),
    // A packet pointer has an upper half.
    rule(Little, ["r8 = *(u32 *)(r1 + 0); *(u32 *)(r2 + 0) = r8; *(u32 *)(r2 + 4) = 0",
                  "r8 = *(u32 *)(r1 + 0); w8 = w8; *(u64 *)(r2 + 0) = r8",
                  "r8 = *(u32 *)(r1 + 0); *(u64 *)(r2 + 0) = r8"]),
    // Two maps' values may overlap, and an unknown pointer may lead anywhere.
    rule(Little, ["r2 = first ll; r3 = second ll; *(u8 *)(r2 + 0) = 1; r6 = *(u8 *)(r3 + 9)",
                  "r3 = second ll; r2 = first ll; *(u8 *)(r2 + 0) = 1; r6 = *(u8 *)(r3 + 9)",
                  "r2 = first ll; r3 = second ll; r6 = *(u8 *)(r3 + 9); *(u8 *)(r2 + 0) = 1"]),
    rule(Little, ["*(u8 *)(r2 + 0) = 1; *(u8 *)(r10 - 1) = 2; *(u8 *)(r2 + 0) = 3",
                  "*(u8 *)(r10 - 1) = 2; *(u8 *)(r2 + 0) = 3",
                  "*(u8 *)(r2 + 0) = 3; *(u8 *)(r10 - 1) = 2"]),
    // A carry out of the lower half.
    rule(Little, ["r8 = *(u64 *)(r2 + 0); r8 += r7; *(u64 *)(r2 + 0) = r8",
                  "lock *(u64 *)(r2 + 0) += r7",
                  "lock *(u32 *)(r2 + 0) += r7"]),
];

#[test]
fn each_wrong_rule_is_refuted_among_right_ones() {
    if bpfhone_testkit::tool("z3").is_none() {
        return;
    }
    for rule in RULES {
        let rewrite = |by, after| Rewrite {
            by,
            endian: rule.endian,
            before: program(rule.before).functions.remove(0),
            after: program(after).functions.remove(0),
        };
        let found = refute(&[rewrite("right", rule.right), rewrite("wrong", rule.wrong)]);
        let blames_wrong = found.as_ref().is_some_and(|text| text.starts_with("wrong"));
        assert!(blames_wrong, "{}: {found:?}", rule.before);
    }
}
