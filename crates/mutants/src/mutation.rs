//! Changes to one instruction, of the kinds that a faulty pass could make.

use bpfhone_program::{
    AluOp, AtomicOp, Compare, Condition, FunctionId, Insn, Memory, Module, Op, Operand, Reg, Size,
    Statement, Terminator, Width,
};
use fastrand::Rng;

pub struct Mutant {
    pub module: Module,
    /// Where it changed, and how.
    pub description: String,
    /// Whether the new instruction only spells the old one differently, so that nothing can catch it.
    pub is_synonym: bool,
}

/// Changes or deletes an instruction, each one of `functions` with the same chance. The change
/// may not apply, and what applies may not load.
pub fn mutate(original: &Module, functions: &[FunctionId], rng: &mut Rng) -> Option<Mutant> {
    let places = functions.iter().flat_map(|&id| {
        let blocks = original.functions[id.index()].blocks.iter().enumerate();
        blocks.flat_map(move |(index, block)| {
            let has_test = matches!(block.terminator, Terminator::Branch { .. });
            (0..block.insns.len() + usize::from(has_test)).map(move |at| (id, index, at))
        })
    });
    let (id, index, at) = rng.choice(places.collect::<Vec<_>>())?;
    let mut module = original.clone();
    let function = &mut module.functions[id.index()];
    let before = function.blocks[index].insns[..at].iter();
    let slot = function.block_offsets()[index] + before.map(|it| it.op.slots()).sum::<usize>();
    let block = &mut function.blocks[index];
    let (old, new) = match (block.insns.get_mut(at), &mut block.terminator) {
        // A loader would put its own value into this one.
        (Some(insn), _) if insn.core.is_some() => return None,
        (Some(_), _) if rng.u8(..8) == 0 => (Statement::Insn(block.insns.remove(at)), None),
        (Some(insn), _) => {
            let old = *insn;
            insn.op = other_op(insn.op, rng).filter(|op| *op != old.op)?;
            (Statement::Insn(old), Some(Statement::Insn(*insn)))
        }
        (None, Terminator::Branch { compare, taken, .. }) => {
            let old = *compare;
            *compare = Some(other_compare(old, rng)).filter(|new| *new != old)?;
            (
                Statement::If(old, *taken),
                Some(Statement::If(*compare, *taken)),
            )
        }
        _ => return None,
    };
    let is_synonym = new.is_some_and(|new| canonical(new) == canonical(old));
    let show = |statement| original.display_statement(statement).to_string();
    let (name, new) = (&function.name, new.map_or("nothing".to_owned(), show));
    let description = format!("{name}+{slot}: `{}` -> `{new}`", show(old));
    Some(Mutant {
        module,
        description,
        is_synonym,
    })
}

/// One spelling for the statements that do the same on all operands.
fn canonical(mut statement: Statement) -> Statement {
    match &mut statement {
        Statement::Insn(Insn {
            op:
                Op::Alu {
                    op: AluOp::Mov | AluOp::And,
                    width,
                    src: Operand::Imm(0..),
                    ..
                },
            ..
        }) => *width = Width::W64,
        Statement::If(
            Compare {
                condition,
                rhs: Operand::Imm(0),
                ..
            },
            _,
        ) => match condition {
            Condition::Le => *condition = Condition::Eq,
            Condition::Gt => *condition = Condition::Ne,
            _ => {}
        },
        _ => {}
    }
    statement
}

fn any_register(rng: &mut Rng) -> Reg {
    Reg::new(rng.u8(..10)).unwrap_or(Reg::R0)
}

fn other_width(width: Width) -> Width {
    match width {
        Width::W32 => Width::W64,
        Width::W64 => Width::W32,
    }
}

fn any_size(rng: &mut Rng) -> Size {
    [Size::U8, Size::U16, Size::U32, Size::U64][rng.usize(..4)]
}

/// A neighbour of `number`, or it with one of its low `bits` flipped.
fn other_number(number: i32, bits: u32, rng: &mut Rng) -> i32 {
    match rng.u8(..3) {
        0 => number.wrapping_add(1),
        1 => number.wrapping_sub(1),
        _ => number ^ 1 << rng.u32(..bits.min(32)),
    }
}

fn other_operand(operand: Operand, bits: u32, rng: &mut Rng) -> Operand {
    match operand {
        Operand::Reg(_) => Operand::Reg(any_register(rng)),
        Operand::Imm(imm) => Operand::Imm(other_number(imm, bits, rng)),
    }
}

fn other_memory(mut mem: Memory, rng: &mut Rng) -> Memory {
    let step = mem.size.bytes() as i16;
    match rng.u8(..3) {
        0 => mem.offset = mem.offset.wrapping_add(step),
        1 => mem.offset = mem.offset.wrapping_sub(step),
        _ => mem.size = any_size(rng),
    }
    mem
}

fn other_op(mut op: Op, rng: &mut Rng) -> Option<Op> {
    use AluOp::*;
    let choice = rng.u8(..6);
    match &mut op {
        Op::Alu { op, .. } if choice < 2 => {
            *op = rng.choice([Mov, Add, Sub, Mul, And, Or, Xor, Lsh, Rsh, Arsh])?;
        }
        Op::Alu { width, .. } if choice == 2 => *width = other_width(*width),
        Op::Alu { src, .. } => *src = other_operand(*src, 32, rng),
        Op::Neg { width, .. } => *width = other_width(*width),
        Op::SignExtend { from: size, .. } | Op::Swap { size, .. } => *size = any_size(rng),
        Op::LoadImm64 { value, .. } => *value ^= 1 << rng.u32(..64),
        Op::Store { src, mem } if choice < 2 => *src = other_operand(*src, mem.size.bits(), rng),
        Op::Atomic { op, .. } if choice < 2 => *op = AtomicOp::Update(rng.choice([And, Or, Xor])?),
        Op::Atomic { reg, .. } if choice == 2 => *reg = any_register(rng),
        Op::Load { mem, .. } | Op::Store { mem, .. } | Op::Atomic { mem, .. } => {
            *mem = other_memory(*mem, rng);
        }
        Op::PacketLoad { size, .. } if choice < 2 => *size = any_size(rng),
        Op::PacketLoad { offset, .. } => *offset = other_number(*offset, 6, rng),
        Op::LoadAddress { .. } | Op::AddressSpaceCast { .. } | Op::Call(_) => return None,
    }
    Some(op)
}

fn other_compare(mut compare: Compare, rng: &mut Rng) -> Compare {
    use Condition::*;
    const ALL: [Condition; 11] = [Eq, Ne, Gt, Ge, Lt, Le, SGt, SGe, SLt, SLe, Set];
    match rng.u8(..8) {
        0..=3 => compare.condition = ALL[rng.usize(..ALL.len())],
        4 => compare.width = other_width(compare.width),
        5 => compare.lhs = any_register(rng),
        _ => compare.rhs = other_operand(compare.rhs, 32, rng),
    }
    compare
}
