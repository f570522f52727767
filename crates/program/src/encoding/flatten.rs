//! Lays a function's blocks out as slots.

use super::encode::{encode_branch, encode_op};
use super::slot::{EXIT, GOTO, GOTOL, MAY_GOTO};
use super::{Code, Link, Slot};
use crate::{Address, BlockId, Callee, Endian, Function, Insn, LineId, Op, Terminator};

/// Why a function has no machine code.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum EncodeError {
    /// It is verbatim, or its blocks are gone.
    #[error("it has no blocks")]
    NoBlocks,
    /// A jump names a block that the function lacks.
    #[error("it jumps to block {}, which does not exist", .0.0)]
    NoSuchBlock(BlockId),
    /// The jump that ends this block does not reach its target.
    #[error("the jump at the end of block {} is out of range", .0.0)]
    OutOfRange(BlockId),
    /// The instruction set has no such instruction.
    #[error("there is no instruction for {0:?}")]
    NoSuchInstruction(Op),
    /// It names a function or a symbol, or has a CO-RE record, so only an object can hold it.
    #[error("it needs relocations")]
    NeedsRelocation,
}

/// When an unconditional jump becomes a `gotol`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum LongJumps {
    /// Only where a `goto` cannot reach: the kernel may not know `gotol`.
    WhereNeeded,
    /// From half the reach of a `goto`, as LLVM does: the verifier expands some instructions, and
    /// rejects the program if that pushes a jump out of range.
    WithMargin,
}

impl Function {
    /// Whether the function has blocks, all its instructions exist and all its jumps are in range.
    /// An unconditional jump always is: beyond 16 bits it becomes a `gotol`.
    pub fn is_encodable(&self) -> bool {
        Code::from_blocks(self, LongJumps::WhereNeeded).is_ok()
    }

    /// The function's slots, with what they name.
    ///
    /// # Errors
    ///
    /// If it is not [encodable](Self::is_encodable).
    pub fn machine_code(&self) -> Result<Code, EncodeError> {
        Code::from_blocks(self, LongJumps::WhereNeeded)
    }

    /// The machine code of a function that needs no relocation.
    ///
    /// # Errors
    ///
    /// If it needs one, or is not [encodable](Self::is_encodable).
    pub fn encode(&self, endian: Endian) -> Result<Vec<u8>, EncodeError> {
        let code = Code::from_blocks(self, LongJumps::WhereNeeded)?;
        if !code.links.is_empty() || !code.cores.is_empty() {
            return Err(EncodeError::NeedsRelocation);
        }
        Ok(code
            .slots
            .iter()
            .flat_map(|slot| slot.to_bytes(endian))
            .collect())
    }
}

impl Code {
    /// Exactly [`Function::slots`] slots.
    pub(crate) fn from_blocks(
        function: &Function,
        long_jumps: LongJumps,
    ) -> Result<Self, EncodeError> {
        if function.blocks.is_empty() || function.verbatim.is_some() {
            return Err(EncodeError::NoBlocks);
        }
        let offsets = function.block_offsets();
        let starts = &offsets[..function.blocks.len()];
        let mut code = Self::default();
        code.slots.reserve(offsets[starts.len()]);
        for id in function.block_ids() {
            let block = &function[id];
            for insn in &block.insns {
                code.push_insn(insn)?;
            }
            if let Some(missing) = block
                .terminator
                .successors()
                .find(|to| to.index() >= starts.len())
            {
                return Err(EncodeError::NoSuchBlock(missing));
            }
            if block.terminator.slots(id) > 0 {
                code.start_line(block.line);
            }
            code.push_terminator(block.terminator, id, starts, long_jumps)
                .ok_or(EncodeError::OutOfRange(id))?;
        }
        Ok(code)
    }

    fn start_line(&mut self, line: Option<LineId>) {
        if let Some(line) = line
            && self.lines.last().is_none_or(|last| last.1 != line)
        {
            self.lines.push((self.slots.len(), line));
        }
    }

    fn push_insn(&mut self, insn: &Insn) -> Result<(), EncodeError> {
        let (first, second) = encode_op(insn.op).ok_or(EncodeError::NoSuchInstruction(insn.op))?;
        let link = match insn.op {
            Op::Call(Callee::Helper(_))
            | Op::LoadAddress {
                address: Address::Pseudo(..),
                ..
            } => None,
            Op::Call(callee) => Some(Link::Call(callee)),
            Op::LoadAddress { address, .. } => Some(Link::Address(address)),
            _ => None,
        };
        let at = self.slots.len();
        self.start_line(insn.line);
        self.links.extend(link.map(|link| (at, link)));
        self.cores.extend(insn.core.map(|core| (at, core)));
        self.slots.push(first);
        self.slots.extend(second);
        Ok(())
    }

    /// Fails if a jump is out of range.
    fn push_terminator(
        &mut self,
        terminator: Terminator,
        block: BlockId,
        starts: &[usize],
        long_jumps: LongJumps,
    ) -> Option<()> {
        let distance =
            |code: &Self, to: BlockId| starts[to.index()] as i64 - code.slots.len() as i64 - 1;
        let then = match terminator {
            Terminator::Exit => {
                self.slots.push(Slot::new(EXIT));
                return Some(());
            }
            Terminator::Jump(to) => to,
            Terminator::Branch {
                compare,
                taken,
                otherwise,
            } => {
                let offset = distance(self, taken).try_into().ok()?;
                self.slots.push(encode_branch(compare, offset));
                otherwise
            }
            Terminator::MayGoto { taken, otherwise } => {
                let offset = distance(self, taken).try_into().ok()?;
                self.slots.push(Slot {
                    offset,
                    ..Slot::new(MAY_GOTO)
                });
                otherwise
            }
        };
        if then != block.next() {
            self.slots
                .push(goto(distance(self, then).try_into().ok()?, long_jumps));
        }
        Some(())
    }
}

fn goto(distance: i32, long_jumps: LongJumps) -> Slot {
    let is_near = distance.unsigned_abs() <= i16::MAX as u32 / 2;
    match i16::try_from(distance) {
        Ok(offset) if is_near || long_jumps == LongJumps::WhereNeeded => Slot {
            offset,
            ..Slot::new(GOTO)
        },
        _ => Slot {
            imm: distance,
            ..Slot::new(GOTOL)
        },
    }
}
