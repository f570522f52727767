//! The formulas and the interpreter agree on every form of instruction, in both byte orders.
//!
//! Nothing is computed on the way to the solver, so it is z3 that evaluates each formula.

use bpfhone_program::{
    Address, AluOp, AtomicOp, Block, BlockId, ByteOrder, Callee, Compare, Endian, FunctionId,
    Memory, Module, Op, Operand, Reg, Size, Terminator,
};
use bpfhone_proofs::{
    ALU_OPS, CONDITIONS, Machine, SIZES, Solver, Term, Unmodelled, WIDTHS, compute, holds,
};
use bpfhone_vm::{Code, Fault, Host, Processor, Reply};
use fastrand::Rng;
use itertools::iproduct;

const EDGES: [u64; 12] = [
    0,
    1,
    31,
    32,
    64,
    0x7fff_ffff,
    0x8000_0000,
    0xffff_ffff,
    1 << 32,
    1 << 63,
    u64::MAX << 31,
    u64::MAX,
];

/// `r0` to `r2` are all that the instructions under test use; `r3` and `r4` get the stack.
const RESULTS: u8 = 5;

/// Sixteen bytes of stack.
struct Stack {
    endian: Endian,
    bytes: [u8; 16],
    registers: [u64; Reg::COUNT],
}

impl Stack {
    /// Each byte of a value in memory, least significant first.
    fn bytes(&mut self, address: u64, size: Size) -> Vec<&mut u8> {
        let bytes = self.bytes[address as usize..][..size.bytes()].iter_mut();
        match self.endian {
            Endian::Little => bytes.collect(),
            Endian::Big => bytes.rev().collect(),
        }
    }
}

impl Host for Stack {
    type Stop = Fault;

    fn load(&mut self, address: u64, size: Size) -> Result<u64, Fault> {
        let bytes = self.bytes(address, size).into_iter().rev();
        Ok(bytes.fold(0, |value, byte| value << 8 | u64::from(*byte)))
    }

    fn store(&mut self, address: u64, size: Size, value: u64) -> Result<(), Fault> {
        for (byte, new) in (self.bytes(address, size).into_iter()).zip(value.to_le_bytes()) {
            *byte = new;
        }
        Ok(())
    }

    fn frame(&mut self, _: usize) -> u64 {
        self.bytes.len() as u64
    }

    fn step(&mut self, _: usize, registers: &[u64; Reg::COUNT]) {
        self.registers = *registers;
    }

    fn address(&mut self, _: Address) -> Result<u64, Fault> {
        unreachable!("no test names a symbol")
    }

    fn call(&mut self, _: &mut Processor<'_>, _: Callee, _: [u64; 5]) -> Result<Reply, Fault> {
        unreachable!("no test calls")
    }

    fn packet_load(&mut self, _: Size, _: i32) -> Result<Option<u64>, Fault> {
        unreachable!("no test has a packet")
    }
}

/// Sets `r0` to `r2` and the stack, leaves a block for the test, and reads the stack back.
fn frame(endian: Endian, [r0, r1, r2]: [u64; 3]) -> Module {
    let text = format!(
        "r0 = {r0} ll\n r1 = {r1} ll\n r2 = {r2} ll\n r4 = 0x1122334455667788 ll
         *(u64 *)(r10 - 16) = r4\n *(u64 *)(r10 - 8) = r1\n if r4 == 0 goto end
         if r4 == 0 goto end  ; the test takes the place of this block
         r0 += 1
         end:\n r3 = *(u64 *)(r10 - 16)\n r4 = *(u64 *)(r10 - 8)\n exit"
    );
    Module {
        endian,
        ..text.parse().unwrap()
    }
}

