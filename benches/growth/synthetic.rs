//! XDP programs of any size, as assembly text.
//!
//! They are made of stanzas that parse, branch, loop, call and use the stack as compiled C does,
//! so that every pass finds work in proportion to the size.

use std::fmt::Write;

/// The instructions in one [`stanza`].
const STANZA: usize = 32;
const STANZAS_IN_A_SMALL_FUNCTION: usize = 6;
/// The 8-byte stack slots that carry values from one stanza to later ones.
const SLOTS: usize = 12;

/// How the instructions are spread over functions.
#[derive(Clone, Copy)]
pub enum Shape {
    /// Functions of about 200 instructions, which one program calls in turn.
    ManyFunctions,
    /// A single function.
    OneFunction,
}

impl Shape {
    pub fn name(self) -> &'static str {
        match self {
            Self::ManyFunctions => "many-functions",
            Self::OneFunction => "one-function",
        }
    }

    /// A program of about `instructions` instructions.
    pub fn assembly(self, instructions: usize) -> String {
        const PROGRAM: &str = ".section xdp,\"ax\",@progbits\n.globl program\n";
        let stanzas = instructions / STANZA;
        match self {
            Self::OneFunction => PROGRAM.to_owned() + &function("program", &body(0..stanzas)),
            Self::ManyFunctions => {
                let mut text = ".text\n".to_owned();
                let mut calls = String::new();
                for first in (0..stanzas).step_by(STANZAS_IN_A_SMALL_FUNCTION) {
                    let name = format!("part{first}");
                    text += &function(&name, &body(first..first + STANZAS_IN_A_SMALL_FUNCTION));
                    writeln!(calls, "r1 = r6\ncall {name}\nr7 += r0").unwrap();
                }
                text + PROGRAM + &function("program", &calls)
            }
        }
    }
}

/// Wraps code that finds the context in r6 and accumulates a result in r7.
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

fn body(stanzas: std::ops::Range<usize>) -> String {
    let clear = (0..SLOTS).map(|slot| format!("*(u64 *)(r10 - {}) = r7\n", slot_offset(slot)));
    clear.chain(stanzas.map(stanza)).collect()
}

fn slot_offset(slot: usize) -> usize {
    16 + 8 * (slot % SLOTS)
}

fn stanza(index: usize) -> String {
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
