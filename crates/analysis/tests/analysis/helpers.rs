//! The table of helpers.

use bpfhone_analysis::{Argument, Helper};

use crate::table::{NEW, check};

fn all() -> impl Iterator<Item = &'static Helper> {
    (1..).map_while(Helper::numbered)
}

#[test]
fn numbers_match_the_kernels() {
    for (number, name) in [
        (Helper::MAP_LOOKUP, "map_lookup_elem"),
        (Helper::TAIL_CALL, "tail_call"),
        (113, "probe_read_kernel"),
        (211, "cgrp_storage_delete"),
    ] {
        assert_eq!(Helper::numbered(number).unwrap().name, name);
    }
    for number in [i32::MIN, 0, 212] {
        assert!(Helper::numbered(number).is_none());
    }
}

#[test]
fn a_size_follows_its_buffer_and_is_checked() {
    for helper in all() {
        let arguments: Vec<_> = helper.arguments().collect();
        assert!(arguments.len() <= 5, "{}", helper.name);
        for (index, argument) in arguments.iter().enumerate() {
            if matches!(
                argument,
                Argument::Reads | Argument::Updates | Argument::Fills
            ) {
                assert_eq!(
                    arguments.get(index + 1),
                    Some(&Argument::Checked),
                    "{}",
                    helper.name
                );
            }
        }
    }
}

#[test]
fn only_helpers_that_clear_their_buffer_on_failure_fill_it() {
    let fills = |helper: &&Helper| {
        helper
            .arguments()
            .any(|argument| argument == Argument::Fills)
    };
    let names: Vec<_> = all().filter(fills).map(|helper| helper.name).collect();
    assert_eq!(
        names,
        [
            "probe_read",
            "skb_load_bytes",
            "probe_read_user",
            "probe_read_kernel"
        ]
    );
}

#[test]
fn results_have_their_kind() {
    check(&[
        (
            NEW,
            "",
            "r2 = 1; call 5",
            "r0: number, r1: number, r2: number",
        ),
        (NEW, "", "call 107", "r0: 0x0 | map_value+0"),
        (NEW, "", "call 131", "r0: 0x0 | record+0"),
        (NEW, "", "call 158", "r0: number | other"),
        (NEW, "", "call 175", "r0: number | other"),
    ]);
}
