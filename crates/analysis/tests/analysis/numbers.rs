//! What arithmetic, branches and loops tell each verifier about numbers.

use bpfhone_program::BlockId;

use crate::table::{NEW, OLD, Subject, check};

const ANY: &str = "r1: number";
const SMALL: &str = "r1: 0..=100";
const TWO: &str = "r1: 0..=100, r2: 1..=3";

#[test]
fn arithmetic_keeps_bounds() {
    check(&[
        (
            OLD,
            ANY,
            "r1 = -1; w2 = -1",
            "r1: 0xffffffffffffffff, r2: 0xffffffff",
        ),
        (OLD, ANY, "r1 = 6; r1 *= 7", "r1: 0x2a"),
        (OLD, TWO, "r1 += r2", "r1: 0x1..=0x67"),
        (OLD, "r1: 5..=9", "r1 -= 5", "r1: 0x0..=0x4"),
        (OLD, ANY, "r1 &= 0xf0", "r1: 0x0..=0xf0 bits 0x0/0xf0"),
        (OLD, ANY, "r1 <<= 32; r1 >>= 32", "r1: 0x0..=0xffffffff"),
        (OLD, SMALL, "r1 >>= 1", "r1: 0x0..=0x32"),
        (OLD, SMALL, "r1 *= 24", "r1: 0x0..=0x960 bits 0x0/0xff8"),
        (OLD, SMALL, "r1 -= 1", "r1: number"),
    ]);
}

#[test]
fn a_fact_waits_for_the_verifier_that_has_it() {
    check(&[
        (OLD, SMALL, "w1 = w1", "r1: 0x0..=0xffffffff"),
        (OLD, SMALL, "w1 += 1", "r1: number"),
        (OLD, SMALL, "r1 ^= 1", "r1: number"),
        ("5.10", SMALL, "r1 ^= 1", "r1: 0x0..=0x7f"),
        ("6.10", TWO, "r1 |= r2", "r1: number"),
        ("6.11", TWO, "r1 |= r2", "r1: 0x0..=0x7f"),
        (
            "6.7",
            SMALL,
            "if r1 != 0 goto a; exit; a:",
            "r1: 0x0..=0x64",
        ),
        (
            "6.8",
            SMALL,
            "if r1 != 0 goto a; exit; a:",
            "r1: 0x1..=0x64",
        ),
        (OLD, SMALL, "if w1 < 8 goto a; exit; a:", "r1: 0x0..=0x7f"),
        ("5.10", SMALL, "if w1 < 9 goto a; exit; a:", "r1: 0x0..=0x8"),
    ]);
}

#[test]
fn what_verifiers_do_not_follow_is_unknown() {
    check(&[
        (NEW, SMALL, "w1 /= 3", ANY),
        (NEW, SMALL, "r1 %= 3", ANY),
        (NEW, TWO, "r1 >>= r2", ANY),
        (NEW, ANY, "r1 = 5; r1 = -r1", ANY),
        (NEW, ANY, "r1 = be16 r1", ANY),
        (NEW, SMALL, "r1 = (s8)r1", ANY),
        (NEW, SMALL, "r2 = 0x100000001 ll; w1 >>= w2", ANY),
    ]);
}

#[test]
fn a_range_is_lost_where_a_shift_reaches_the_sign_bit() {
    check(&[
        (
            NEW,
            "r1: 0..=5",
            "w1 <<= 28",
            "r1: 0x0..=0x50000000 bits 0x0/0x70000000",
        ),
        (
            NEW,
            "r1: 0..=5",
            "w1 <<= 29",
            "r1: 0x0..=0xe0000000 bits 0x0/0xe0000000",
        ),
    ]);
}

#[test]
fn older_verifiers_pass_only_bits_to_the_lower_half() {
    check(&[
        ("6.7", SMALL, "r1 >>= 1; w1 = w1", "r1: 0x0..=0x3f"),
        ("6.8", SMALL, "r1 >>= 1; w1 = w1", "r1: 0x0..=0x32"),
        (
            "6.7",
            SMALL,
            "r2 = r1; if w1 == 7 goto a; a:",
            "r2: 0x0..=0x7f",
        ),
        (
            "6.8",
            SMALL,
            "r2 = r1; if w1 == 7 goto a; a:",
            "r2: 0x0..=0x64",
        ),
    ]);
}

#[test]
fn a_failed_bit_test_loses_the_range_of_every_copy() {
    let test = "r2 = r1; *(u64 *)(r10 - 8) = r1; if r1 & 1 goto a";
    check(&[
        (NEW, SMALL, &format!("{test}; exit; a:"), "r1: 0x0..=0x64"),
        (
            NEW,
            SMALL,
            &format!("goto b; a: exit; b: {test}"),
            "r1: 0x0..=0x7f, r2: 0x0..=0x7f, u64@-8: 0x0..=0x7f",
        ),
    ]);
}

