//! The program model, and its ELF, BTF and text forms.
//!
//! This crate is internal to bpfhone: its API may change in any release.

#![forbid(unsafe_code)]

mod arithmetic;
mod btf;
mod bytes;
mod declarations;
mod elf;
mod encoding;
mod function;
mod insn;
mod map;
mod module;
mod program_type;
mod register;
mod target;
mod text;

pub use btf::{CoreKind, CoreRecord, Enumerators, Member, Members, Type, TypeId, Types};
pub use declarations::{
    DataKind, DataSection, Declarations, DeclaredMap, Extern, ExternKind, Referent, Variable,
};
pub use elf::{Object, ReadError, WriteError, Written};
pub use encoding::{Code as MachineCode, EncodeError, Link, Slot};
pub use function::{Block, BlockId, Compare, Function, Linkage, Parameter, Terminator, Verbatim};
pub use insn::{
    Address, AluOp, AtomicOp, ByteOrder, Callee, Condition, CoreId, Insn, Memory, Op, Operand,
    Size, Width,
};
pub use map::{MapDefinition, MapType};
pub use module::{Endian, FunctionId, LineId, Module, SourceLine, Symbol, SymbolId, SymbolKind};
pub use program_type::{ProgramKind, ProgramType};
pub use register::{Reg, RegSet};
pub use target::{Arch, Feature, KernelVersion, Target, TargetError};
pub use text::{ParseError, ParseErrorKind, Statement};
