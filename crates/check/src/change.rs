//! Changes to an input that aim at no jump.

use fastrand::Rng;

use crate::input::{Input, Usually};
use crate::world::Trace;

/// Sends other data along the same way: only the bits that jumps depend on stay.
pub fn repaint(input: &Input, traces: &[Trace; 2], seed: u32) -> Input {
    let mut new = Input::seeded(seed & !Input::STEERING_BITS | input.seed & Input::STEERING_BITS);
    for trace in traces {
        let operands = trace.comparisons.iter().flat_map(|it| it.operands);
        let decisive = trace.expressions.bits_behind(operands.map(|it| it.origin));
        for &(address, old) in &trace.reads {
            if let Some(bits) = decisive.get(&address) {
                let fresh = new.word(address, Usually::Anything);
                new.words.insert(address, old & bits | fresh & !bits);
            }
        }
    }
    new
}

/// Gives a field of a word an extreme or a random value.
pub fn disturb(word: u64, rng: &mut Rng) -> u64 {
    let bits = 8 << rng.u32(..4);
    let (mask, shift) = (u64::MAX >> (64 - bits), rng.u32(..64 / bits) * bits);
    let field = match rng.u8(..8) {
        0 => 0,
        1 => mask,
        2 => mask >> 1,
        3 => 1 << rng.u32(..bits),
        4 => rng.u64(..64),
        5 => word >> shift ^ 1 << rng.u32(..bits),
        _ => rng.u64(..),
    };
    word & !(mask << shift) | (field & mask) << shift
}
