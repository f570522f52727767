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

/// The cases, among `seeds` and their descendants, that were the first to reach some block.
fn search(
    scout: &Scout,
    seeds: &mut [Case],
    rng: &mut Rng,
    mutant: impl Fn(&Case, &mut Rng) -> Case,
) -> Vec<Case> {
    let (mut reached, mut finds) = (HashSet::new(), Vec::new());
    for seed in seeds.iter_mut() {
        let before = reached.len();
        reached.extend(scout.run(seed));
        if reached.len() > before || finds.is_empty() {
            finds.push(seed.clone());
        }
    }
    let mut last_find = 0;
    for run in 0..MOST_RUNS {
        let before = reached.len();
        if run - last_find >= PATIENCE * (scout.blocks() - before) {
            break;
        }
        // The latest finds are the deepest.
        let oldest = rng.usize(..finds.len());
        let parent = match rng.u8(..4) {
            0 => &seeds[rng.usize(..seeds.len())],
            1 => &finds[oldest],
            _ => &finds[rng.usize(oldest..finds.len())],
        };
        let mut case = mutant(parent, rng);
        reached.extend(scout.run(&mut case));
        if reached.len() > before {
            finds.push(case);
            last_find = run;
        }
    }
    finds
}
