//! Parses single instructions and jumps.

use super::cursor::{Cursor, Parsed, fit};
use super::parse_module::Names;
use super::spelling::{
    ALU_OPS, BYTE_ORDERS, COMPARE_EXCHANGES, CONDITIONS, EXCHANGES, FETCHES, SIZES,
};
use super::{ParseErrorKind, Statement};
use crate::{Address, AluOp, AtomicOp, Callee, Compare, Memory, Op, Operand, Reg, Size, Width};

/// Reads anything but a label or a directive.
pub(super) fn statement<'a>(
    text: &mut Cursor<'a>,
    names: &mut Names<'a>,
) -> Parsed<Statement<&'a str>> {
    Ok(if text.keyword("exit") {
        Statement::Exit
    } else if text.keyword("goto") || text.keyword("gotol") {
        Statement::Goto(text.label()?)
    } else if text.keyword("may_goto") {
        Statement::MayGoto(text.label()?)
    } else if text.keyword("if") {
        let compare = compare(text)?;
        text.expect("goto")?;
        Statement::If(compare, text.label()?)
    } else {
        Statement::Insn(op(text, names)?.into())
    })
}

fn compare(text: &mut Cursor) -> Parsed<Compare> {
    let (width, lhs) = text
        .try_register()
        .ok_or_else(|| text.expected("a register"))?;
    let condition = text
        .one_of(CONDITIONS)
        .ok_or_else(|| text.expected("a comparison"))?;
    Ok(Compare {
        condition,
        width,
        lhs,
        rhs: operand(text, width)?,
    })
}

fn op<'a>(text: &mut Cursor<'a>, names: &mut Names<'a>) -> Parsed<Op> {
    if text.keyword("call") {
        Ok(Op::Call(match text.try_number() {
            Some(number) => Callee::Helper(fit(number)?),
            None => names.callee(text.name()?)?,
        }))
    } else if text.keyword("ld_pseudo") {
        let dst = text.register(Width::W64)?;
        text.expect(",")?;
        let kind = text.number()?;
        text.expect(",")?;
        let address = Address::Pseudo(kind, wide_immediate(text.number()?)?);
        Ok(Op::LoadAddress { dst, address })
    } else if text.keyword("lock") {
        locked_update(text)
    } else if text.keyword("store_release") {
        let (mem, reg) = pointer_and_register(text)?;
        let op = AtomicOp::StoreRelease;
        Ok(Op::Atomic { op, mem, reg })
    } else if text.eat("*") {
        store(text)
    } else if text.eat_last("ll") {
        wide_load(text, names)
    } else {
        assignment(text)
    }
}

fn store(text: &mut Cursor) -> Parsed<Op> {
    let mem = pointer(text)?;
    text.expect("=")?;
    let src = match text.try_number() {
        Some(value) if mem.size == Size::U64 => immediate(value, Width::W64)?,
        Some(value) => immediate(value, Width::W32)?,
        None => Operand::Reg(text.any_register()?),
    };
    Ok(Op::Store { mem, src })
}

fn locked_update(text: &mut Cursor) -> Parsed<Op> {
    text.expect("*")?;
    let mem = pointer(text)?;
    let is_atomic = |op: &AluOp| FETCHES.iter().any(|(known, _)| known == op);
    let op = text
        .attempt(|ahead| ahead.one_of(ALU_OPS).filter(is_atomic))
        .ok_or_else(|| text.expected("`+=`, `&=`, `|=` or `^=`"))?;
    read_modify_write(AtomicOp::Update(op), mem, text.any_register()?)
}

/// `r1 = 5` or `r1 = name + 8`, whose `ll` is already taken.
fn wide_load<'a>(text: &mut Cursor<'a>, names: &mut Names<'a>) -> Parsed<Op> {
    let dst = text.register(Width::W64)?;
    text.expect("=")?;
    if let Some(value) = text.try_number() {
        let value = wide_immediate(value)?;
        return Ok(Op::LoadImm64 { dst, value });
    }
    let name = text.name()?;
    let address = names.address(name, wide_immediate(text.displacement()?)?)?;
    Ok(Op::LoadAddress { dst, address })
}

/// Everything else that starts with its destination.
fn assignment(text: &mut Cursor) -> Parsed<Op> {
    let (width, dst) = text
        .try_register()
        .ok_or_else(|| text.expected("an instruction"))?;
    let op = text
        .one_of(ALU_OPS)
        .ok_or_else(|| text.expected("an operator such as `=` or `+=`"))?;
    let is_plain = { *text }.try_number().is_some() || { *text }.try_register().is_some();
    if op != AluOp::Mov || is_plain {
        Ok(Op::Alu {
            op,
            width,
            dst,
            src: operand(text, width)?,
        })
    } else if text.eat("*") {
        load(text, dst)
    } else if text.eat("-") {
        in_place(dst, text.register(width)?)?;
        Ok(Op::Neg { width, dst })
    } else if text.eat("(") {
        text.expect("s")?;
        let from = size(text)?;
        text.expect(")")?;
        require(from < width.size(), "the extension adds no bits")?;
        Ok(Op::SignExtend {
            width,
            from,
            dst,
            src: text.any_register()?,
        })
    } else if let Some(order) = text.one_of(BYTE_ORDERS) {
        let size = size(text)?;
        require(size != Size::U8, "one byte cannot be swapped")?;
        in_place(dst, text.any_register()?)?;
        Ok(Op::Swap { order, size, dst })
    } else {
        intrinsic(text, dst)
    }
}