#[test]
fn branches_narrow_their_operand() {
    check(&[
        (OLD, ANY, "if r1 < 10 goto a; exit; a:", "r1: 0x0..=0x9"),
        (OLD, ANY, "if r1 == 7 goto a; exit; a:", "r1: 0x7"),
        (
            OLD,
            ANY,
            "r2 = 10; if r2 > r1 goto a; exit; a:",
            "r1: 0x0..=0x9",
        ),
        (OLD, SMALL, "if r1 s< 10 goto a; exit; a:", "r1: 0x0..=0x9"),
        (OLD, ANY, "if r1 <= 9 goto a; r1 = 12; a:", "r1: 0x0..=0xc"),
        (NEW, ANY, "if r1 s< 10 goto a; exit; a:", ANY),
        (NEW, ANY, "if w1 < 10 goto a; exit; a:", ANY),
    ]);
}

#[test]
fn known_imprecision() {
    check(&[
        // Copies are not linked, two ranges do not narrow each other, and none is signed.
        (
            NEW,
            ANY,
            "r2 = r1; if r1 < 10 goto a; exit; a:",
            "r2: number",
        ),
        (NEW, SMALL, "if r2 < r1 goto a; exit; a:", "r2: number"),
        (
            NEW,
            ANY,
            "if r1 s< 10 goto a; exit; a: if r1 s> 0 goto b; exit; b:",
            "r1: number",
        ),
        // An edge that is never taken passes its state on.
        (
            NEW,
            ANY,
            "r1 = 1; if r1 == 0 goto a; r1 = 2; a:",
            "r1: 0x1..=0x2",
        ),
    ]);
}

#[test]
fn loops_keep_what_does_not_change_and_alignment() {
    let counted = "r1 = 0; r3 = 7; a: r1 += 8; if r1 != r2 goto a";
    let open_ended = "r3 = 7; *(u64 *)(r10 - 8) = r3; may_goto a; a:";
    check(&[
        (NEW, ANY, counted, "r3: 0x7"),
        (NEW, ANY, &format!("{counted}; r1 &= 7"), "r1: 0x0"),
        (
            NEW,
            ANY,
            "r1 = 1; a: r1 -= 4; if r2 > 0 goto a; r1 &= 3",
            "r1: 0x1",
        ),
        (
            NEW,
            SMALL,
            open_ended,
            "r1: number, r3: 0x7, u64@-8: number",
        ),
    ]);
}

#[test]
fn what_a_loader_may_change_is_unknown() {
    check(&[
        (
            NEW,
            ANY,
            "r1 = 4 @core; r2 = 4 ll @core",
            "r1: number, r2: number",
        ),
        (NEW, SMALL, "r1 >>= 4 @core", ANY),
        (NEW, "r1: other", "r1 = *(u8 *)(r1 + 0) @core", ANY),
        (
            NEW,
            "r1: other",
            "r1 = *(u32 *)(r1 + 0) @core",
            "r1: number | other",
        ),
        (
            NEW,
            ANY,
            "r1 = limit ll; r1 = *(u8 *)(r1 + 0)",
            "r1: 0x0..=0xff",
        ),
    ]);
    let facts = Subject::new(NEW, "r1 += 4 @core").analyse(ANY);
    assert_eq!(facts.insns(BlockId::ENTRY)[0].src.as_constant(), None);
}

#[test]
fn outcomes_are_known_where_all_values_agree() {
    for (kernel, before, test, outcome) in [
        (OLD, SMALL, "r1 > 100", Some(false)),
        (OLD, SMALL, "r1 > 99", None),
        (OLD, SMALL, "r1 s>= 0", Some(true)),
        (OLD, SMALL, "r1 & 128", Some(false)),
        (OLD, ANY, "r1 s>= 0", None),
        ("6.7", SMALL, "w1 > 100", None),
        ("6.7", SMALL, "w1 > 127", Some(false)),
        ("6.8", SMALL, "w1 > 100", Some(false)),
        (OLD, "r1: map_value", "r1 == 0", Some(false)),
        (OLD, "r1: map_value", "w1 == 0", None),
        (OLD, "r1: other", "r1 == 0", None),
    ] {
        let facts = Subject::new(kernel, &format!("if {test} goto a; exit; a:")).analyse(before);
        assert_eq!(
            facts.outcome(BlockId::ENTRY),
            outcome,
            "{kernel}: {before}, {test}"
        );
    }
}
