//! The pieces that shapes are made of. `r` is the whole of a register and `w` its lower half.

use itertools::iproduct;

/// Each way of taking one choice from every list, as a `Vec<String>` of instructions.
macro_rules! shapes {
    ($($name:pat in $choices:expr),+ => $($format:tt)+) => {
        itertools::iproduct!($($choices),+).map(|($($name,)+)| format!($($format)+)).collect::<Vec<_>>()
    };
}
pub(crate) use shapes;

pub const WIDTHS: [char; 2] = ['r', 'w'];
pub const SIZES: [i32; 4] = [8, 16, 32, 64];
pub const NARROW_SIZES: [i32; 3] = [8, 16, 32];
pub const OPERATORS: [&str; 14] = [
    "=", "+=", "-=", "*=", "/=", "s/=", "%=", "s%=", "&=", "|=", "^=", "<<=", ">>=", "s>>=",
];
pub const CONDITIONS: [&str; 11] = [
    "==", "!=", ">", ">=", "<", "<=", "s>", "s>=", "s<", "s<=", "&",
];

/// Masks of each type and of parts of one, and both sides of each limit that a rule has.
#[rustfmt::skip]
pub const IMMEDIATES: [i32; 20] = [
    0, 1, 2, 31, 32, 0xf0, 0xff, 0x100, 0xff00, 0xffff, 0xff_0000, (1 << 28) - 1, 1 << 28,
    i32::MAX, i32::MIN, -(1 << 28), -0x1_0000, -0x100, -2, -1,
];

/// Both sides of each place where a sign, a width or a shift count wraps.
#[rustfmt::skip]
pub const VALUES: [u64; 16] = [
    0, 1, 31, 32, 63, 64, 0x80, 0x7fff_ffff, 0x8000_0000, 0xffff_ffff, 1 << 32, (1 << 32) + 1,
    0x0123_4567_89ab_cdef, 1 << 63, 0xffff_ffff_8000_0000, u64::MAX,
];

/// Ways for the analysis to know something of `r6`. The copy keeps a rule from taking them in.
pub const KNOWN: [&str; 11] = [
    "",
    "r6 &= 1; r0 = r6",
    "r6 &= 0x7f; r0 = r6",
    "r6 &= 0xff00; r0 = r6",
    "r6 &= 0x7fffffff; r0 = r6",
    "w6 = w6; r0 = r6",
    "r6 >>= 31; r0 = r6",
    "r6 <<= 32; r0 = r6",
    "r6 |= 0xff; r0 = r6",
    "if r6 > 0x80 goto out",
    "if r6 > 0xffff goto out; if r6 < 0xff00 goto out",
];

pub fn shift_counts(width: char) -> std::ops::Range<i32> {
    0..if width == 'r' { 64 } else { 32 }
}

/// Every shift of register `n` by an immediate.
pub fn shifts(n: u8) -> Vec<String> {
    let of_width =
        |w| shapes!(op in ["<<=", ">>=", "s>>="], by in shift_counts(w) => "{w}{n} {op} {by}");
    WIDTHS.into_iter().flat_map(of_width).collect()
}

/// Every sign extension of register `src` into `dst`.
pub fn sign_extensions(dst: u8, src: u8) -> Vec<String> {
    let forms = [('r', 8), ('r', 16), ('r', 32), ('w', 8), ('w', 16)];
    shapes!((w, size) in forms => "{w}{dst} = (s{size}){w}{src}")
}

/// Every operation on register `n` that has no other operand.
pub fn conversions(n: u8) -> Vec<String> {
    [
        shapes!(order in ["le", "be", "bswap"], size in [16, 32, 64] => "r{n} = {order}{size} r{n}"),
        shapes!(w in WIDTHS, sign in ["", "-"] => "{w}{n} = {sign}{w}{n}"),
        sign_extensions(n, n),
    ]
    .concat()
}

/// Each of `operators` on register `n`, with each of `immediates` that it may have.
pub fn with_immediates(n: u8, operators: &[&str], immediates: &[i32]) -> Vec<String> {
    let is_valid = |&(w, op, imm): &(char, &&str, &i32)| match *op {
        "<<=" | ">>=" | "s>>=" => shift_counts(w).contains(imm),
        "/=" | "s/=" | "%=" | "s%=" => *imm != 0,
        _ => true,
    };
    let forms = iproduct!(WIDTHS, operators, immediates).filter(is_valid);
    shapes!((w, op, imm) in forms => "{w}{n} {op} {imm}")
}

pub fn at(size: i32, base: u8, offset: i32) -> String {
    let sign = if offset < 0 { '-' } else { '+' };
    format!("*(u{size} *)(r{base} {sign} {})", offset.abs())
}

pub fn packet(n: u8) -> String {
    format!("r{n} = *(u32 *)(r1 + 0)")
}

/// Makes register `n` lead to the packet, to a map's value or to the stack.
pub fn pointers(n: u8) -> [String; 3] {
    let stack = format!("r{n} = r10; r{n} += -32");
    [packet(n), format!("r{n} = first ll"), stack]
}

/// The same, and also to places that may or may not overlap those.
pub fn aliases(n: u8) -> Vec<String> {
    let others = [
        format!("r{n} = *(u32 *)(r1 + 8)"),
        format!("r{n} = second ll"),
        format!("r{n} = r2; r{n} += 1"),
        format!("r{n} = r5"),
    ];
    pointers(n).into_iter().chain(others).collect()
}

/// What may come between two accesses near `r2`: another through `r4`, or a change of `r2`.
pub fn interruptions() -> Vec<String> {
    let accesses = [-1, 0, 1, 3, 7].into_iter().flat_map(|offset| {
        let bytes = at(16, 4, offset);
        [format!("{bytes} = r7"), format!("r0 = {bytes}")]
    });
    let atomic = "lock *(u32 *)(r4 + 0) += r7".to_owned();
    let moves = ["r2 += 1", "r2 += r7", "r2 = r5"].map(String::from);
    let accesses = accesses.chain([atomic]);
    let mut all = shapes!(r4 in aliases(4), access in accesses => "{r4}; {access}");
    all.extend(moves);
    all
}
