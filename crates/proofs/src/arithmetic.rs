//! What operations on registers compute, as RFC 9669 defines it.

use bpfhone_program::{AluOp, ByteOrder, Condition, Endian, Size, Width};

use crate::Term;

/// The result of `dst op= src`.
pub fn compute(op: AluOp, width: Width, dst: Term, src: Term) -> Term {
    let bits = width.bits();
    let (a, b) = (dst.low(bits), src.low(bits));
    let zero = Term::constant(0, bits);
    let shift = |operator| a.apply(operator, b & Term::constant(u64::from(bits - 1), bits));
    let divide = |operator, by_zero| b.equals(zero).choose(by_zero, a.apply(operator, b));
    let result = match op {
        AluOp::Mov => b,
        AluOp::Add => a.apply("bvadd", b),
        AluOp::Sub => a.apply("bvsub", b),
        // One multiplication serves both widths, so that a solver that hides it can relate them.
        AluOp::Mul => (a.zero_extend(64).apply("bvmul", b.zero_extend(64))).low(bits),
        AluOp::Div => divide("bvudiv", zero),
        AluOp::SDiv => divide("bvsdiv", zero),
        AluOp::Mod => divide("bvurem", a),
        AluOp::SMod => divide("bvsrem", a),
        AluOp::And => a & b,
        AluOp::Or => a | b,
        AluOp::Xor => a ^ b,
        AluOp::Lsh => shift("bvshl"),
        AluOp::Rsh => shift("bvlshr"),
        AluOp::Arsh => shift("bvashr"),
    };
    result.zero_extend(64)
}

/// Whether `lhs condition rhs` is true.
pub fn holds(condition: Condition, width: Width, lhs: Term, rhs: Term) -> Term {
    let (a, b) = (lhs.low(width.bits()), rhs.low(width.bits()));
    let relation = match condition {
        Condition::Eq => "=",
        Condition::Ne => "distinct",
        Condition::Gt => "bvugt",
        Condition::Ge => "bvuge",
        Condition::Lt => "bvult",
        Condition::Le => "bvule",
        Condition::SGt => "bvsgt",
        Condition::SGe => "bvsge",
        Condition::SLt => "bvslt",
        Condition::SLe => "bvsle",
        Condition::Set => return !(a & b).equals(Term::constant(0, width.bits())),
    };
    a.test(relation, b)
}

/// The low `size` bytes of `value` in `order`, on a machine of byte order `endian`.
pub(crate) fn swap(order: ByteOrder, endian: Endian, size: Size, value: Term) -> Term {
    let mut bytes = value.low(size.bits()).bytes();
    match (order, endian) {
        (ByteOrder::Little, Endian::Little) | (ByteOrder::Big, Endian::Big) => {}
        _ => bytes.reverse(),
    }
    Term::from_bytes(&bytes).zero_extend(64)
}
