//! Functions that keep their code, and why.

use bpfhone_program::Module;

use crate::fixture::{assemble, builds_of, function, parse, section_range};
use crate::moving::check_there_and_back;

/// Assembles `before`, `odd` with this body, and `after` in one section, and a program in another.
/// Returns why each of the three keeps its code, having checked that the rest can be rewritten.
fn reasons(body: &str, elsewhere: &str) -> Option<[Option<String>; 3]> {
    let bytes = assemble(&format!(
        "function before
            r0 = 0
            exit
        end before
        function odd
            {body}
        end odd
        function after
            call before
            exit
        end after
        .section xdp,\"ax\"
        function program
            call odd
            call after
            exit
        end program
        {elsewhere}"
    ))?;
    check_there_and_back(body, &bytes);
    let object = parse(&bytes);
    Some(["before", "odd", "after"].map(|name| {
        let verbatim = function(object.module(), name).verbatim.clone();
        verbatim.map(|verbatim| verbatim.reason)
    }))
}

#[test]
fn an_odd_function_keeps_its_code_and_its_neighbours_change() {
    let middle = "call before\n.Lmiddle:\nexit";
    for (body, elsewhere, reason) in [
        (
            ".quad 0xff\ncall before\nexit",
            "",
            "it has an unknown instruction (opcode 0xff) at instruction 0",
        ),
        (
            ".quad 0x0bb7\nexit",
            "",
            "it has an unknown instruction (opcode 0xb7) at instruction 0",
        ),
        (
            "r0 = 0\n.quad 0x10095",
            "",
            "it has an instruction whose reserved fields are not zero at instruction 1",
        ),
        (
            "callx r1\nexit",
            "",
            "it has an indirect call (callx) at instruction 0",
        ),
        (
            "gotox r1",
            "",
            "it has an indirect jump (gotox) at instruction 0",
        ),
        (
            ".quad 0x700002085\nexit",
            "",
            "it has a call that is already bound to one kernel at instruction 0",
        ),
        (
            ".quad 0xfffffffd00004118, 0\nexit",
            "",
            "it has a function address without a relocation at instruction 0",
        ),
        (
            "r10 = 0\nexit",
            "",
            "it has a write to r10 at instruction 0",
        ),
        (
            "goto +1\nr0 = 1 ll\nexit",
            "",
            "it has a jump into the middle of the 64-bit load at instruction 1",
        ),
        ("call before", "", "it can run past its last instruction"),
        (
            ".quad variable\nexit",
            "",
            "it has a relocation of type 2 that does not fit its instruction",
        ),
        (
            "r0 = 0\n.globl inside\ninside:\nexit",
            "",
            "symbol \"inside\" starts inside it",
        ),
        (
            "r0 = .Lother + 4 ll\nexit",
            ".section tc,\"ax\"\n.Lother:\nexit",
            "it refers to code at a place where no instruction starts",
        ),
        (
            middle,
            ".data\n.quad .Lmiddle",
            "data points into its middle",
        ),
        (
            middle,
            "function caller\ncall .Lmiddle\nexit\nend caller",
            "a call goes into its middle",
        ),
        (
            middle,
            "function taker\nr0 = .Lmiddle ll\nexit\nend taker",
            "code takes an address in its middle",
        ),
    ] {
        let Some(reasons) = reasons(body, elsewhere) else {
            return;
        };
        assert_eq!(reasons, [None, Some(reason.to_owned()), None], "{body}");
    }
}

#[test]
fn a_section_stays_as_it_is_when_a_position_in_it_cannot_be_followed() {
    let table = ".section .jumptables\n.globl table\ntable:\n.quad 0\n.size table, 8";
    for (body, elsewhere, reason) in [
        (
            "goto after",
            "",
            "its section has a jump that leaves its function",
        ),
        (
            "exit",
            ".data\n.quad odd + 4",
            "something refers to its section in a way that cannot be followed",
        ),
        (
            "r1 = table ll\ngotox r1",
            table,
            "its section has a jump table that cannot be moved",
        ),
    ] {
        let Some([before, odd, after]) = reasons(body, elsewhere) else {
            return;
        };
        assert_eq!([before.as_deref(), after.as_deref()], [Some(reason); 2]);
        assert!(odd.is_some());
    }
}

#[test]
fn callees_in_two_sections_never_come_to_share_an_offset() {
    let cold = |callee| {
        format!(
            "function caller\ncall {callee}\nexit\nend caller
            .section .text.unlikely.,\"ax\"
            function first\nexit\nend first
            function second\nexit\nend second"
        )
    };
    let reason = "aya could confuse a function that moved in its section with one in another";
    for (callee, expected) in [("first", None), ("second", Some(reason))] {
        let Some(reasons) = reasons("exit", &cold(callee)) else {
            return;
        };
        assert_eq!(reasons.each_ref().map(Option::as_deref), [expected; 3]);
    }
}

#[test]
fn what_verbatim_code_calls_has_unseen_callers() {
    let text = "
        function callee\nexit\nend callee
        function caller\ncall callee\ncallx r1\nexit\nend caller";
    let Some(bytes) = assemble(text) else { return };
    assert!(function(parse(&bytes).module(), "callee").has_unseen_callers);
}

#[test]
fn aliases_and_empty_functions_move_with_their_code() {
    let elsewhere = ".text\n.local alias\n.globl odd\n.set alias, odd\nfunction empty\nend empty";
    let Some(reasons) = reasons("goto +0\nexit", elsewhere) else {
        return;
    };
    assert_eq!(reasons, [None, None, None]);
}

fn reason_of<'a>(module: &'a Module, name: &str) -> Option<&'a str> {
    let verbatim = function(module, name).verbatim.as_ref()?;
    Some(&verbatim.reason)
}

#[test]
fn a_weak_alias_and_a_direct_call_are_not_merged() {
    let text = "
        function callee\nexit\nend callee
        .weak alias\n.set alias, callee
        function caller\ncall callee\ncall alias\nexit\nend caller";
    let Some(bytes) = assemble(text) else { return };
    let reason = "it refers to one function by two names, which a linker may bind apart";
    assert_eq!(reason_of(parse(&bytes).module(), "caller"), Some(reason));
}

#[test]
fn records_that_are_not_understood_keep_their_code() {
    for (fixture, module) in builds_of("core.c").filter(|build| !build.0.is_big_endian) {
        let ext = section_range(&fixture.plain, ".BTF.ext").start;
        let word = |at: usize| u32::from_le_bytes(*fixture.plain[at..].first_chunk().unwrap());
        let with_word = |at: usize, value: u32| {
            let mut bytes = fixture.plain.clone();
            bytes[at..at + 4].copy_from_slice(&value.to_le_bytes());
            parse(&bytes).module().clone()
        };

        // With no length in the header, the CO-RE records look like a kind from the future.
        let unknown_part = with_word(ext + 28, 0);
        for name in ["accesses", "kinds"] {
            let reason = "its section has .BTF.ext records that cannot be moved";
            assert_eq!(reason_of(&unknown_part, name), Some(reason), "{fixture}");
        }

        // The first CO-RE record, one of `kinds`, now describes its `exit`.
        let first_record = ext + 32 + word(ext + 24) as usize + 12;
        let owner = function(&module, "kinds");
        let last = owner.slots() as u32 - 1;
        let reason =
            format!("it has a CO-RE record that no loader can apply at instruction {last}");
        let misplaced = with_word(first_record, 8 * last);
        assert_eq!(reason_of(&misplaced, "kinds"), Some(&*reason), "{fixture}");
        assert_eq!(reason_of(&misplaced, "accesses"), None, "{fixture}");
    }
}
