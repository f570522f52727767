//! The BPF Type Format: the types in `.BTF`, which are only read, and the records in `.BTF.ext`,
//! which move with the code.

mod core_record;
mod declarations;
mod describe;
mod ext;
mod maps;
mod types;
mod view;

pub use core_record::{CoreKind, CoreRecord};
pub(crate) use ext::{Ext, Group, PerKind, Record};
pub(crate) use maps::MapReader;
pub(crate) use types::Btf;
pub use view::{Enumerators, Member, Members, Type, TypeId, Types};

use crate::{Endian, ReadError};

fn corrupt(cause: impl Into<String>) -> ReadError {
    ReadError::CorruptBtf(cause.into())
}

/// Splits either section into its header, of at least 24 bytes, and the rest.
fn split_header<'a>(
    data: &'a [u8],
    endian: Endian,
    name: &str,
) -> Result<(&'a [u8], &'a [u8]), ReadError> {
    const MAGIC: u64 = 0xeb9f;
    if endian.read(data, 0, 2) != Some(MAGIC) {
        return Err(corrupt(format!("{name} has the wrong magic number")));
    }
    endian
        .read_u32(data, 4)
        .filter(|&length| length >= 24)
        .and_then(|length| data.split_at_checked(length as usize))
        .ok_or_else(|| corrupt(format!("the header of {name} has an impossible length")))
}

/// The part of `body` whose offset and length the header holds at `field`.
fn part(
    header: &[u8],
    field: usize,
    body: &[u8],
    endian: Endian,
) -> Option<std::ops::Range<usize>> {
    let offset = endian.read_u32(header, field)? as usize;
    match endian.read_u32(header, field + 4)? as usize {
        0 => Some(0..0),
        length => Some(
            offset
                ..offset
                    .checked_add(length)
                    .filter(|&end| end <= body.len())?,
        ),
    }
}
