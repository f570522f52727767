//! The simplest host: a buffer, stacks above it, and helpers that return their first argument.

use bpfhone_program::{Address, Callee, Size};
use bpfhone_vm::{Fault, Host, MAX_DEPTH, Processor, Reply};

const FRAME: usize = 512;

/// Where the buffer starts.
pub const BUFFER: u64 = 1 << 32;

#[derive(Debug, PartialEq)]
pub enum Stop {
    Fault(Fault),
    BadAddress(u64),
}

impl From<Fault> for Stop {
    fn from(fault: Fault) -> Self {
        Self::Fault(fault)
    }
}

pub struct Flat {
    memory: Vec<u8>,
    buffer_length: usize,
    /// The operands and the result of each conditional jump so far.
    pub branches: Vec<(u64, u64, bool)>,
}

impl Flat {
    pub fn new(buffer: &[u8]) -> Self {
        Self {
            memory: [buffer, &[0; FRAME * MAX_DEPTH]].concat(),
            buffer_length: buffer.len(),
            branches: Vec::new(),
        }
    }

    fn bytes(&mut self, address: u64, size: Size) -> Result<&mut [u8], Stop> {
        let rest = self.memory.get_mut(address.wrapping_sub(BUFFER) as usize..);
        rest.and_then(|rest| rest.get_mut(..size.bytes()))
            .ok_or(Stop::BadAddress(address))
    }
}

impl Host for Flat {
    type Stop = Stop;

    fn load(&mut self, address: u64, size: Size) -> Result<u64, Stop> {
        let bytes = self.bytes(address, size)?.iter().rev();
        Ok(bytes.fold(0, |value, &byte| value << 8 | u64::from(byte)))
    }

    fn store(&mut self, address: u64, size: Size, value: u64) -> Result<(), Stop> {
        self.bytes(address, size)?
            .copy_from_slice(&value.to_le_bytes()[..size.bytes()]);
        Ok(())
    }

    fn frame(&mut self, depth: usize) -> u64 {
        BUFFER + (self.buffer_length + FRAME * (depth + 1)) as u64
    }

    fn address(&mut self, _: Address) -> Result<u64, Stop> {
        Ok(BUFFER)
    }

    /// An argument that is a function's address is called back, or by helper 12 tail-called.
    fn call(
        &mut self,
        processor: &mut Processor<'_>,
        callee: Callee,
        arguments: [u64; 5],
    ) -> Result<Reply, Stop> {
        Ok(match processor.code().function_at(arguments[1]) {
            Some(function) if callee == Callee::Helper(12) => Reply::TailCall(function),
            Some(function) => Reply::Value(processor.call(self, function, arguments)?),
            None => Reply::Value(arguments[0]),
        })
    }

    fn packet_load(&mut self, size: Size, offset: i32) -> Result<Option<u64>, Stop> {
        let rest = self.memory[..self.buffer_length].get(offset as usize..);
        let bytes = rest.and_then(|rest| rest.get(..size.bytes()));
        Ok(bytes.map(|bytes| bytes.iter().fold(0, |n, &byte| n << 8 | u64::from(byte))))
    }

    fn may_goto(&mut self) -> bool {
        self.branches.len() >= 3
    }

    fn branch(&mut self, _: usize, lhs: u64, rhs: u64, taken: bool) {
        self.branches.push((lhs, rhs, taken));
    }
}
