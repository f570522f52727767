//! Shapes that end in a test. Its outcome shows in `r0`.

use crate::harness::Family;
use crate::parts::*;

pub const FAMILIES: &[Family] = &[
    Family {
        name: "a test against a constant in a register",
        passes: &["constants", "compares"],
        shapes: || {
            let tests = shapes!((a, b) in [(6, 8), (8, 6)], w in WIDTHS, test in CONDITIONS
                => "{w}{a} {test} {w}{b}");
            shapes!(known in [KNOWN[0], KNOWN[5]], value in VALUES, test in &tests
                => "{known}; r8 = {value} ll; if {test} goto out; r0 = 1")
        },
        one_in: 1,
    },
    Family {
        name: "a test of two extended registers",
        passes: &["compares"],
        shapes: || {
            shapes!(lhs in operands(8, 6), rhs in operands(9, 7), w in WIDTHS, test in CONDITIONS
                => "{lhs}; {rhs}; if {w}8 {test} {w}9 goto out; r0 = 1")
        },
        one_in: 1,
    },
    Family {
        name: "a test of one extended register",
        passes: &["compares"],
        shapes: || {
            let immediates = [0, 1, i32::MAX, i32::MIN, -1].map(|imm| imm.to_string());
            let others = [&immediates[..], &["r8".to_owned()]].concat();
            shapes!(lhs in operands(8, 6), test in CONDITIONS, rhs in &others, then in ["r0 = 1", "r0 = r8"]
                => "{lhs}; if r8 {test} {rhs} goto out; {then}")
        },
        one_in: 1,
    },
    Family {
        name: "a test of registers that are extended from each other",
        passes: &["compares"],
        shapes: || {
            shapes!(lhs in operands(8, 9), rhs in operands(9, 8), test in ["==", "<", "s<"]
                => "{lhs}; {rhs}; if r8 {test} r9 goto out; r0 = 1")
        },
        one_in: 1,
    },
    Family {
        name: "a test of masked bits",
        passes: &["bit-tests"],
        shapes: || {
            let copies = [
                "r8 = *(u64 *)(r2 + 0)",
                "r9 = *(u64 *)(r2 + 0); r8 = r9",
                "r9 = *(u64 *)(r2 + 0); w8 = w9",
            ];
            let tests =
                shapes!(w in WIDTHS, test in CONDITIONS, imm in [0, 1] => "{w}8 {test} {imm}");
            let masks = with_immediates(8, &["&="], &IMMEDIATES);
            shapes!(copy in copies, mask in &masks, test in &tests, then in ["r0 = 1", "r0 = r8"]
                => "{}; {copy}; {mask}; if {test} goto out; {then}", packet(2))
        },
        one_in: 1,
    },
];

/// Each way of extending a lower half into `dst`, some near misses, and values that need none.
fn operands(dst: u8, src: u8) -> Vec<String> {
    let constants = [0x7fff_ffff, 0x8000_0000, 1 << 32, u64::MAX << 31, u64::MAX];
    [
        shapes!(from in [dst, src] => "w{dst} = w{from}"),
        shapes!(from in [dst, src], size in [16, 32] => "r{dst} = (s{size})r{from}"),
        shapes!(by in [31, 32, 33], back in [">>=", "s>>="] => "r{dst} <<= {by}; r{dst} {back} {by}"),
        shapes!(by in [31, 32, 33] => "r{dst} >>= {by}"),
        shapes!(value in constants => "r{dst} = {value} ll"),
        vec![String::new()],
    ]
    .concat()
}
