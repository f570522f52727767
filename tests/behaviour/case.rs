//! The input of one run, and random changes to it.

use std::collections::BTreeMap;
use std::fmt;

use fastrand::Rng;

use crate::world::{ANSWERS, STATUS};

/// The kernel runs nothing on less than an Ethernet header.
pub const SHORTEST: usize = 14;

/// Where the headers of nearly every packet end.
pub const HEADERS: usize = 128;

/// The name of a map, and a key.
pub type Key = (String, Vec<u8>);

#[derive(Clone)]
pub struct Case {
    pub packet: Vec<u8>,
    /// For a socket buffer: its mark, its priority, `cb` and its timestamp.
    pub fields: [u8; 36],
    /// What the world answers.
    pub answers: Vec<u8>,
    /// What maps hold during this run, beside what earlier runs left there.
    pub entries: BTreeMap<Key, Vec<u8>>,
    /// The keys that the original is expected to look up.
    pub lookups: Vec<Key>,
    /// Whether it looks up one of the entries.
    pub hits: bool,
}

impl Case {
    pub fn new(packet: Vec<u8>, rng: &mut Rng) -> Self {
        let mut answers: Vec<_> = (0..ANSWERS).map(|_| rng.u8(..)).collect();
        answers[STATUS..STATUS + 8].fill(0);
        Self {
            packet,
            fields: [0; 36],
            answers,
            entries: BTreeMap::new(),
            lookups: Vec::new(),
            hits: false,
        }
    }

    /// Changes one thing. `constants` are what the program compares with, and `value_size` knows
    /// the maps.
    pub fn mutate(&mut self, rng: &mut Rng, constants: &[u64], value_size: impl Fn(&str) -> usize) {
        match rng.u8(..20) {
            0..=3 if !self.lookups.is_empty() => {
                // Later lookups are the ones that lead to new code.
                let first = rng.usize(..self.lookups.len());
                let key = &self.lookups[rng.usize(first..self.lookups.len())];
                self.entries
                    .insert(key.clone(), value(rng, value_size(&key.0), &self.packet));
            }
            4..=7 if !self.entries.is_empty() => {
                let value = rng.choice(self.entries.values_mut()).unwrap();
                change(value, rng, constants);
            }
            8 => self
                .packet
                .truncate(rng.usize(SHORTEST..=self.packet.len().min(HEADERS))),
            9 => change(&mut self.fields, rng, constants),
            10 => {
                change(&mut self.answers[..64], rng, constants);
                let status = [0, 0, 0, -1, rng.i64(1..9)][rng.usize(..5)];
                self.answers[STATUS..STATUS + 8].copy_from_slice(&status.to_ne_bytes());
            }
            _ => {
                let end = self.packet.len().min([48, 80, HEADERS][rng.usize(..3)]);
                let start = if rng.u8(..8) == 0 { 0 } else { 12 };
                change(&mut self.packet[start..end], rng, constants);
            }
        }
    }
}

/// A map value of zeros, of small numbers, of noise, or of a packet's fields in either byte order.
fn value(rng: &mut Rng, size: usize, packet: &[u8]) -> Vec<u8> {
    let style = rng.u8(..7);
    let field = rng.usize(..packet.len().min(64)) & !1;
    let byte = |position| match style {
        0 => 0,
        1 | 2 if position % (4 * style as usize) == 0 => rng.u8(..16),
        1 | 2 => 0,
        3 | 4 => packet[(field + (position ^ (style as usize - 3))) % packet.len()],
        _ => rng.u8(..),
    };
    (0..size).map(byte).collect()
}

fn change(bytes: &mut [u8], rng: &mut Rng, constants: &[u64]) {
    let at = rng.usize(..bytes.len());
    match (rng.u8(..8), rng.choice(constants)) {
        (0..=3, Some(constant)) => {
            let needed = (8 - constant.leading_zeros() as usize / 8).next_power_of_two();
            let mut field = constant.to_le_bytes()[..needed.max(rng.usize(1..3))].to_vec();
            if rng.bool() {
                field.reverse();
            }
            let at = if field.len() > 1 { at & !1 } else { at };
            bytes[at..]
                .iter_mut()
                .zip(field)
                .for_each(|(byte, new)| *byte = new);
        }
        (4, _) => bytes[at] ^= 1 << rng.u8(..8),
        (5, _) => bytes[at] = bytes[at].wrapping_add_signed(rng.i8(-4..=4)),
        (6, _) => {
            let (length, new) = (1 << rng.u8(..4), [0, 0, 0xff][rng.usize(..3)]);
            bytes[at..]
                .iter_mut()
                .take(length)
                .for_each(|byte| *byte = new);
        }
        _ => bytes[at] = rng.u8(..),
    }
}

impl fmt::Display for Case {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "  packet: {}", hex::encode(&self.packet))?;
        for ((map, key), value) in &self.entries {
            writeln!(f, "  {map}[{}] = {}", hex::encode(key), hex::encode(value))?;
        }
        Ok(())
    }
}
