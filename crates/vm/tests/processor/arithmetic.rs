//! The optimizer has arithmetic of its own. The two were written apart, and must agree.

use bpfhone_program::{
    AluOp, Block, BlockId, ByteOrder, Compare, Condition, Endian, Module, Op, Operand, Reg, Size,
    Terminator, Width,
};
use bpfhone_vm::Code;

use crate::flat::Flat;
use crate::{run, run_on};

const WIDTHS: [Width; 2] = [Width::W32, Width::W64];

fn edges() -> Vec<u64> {
    let positive = [0, 1, 7, 31, 32, 63, 64, 0x80, 0x8000, 0x1234_5678_9abc_def1];
    let powers = [1 << 31, 1 << 32, 1 << 63];
    let all = positive.into_iter().chain(powers);
    all.flat_map(|it: u64| [it, !it, it.wrapping_neg(), it.wrapping_sub(1)])
        .collect()
}

/// Each right operand with its value: `r3`, and the immediate if one has that value.
fn operands() -> impl Iterator<Item = (Operand, u64)> {
    edges().into_iter().flat_map(|value| {
        let immediate = i32::try_from(value as i64).ok().map(Operand::Imm);
        let forms = immediate.into_iter().chain([Operand::Reg(Reg::R3)]);
        forms.map(move |form| (form, value))
    })
}

fn edited(text: &str, endian: Endian, edit: impl FnOnce(&mut Block)) -> Code {
    let mut module: Module = text.parse().unwrap();
    module.endian = endian;
    edit(&mut module.functions[0].blocks[0]);
    Code::from_module(&module).unwrap()
}

/// Checks what `op` makes of each edge value in `r0` and `r2`, with `b` in `r3`.
fn check(op: Op, endian: Endian, b: u64, expected: impl Fn(u64) -> u64) {
    let code = edited("r0 = r2\nexit", endian, |block| block.insns.push(op.into()));
    let host = &mut Flat::new(&[]);
    for a in edges() {
        let result = run_on(host, &code, [a, b]);
        assert_eq!(result, Ok(expected(a)), "{op} on {a:#x}, {b:#x}");
    }
}

#[test]
fn binary_operations_agree_with_the_optimizer() {
    use AluOp::*;
    for op in [
        Mov, Add, Sub, Mul, Div, SDiv, Mod, SMod, And, Or, Xor, Lsh, Rsh, Arsh,
    ] {
        for (width, (src, b)) in operands().flat_map(|it| WIDTHS.map(|width| (width, it))) {
            let dst = Reg::R0;
            let alu = Op::Alu {
                op,
                width,
                dst,
                src,
            };
            check(alu, Endian::Little, b, |a| op.apply(width, a, b));
        }
    }
}

#[test]
fn unary_operations_agree_with_the_optimizer() {
    let (dst, src) = (Reg::R0, Reg::R2);
    for width in WIDTHS {
        check(Op::Neg { width, dst }, Endian::Little, 0, |a| {
            AluOp::Sub.apply(width, 0, a)
        });
        for from in [Size::U8, Size::U16, Size::U32] {
            let op = Op::SignExtend {
                width,
                from,
                dst,
                src,
            };
            if from < width.size() {
                check(op, Endian::Little, 0, |a| {
                    from.sign_extend(a) as u64 & width.mask()
                });
            }
        }
    }
    for endian in [Endian::Little, Endian::Big] {
        for order in [ByteOrder::Little, ByteOrder::Big, ByteOrder::Reversed] {
            for size in [Size::U16, Size::U32, Size::U64] {
                let op = Op::Swap { order, size, dst };
                check(op, endian, 0, |a| order.apply(endian, size, a));
            }
        }
    }
}

#[test]
fn conditions_agree_with_the_optimizer_and_are_shown_to_the_host() {
    use Condition::*;
    let text = "if r2 == 0 goto yes\nr0 = 0\nexit\nyes:\nr0 = 1\nexit";
    for condition in [Eq, Ne, Gt, Ge, Lt, Le, SGt, SGe, SLt, SLe, Set] {
        for (width, (rhs, b)) in operands().flat_map(|it| WIDTHS.map(|width| (width, it))) {
            let compare = Compare {
                condition,
                width,
                lhs: Reg::R2,
                rhs,
            };
            let code = edited(text, Endian::Little, |block| {
                block.terminator = Terminator::Branch {
                    compare,
                    taken: BlockId(2),
                    otherwise: BlockId(1),
                }
            });
            let host = &mut Flat::new(&[]);
            for a in edges() {
                let holds = condition.holds(width, a, b);
                assert_eq!(run_on(host, &code, [a, b]), Ok(holds.into()), "{compare:?}");
                let seen = (a & width.mask(), b & width.mask(), holds);
                assert_eq!(host.branches.pop(), Some(seen));
            }
        }
    }
}

#[test]
fn corner_cases_are_as_rfc_9669_says() {
    let cases = [
        ("r0 = 5\nr0 /= r2", 0),
        ("r0 = -5\nr0 %= r2", -5_i64 as u64),
        ("r0 = -5\nw0 %= w2", 0xffff_fffb),
        ("r0 = -13\nr0 s%= 3", -1_i64 as u64),
        ("r0 = 0x8000000000000000 ll\nr0 s/= -1", 1 << 63),
        ("r0 = 0x8000000000000000 ll\nr0 s%= -1", 0),
        ("w0 = -2147483648\nw0 s/= -1", 1 << 31),
        ("r0 = 1\nr2 = 65\nr0 <<= r2", 2),
        ("r0 = 0x1122334455667788 ll\nr0 = be16 r0", 0x8877),
        ("r2 = 9\nr0 = addr_space_cast(r2, 0, 1)", 9),
    ];
    for (text, expected) in cases {
        assert_eq!(run(&format!("{text}\nexit")), Ok(expected), "{text}");
    }
}
