//! Makes an input that shows a difference as small as it can, within a budget.

use crate::input::Input;
use crate::pair::Pair;
use crate::world::Detail;

/// In instructions.
const BUDGET: u64 = 20_000_000;

struct Shrinker<'a> {
    pair: &'a Pair<'a>,
    best: Input,
    work: u64,
}

pub fn shrink(pair: &Pair<'_>, input: Input) -> Input {
    let runs = pair.run(&input, Detail::Digests);
    let words = runs.traces.iter().flat_map(|trace| &trace.reads).copied();
    let mut shrinker = Shrinker {
        pair,
        best: input,
        work: 0,
    };
    // With every word spelled out, the background can be zero.
    shrinker.adopt(Input {
        seed: 0,
        words: words.collect(),
    });
    shrinker.drop_words();
    shrinker.simplify_words();
    shrinker.drop_words();
    shrinker.best
}

impl Shrinker<'_> {
    /// Takes `input` if the sides still differ on it.
    fn adopt(&mut self, input: Input) -> bool {
        let runs = self.pair.run(&input, Detail::Digests);
        self.work += runs.work + input.words.len() as u64;
        if runs.parting.is_some() {
            self.best = input;
        }
        runs.parting.is_some()
    }

    fn adopt_changed(&mut self, change: impl FnOnce(&mut Input)) -> bool {
        self.work < BUDGET && {
            let mut input = self.best.clone();
            change(&mut input);
            self.adopt(input)
        }
    }

    fn addresses(&self) -> Vec<u64> {
        let mut addresses: Vec<_> = self.best.words.keys().copied().collect();
        addresses.sort_unstable();
        addresses
    }

    /// Drops runs of words, halving their length.
    fn drop_words(&mut self) {
        let mut length = self.best.words.len();
        while length > 0 {
            for run in self.addresses().chunks(length) {
                self.adopt_changed(|input| run.iter().for_each(|it| _ = input.words.remove(it)));
            }
            length /= 2;
        }
    }

    fn simplify_words(&mut self) {
        for address in self.addresses() {
            let mut simplify = |simpler: &dyn Fn(u64) -> u64| {
                let (old, new) = (
                    self.best.words[&address],
                    simpler(self.best.words[&address]),
                );
                new < old && self.adopt_changed(|input| _ = input.words.insert(address, new))
            };
            simplify(&|_| 1);
            for byte in (0..8).rev() {
                simplify(&|word| word & !(0xff << (8 * byte)));
            }
            // A length ends as the least that will do.
            for bit in (0..14).rev() {
                simplify(&|word| {
                    if word < 1 << 14 {
                        word.saturating_sub(1 << bit)
                    } else {
                        word
                    }
                });
            }
        }
    }
}
