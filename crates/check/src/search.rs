//! Looks for an input on which two functions differ, by covering the branches of both.
//!
//! Each input that shows something new is kept, and each goal that it misses becomes a change to
//! try on it. When those run out, the search wanders from a kept input by random changes.

use std::collections::VecDeque;

use bpfhone_program::Compare;
use fastrand::Rng;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::Coverage;
use crate::goal::Goal;
use crate::input::Input;
use crate::pair::{Pair, Runs};
use crate::subject::Action;
use crate::world::{Comparison, Detail, Trace};

/// How many inputs get a planned try at an outcome, and at any other goal.
const TRIES: [u8; 2] = [6, 2];
/// How many backgrounds the search starts from: one of each style.
const FIRST_SEEDS: u32 = 16;
/// The most changes in one walk.
const WALK: usize = 12;
/// What proposing a change costs, in instructions.
const WORK_OF_A_CHANGE: u64 = 20;

#[derive(Default)]
struct Progress {
    /// The bits of the goals that were met.
    met: u8,
    tries: [u8; Goal::ALL.len()],
}

/// A change to try on a kept input.
struct Plan {
    parent: usize,
    jump: (usize, usize),
    goal: Goal,
    words: Vec<(u64, u64)>,
}

/// An input on which the sides differ.
pub struct Found(pub Input);

pub struct Search<'a> {
    pair: &'a Pair<'a>,
    rng: Rng,
    /// For each side, by the jump's slot.
    progress: [FxHashMap<usize, Progress>; 2],
    /// The outcomes that were seen one after the other. A test of a flag depends on the one before.
    sequels: FxHashSet<[u32; 3]>,
    kept: Vec<Input>,
    /// For outcomes, and for the other goals.
    plans: [VecDeque<Plan>; 2],
    work: u64,
    pub runs: u64,
    /// How many runs ended properly on both sides.
    pub complete_runs: u64,
}

impl<'a> Search<'a> {
    pub fn new(pair: &'a Pair<'a>, seed: u64) -> Self {
        Self {
            pair,
            rng: Rng::with_seed(seed),
            progress: Default::default(),
            sequels: FxHashSet::default(),
            kept: Vec::new(),
            plans: Default::default(),
            work: 0,
            runs: 0,
            complete_runs: 0,
        }
    }

    pub fn coverage(&self, side: usize) -> Coverage {
        let branches = &self.pair.entries[side].branches;
        let outcomes = branches
            .iter()
            .map(|&pc| self.met((side, pc)) & Goal::OUTCOMES);
        Coverage {
            reached: outcomes.map(|bits| bits.count_ones() as usize).sum(),
            total: 2 * branches.len(),
        }
    }

    /// The jumps of the first side that went only one way.
    pub fn stubborn(&self) -> impl Iterator<Item = usize> {
        let branches = self.pair.entries[0].branches.iter().copied();
        branches.filter(|&pc| (self.met((0, pc)) & Goal::OUTCOMES).count_ones() == 1)
    }

    /// Searches until it has spent `budget` instructions more.
    pub fn explore(&mut self, budget: u64) -> Result<(), Found> {
        let end = self.work.saturating_add(budget);
        for style in (0..FIRST_SEEDS).map(|index| (index + 1) % FIRST_SEEDS) {
            let seed = self.rng.u32(..) / FIRST_SEEDS * FIRST_SEEDS + style;
            if self.work < end - budget / 4 * 3 {
                self.attempt(&Input::seeded(seed))?;
            }
        }
        self.attempt(&Input::default())?;
        while self.work < end {
            match self.next_plan() {
                Some(plan) => {
                    let mut input = self.kept[plan.parent].clone();
                    input.words.extend(plan.words);
                    self.attempt(&input)?;
                }
                None => self.wander(end)?,
            }
        }
        Ok(())
    }

    /// Runs both sides, and learns from it.
    pub fn attempt(&mut self, input: &Input) -> Result<Runs, Found> {
        let runs = self.pair.run(input, Detail::Digests);
        self.work += runs.work + input.words.len() as u64 / 8;
        self.runs += 1;
        self.complete_runs += u64::from(runs.traces.iter().all(|it| it.stop.is_none()));
        let is_new = [0, 1].map(|side| self.note(side, &runs.traces[side]));
        if runs.parting.is_some() {
            return Err(Found(input.clone()));
        }
        if is_new.contains(&true) || self.kept.is_empty() {
            self.kept.push(input.clone());
            for side in [0, 1] {
                self.plan(side, &runs.traces[side]);
            }
        }
        Ok(runs)
    }

    fn met(&self, (side, pc): (usize, usize)) -> u8 {
        self.progress[side].get(&pc).map_or(0, |it| it.met)
    }

