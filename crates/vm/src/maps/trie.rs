//! Longest-prefix matches, by one probe of the index for each length in use.

use super::Map;

/// A length, and 256 bytes of prefix.
pub(super) const MAX_KEY_BYTES: usize = 260;

/// Calls `action` on the form that the index has for the first `length` bits of a key.
fn with_prefix<T>(key: &[u8], length: u32, action: impl FnOnce(&[u8]) -> T) -> T {
    let mut prefix = [0; MAX_KEY_BYTES];
    let (end, spare_bits) = (4 + length.div_ceil(8) as usize, length.wrapping_neg() % 8);
    prefix[4..end].copy_from_slice(&key[4..end]);
    prefix[end - 1] &= 0xff << spare_bits;
    prefix[..4].copy_from_slice(&length.to_le_bytes());
    action(&prefix[..end])
}

impl Map {
    pub(super) fn longest_prefix(&self) -> u32 {
        8 * (self.definition.key_size - 4)
    }

    pub(super) fn longest_match(&self, key: &[u8]) -> Option<usize> {
        self.check_key(key).ok()?;
        let lengths = self.lengths.range(..=self.leading_number(key));
        lengths
            .rev()
            .find_map(|(&length, _)| self.find_prefix(key, length))
    }

    pub(super) fn find_prefix(&self, key: &[u8], length: u32) -> Option<usize> {
        with_prefix(key, length, |prefix| self.index.get(prefix).copied())
    }

    /// Notes that a key comes or goes, and returns its form in the index.
    pub(super) fn count_prefix(&mut self, key: &[u8], change: isize) -> Box<[u8]> {
        let length = self.leading_number(key);
        let count = self.lengths.entry(length).or_default();
        *count = count.saturating_add_signed(change);
        if *count == 0 {
            self.lengths.remove(&length);
        }
        with_prefix(key, length, |prefix| prefix.into())
    }
}