/// Whether the formulas can end in other registers than the interpreter does.
fn disagrees(module: &Module) -> Term {
    let mut stack = Stack {
        endian: module.endian,
        bytes: [0; 16],
        registers: [0; Reg::COUNT],
    };
    let code = Code::from_module(module).unwrap();
    (Processor::new(&code, 100).call(&mut stack, FunctionId(0), [0; 5])).unwrap();
    let agrees = |end: &Machine| {
        let registers = (0..RESULTS).filter_map(Reg::new);
        let value = |reg: Reg| Term::constant(stack.registers[reg.index()], 64);
        end.is_reached() & Term::all(registers.map(|reg| end.register(reg).equals(value(reg))))
    };
    let ends = Machine::new(module.endian).run(&module.functions[0]);
    !Term::any(ends.unwrap().iter().map(agrees))
}

/// Every pair of edges, and random numbers. `r0` often equals `r1`, in whole or in part.
fn inputs() -> Vec<[u64; 3]> {
    let mut rng = Rng::with_seed(1);
    let mut pairs: Vec<_> = iproduct!(EDGES, EDGES).collect();
    pairs.extend((0..48).map(|_| (rng.u64(..), rng.u64(..) >> rng.u32(..64))));
    let with_r0 = |(r1, r2)| [r1 ^ rng.choice([0, 0, 1, 1 << 32]).unwrap(), r1, r2];
    pairs.into_iter().map(with_r0).collect()
}

/// Tries the block that `test` makes for each value of `r2`, which it may take as an immediate.
fn compare(solver: &mut Solver, endian: Endian, test: impl Fn(i32) -> Option<Block>) {
    let module = |input: [u64; 3]| {
        let mut module = frame(endian, input);
        module.functions[0].blocks[1] = test(input[2] as i32)?;
        Some(module)
    };
    let modules: Vec<Module> = inputs().into_iter().filter_map(module).collect();
    let mut is_wrong = |formula| solver.satisfy(formula).unwrap().is_some();
    if is_wrong(Term::any(modules.iter().map(disagrees))) {
        let culprit = modules.iter().find(|module| is_wrong(disagrees(module)));
        panic!("they disagree on\n{}", culprit.unwrap());
    }
}

fn only(op: Op) -> Block {
    Block::new(vec![op.into()], Terminator::Jump(BlockId(3)))
}

fn solver() -> Option<Solver> {
    bpfhone_testkit::tool("z3").map(|_| Solver::new().unwrap())
}

const OPERANDS: [fn(i32) -> Operand; 2] = [|_| Operand::Reg(Reg::R2), Operand::Imm];
const ENDIANS: [Endian; 2] = [Endian::Little, Endian::Big];

#[test]
fn arithmetic_agrees() {
    let Some(mut solver) = solver() else { return };
    for (op, width, operand) in iproduct!(ALU_OPS, WIDTHS, OPERANDS) {
        compare(&mut solver, Endian::Little, |imm| {
            let (dst, src) = (Reg::R1, operand(imm));
            let is_valid = src.reg().is_some() || op.accepts_immediate(width, imm);
            is_valid.then(|| {
                only(Op::Alu {
                    op,
                    width,
                    dst,
                    src,
                })
            })
        });
    }
}

#[test]
fn conversions_agree() {
    let Some(mut solver) = solver() else { return };
    let (dst, src) = (Reg::R1, Reg::R2);
    let orders = [ByteOrder::Little, ByteOrder::Big, ByteOrder::Reversed];
    let swaps = iproduct!(orders, &SIZES[1..]).map(|(order, &size)| Op::Swap { order, size, dst });
    let extensions = iproduct!(WIDTHS, SIZES)
        .filter(|&(width, from)| from < width.size())
        .map(|(width, from)| Op::SignExtend {
            width,
            from,
            dst,
            src,
        });
    let negations = WIDTHS.map(|width| Op::Neg { width, dst });
    for (op, endian) in iproduct!(swaps.chain(extensions).chain(negations), ENDIANS) {
        compare(&mut solver, endian, |_| Some(only(op)));
    }
}

