//! The program model, and its ELF, BTF and text forms.
//!
//! This crate is internal to bpfhone: its API may change in any release.

#![forbid(unsafe_code)]

mod arithmetic;
mod btf;
mod bytes;
mod elf;
mod encoding;
mod function;
mod insn;
mod module;
mod register;
mod target;
mod text;

pub use elf::{Object, ReadError, WriteError, Written};
pub use encoding::EncodeError;
pub use function::{Block, BlockId, Compare, Function, Linkage, Parameter, Terminator, Verbatim};
pub use insn::{
    Address, AluOp, AtomicOp, ByteOrder, Callee, Condition, CoreId, Insn, Memory, Op, Operand,
    Size, Width,
};
pub use module::{Endian, FunctionId, LineId, Module, SourceLine, Symbol, SymbolId, SymbolKind};
pub use register::{Reg, RegSet};
pub use target::{Arch, Feature, KernelVersion, Target, TargetError};
pub use text::{ParseError, ParseErrorKind, Statement};