/// The instructions that are written like calls.
fn intrinsic(text: &mut Cursor, dst: Reg) -> Parsed<Op> {
    if let Some(op) = text.one_of(FETCHES) {
        let (mem, reg) = pointer_and_register(text)?;
        in_place(dst, reg)?;
        read_modify_write(AtomicOp::Fetch(op), mem, reg)
    } else if let Some(size) = text.one_of(EXCHANGES) {
        text.expect("(")?;
        let mem = address(text, size)?;
        in_place(dst, register_argument(text)?)?;
        text.expect(")")?;
        read_modify_write(AtomicOp::Exchange, mem, dst)
    } else if let Some(size) = text.one_of(COMPARE_EXCHANGES) {
        text.expect("(")?;
        let mem = address(text, size)?;
        let (old, new) = (register_argument(text)?, register_argument(text)?);
        text.expect(")")?;
        require([dst, old] == [Reg::R0; 2], "cmpxchg compares and sets r0")?;
        read_modify_write(AtomicOp::CompareExchange, mem, new)
    } else if text.keyword("load_acquire") {
        text.expect("(")?;
        let (op, mem) = (AtomicOp::LoadAcquire, pointer(text)?);
        text.expect(")")?;
        Ok(Op::Atomic { op, mem, reg: dst })
    } else if text.keyword("addr_space_cast") {
        text.expect("(")?;
        let src = text.register(Width::W64)?;
        let mut space = || text.expect(",").and_then(|()| text.number::<u16>());
        let spaces = i32::from(space()?) << 16 | i32::from(space()?);
        text.expect(")")?;
        Ok(Op::AddressSpaceCast { dst, src, spaces })
    } else {
        Err(text.expected("a register, a number or a load"))
    }
}

fn load(text: &mut Cursor, dst: Reg) -> Parsed<Op> {
    let (size, signed) = pointer_type(text)?;
    if !text.keyword("skb") {
        require(!signed || size != Size::U64, "the extension adds no bits")?;
        let mem = parenthesized_address(text, size)?;
        return Ok(Op::Load { dst, mem, signed });
    }
    require(
        dst == Reg::R0 && !signed && size != Size::U64,
        "a packet load reads a u8, u16 or u32 into r0",
    )?;
    text.expect("[")?;
    let index = text.try_register().map(|(_, reg)| reg);
    let offset = match index {
        Some(_) => fit(text.displacement()?)?,
        None => text.number()?,
    };
    text.expect("]")?;
    Ok(Op::PacketLoad {
        size,
        index,
        offset,
    })
}

fn read_modify_write(op: AtomicOp, mem: Memory, reg: Reg) -> Parsed<Op> {
    require(mem.size >= Size::U32, "atomics work on a u32 or a u64")?;
    Ok(Op::Atomic { op, mem, reg })
}

/// `((u32 *)(r1 + 0), w2)`
fn pointer_and_register(text: &mut Cursor) -> Parsed<(Memory, Reg)> {
    text.expect("(")?;
    let arguments = (pointer(text)?, register_argument(text)?);
    text.expect(")")?;
    Ok(arguments)
}

/// `, r2`
fn register_argument(text: &mut Cursor) -> Parsed<Reg> {
    text.expect(",")?;
    text.any_register()
}

/// `(u32 *)(r1 + 0)`
fn pointer(text: &mut Cursor) -> Parsed<Memory> {
    let (size, signed) = pointer_type(text)?;
    require(!signed, "only plain loads can be signed")?;
    parenthesized_address(text, size)
}

/// `(u32 *)`: the size, and whether it is signed.
fn pointer_type(text: &mut Cursor) -> Parsed<(Size, bool)> {
    text.expect("(")?;
    let signed = text.eat("s");
    if !signed {
        text.expect("u")?;
    }
    let size = size(text)?;
    text.expect("*")?;
    text.expect(")")?;
    Ok((size, signed))
}

fn parenthesized_address(text: &mut Cursor, size: Size) -> Parsed<Memory> {
    text.expect("(")?;
    let mem = address(text, size)?;
    text.expect(")")?;
    Ok(mem)
}

/// `r1 + 0`
fn address(text: &mut Cursor, size: Size) -> Parsed<Memory> {
    Ok(Memory {
        size,
        base: text.register(Width::W64)?,
        offset: fit(text.displacement()?)?,
    })
}

fn size(text: &mut Cursor) -> Parsed<Size> {
    text.one_of(SIZES)
        .ok_or_else(|| text.expected("8, 16, 32 or 64"))
}

fn operand(text: &mut Cursor, width: Width) -> Parsed<Operand> {
    match text.try_number() {
        Some(value) => immediate(value, width),
        None => text.register(width).map(Operand::Reg),
    }
}

/// Takes `0xffffffff` only at 32 bits: a 64-bit operation would extend it to something else.
fn immediate(value: i128, width: Width) -> Parsed<Operand> {
    match u32::try_from(value) {
        Ok(bits) if width == Width::W32 => Ok(Operand::Imm(bits as i32)),
        _ => fit(value).map(Operand::Imm),
    }
}

fn wide_immediate(value: i128) -> Parsed<u64> {
    fit(value).or_else(|_| fit(value).map(i64::cast_unsigned))
}

fn in_place(dst: Reg, src: Reg) -> Parsed<()> {
    require(dst == src, "its operand and its result are one register")
}

fn require(holds: bool, rule: &'static str) -> Parsed<()> {
    holds.then_some(()).ok_or(ParseErrorKind::Unencodable(rule))
}
