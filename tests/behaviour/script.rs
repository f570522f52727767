//! Searches for the cases that take a program down as many of its paths as possible.

use std::collections::HashSet;

use fastrand::Rng;

use crate::case::{Case, HEADERS, SHORTEST};
use crate::scout::Scout;
use crate::subject::{Source, Subject};
use crate::traffic;

/// The search ends after this many runs that find nothing, for each block still unreached.
const PATIENCE: usize = 150;
const MOST_RUNS: usize = 20_000;

/// Where the ports of a plain packet end.
const FIELDS: usize = 64;

/// How many variants of the packets that reached new code are played.
const VARIANTS: usize = 1200;

/// The cases to play in order, on maps that start out empty.
pub struct Script {
    pub cases: Vec<Case>,
    /// How many of the program's blocks they reach.
    pub reached: usize,
    pub blocks: usize,
}

impl Script {
    /// `original` is only asked for its maps.
    pub fn find(source: Source<'_>, original: &Subject) -> Self {
        let rng = &mut Rng::with_seed(1);
        let frames = traffic::frames(rng).into_iter();
        let mut cases: Vec<_> = frames.map(|frame| Case::new(frame, rng)).collect();
        let scout = Scout::load(source, original.maps());
        let constants = scout.as_ref().map_or(&[][..], |scout| &scout.constants);
        let value_size = |map: &str| original.map(map).definition().value_size as usize;
        let mutant = |parent: &Case, rng: &mut Rng| {
            let mut case = parent.clone();
            for _ in 0..[1, 1, 2, 3][rng.usize(..4)] {
                case.mutate(rng, constants, value_size);
            }
            case
        };

        let finds = match &scout {
            Some(scout) => search(scout, &mut cases, rng, mutant),
            None => cases.clone(),
        };
        cases.extend(finds.iter().cloned());
        for _ in 0..VARIANTS / 2 {
            let parent = &finds[rng.usize(..finds.len())];
            cases.push(mutant(parent, rng));
        }
        let cuts = finds.iter().flat_map(|case| {
            (SHORTEST..case.packet.len().min(HEADERS)).map(move |length| (case, length))
        });
        for (case, length) in rng.choose_multiple(cuts, VARIANTS / 2) {
            cases.push(case.clone());
            cases.last_mut().unwrap().packet.truncate(length);
        }

        // The search has left its traces in the scout's maps, so count on a new one.
        let (mut reached, mut blocks) = (HashSet::new(), 0);
        if let Some(scout) = scout.and_then(|_| Scout::load(source, original.maps())) {
            cases
                .iter_mut()
                .for_each(|case| reached.extend(scout.run(case)));
            blocks = scout.blocks();
        }
        Self {
            cases,
            reached: reached.len(),
            blocks,
        }
    }
}

/// A search for the cases that are the first to reach some block.
struct Search<'a> {
    scout: &'a Scout,
    reached: HashSet<usize>,
    finds: Vec<Case>,
    runs: usize,
}

impl Search<'_> {
    fn try_case(&mut self, case: &mut Case) -> bool {
        let before = self.reached.len();
        self.runs += 1;
        self.reached.extend(self.scout.run(case));
        let is_new = self.reached.len() > before || self.finds.is_empty();
        if is_new {
            self.finds.push(case.clone());
        }
        is_new
    }

    fn unreached(&self) -> usize {
        self.scout.blocks() - self.reached.len()
    }

    /// Changes seeds and finds at random, until that stops paying.
    fn wander(&mut self, seeds: &[Case], rng: &mut Rng, mutant: impl Fn(&Case, &mut Rng) -> Case) {
        let mut last_find = self.runs;
        while self.runs < MOST_RUNS && self.runs - last_find < PATIENCE * self.unreached() {
            // The latest finds are the deepest.
            let oldest = rng.usize(..self.finds.len());
            let parent = match rng.u8(..4) {
                0 => &seeds[rng.usize(..seeds.len())],
                1 => &self.finds[oldest],
                _ => &self.finds[rng.usize(oldest..self.finds.len())],
            };
            if self.try_case(&mut mutant(parent, rng)) {
                last_find = self.runs;
            }
        }
    }

    /// Tries each 16-bit constant in each field of the latest finds. Chance rarely hits a port.
    fn sweep(&mut self) {
        let constants = self.scout.constants.iter();
        let wide = constants.filter_map(|&constant| u16::try_from(constant).ok());
        let wide: Vec<_> = wide.filter(|&constant| constant > 0xff).collect();
        let latest: Vec<_> = self.finds.iter().rev().take(3).cloned().collect();
        for parent in latest {
            for at in (SHORTEST..parent.packet.len().min(FIELDS) - 1).step_by(2) {
                for constant in &wide {
                    let mut case = parent.clone();
                    case.packet[at..at + 2].copy_from_slice(&constant.to_ne_bytes());
                    self.try_case(&mut case);
                }
            }
        }
    }
}

/// The finds among `seeds` and their descendants.
fn search(
    scout: &Scout,
    seeds: &mut [Case],
    rng: &mut Rng,
    mutant: impl Fn(&Case, &mut Rng) -> Case,
) -> Vec<Case> {
    let mut search = Search {
        scout,
        reached: HashSet::new(),
        finds: Vec::new(),
        runs: 0,
    };
    for seed in seeds.iter_mut() {
        search.try_case(seed);
    }
    if search.unreached() > 0 {
        search.sweep();
    }
    search.wander(seeds, rng, mutant);
    search.finds
}
