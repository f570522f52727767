//! What others can see of a run, in order. The search compares digests; text is for the report.

use super::memory::{Change, is_stack};
use crate::place::{Labels, Place, mix};

/// Stands for the address of anything on the stack, which is private.
const SOME_STACK: u64 = Place::new("some stack", "").address();

/// A call, a change to memory, or the result.
#[derive(Clone)]
pub struct Effect {
    pub digest: u64,
    /// The instruction behind it.
    pub pc: usize,
    /// Empty unless the run is explained.
    pub text: String,
}

/// The effects so far.
pub struct Effects {
    pub list: Vec<Effect>,
    /// Set if the run is explained.
    pub labels: Option<Labels>,
}

impl Effects {
    /// Starts an effect. What follows is added to it.
    pub fn begin(&mut self, verb: &str, subject: &str, pc: usize) {
        let text = self.labels.as_ref().map(|_| [verb, subject].concat());
        self.list.push(Effect {
            digest: Place::new(verb, subject).address(),
            pc,
            text: text.unwrap_or_default(),
        });
    }

    fn add(&mut self, value: u64, text: impl FnOnce(&Labels) -> String) {
        if let Some(effect) = self.list.last_mut() {
            effect.digest = mix(effect.digest.rotate_left(1) ^ value);
            if let Some(labels) = &self.labels {
                effect.text += &text(labels);
            }
        }
    }

    /// Adds text that is not compared.
    pub fn punctuate(&mut self, text: &str) {
        if let (Some(effect), Some(_)) = (self.list.last_mut(), &self.labels) {
            effect.text += text;
        }
    }

    /// Adds a pointer whose address is private to an object, by what it points to.
    pub fn opaque(&mut self, what: &str) {
        self.add(Place::new(what, "").address(), |_| format!("<{what}>"));
    }

    pub fn number(&mut self, value: u64) {
        match is_stack(value) {
            true => self.opaque("stack"),
            false => self.add(value, |labels| labels.describe(value)),
        }
    }

    /// Adds the `length` low bytes of `word`.
    pub fn bytes(&mut self, word: u64, length: usize) {
        let word = if is_stack(word) { SOME_STACK } else { word };
        self.add(word, |_| hex::encode(&word.to_le_bytes()[..length]));
    }

    /// Adds an effect for a word of memory. It holds only the bytes that changed, so that the
    /// number and the width of the stores do not show.
    pub fn store(&mut self, change: &Change) {
        let changed = change.before ^ change.after;
        let first = changed.trailing_zeros() / 8;
        let length = 8 - changed.leading_zeros() / 8 - first;
        self.begin("store ", "", change.pc);
        let after = change.after >> (8 * first) & u64::MAX >> (64 - 8 * length);
        self.bytes(after, length as usize);
        self.punctuate(" at ");
        self.number(change.address + u64::from(first));
        self.add(length.into(), |_| String::new());
    }
}
