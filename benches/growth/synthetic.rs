//! XDP programs of any size, as assembly text.
//!
//! Each repeats a stanza that leaves the passes work to do, so that the work is in proportion to
//! the size. Stanzas find the context in r6 and accumulate a result in r7.

use std::fmt::Write;
use std::ops::Range;

const STANZAS_IN_A_SMALL_FUNCTION: usize = 6;
/// The 8-byte stack slots that carry values from one stanza to later ones.
const SLOTS: usize = 12;

/// A kind of code, each hard on a different part of an optimizer.
#[derive(Clone, Copy)]
pub struct Shape {
    pub name: &'static str,
    stanza: fn(usize) -> String,
    /// Whether it has functions of about 200 instructions, which the program calls in turn.
    is_split: bool,
}

impl Shape {
    pub const ALL: [Self; 6] = [
        Self {
            is_split: true,
            ..Self::single("many-functions", mixed)
        },
        Self::single("one-function", mixed),
        Self::single("one-block", straight),
        Self::single("many-blocks", branches),
        Self::single("many-loops", loops),
        Self::single("overlapping-loops", overlapping_loops),
    ];

    const fn single(name: &'static str, stanza: fn(usize) -> String) -> Self {
        Self {
            name,
            stanza,
            is_split: false,
        }
    }

    /// A program of about `instructions` instructions.
    pub fn assembly(self, instructions: usize) -> String {
        const PROGRAM: &str = ".section xdp,\"ax\",@progbits\n.globl program\n";
        let is_instruction = |line: &&str| !line.trim().is_empty() && !line.ends_with(':');
        let stanzas = instructions / (self.stanza)(0).lines().filter(is_instruction).count();
        if !self.is_split {
            return PROGRAM.to_owned() + &function("program", &self.body(0..stanzas));
        }
        let mut text = ".text\n".to_owned();
        let mut calls = String::new();
        for first in (0..stanzas).step_by(STANZAS_IN_A_SMALL_FUNCTION) {
            let name = format!("part{first}");
            text += &function(
                &name,
                &self.body(first..first + STANZAS_IN_A_SMALL_FUNCTION),
            );
            writeln!(calls, "r1 = r6\ncall {name}\nr7 += r0").unwrap();
        }
        text + PROGRAM + &function("program", &calls)
    }

    fn body(self, stanzas: Range<usize>) -> String {
        let clear = (0..SLOTS).map(|slot| format!("*(u64 *)(r10 - {}) = r7\n", slot_offset(slot)));
        clear.chain(stanzas.map(self.stanza)).collect()
    }
}

fn function(name: &str, body: &str) -> String {
    format!(
        ".type {name},@function
        {name}:
            r6 = r1
            r7 = 0
            {body}
            r0 = r7
            exit
        .size {name}, . - {name}
        "
    )
}

fn slot_offset(slot: usize) -> usize {
    16 + 8 * (slot % SLOTS)
}

/// Parses, branches, loops, calls and uses the stack, as compiled C does.
fn mixed(index: usize) -> String {
    let low = index * 2 % 200;
    let (high, end) = (low + 1, low + 2);
    let (written, read) = (slot_offset(index), slot_offset(index * 5 + 3));
    let wanted = index * 7919 % 65536;
    format!(
        "   r1 = *(u32 *)(r6 + 0)
            r2 = *(u32 *)(r6 + 4)
            r3 = r1
            r3 += {end}
            if r3 > r2 goto .Lnext{index}
            r8 = *(u8 *)(r1 + {high})
            r8 <<= 8
            r4 = *(u8 *)(r1 + {low})
            r8 |= r4
            *(u64 *)(r10 - {written}) = r8
            r8 <<= 32
            r8 >>= 32
            r5 = 1
            if r8 > {wanted} goto .Lchosen{index}
            r5 = 0
        .Lchosen{index}:
            if r5 != 0 goto .Lmix{index}
            r4 = 0
            *(u16 *)(r10 - 8) = r4
            *(u16 *)(r10 - 6) = r4
            *(u32 *)(r10 - 4) = r8
            r1 = r6
            r2 = *(u64 *)(r10 - 8)
            call 44
            goto .Lnext{index}
        .Lmix{index}:
            r4 = *(u64 *)(r10 - {read})
            r3 = 0
        .Lround{index}:
            r7 *= 31
            r7 ^= r4
            r4 >>= 8
            r3 += 1
            if r3 < 4 goto .Lround{index}
            r7 += r8
        .Lnext{index}:
        "
    )
}

fn straight(index: usize) -> String {
    let (written, read) = (slot_offset(index), slot_offset(index * 5 + 3));
    format!(
        "   r1 = *(u32 *)(r6 + 12)
            r1 <<= 32
            r1 >>= 32
            r2 = r1
            r2 += {index}
            r3 = 0
            *(u32 *)(r10 - 8) = r3
            *(u32 *)(r10 - 4) = r3
            *(u64 *)(r10 - {written}) = r2
            r4 = *(u64 *)(r10 - {read})
            r7 *= 31
            r7 ^= r4
        "
    )
}

/// Blocks of one or two instructions: a materialized boolean, and a jump to a jump.
fn branches(index: usize) -> String {
    let wanted = index * 7919 % 65536;
    format!(
        "   r1 = *(u32 *)(r6 + 12)
            r2 = 1
            if r1 > {wanted} goto .Lchosen{index}
            r2 = 0
        .Lchosen{index}:
            if r2 == 0 goto .Lhop{index}
            if r7 == r1 goto .Lnext{index}
            r7 ^= {index}
            goto .Lnext{index}
        .Lhop{index}:
            goto .Lnext{index}
        .Lnext{index}:
            r7 += r1
        "
    )
}

/// Counted loops, three deep.
fn loops(index: usize) -> String {
    let (written, read) = (slot_offset(index), slot_offset(index * 5 + 3));
    format!(
        "   r1 = 0
        .Louter{index}:
            r2 = 0
        .Lmiddle{index}:
            r3 = 0
        .Linner{index}:
            r4 = *(u64 *)(r10 - {read})
            r5 = r4
            r7 += r5
            r7 ^= r2
            r3 += 1
            if r3 < 4 goto .Linner{index}
            *(u64 *)(r10 - {written}) = r7
            r2 += 2
            if r2 < 100 goto .Lmiddle{index}
            r7 += r1
            r1 += 1
            if r1 != 16 goto .Louter{index}
        "
    )
}

/// Each stanza may go back to the one before it, so a fact crosses one loop at a time.
fn overlapping_loops(index: usize) -> String {
    let (previous, slot) = (index.saturating_sub(1), slot_offset(index));
    format!(
        ".Lstep{index}:
            r1 = *(u32 *)(r6 + 12)
            r1 <<= 32
            r1 >>= 32
            r2 = *(u64 *)(r10 - {slot})
            r7 += r2
            r7 += 1
            *(u64 *)(r10 - {slot}) = r1
            if r7 < r1 goto .Lstep{previous}
        "
    )
}
