//! Objects so large that quadratic work would not finish.

use std::fmt::Write;

use crate::fixture::{assemble, parse};
use crate::rewrite::padded;

fn check(text: &str, functions: usize) {
    let Some(bytes) = assemble(text) else { return };
    let object = parse(&bytes);
    assert_eq!(object.module().functions.len(), functions);
    let longer = padded(object.module());
    assert!(longer.slots() >= object.module().slots() + functions);
    assert!(parse(&object.write(&longer).unwrap().bytes).module() == &longer);
}

#[test]
fn a_million_instructions_in_one_function() {
    // Numbers assemble much faster: `if r1 == 0 goto +1`, `r1 = *(u8 *)(r1 + 0)` and `r0 = 0`.
    let text = "
        function large
            .rept 200000
            .quad 0x10115, 0x1171, 0xb7
            r1 = variable ll
            .endr
            exit
        end large";
    check(text, 1);
}

#[test]
fn many_functions_with_symbols_of_their_own() {
    const COUNT: usize = 50_000;
    let mut text = String::new();
    for index in 0..COUNT {
        let next = (index + 1) % COUNT;
        writeln!(
            text,
            ".type f{index},@function\nf{index}:\nr1 = v{index} ll\ncall f{next}\nexit"
        )
        .unwrap();
    }
    text += ".data\n";
    for index in 0..COUNT {
        writeln!(text, ".quad f{index}").unwrap();
    }
    check(&text, COUNT);
}

#[test]
fn many_sections_with_relocations() {
    const COUNT: usize = 30_000;
    let mut text = "callee:\nexit\n".to_owned();
    for index in 0..COUNT {
        writeln!(
            text,
            ".section xdp.{index},\"ax\"\np{index}:\ncall callee\nexit"
        )
        .unwrap();
    }
    check(&text, COUNT + 1);
}
