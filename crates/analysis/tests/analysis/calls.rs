//! Facts that cross calls. The function that is written last is the one looked at.

use crate::table::{NEW, check};

const UNKNOWN: &str = "number | caller_stack | context | packet | map_value | record | map | other";
const RESULT: &str = "number | context | packet | map_value | record | map | other";

#[test]
fn a_static_function_gets_what_all_its_callers_pass() {
    let callee = "exit; .static f; r0 = r1";
    let unknown = format!("r1: {UNKNOWN}");
    check(&[
        (
            NEW,
            "",
            &format!("r1 = 4; call f; r1 = 6; call f; {callee}"),
            "r1: 0x4..=0x6 bits 0x4/0x2",
        ),
        (NEW, "", &format!("call f; {callee}"), "r1: context+0"),
        (
            NEW,
            "",
            &format!("r1 = r10; r1 += -8; call f; {callee}"),
            "r1: caller_stack-8",
        ),
        (
            NEW,
            "",
            &format!("r1 = 4; call g; exit; .static g; r1 += 1; call f; {callee}"),
            "r1: 0x5",
        ),
        (
            NEW,
            "",
            &format!("r1 = 4; call f; r2 = f ll; {callee}"),
            &unknown,
        ),
        // The caller may stop setting it.
        (NEW, "", "r1 = 4; call f; exit; .static f; r0 = 0", &unknown),
        (
            NEW,
            "",
            "r1 = 4; call f; exit; .static f; r6 = r1; call f",
            &format!("r6: {UNKNOWN}"),
        ),
    ]);
}

#[test]
fn other_functions_get_what_the_kernel_may_pass() {
    let unknown = format!("r1: {UNKNOWN}");
    check(&[
        (
            NEW,
            "",
            "r1 = 4; call f; exit; .global f scalar; r0 = r1",
            &unknown,
        ),
        (NEW, "", ".global f context", "r1: number | context | other"),
        (NEW, "", ".program freplace", &unknown),
        (
            NEW,
            "",
            "r2 = step ll; call 181; exit; .program step",
            &unknown,
        ),
    ]);
}

#[test]
fn a_result_is_known_if_the_verifier_follows_the_call() {
    let call = |callee| format!("{callee}; exit; .program main; r6 = 1; r2 = 1; call f");
    let unknown = format!("r0: {RESULT}");
    check(&[
        (
            NEW,
            "",
            &call(".static f; r0 = 3"),
            "r0: 0x3, r2: number, r6: 0x1",
        ),
        (
            NEW,
            "",
            &call(".static f; r0 = 2; if r1 == 0 goto a; r0 = 3; exit; a:"),
            "r0: 0x2..=0x3",
        ),
        (NEW, "", &call(".static f; call 12; r0 = 3"), "r0: number"),
        (
            NEW,
            "",
            &call(".static f; r0 = *(u8 *)skb[0]; r0 = 3"),
            "r0: number",
        ),
        (NEW, "", &call(".global f; r0 = 3"), &unknown),
        (NEW, "", "call kfunc", &unknown),
        (NEW, "", "call 1000", &unknown),
        // Known imprecision: one summary serves all arguments.
        (NEW, "", &call(".static f; r0 = r2"), &unknown),
    ]);
}

#[test]
fn a_callee_may_write_the_frame_that_it_is_shown() {
    let anything = format!("u64@-8: {RESULT}");
    for (callee, after) in [
        ("r0 = 0", "u64@-8: 0x7"),
        ("*(u64 *)(r3 + 0) = 1", "u64@-8: number"),
        ("*(u64 *)(r3 + 0) = r1", &anything),
        ("call g; exit; .static g; *(u64 *)(r3 + 0) = r1", &anything),
        ("r1 = r3; call kfunc", &anything),
        // The callback comes from the caller.
        ("call 181", &anything),
    ] {
        let caller = "*(u64 *)(r10 - 8) = 7; r3 = r10; r3 += -16; call f";
        let code = format!(".static f; {callee}; exit; .program main; {caller}");
        check(&[(NEW, "", &code, after)]);
    }
}

#[test]
fn an_open_ended_loop_in_a_callee_widens_the_caller() {
    for (callee, after) in [
        ("call 5", "r6: 0x0..=0x64"),
        ("may_goto a; a:", "r6: number"),
        ("call kfunc", "r6: number"),
        ("call 181", "r6: number"),
        ("call g; exit; .static g; may_goto a; a:", "r6: number"),
    ] {
        let code = format!(".static f; {callee}; exit; .program main; r6 = r1; call f");
        check(&[(NEW, "r1: 0..=100", &code, after)]);
    }
}
