//! Prints single instructions.

use std::fmt::{self, Display, Formatter};

use super::spelling::{
    ALU_OPS, BYTE_ORDERS, COMPARE_EXCHANGES, CONDITIONS, EXCHANGES, FETCHES, spell,
};
use crate::{
    Address, AtomicOp, Callee, Compare, FunctionId, Memory, Module, Op, Operand, Reg, Size,
    SymbolId, Width,
};

impl Display for Compare {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let (lhs, rhs) = (reg(self.width, self.lhs), operand(self.width, self.rhs));
        write!(f, "{lhs} {} {rhs}", spell(CONDITIONS, self.condition))
    }
}

/// Only a module knows names, so symbols and functions appear as `symbol0` and `function0`.
impl Display for Op {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write_op(f, *self, &Module::default())
    }
}

pub(super) fn write_op(f: &mut Formatter<'_>, op: Op, names: &Module) -> fmt::Result {
    match op {
        Op::Alu {
            op,
            width,
            dst,
            src,
        } => {
            let (dst, src) = (reg(width, dst), operand(width, src));
            write!(f, "{dst} {} {src}", spell(ALU_OPS, op))
        }
        Op::Neg { width, dst } => write!(f, "{0} = -{0}", reg(width, dst)),
        Op::SignExtend {
            width,
            from,
            dst,
            src,
        } => {
            let (dst, src) = (reg(width, dst), reg(width, src));
            write!(f, "{dst} = (s{}){src}", from.bits())
        }
        Op::Swap { order, size, dst } => {
            let order = spell(BYTE_ORDERS, order);
            write!(f, "{dst:?} = {order}{} {dst:?}", size.bits())
        }
        Op::AddressSpaceCast { dst, src, spaces } => {
            let (to, from) = ((spaces >> 16) as u16, spaces as u16);
            write!(f, "{dst:?} = addr_space_cast({src:?}, {to}, {from})")
        }
        Op::LoadImm64 { dst, value } => write!(f, "{dst:?} = {value:#x} ll"),
        Op::LoadAddress { dst, address } => match address {
            Address::Symbol(id, 0) => write!(f, "{dst:?} = {} ll", symbol(names, id)),
            Address::Symbol(id, addend) => {
                write!(f, "{dst:?} = {} + {addend} ll", symbol(names, id))
            }
            Address::Function(id) => write!(f, "{dst:?} = {} ll", function(names, id)),
            Address::Pseudo(kind, value) => write!(f, "ld_pseudo {dst:?}, {kind}, {value:#x}"),
        },
        Op::Load { dst, mem, signed } => write!(f, "{dst:?} = *{}", pointer(mem, signed)),
        Op::Store { mem, src } => {
            write!(f, "*{} = {}", pointer(mem, false), operand(Width::W64, src))
        }
        Op::Atomic { op, mem, reg } => write_atomic(f, op, mem, reg),
        Op::PacketLoad {
            size,
            index,
            offset,
        } => {
            write!(f, "r0 = *(u{} *)skb", size.bits())?;
            match (index, offset) {
                (None, _) => write!(f, "[{offset}]"),
                (Some(index), 0) => write!(f, "[{index:?}]"),
                (Some(index), _) => write!(f, "[{}]", displaced(index, offset)),
            }
        }
        Op::Call(Callee::Helper(number)) => write!(f, "call {number}"),
        Op::Call(Callee::Function(id)) => write!(f, "call {}", function(names, id)),
        Op::Call(Callee::Extern(id)) => write!(f, "call {}", symbol(names, id)),
    }
}

fn write_atomic(f: &mut Formatter<'_>, op: AtomicOp, mem: Memory, value: Reg) -> fmt::Result {
    let width = match mem.size {
        Size::U64 => Width::W64,
        _ => Width::W32,
    };
    let (typed, bare) = (pointer(mem, false), displaced(mem.base, mem.offset.into()));
    let (sized, r0) = (reg(width, value), reg(width, Reg::R0));
    match op {
        AtomicOp::Update(op) => write!(f, "lock *{typed} {} {value:?}", spell(ALU_OPS, op)),
        AtomicOp::Fetch(op) => write!(f, "{sized} = {}({typed}, {sized})", spell(FETCHES, op)),
        AtomicOp::Exchange => {
            let name = spell(EXCHANGES, mem.size);
            write!(f, "{sized} = {name}({bare}, {sized})")
        }
        AtomicOp::CompareExchange => {
            let name = spell(COMPARE_EXCHANGES, mem.size);
            write!(f, "{r0} = {name}({bare}, {r0}, {sized})")
        }
        AtomicOp::LoadAcquire => write!(f, "{sized} = load_acquire({typed})"),
        AtomicOp::StoreRelease => write!(f, "store_release({typed}, {sized})"),
    }
}

fn reg(width: Width, reg: Reg) -> impl Display {
    let prefix = match width {
        Width::W32 => 'w',
        Width::W64 => 'r',
    };
    fmt::from_fn(move |f| write!(f, "{prefix}{}", reg.number()))
}

fn operand(width: Width, operand: Operand) -> impl Display {
    fmt::from_fn(move |f| match operand {
        Operand::Reg(src) => reg(width, src).fmt(f),
        Operand::Imm(value) => write!(f, "{value}"),
    })
}

/// `r1 - 4`
fn displaced(base: Reg, offset: i32) -> impl Display {
    let sign = if offset < 0 { '-' } else { '+' };
    fmt::from_fn(move |f| write!(f, "{base:?} {sign} {}", offset.unsigned_abs()))
}

/// `(u16 *)(r1 - 4)`
fn pointer(mem: Memory, signed: bool) -> impl Display {
    let sign = if signed { 's' } else { 'u' };
    let address = displaced(mem.base, mem.offset.into());
    fmt::from_fn(move |f| write!(f, "({sign}{} *)({address})", mem.size.bits()))
}

fn symbol(names: &Module, id: SymbolId) -> impl Display {
    fmt::from_fn(move |f| match names.symbols.get(id.0 as usize) {
        Some(symbol) => f.write_str(&symbol.name),
        None => write!(f, "symbol{}", id.0),
    })
}

fn function(names: &Module, id: FunctionId) -> impl Display {
    fmt::from_fn(move |f| match names.functions.get(id.index()) {
        Some(function) => f.write_str(&function.name),
        None => write!(f, "function{}", id.0),
    })
}
