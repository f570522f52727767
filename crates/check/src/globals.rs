//! Global data: what it starts as, and which of it a loader or an earlier run may have changed.

use std::ops::Range;

use bpfhone_program::{DataKind, DataSection, Variable};

use crate::place::Place;

/// Whether a variable may hold something else than what was compiled.
pub fn is_settable(section: &DataSection, variable: &Variable) -> bool {
    // Compilers put a dot into the name of a constant that is local to a function.
    section.kind != DataKind::ReadOnly || !variable.name.contains('.')
}

/// One section at its address.
pub struct Globals {
    start: u64,
    size: u64,
    bytes: Vec<u8>,
    /// Sorted, and apart.
    settable: Vec<Range<u64>>,
}

impl Globals {
    pub fn new(section: &DataSection) -> Self {
        let size = u64::from(section.size);
        let mut settable: Vec<Range<u64>> = Vec::new();
        if section.kind != DataKind::ReadOnly {
            settable.push(0..size);
        }
        for variable in (section.variables.iter()).filter(|it| is_settable(section, it)) {
            let start = u64::from(variable.offset);
            let end = start + u64::from(variable.size);
            match settable.last_mut() {
                Some(last) if last.end >= start => last.end = last.end.max(end),
                _ => settable.push(start..end),
            }
        }
        Self {
            start: Place::section(&section.name).address(),
            size,
            bytes: section.bytes.clone(),
            settable,
        }
    }

    /// The word at `address` as compiled, and the mask of its settable bits, if it is in here.
    pub fn word(&self, address: u64) -> Option<(u64, u64)> {
        let offset = Some(address.wrapping_sub(self.start)).filter(|&it| it < self.size)?;
        let word = |byte: &dyn Fn(u64) -> u8| {
            u64::from_le_bytes(std::array::from_fn(|index| byte(offset + index as u64)))
        };
        let is_settable = |at| {
            let next = self.settable.partition_point(|range| range.end <= at);
            self.settable.get(next).is_some_and(|it| it.contains(&at))
        };
        Some((
            word(&|at| self.bytes.get(at as usize).copied().unwrap_or(0)),
            word(&|at| if is_settable(at) { 0xff } else { 0 }),
        ))
    }
}
