//! The kinds and offsets of pointers.

use crate::table::{NEW, OLD, check};

const LOOKUP: &str = "r1 = hash ll; call 1";

#[test]
fn arithmetic_moves_a_pointer() {
    check(&[
        (
            OLD,
            "",
            "r2 = r10; r2 += -8; r2 -= 4",
            "r1: context+0, r2: stack-12",
        ),
        (OLD, "", "r2 = -8; r2 += r10", "r2: stack-8"),
        (OLD, "r1: 0..=8", "r2 = r10; r2 += r1", "r2: stack"),
        (OLD, "", "r2 = r10; r2 += -8 @core", "r2: stack"),
        (OLD, "", "r2 = r10; r2 += 0x7fffffff; r2 += 1", "r2: stack"),
        (
            OLD,
            "r1: packet, r2: packet",
            "r2 -= r1; w1 = w1",
            "r1: 0x0..=0xffffffff, r2: number",
        ),
        (
            OLD,
            "r1: record",
            "if r2 == 0 goto a; r1 = r10; a:",
            "r1: stack+0 | record+0",
        ),
    ]);
}

#[test]
fn a_load_may_give_a_pointer() {
    check(&[
        (
            OLD,
            "",
            "r2 = *(u32 *)(r1 + 76)",
            "r2: 0x0..=0xffffffff | packet",
        ),
        (OLD, "", "r2 = *(u32 *)(r1 + 12)", "r2: 0x0..=0xffffffff"),
        (
            OLD,
            "",
            "r2 = *(u32 *)(r1 + 12) @core",
            "r2: number | packet | other",
        ),
        (OLD, "", "r2 = *(u64 *)(r1 + 0)", "r2: number | other"),
        (
            OLD,
            "r1: map_value",
            "r2 = *(u64 *)(r1 + 0)",
            "r2: number | other",
        ),
        (
            OLD,
            "r1: packet",
            "r2 = *(u64 *)(r1 + 0); r3 = *(s8 *)(r1 + 0)",
            "r2: number, r3: number",
        ),
    ]);
}

#[test]
fn a_null_check_splits_a_lookup() {
    let if_taken = |test| format!("{LOOKUP}; r6 = r0; if {test} goto a; exit; a:");
    check(&[
        (
            OLD,
            "",
            &if_taken("r0 != 0"),
            "r0: map_value+0, r6: 0x0 | map_value+0",
        ),
        (OLD, "", &if_taken("r0 == 0"), "r0: 0x0 | map_value+0"),
        (NEW, "", &if_taken("r0 == 0"), "r0: 0x0"),
        (NEW, "", &if_taken("w0 != 0"), "r0: 0x0 | map_value+0"),
        (NEW, "", "r1 = sockets ll; call 1", "r0: number | other"),
    ]);
}

#[test]
fn a_stale_pointer_may_be_any_number() {
    check(&[
        (
            NEW,
            "",
            "r6 = *(u32 *)(r1 + 0); call 44; r6 >>= 32",
            "r6: 0x0..=0xffffffff",
        ),
        (
            NEW,
            "",
            "call 131; r6 = r0; r1 = r0; call 132; r6 &= 0xff",
            "r6: 0x0..=0xff",
        ),
    ]);
}

#[test]
fn an_arena_pointer_survives_any_arithmetic() {
    let cast = "r1 = addr_space_cast(r1, 0, 1)";
    check(&[
        (
            NEW,
            "",
            &format!("{cast}; r1 &= 0xff; w2 = w1"),
            "r1: number | arena, r2: number | arena",
        ),
        (NEW, "", &format!("{cast}; r1 = -r1"), "r1: number | arena"),
        (
            NEW,
            "",
            ".arena; r1 = variable ll",
            "r1: number | other | arena",
        ),
    ]);
}
