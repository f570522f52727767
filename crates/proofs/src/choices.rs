//! Every value of an instruction's fields, for proofs that go through them all.

use bpfhone_program::{AluOp, Condition, Size, Width};

/// Both widths.
pub const WIDTHS: [Width; 2] = [Width::W32, Width::W64];

/// Every size.
pub const SIZES: [Size; 4] = [Size::U8, Size::U16, Size::U32, Size::U64];

/// Every operation with two operands.
pub const ALU_OPS: [AluOp; 14] = {
    use AluOp::*;
    [
        Mov, Add, Sub, Mul, Div, SDiv, Mod, SMod, And, Or, Xor, Lsh, Rsh, Arsh,
    ]
};

/// Every condition.
pub const CONDITIONS: [Condition; 11] = {
    use Condition::*;
    [Eq, Ne, Gt, Ge, Lt, Le, SGt, SGe, SLt, SLe, Set]
};
