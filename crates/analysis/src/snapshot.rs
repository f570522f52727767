//! States in a form that is small enough to keep for every block.

use std::sync::Arc;

use bpfhone_program::Reg;

use crate::frame::Frame;
use crate::links::Links;
use crate::{Scalar, State, Value};

/// A [`State`] that shares what it has in common with the one that it came from.
#[derive(Clone, Debug)]
pub(crate) struct Snapshot {
    regs: [Arc<Value>; Reg::COUNT],
    frame: Frame,
    links: Links,
    frame_escaped: bool,
    has_cross_bounds: bool,
}

fn share(value: Value, similar: Option<&Snapshot>, reg: usize) -> Arc<Value> {
    let same = similar.map(|similar| &similar.regs[reg]);
    (same.filter(|same| ***same == value).cloned()).unwrap_or_else(|| Arc::new(value))
}

impl Snapshot {
    pub fn new(state: State, similar: Option<&Self>) -> Self {
        Self {
            regs: std::array::from_fn(|reg| share(state.regs[reg], similar, reg)),
            frame: state.frame,
            links: state.links,
            frame_escaped: state.frame_escaped,
            has_cross_bounds: state.has_cross_bounds,
        }
    }

    pub fn restore(&self) -> State {
        State {
            regs: self.regs.each_ref().map(|value| **value),
            frame: self.frame.clone(),
            links: self.links,
            frame_escaped: self.frame_escaped,
            has_cross_bounds: self.has_cross_bounds,
        }
    }

    /// Makes this state cover `other` too. Returns whether it changed.
    pub fn merge(
        &mut self,
        other: &State,
        similar: Option<&Self>,
        numbers: fn(Scalar, Scalar) -> Scalar,
    ) -> bool {
        let mut changed =
            self.frame.merge(&other.frame, numbers) | (other.frame_escaped && !self.frame_escaped);
        changed |= self.links.merge(&other.links);
        self.frame_escaped |= other.frame_escaped;
        for (reg, (mine, theirs)) in self.regs.iter_mut().zip(&other.regs).enumerate() {
            if **mine != *theirs {
                let merged = mine.merge(theirs, numbers);
                if merged != **mine {
                    *mine = share(merged, similar, reg);
                    changed = true;
                }
            }
        }
        changed
    }
}
