//! Looks for an input on which two functions differ, by covering the branches of both.
//!
//! Each input that shows something new is kept, and each goal that it misses becomes a change to
//! try on it. When those run out, the search wanders from a kept input by random changes.

use std::collections::VecDeque;

use bpfhone_program::Compare;
use fastrand::Rng;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::Coverage;
use crate::change::{disturb, repaint};
use crate::goal::Goal;
use crate::input::Input;
use crate::pair::{Pair, Runs};
use crate::subject::Action;
use crate::world::{Comparison, Detail, Jump, Trace};

/// How many inputs get a planned try at a goal, for each of [`Search::plans`].
const TRIES: [u8; 3] = [6, 2, 2];
/// How many backgrounds the search starts from: one of each style.
const FIRST_SEEDS: u32 = 16;
/// Beyond this many, one more lap of a loop is no news.
const MOST_LAPS: u8 = 128;
/// The most changes in one walk.
const WALK: usize = 12;
/// How many jumps are turned back when a change has led away from its target.
const REPAIRS: usize = 6;
/// What proposing a change costs, in instructions.
const WORK_OF_A_CHANGE: u64 = 20;

#[derive(Default)]
struct Progress {
    /// The bits of the goals that were met.
    met: u8,
    tries: [u8; Goal::ALL.len()],
    /// The most times that one run took each outcome on data of the input.
    records: [u8; 2],
    /// The same for the run that is being looked at, and that run's number.
    laps: [u8; 2],
    run: u64,
}

/// A change to try on a kept input.
struct Plan {
    parent: usize,
    side: usize,
    jump: Jump,
    /// The jump's position in the parent's trace.
    position: usize,
    /// If there is none, the change is tried whatever has been met.
    goal: Option<Goal>,
    words: Vec<(u64, u64)>,
}

/// An input on which the sides differ.
pub struct Found(pub Input);

