//! Formulas over bit vectors. Nothing is simplified here: all reasoning is left to the solver.

use std::cell::RefCell;
use std::collections::HashMap;
use std::marker::PhantomData;
use std::ops::{BitAnd, BitOr, BitXor, Not};
use std::rc::Rc;

/// A truth value or a bit vector of up to 64 bits, which may depend on variables.
///
/// Terms that are built alike are `==`. They belong to their thread, and are freed with it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Term(u32, PhantomData<Rc<()>>);

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Head {
    Constant(u64),
    /// A variable, or with operands a function of which nothing is known.
    Unknown(String),
    /// An operator of SMT-LIB.
    Operator(&'static str),
    /// The bits from this one up.
    Extract(u32),
    /// `zero_extend` or `sign_extend`.
    Extend(&'static str),
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct Node {
    pub head: Head,
    pub operands: Vec<Term>,
    /// Zero for a truth value.
    pub bits: u32,
}

#[derive(Default)]
struct Arena {
    nodes: Vec<Rc<Node>>,
    terms: HashMap<Rc<Node>, Term>,
}

thread_local! {
    static ARENA: RefCell<Arena> = RefCell::default();
}

impl Term {
    fn new(head: Head, operands: &[Self], bits: u32) -> Self {
        let node = Rc::new(Node {
            head,
            operands: operands.to_vec(),
            bits,
        });
        ARENA.with_borrow_mut(|Arena { nodes, terms }| {
            *terms.entry(node).or_insert_with_key(|node| {
                nodes.push(Rc::clone(node));
                Self(nodes.len() as u32 - 1, PhantomData)
            })
        })
    }

    pub(crate) fn node(self) -> Rc<Node> {
        ARENA.with_borrow(|arena| Rc::clone(&arena.nodes[self.0 as usize]))
    }

    /// Its length; zero for a truth value.
    pub fn bits(self) -> u32 {
        self.node().bits
    }

    /// The low `bits` bits of `value`.
    pub fn constant(value: u64, bits: u32) -> Self {
        Self::new(Head::Constant(value & u64::MAX >> (64 - bits)), &[], bits)
    }

    /// Any bit vector. Variables of the same name are the same.
    pub fn variable(name: &str, bits: u32) -> Self {
        Self::function(name, &[], bits)
    }

    /// The result of any function. Functions of the same name are the same.
    pub fn function(name: &str, operands: &[Self], bits: u32) -> Self {
        Self::new(Head::Unknown(name.to_owned()), operands, bits)
    }

    /// True or false.
    pub fn truth(value: bool) -> Self {
        Self::new(Head::Operator(if value { "true" } else { "false" }), &[], 0)
    }

    /// Whether every one of `truths` holds.
    pub fn all(truths: impl IntoIterator<Item = Self>) -> Self {
        let operands: Vec<Self> = truths.into_iter().chain([Self::truth(true)]).collect();
        Self::new(Head::Operator("and"), &operands, 0)
    }

    /// Whether one of `truths` holds.
    pub fn any(truths: impl IntoIterator<Item = Self>) -> Self {
        let operands: Vec<Self> = truths.into_iter().chain([Self::truth(false)]).collect();
        Self::new(Head::Operator("or"), &operands, 0)
    }

    /// Applies an operator of SMT-LIB whose result is like its operands, such as `bvadd`.
    #[must_use]
    pub fn apply(self, operator: &'static str, other: Self) -> Self {
        Self::new(Head::Operator(operator), &[self, other], self.bits())
    }

    /// Applies a relation of SMT-LIB, such as `bvule`.
    #[must_use]
    pub fn test(self, relation: &'static str, other: Self) -> Self {
        Self::new(Head::Operator(relation), &[self, other], 0)
    }

    /// Whether the two have the same value.
    #[must_use]
    pub fn equals(self, other: Self) -> Self {
        self.test("=", other)
    }

    /// Whether it is at most `other`, unsigned.
    #[must_use]
    pub fn at_most(self, other: Self) -> Self {
        self.test("bvule", other)
    }

    /// Whether `other` holds or it does not.
    #[must_use]
    pub fn implies(self, other: Self) -> Self {
        self.test("=>", other)
    }

    /// `then` if it holds, and else `otherwise`.
    #[must_use]
    pub fn choose(self, then: Self, otherwise: Self) -> Self {
        Self::new(Head::Operator("ite"), &[self, then, otherwise], then.bits())
    }

    /// Its low `bits` bits.
    #[must_use]
    pub fn low(self, bits: u32) -> Self {
        match bits == self.bits() {
            true => self,
            false => Self::new(Head::Extract(0), &[self], bits),
        }
    }

    /// Its bytes, least significant first.
    pub fn bytes(self) -> Vec<Self> {
        let byte = |index| Self::new(Head::Extract(index * 8), &[self], 8);
        (0..self.bits() / 8).map(byte).collect()
    }

    /// The number with these bytes, least significant first.
    pub fn from_bytes(bytes: &[Self]) -> Self {
        if let [byte] = bytes {
            return *byte;
        }
        let operands: Vec<Self> = bytes.iter().copied().rev().collect();
        Self::new(Head::Operator("concat"), &operands, bytes.len() as u32 * 8)
    }

    /// The same unsigned number in `bits` bits.
    #[must_use]
    pub fn zero_extend(self, bits: u32) -> Self {
        self.extend("zero_extend", bits)
    }

    /// The same signed number in `bits` bits.
    #[must_use]
    pub fn sign_extend(self, bits: u32) -> Self {
        self.extend("sign_extend", bits)
    }

    fn extend(self, how: &'static str, bits: u32) -> Self {
        match bits == self.bits() {
            true => self,
            false => Self::new(Head::Extend(how), &[self], bits),
        }
    }

    fn logical_or_bitwise(self, logical: &'static str, bitwise: &'static str) -> &'static str {
        if self.bits() == 0 { logical } else { bitwise }
    }
}

impl Not for Term {
    type Output = Self;
    fn not(self) -> Self {
        let operator = self.logical_or_bitwise("not", "bvnot");
        Self::new(Head::Operator(operator), &[self], self.bits())
    }
}

impl BitAnd for Term {
    type Output = Self;
    fn bitand(self, other: Self) -> Self {
        self.apply(self.logical_or_bitwise("and", "bvand"), other)
    }
}

impl BitOr for Term {
    type Output = Self;
    fn bitor(self, other: Self) -> Self {
        self.apply(self.logical_or_bitwise("or", "bvor"), other)
    }
}

impl BitXor for Term {
    type Output = Self;
    fn bitxor(self, other: Self) -> Self {
        self.apply(self.logical_or_bitwise("xor", "bvxor"), other)
    }
}
