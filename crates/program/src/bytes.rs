//! Checked access to the integers and strings of a file.

use std::cell::Cell;

use crate::{Endian, ReadError};

impl Endian {
    /// The unsigned integer of `width` bytes at `offset`, if `bytes` are long enough.
    pub(crate) fn read(self, bytes: &[u8], offset: usize, width: usize) -> Option<u64> {
        let field = bytes.get(offset..)?.get(..width)?.iter();
        let shift_in = |value: u64, byte: &u8| value << 8 | u64::from(*byte);
        Some(match self {
            Self::Little => field.rev().fold(0, shift_in),
            Self::Big => field.fold(0, shift_in),
        })
    }

    pub(crate) fn read_u32(self, bytes: &[u8], offset: usize) -> Option<u32> {
        self.read(bytes, offset, 4).map(|value| value as u32)
    }

    /// Fills `field` with the low bytes of `value`.
    pub(crate) fn write(self, field: &mut [u8], value: u64) {
        field.copy_from_slice(&value.to_le_bytes()[..field.len()]);
        if self == Self::Big {
            field.reverse();
        }
    }

    pub(crate) fn push_u32(self, bytes: &mut Vec<u8>, value: u32) {
        bytes.extend(match self {
            Self::Little => value.to_le_bytes(),
            Self::Big => value.to_be_bytes(),
        });
    }
}

/// The string that starts at `offset` of a string table, without its terminator.
pub(crate) fn string_at(table: &[u8], offset: u32) -> Option<&[u8]> {
    let string = std::ffi::CStr::from_bytes_until_nul(table.get(offset as usize..)?);
    Some(string.ok()?.to_bytes())
}

/// Bounds the text that is copied out of a file. Any number of entries can name the same long
/// string, which would otherwise take quadratic time and memory.
pub(crate) struct TextBudget(Cell<usize>);

impl TextBudget {
    pub fn for_file(size: usize) -> Self {
        Self(Cell::new(size.saturating_mul(8).saturating_add(16 << 20)))
    }

    pub fn copy(&self, text: &[u8]) -> Result<String, ReadError> {
        let left = self.0.get().checked_sub(text.len()).ok_or_else(|| {
            ReadError::Unsupported("its names add up to many times its size".to_owned())
        })?;
        self.0.set(left);
        Ok(String::from_utf8_lossy(text).into_owned())
    }
}
