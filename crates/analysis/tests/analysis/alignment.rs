//! Which accesses are aligned, both at run time and to the verifier.

use bpfhone_program::{Reg, Size};

use crate::table::{OLD, Subject};

/// The largest aligned access at `r0 + offset`, in bytes.
fn widest(code: &str, offset: i64) -> Option<usize> {
    let subject = Subject::new(OLD, code);
    let pointer = subject.state_at_end("r1: packet, r2: 0..=100")[Reg::R0];
    let mut sizes = [Size::U64, Size::U32, Size::U16, Size::U8].into_iter();
    (sizes.find(|&size| subject.facts.is_aligned(&pointer, offset, size))).map(Size::bytes)
}

#[test]
fn alignment_follows_objects_offsets_and_indices() {
    for (code, offset, expected) in [
        ("r0 = r10", -8, Some(8)),
        ("r0 = r10; r0 -= 3", -1, Some(4)),
        ("r0 = r10; r0 += -2", i64::MIN, Some(2)),
        ("r1 = hash ll; call 1", 16, Some(8)),
        ("r1 = trie ll; call 1", 0, Some(1)),
        ("call 131", 4, Some(4)),
        ("r0 = counter ll", 0, Some(8)),
        ("r0 = counter + 4 ll", 0, Some(4)),
        ("r0 = counter + 4 ll", 4, Some(8)),
        ("r0 = word ll", 0, Some(4)),
        ("r0 = bytes ll", 0, Some(1)),
        ("r0 = counter ll; r0 += r2", 0, Some(1)),
        ("r0 = counter ll; r2 <<= 3; r0 += r2", 0, Some(8)),
        ("r0 = r2; r0 *= 12; r1 = counter ll; r0 += r1", 0, Some(4)),
        ("r0 = counter ll; r2 <<= 3; r2 += 2; r0 -= r2", 2, Some(8)),
        ("r0 = counter ll; r0 += 8 @core", 0, Some(1)),
        (
            "r0 = counter ll; if r2 == 0 goto a; r0 = word ll; a:",
            0,
            Some(4),
        ),
        ("r0 = counter ll; a: r0 += 2; if r3 > 0 goto a", 0, Some(2)),
        // This verifier forgets the index in a spill.
        (
            "r2 <<= 3; *(u64 *)(r10 - 8) = r2; r2 = *(u64 *)(r10 - 8); r0 = counter ll; r0 += r2",
            0,
            Some(1),
        ),
        ("r0 = r1", 0, None),
        ("r0 = 8", 0, None),
    ] {
        assert_eq!(widest(code, offset), expected, "{code}, at {offset}");
    }
}