#[test]
fn branches_agree() {
    let Some(mut solver) = solver() else { return };
    for (condition, width, operand) in iproduct!(CONDITIONS, WIDTHS, OPERANDS) {
        compare(&mut solver, Endian::Little, |imm| {
            let (lhs, rhs) = (Reg::R1, operand(imm));
            let branch = Terminator::Branch {
                compare: Compare {
                    condition,
                    width,
                    lhs,
                    rhs,
                },
                taken: BlockId(3),
                otherwise: BlockId(2),
            };
            Some(Block::new(Vec::new(), branch))
        });
    }
}

fn on_stack(size: Size, offset: i16) -> Memory {
    let base = Reg::FP;
    Memory { size, base, offset }
}

#[test]
fn loads_and_stores_agree() {
    let Some(mut solver) = solver() else { return };
    for (endian, size) in iproduct!(ENDIANS, SIZES) {
        let near = |imm: i32| on_stack(size, -8 - imm.rem_euclid(5) as i16);
        for signed in [false, size != Size::U64] {
            compare(&mut solver, endian, |imm| {
                let (dst, mem) = (Reg::R1, near(imm));
                Some(only(Op::Load { dst, mem, signed }))
            });
        }
        for operand in OPERANDS {
            compare(&mut solver, endian, |imm| {
                let (mem, src) = (near(imm), operand(imm));
                Some(only(Op::Store { mem, src }))
            });
        }
    }
}

#[test]
fn atomics_agree() {
    use AtomicOp::*;
    let Some(mut solver) = solver() else { return };
    let updates = [AluOp::Add, AluOp::And, AluOp::Or, AluOp::Xor];
    let ops = [updates.map(Update), updates.map(Fetch)].concat();
    let wide = iproduct!(
        [&ops[..], &[Exchange, CompareExchange]].concat(),
        &SIZES[2..]
    );
    let ordered = iproduct!([LoadAcquire, StoreRelease], &SIZES);
    for ((op, &size), endian) in iproduct!(wide.chain(ordered), ENDIANS) {
        // The low bytes of `r1`, which `r0` is made to match.
        let offset = match endian {
            Endian::Little => -8,
            Endian::Big => -(size.bytes() as i16),
        };
        let (mem, reg) = (on_stack(size, offset), Reg::R2);
        compare(&mut solver, endian, |_| {
            Some(only(Op::Atomic { op, mem, reg }))
        });
    }
}

/// The analysis and the passes compute constants with `apply` and `holds`.
#[test]
fn constant_folding_agrees() {
    let Some(mut solver) = solver() else { return };
    let word = |value| Term::constant(value, 64);
    let mut check = |name: String, agrees: &dyn Fn(u64, u64) -> Term| {
        let all_agree = Term::all(inputs().into_iter().map(|[_, a, b]| agrees(a, b)));
        assert_eq!(solver.satisfy(!all_agree).unwrap(), None, "{name}");
    };
    for (op, width) in iproduct!(ALU_OPS, WIDTHS) {
        check(format!("{op:?} {width:?}"), &|a, b| {
            compute(op, width, word(a), word(b)).equals(word(op.apply(width, a, b)))
        });
    }
    for (test, width) in iproduct!(CONDITIONS, WIDTHS) {
        check(format!("{test:?} {width:?}"), &|a, b| {
            holds(test, width, word(a), word(b)).equals(Term::truth(test.holds(width, a, b)))
        });
    }
}

#[test]
fn calls_and_loops_are_refused() {
    let run = |text: &str| {
        let module: Module = text.parse().unwrap();
        Machine::new(module.endian).run(&module.functions[0]).err()
    };
    let call = Op::Call(Callee::Helper(5));
    assert_eq!(run("call 5\n exit"), Some(Unmodelled::Instruction(call)));
    assert_eq!(
        run("top:\n if r1 > 0 goto top\n exit"),
        Some(Unmodelled::Jump)
    );
}
