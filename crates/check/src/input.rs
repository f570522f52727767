//! One made-up world: a seed that decides every word, and the words that the search chose.

use rustc_hash::FxHashMap;

use crate::place::mix;

/// What a word is most useful as, unless the search sets it.
#[derive(Clone, Copy)]
pub enum Usually {
    Anything,
    /// As the status of a helper that worked.
    Zero,
    /// As the answer to whether a key is in a map.
    One,
    /// Long enough for the headers of a packet.
    Length,
    /// The number of a few things.
    Few,
}

#[derive(Clone, Default)]
pub struct Input {
    /// With zero, every word is zero and global data is as compiled.
    pub seed: u32,
    /// By address, which is a multiple of 8. The first byte is the least significant.
    pub words: FxHashMap<u64, u64>,
}

/// The bit of a seed that makes up global data.
const MAKES_UP_GLOBALS: u32 = 4;
/// The bit of a seed that lets lookups miss and helpers fail.
const LETS_THINGS_FAIL: u32 = 8;

impl Input {
    /// The bits of a seed that do more than choose data.
    pub const STEERING_BITS: u32 = MAKES_UP_GLOBALS | LETS_THINGS_FAIL;

    pub fn seeded(seed: u32) -> Self {
        let words = FxHashMap::default();
        Self { seed, words }
    }

    /// A seed whose data is all noise, with no zeros or small numbers mixed in.
    pub fn noisy_seed(random: u32) -> u32 {
        random & !3 | 1
    }

    /// The word at `address` of a data section, unless it is as compiled.
    pub fn global(&self, address: u64) -> Option<u64> {
        let is_made_up = self.seed & MAKES_UP_GLOBALS != 0 || self.words.contains_key(&address);
        is_made_up.then(|| self.word(address, Usually::Anything))
    }

    pub fn word(&self, address: u64, usually: Usually) -> u64 {
        match self.words.get(&address) {
            Some(word) => *word,
            None if self.seed == 0 => 0,
            None => self.background(address, usually),
        }
    }

    fn background(&self, address: u64, usually: Usually) -> u64 {
        let noise = mix(mix(address) ^ u64::from(self.seed));
        let dice = mix(noise);
        // In half of the worlds nothing fails, so that long paths are walked to their end.
        let is_odd = self.seed & LETS_THINGS_FAIL != 0 && dice.is_multiple_of(8);
        match usually {
            Usually::Zero if is_odd => noise,
            Usually::Zero => 0,
            Usually::One => u64::from(!is_odd),
            Usually::Length if is_odd => noise % 128,
            Usually::Length => 128 + noise % 1387,
            Usually::Few => noise % 4,
            Usually::Anything => match (self.seed % 4, dice % 8) {
                (1 | 2, _) => noise,
                (3, 0..=5) | (_, 0) => noise & 0x0000_000f_0000_000f,
                (_, 1) => noise & 0x0303_0303_0303_0303,
                (_, 2) => noise & 0xff,
                (_, 3) => noise | !0xf,
                (_, 4 | 6) => 0,
                _ => noise,
            },
        }
    }

    /// Sets memory. The rest of the words that it touches becomes zero, if it was not yet set.
    pub fn set_bytes(&mut self, address: u64, bytes: &[u8]) {
        for (offset, &byte) in (0..).zip(bytes) {
            let at = address.wrapping_add(offset);
            let (word, shift) = (self.words.entry(at & !7).or_default(), at % 8 * 8);
            *word = *word & !(0xff << shift) | u64::from(byte) << shift;
        }
    }
}
