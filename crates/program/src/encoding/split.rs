//! Splits a function's slots into blocks.

use super::Code;
use super::decode::{Decoded, decode};
use crate::{Block, BlockId, Insn, Op, Terminator};

impl Code {
    /// Blocks that encode to as many slots, or the reason why there are none.
    pub(crate) fn to_blocks(&self) -> Result<Vec<Block>, String> {
        let starts = self.block_starts()?;
        let mut blocks = Vec::new();
        let mut insns = Vec::new();
        let (mut links, mut lines, mut cores) = (&self.links[..], &self.lines[..], &self.cores[..]);
        let mut line = None;
        let mut at = 0;
        while let Some(&slot) = self.slots.get(at) {
            let fail = |what: &dyn std::fmt::Display| format!("it has {what} at instruction {at}");
            let link = take_through(&mut links, at).last().map(|entry| entry.1);
            let decoded = decode(slot, self.slots.get(at + 1).copied(), link)
                .map_err(|obstacle| fail(&obstacle))?;
            line = take_through(&mut lines, at)
                .last()
                .map(|entry| entry.1)
                .or(line);
            let end = at + 1 + usize::from(slot.is_lddw());
            let core = match take_through(&mut cores, end - 1) {
                [] => None,
                &[(start, core)] if start == at && link.is_none() && takes_core(decoded) => {
                    Some(core)
                }
                _ => return Err(fail(&"a CO-RE record that no loader can apply")),
            };
            if slot.is_lddw() && starts[at + 1].is_some() {
                return Err(fail(&"a jump into the middle of the 64-bit load"));
            }
            if slot.falls_through() && end == self.slots.len() {
                return Err("it can run past its last instruction".to_owned());
            }

            let block_at = |slot: usize| starts[slot].expect("jumps start blocks on both sides");
            let target = || block_at(self.jump_target(at).expect("targets were checked"));
            let terminator = match decoded {
                Decoded::Op(op) => {
                    insns.push(Insn {
                        core,
                        line,
                        ..op.into()
                    });
                    starts[end].map(Terminator::Jump)
                }
                Decoded::Goto => Some(Terminator::Jump(target())),
                Decoded::Branch(compare) => Some(Terminator::Branch {
                    compare,
                    taken: target(),
                    otherwise: block_at(end),
                }),
                Decoded::MayGoto => Some(Terminator::MayGoto {
                    taken: target(),
                    otherwise: block_at(end),
                }),
                Decoded::Exit => Some(Terminator::Exit),
            };
            if let Some(terminator) = terminator {
                blocks.push(Block {
                    line,
                    ..Block::new(std::mem::take(&mut insns), terminator)
                });
                if self.is_goto_next(at) {
                    blocks.push(Block::new(Vec::new(), terminator));
                }
            }
            at = end;
        }
        Ok(blocks)
    }

    /// The block that starts at each slot.
    fn block_starts(&self) -> Result<Vec<Option<BlockId>>, String> {
        let mut is_start = vec![false; self.slots.len() + 1];
        is_start[0] = true;
        for (at, slot) in self.slots.iter().enumerate() {
            if slot.jump_distance().is_some() {
                let target = self.jump_target(at);
                is_start[target.ok_or_else(|| format!("instruction {at} jumps out of it"))?] = true;
            }
            is_start[at + 1] |= slot.jump_distance().is_some() || !slot.falls_through();
        }
        let mut next = BlockId::ENTRY;
        let number = |at: usize| {
            let id = is_start[at].then_some(next);
            next.0 += u32::from(is_start[at]) + u32::from(self.is_goto_next(at));
            id
        };
        Ok((0..self.slots.len()).map(number).collect())
    }

    fn jump_target(&self, at: usize) -> Option<usize> {
        let target = (at + 1).checked_add_signed(self.slots[at].jump_distance()? as isize)?;
        (target < self.slots.len()).then_some(target)
    }

    /// Whether this slot is `goto +0`. A jump to the next block takes no slot, so this one jumps
    /// over an empty, unreachable block, and the function's size stays that of its code.
    fn is_goto_next(&self, at: usize) -> bool {
        !self.slots[at].falls_through() && self.slots[at].jump_distance() == Some(0)
    }
}

/// Whether loaders can apply a CO-RE record to the instruction.
fn takes_core(decoded: Decoded) -> bool {
    matches!(
        decoded,
        Decoded::Op(
            Op::Alu { .. }
                | Op::LoadImm64 { .. }
                | Op::Load { .. }
                | Op::Store { .. }
                | Op::Atomic { .. }
        )
    )
}

/// Removes and returns the entries for slots up to and including `last`.
fn take_through<'a, T>(entries: &mut &'a [(usize, T)], last: usize) -> &'a [(usize, T)] {
    let count = entries.iter().take_while(|entry| entry.0 <= last).count();
    let (taken, rest) = entries.split_at(count);
    *entries = rest;
    taken
}