pub struct Search<'a> {
    pair: &'a Pair<'a>,
    rng: Rng,
    progress: [FxHashMap<Jump, Progress>; 2],
    /// For each side, the bits of the goals that were met at each slot, from whatever source.
    covered: [FxHashMap<usize, u8>; 2],
    /// For each side and outcome, the most jumps that came after it when it was last turned.
    sequel_lengths: [FxHashMap<(u32, bool), usize>; 2],
    /// The outcomes that were seen one after the other. A test of a flag depends on the one before.
    sequels: FxHashSet<[u32; 3]>,
    /// Those that a change was planned for.
    planned_sequels: FxHashSet<[u32; 3]>,
    kept: Vec<Input>,
    /// For new branches, for other new goals, and for known branches from a new source.
    plans: [VecDeque<Plan>; 3],
    /// Inputs that are to follow a new way with other data.
    repaints: Vec<Input>,
    /// Whether the last run took a branch that none before it did.
    has_new_branch: bool,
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
            covered: Default::default(),
            sequel_lengths: Default::default(),
            sequels: FxHashSet::default(),
            planned_sequels: FxHashSet::default(),
            kept: Vec::new(),
            plans: Default::default(),
            repaints: Vec::new(),
            has_new_branch: false,
            work: 0,
            runs: 0,
            complete_runs: 0,
        }
    }

    pub fn coverage(&self, side: usize) -> Coverage {
        let branches = &self.pair.entries[side].branches;
        let outcomes = branches.iter().map(|&pc| self.outcomes(side, pc));
        Coverage {
            reached: outcomes.map(|bits| bits.count_ones() as usize).sum(),
            total: 2 * branches.len(),
        }
    }

    /// The jumps of the first side that went only one way.
    pub fn stubborn(&self) -> impl Iterator<Item = usize> {
        let branches = self.pair.entries[0].branches.iter().copied();
        branches.filter(|&pc| self.outcomes(0, pc).count_ones() == 1)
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
            if let Some(input) = self.repaints.pop() {
                self.attempt(&input)?;
            }
            match self.next_plan() {
                Some(plan) => self.carry_out(&plan)?,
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
        self.has_new_branch = false;
        let is_new = [0, 1].map(|side| self.note(side, &runs.traces[side]));
        if runs.parting.is_some() {
            return Err(Found(input.clone()));
        }
        if is_new.contains(&true) || self.kept.is_empty() {
            self.kept.push(input.clone());
            for side in [0, 1] {
                self.plan(side, &runs.traces[side]);
            }
            // New code is often first reached with zeros, which hide most faults.
            if self.has_new_branch {
                self.repaints.push(repaint(
                    input,
                    &runs.traces,
                    Input::noisy_seed(self.rng.u32(..)),
                ));
            }
        }
        Ok(runs)
    }

    fn met(&self, side: usize, jump: Jump) -> u8 {
        self.progress[side].get(&jump).map_or(0, |it| it.met)
    }

    fn outcomes(&self, side: usize, pc: usize) -> u8 {
        self.covered[side]
            .get(&pc)
            .map_or(0, |met| met & Goal::OUTCOMES)
    }

    fn compare(&self, side: usize, comparison: &Comparison) -> Option<&'a Compare> {
        match &self.pair.subjects[side].sites[comparison.jump.pc as usize].action {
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
            let progress = self.progress[side].entry(comparison.jump).or_default();
            if met & !progress.met != 0 {
                is_new |= met & !progress.met & Goal::OUTCOMES != 0;
                progress.met |= met;
                let covered = self.covered[side]
                    .entry(comparison.jump.pc as usize)
                    .or_default();
                self.has_new_branch |= met & !*covered & Goal::OUTCOMES != 0;
                is_new |= met & !*covered != 0;
                *covered |= met;
            }
            if progress.run != self.runs {
                (progress.run, progress.laps) = (self.runs, [0; 2]);
            }
            // A loop that compares a string gets one lap further with each right letter.
            if comparison.is_steerable() {
                let way = usize::from(comparison.taken);
                progress.laps[way] = (progress.laps[way] + 1).min(MOST_LAPS);
                is_new |= progress.laps[way] > progress.records[way];
                progress.records[way] = progress.records[way].max(progress.laps[way]);
            }
            let outcome = comparison.outcome();
            is_new |= self.sequels.insert([side as u32, previous, outcome]);
            previous = outcome;
        }
        is_new
    }

    /// Plans a change to the input that was kept last, for each goal along its way.
    fn plan(&mut self, side: usize, trace: &Trace) {
        let mut planned = FxHashMap::<Jump, u8>::default();
        let last = trace.comparisons.iter().rposition(Comparison::is_steerable);
        for (position, comparison) in trace.comparisons.iter().enumerate() {
            let Some(compare) = self
                .compare(side, comparison)
                .filter(|_| comparison.is_steerable())
            else {
                continue;
            };
            let mut add = |queue: usize, aim: Goal, goal| {
                self.work += WORK_OF_A_CHANGE;
                let words = aim.pursue(comparison, compare, &trace.expressions, &mut self.rng);
                let (parent, jump) = (self.kept.len() - 1, comparison.jump);
                if !words.is_empty() {
                    self.plans[queue].push_back(Plan {
                        parent,
                        side,
                        jump,
                        position,
                        goal,
                        words,
                    });
                }
            };
            let progress = self.progress[side].entry(comparison.jump).or_default();
            // What ended a loop may have kept the run from its next lap.
            if last == Some(position) && progress.laps[usize::from(!comparison.taken)] > 0 {
                add(0, Goal::outcome(!comparison.taken), None);
            }
            // `a && b` may be two flags and one test, which needs both jumps to go their way at once.
            let previous = position
                .checked_sub(1)
                .map(|it| trace.comparisons[it].outcome());
            let other = [
                side as u32,
                previous.unwrap_or(u32::MAX),
                comparison.outcome() ^ 1,
            ];
            if !self.sequels.contains(&other) && self.planned_sequels.insert(other) {
                add(1, Goal::outcome(!comparison.taken), None);
            }
            // Which way a jump went may only show in a run that gets much further.
            let sequel = trace.comparisons.len() - position;
            let record = self.sequel_lengths[side].entry((comparison.jump.pc, comparison.taken));
            let record = record.or_insert(sequel);
            if sequel > *record + *record / 4 {
                *record = sequel;
                add(1, Goal::outcome(!comparison.taken), None);
            }
            let covered = self.covered[side]
                .get(&(comparison.jump.pc as usize))
                .copied()
                .unwrap_or(0);
            for goal in Goal::ALL {
                let queue = match (covered & goal.bit() != 0, goal.bit() & Goal::OUTCOMES != 0) {
                    (false, true) => 0,
                    (false, false) => 1,
                    (true, true) => 2,
                    (true, false) => continue,
                };
                let tries = &mut progress.tries[goal as usize];
                if progress.met & goal.bit() != 0 || *tries >= TRIES[queue] {
                    continue;
                }
                // In a loop, one try will do for this input.
                let planned = planned.entry(comparison.jump).or_default();
                if *planned & goal.bit() != 0 {
                    continue;
                }
                (*tries, *planned) = (*tries + 1, *planned | goal.bit());
                add(queue, goal, Some(goal));
            }
        }
    }

    fn is_open(&self, plan: &Plan) -> bool {
        (plan.goal).is_none_or(|goal| self.met(plan.side, plan.jump) & goal.bit() == 0)
    }

    fn next_plan(&mut self) -> Option<Plan> {
        // The last kind may never run out, and must leave room for wandering.
        let kinds = if self.rng.u8(..16) == 0 { 2 } else { 3 };
        loop {
            let plan = self.plans[..kinds]
                .iter_mut()
                .find_map(VecDeque::pop_front)?;
            if self.is_open(&plan) {
                return Some(plan);
            }
        }
    }

    /// Tries a change. If that leads away before its jump, as when it moves a header, this steers
    /// back to the parent's way.
    fn carry_out(&mut self, plan: &Plan) -> Result<(), Found> {
        let mut input = self.kept[plan.parent].clone();
        input.words.extend(plan.words.iter().copied());
        let mut runs = self.attempt(&input)?;
        let is_outcome = plan.goal.is_some_and(|it| it.bit() & Goal::OUTCOMES != 0);
        if !is_outcome || !self.is_open(plan) {
            return Ok(());
        }
        let mut parent = self.pair.run(&self.kept[plan.parent], Detail::Digests);
        self.work += parent.work;
        let way = &mut parent.traces[plan.side].comparisons[..=plan.position];
        way[plan.position].taken ^= true;
        for _ in 0..REPAIRS {
            let trace = &runs.traces[plan.side];
            let mut pairs = trace.comparisons.iter().zip(&*way);
            let astray = pairs.find(|(now, then)| now.taken != then.taken);
            let Some((astray, _)) = astray.filter(|_| self.is_open(plan)) else {
                break;
            };
            if !self.steer(
                &mut input,
                plan.side,
                trace,
                astray,
                Goal::outcome(!astray.taken),
            ) {
                break;
            }
            runs = self.attempt(&input)?;
        }
        Ok(())
    }

    /// Changes `input` so that a comparison of its trace may meet a goal, if there is a way.
    fn steer(
        &mut self,
        input: &mut Input,
        side: usize,
        trace: &Trace,
        comparison: &Comparison,
        goal: Goal,
    ) -> bool {
        let Some(compare) = self.compare(side, comparison) else {
            return false;
        };
        let words = goal.pursue(comparison, compare, &trace.expressions, &mut self.rng);
        input.words.extend(words.iter().copied());
        !words.is_empty()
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
            self.change(&mut input, side, &runs.traces);
        }
        Ok(())
    }

    fn change(&mut self, input: &mut Input, side: usize, traces: &[Trace; 2]) {
        let trace = &traces[side];
        self.work += WORK_OF_A_CHANGE;
        match self.rng.u8(..8) {
            0..=4 if self.steer_some_jump(input, side, trace) => {}
            0..=5 if !trace.reads.is_empty() => {
                let (address, word) = trace.reads[self.rng.usize(..trace.reads.len())];
                input.words.insert(address, disturb(word, &mut self.rng));
            }
            _ => *input = repaint(input, traces, self.rng.u32(..)),
        }
    }

    /// Aims at a goal of one of the jumps on the way, and more often at one that was never met.
    fn steer_some_jump(&mut self, input: &mut Input, side: usize, trace: &Trace) -> bool {
        let count = trace.comparisons.len();
        let wants_news = self.rng.bool();
        for round in 0..count.min(16) {
            let comparison = &trace.comparisons[self.rng.usize(..count)];
            let other_way = Goal::outcome(!comparison.taken);
            let is_known = self.met(side, comparison.jump) & other_way.bit() != 0;
            let goal = match self.rng.u8(..4) {
                _ if wants_news && round < 12 && is_known => continue,
                0 => Goal::ALL[self.rng.usize(2..Goal::ALL.len())],
                _ => other_way,
            };
            if self.steer(input, side, trace, comparison, goal) {
                return true;
            }
        }
        false
    }
}