    fn compare(&self, side: usize, comparison: &Comparison) -> Option<&'a Compare> {
        match &self.pair.subjects[side].sites[comparison.pc].action {
            Action::Branch(compare) => Some(compare),
            _ => None,
        }
    }

    /// Whether a trace shows anything new.
    fn note(&mut self, side: usize, trace: &Trace) -> bool {
        let (mut is_new, mut previous) = (false, u32::MAX);
        for comparison in &trace.comparisons {
            let Some(compare) = self.compare(side, comparison) else {
                continue;
            };
            let met = Goal::met_by(comparison, compare);
            let progress = self.progress[side].entry(comparison.pc).or_default();
            is_new |= met & !progress.met != 0;
            progress.met |= met;
            let outcome = comparison.pc as u32 * 2 + u32::from(comparison.taken);
            is_new |= self.sequels.insert([side as u32, previous, outcome]);
            previous = outcome;
        }
        is_new
    }

    /// Plans a change to the input that was kept last, for each goal along its way.
    fn plan(&mut self, side: usize, trace: &Trace) {
        let mut planned = FxHashMap::<usize, u8>::default();
        for comparison in &trace.comparisons {
            let is_steerable = comparison.operands.iter().any(|it| it.origin != 0);
            let Some(compare) = self.compare(side, comparison).filter(|_| is_steerable) else {
                continue;
            };
            let progress = self.progress[side].entry(comparison.pc).or_default();
            for goal in Goal::ALL {
                let queue = usize::from(goal.bit() & Goal::OUTCOMES == 0);
                let tries = &mut progress.tries[goal as usize];
                if progress.met & goal.bit() != 0 || *tries >= TRIES[queue] {
                    continue;
                }
                // In a loop, one try will do for this input.
                let planned = planned.entry(comparison.pc).or_default();
                if *planned & goal.bit() != 0 {
                    continue;
                }
                (*tries, *planned) = (*tries + 1, *planned | goal.bit());
                self.work += WORK_OF_A_CHANGE;
                let words = goal.pursue(comparison, compare, &trace.expressions, &mut self.rng);
                if !words.is_empty() {
                    self.plans[queue].push_back(Plan {
                        parent: self.kept.len() - 1,
                        jump: (side, comparison.pc),
                        goal,
                        words,
                    });
                }
            }
        }
    }

    fn next_plan(&mut self) -> Option<Plan> {
        loop {
            let plan = self.plans.iter_mut().find_map(VecDeque::pop_front)?;
            if self.met(plan.jump) & plan.goal.bit() == 0 {
                return Some(plan);
            }
        }
    }

    fn wander(&mut self, end: u64) -> Result<(), Found> {
        let mut input = match self.rng.u8(..8) {
            0 => Input::seeded(self.rng.u32(..)),
            _ => self.kept[self.rng.usize(..self.kept.len())].clone(),
        };
        for _ in 0..self.rng.usize(2..=WALK) {
            let runs = self.attempt(&input)?;
            if self.work >= end {
                break;
            }
            let side = self.rng.usize(..2);
            self.change(&mut input, side, &runs.traces[side]);
        }
        Ok(())
    }

    fn change(&mut self, input: &mut Input, side: usize, trace: &Trace) {
        self.work += WORK_OF_A_CHANGE;
        match self.rng.u8(..8) {
            0..=4 if self.steer_some_jump(input, side, trace) => {}
            0..=5 if !trace.reads.is_empty() => {
                let (address, word) = trace.reads[self.rng.usize(..trace.reads.len())];
                input.words.insert(address, disturb(word, &mut self.rng));
            }
            _ => self.reseed(input, trace),
        }
    }

    /// Aims at a goal of one of the jumps on the way, and more often at one that was never met.
    fn steer_some_jump(&mut self, input: &mut Input, side: usize, trace: &Trace) -> bool {
        let count = trace.comparisons.len();
        let wants_news = self.rng.bool();
        for round in 0..count.min(16) {
            let comparison = &trace.comparisons[self.rng.usize(..count)];
            let other_way = Goal::outcome(!comparison.taken);
            let is_known = self.met((side, comparison.pc)) & other_way.bit() != 0;
            let goal = match self.rng.u8(..4) {
                _ if wants_news && round < 12 && is_known => continue,
                0 => Goal::ALL[self.rng.usize(2..Goal::ALL.len())],
                _ => other_way,
            };
            if let Some(compare) = self.compare(side, comparison) {
                let words = goal.pursue(comparison, compare, &trace.expressions, &mut self.rng);
                if !words.is_empty() {
                    input.words.extend(words);
                    return true;
                }
            }
        }
        false
    }

    /// Sends other data along the same way: only the words that jumps depend on stay.
    fn reseed(&mut self, input: &mut Input, trace: &Trace) {
        let operands = trace.comparisons.iter().flat_map(|it| it.operands);
        let decisive = trace.expressions.words_behind(operands.map(|it| it.origin));
        let decisive = FxHashSet::from_iter(decisive);
        let stays = trace.reads.iter().filter(|it| decisive.contains(&it.0));
        input.words = stays.copied().collect();
        input.seed = self.rng.u32(..) & !Input::STEERING_BITS | input.seed & Input::STEERING_BITS;
    }
}

/// Gives a field of a word an extreme or a random value.
fn disturb(word: u64, rng: &mut Rng) -> u64 {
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
