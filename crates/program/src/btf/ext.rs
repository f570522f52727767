//! `.BTF.ext`: records that each describe one instruction.

use super::{corrupt, part, split_header};
use crate::{Endian, ReadError};

/// One value for each kind of record.
#[derive(Clone, Debug, Default)]
pub(crate) struct PerKind<T> {
    pub functions: T,
    pub lines: T,
    pub cores: T,
}

impl<T> PerKind<T> {
    /// The values, in the order of the header.
    pub fn each(&self) -> [&T; 3] {
        [&self.functions, &self.lines, &self.cores]
    }

    pub fn each_mut(&mut self) -> [&mut T; 3] {
        [&mut self.functions, &mut self.lines, &mut self.cores]
    }
}

/// A record: an offset in code, and fields that are never changed.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Record {
    /// In bytes from the start of the code section.
    pub offset: usize,
    /// Where its other fields are in the `.BTF.ext` that was read.
    fields: usize,
}

impl Record {
    /// The same record for the instruction at `offset`.
    pub fn at(self, offset: usize) -> Self {
        Self { offset, ..self }
    }
}

/// The records of one kind for one code section.
#[derive(Clone, Debug)]
pub(crate) struct Group {
    /// The offset of the section's name among the strings of `.BTF`.
    pub section_name: u32,
    pub records: Vec<Record>,
}

/// A parsed `.BTF.ext`. The default has no records.
#[derive(Clone, Debug, Default)]
pub(crate) struct Ext {
    endian: Endian,
    header: Vec<u8>,
    body: Vec<u8>,
    record_sizes: [usize; 3],
    pub groups: PerKind<Vec<Group>>,
    /// Whether it holds more than the three known kinds, which could not be kept right.
    pub has_unknown_parts: bool,
}

/// For each kind: its name, where the header locates it, and its smallest record.
const KINDS: [(&str, usize, usize); 3] = [
    ("func_info", 8, 8),
    ("line_info", 16, 16),
    ("CO-RE", 24, 16),
];
const KNOWN_HEADER_BYTES: usize = 32;

impl Ext {
    pub fn parse(data: &[u8], endian: Endian) -> Result<Self, ReadError> {
        let (header, body) = split_header(data, endian, ".BTF.ext")?;
        let mut ext = Self {
            endian,
            header: header.to_vec(),
            body: body.to_vec(),
            ..Self::default()
        };
        let mut known_end = 0;
        for (kind, (name, field, smallest)) in KINDS.into_iter().enumerate() {
            // Headers from before CO-RE end early.
            if header.len() < field + 8 {
                break;
            }
            let malformed = || corrupt(format!("the {name} records of .BTF.ext are malformed"));
            let range = part(header, field, body, endian).ok_or_else(malformed)?;
            if range.is_empty() {
                continue;
            }
            known_end = known_end.max(range.end);
            let (size, groups) = read_groups(&body[..range.end], range.start, smallest, endian)
                .ok_or_else(malformed)?;
            ext.record_sizes[kind] = size;
            *ext.groups.each_mut()[kind] = groups;
        }
        let mut unknown = header
            .iter()
            .skip(KNOWN_HEADER_BYTES)
            .chain(&body[known_end..]);
        ext.has_unknown_parts = unknown.any(|&byte| byte != 0);
        Ok(ext)
    }

    /// The first `N` fields after a record's offset: one for a function, three for the others.
    pub fn fields<const N: usize>(&self, record: Record) -> [u32; N] {
        std::array::from_fn(|index| {
            self.endian
                .read_u32(&self.body, record.fields + 4 * index)
                .unwrap_or(0)
        })
    }

    /// A section with these records. `on_record` learns the group and the position of each.
    pub fn write(
        &self,
        groups: &PerKind<Vec<Group>>,
        mut on_record: impl FnMut(&Group, usize),
    ) -> Vec<u8> {
        let endian = self.endian;
        let mut out = self.header.clone();
        for ((groups, size), (_, field, _)) in
            groups.each().into_iter().zip(self.record_sizes).zip(KINDS)
        {
            let start = out.len();
            // libbpf refuses an empty group, and a record size that no group follows.
            for group in groups.iter().filter(|group| !group.records.is_empty()) {
                if out.len() == start {
                    endian.push_u32(&mut out, size as u32);
                }
                endian.push_u32(&mut out, group.section_name);
                endian.push_u32(&mut out, group.records.len() as u32);
                for record in &group.records {
                    on_record(group, out.len());
                    endian.push_u32(&mut out, record.offset as u32);
                    out.extend(&self.body[record.fields..][..size - 4]);
                }
            }
            if field + 8 <= self.header.len() {
                let length = out.len() - start;
                endian.write(&mut out[field..][..4], (start - self.header.len()) as u64);
                endian.write(&mut out[field + 4..][..4], length as u64);
            }
        }
        out
    }
}

/// Reads a record size at `at`, and then groups up to the end of `data`.
fn read_groups(
    data: &[u8],
    mut at: usize,
    smallest: usize,
    endian: Endian,
) -> Option<(usize, Vec<Group>)> {
    let size = endian.read_u32(data, at)? as usize;
    if size < smallest || !size.is_multiple_of(4) {
        return None;
    }
    at += 4;
    let mut groups = Vec::new();
    while at < data.len() {
        let section_name = endian.read_u32(data, at)?;
        let count = endian.read_u32(data, at + 4)?;
        at += 8;
        let mut records = Vec::new();
        for _ in 0..count {
            let offset = endian.read_u32(data.get(at..)?.get(..size)?, 0)? as usize;
            records.push(Record {
                offset,
                fields: at + 4,
            });
            at += size;
        }
        groups.push(Group {
            section_name,
            records,
        });
    }
    Some((size, groups))
}
