//! Maps without keys: queues, stacks, and Bloom filters, which here are never wrong.

use super::{Family, Map, MapError};

impl Map {
    /// With `evicts`, a full map drops its oldest value.
    pub(crate) fn push(&mut self, value: &[u8], evicts: bool) -> Result<(), MapError> {
        if self.family == Family::Bloom {
            if !self.has_value(value) {
                let cell = self.insert(value, value.into());
                self.cells[cell].key = Box::default();
            }
            return Ok(());
        }
        if self.items.len() >= self.definition.max_entries as usize {
            if !evicts {
                return Err(MapError::Full(self.definition.max_entries));
            }
            self.items.pop_front();
        }
        self.items.push_back(value.into());
        Ok(())
    }

    /// The next value of a queue or a stack.
    pub(crate) fn next_value(&mut self, removes: bool) -> Option<Box<[u8]>> {
        let position = match self.family {
            Family::Stack => self.items.len().checked_sub(1)?,
            _ => 0,
        };
        match removes {
            true => self.items.remove(position),
            false => self.items.get(position).cloned(),
        }
    }

    /// Whether a Bloom filter has a value.
    pub(crate) fn has_value(&self, value: &[u8]) -> bool {
        self.index.contains_key(value)
    }
}
