//! Applies rules that turn two operations on one register into one.

use bpfhone_analysis::{Kinds, Value};
use bpfhone_program::{Endian, Feature, Op, Reg};

use crate::context::Objection;
use crate::editor::Editor;
use crate::ops::updated_register;

/// Two operations, where `second` reads nothing but the result of `first`, and overwrites it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Pair {
    pub first: Op,
    pub second: Op,
    /// The register that both write.
    pub reg: Reg,
    /// What it holds before `first`, or the pointer that `first` loads through.
    pub input: Value,
    /// The source operand of `first`.
    pub operand: Value,
    pub endian: Endian,
}

/// Which verifiers know as much after a rewrite as before. It matters only for a result whose
/// bounds may be needed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Bounds {
    /// All.
    Kept,
    /// Those with this feature.
    KeptWith(Feature),
    /// Those with this feature, if any, and all where there was nothing to know.
    KeptIfFreshOr(Option<Feature>),
    /// None.
    Lost,
}

impl Bounds {
    /// Whether the target may have the rewrite whose input is read at `first` and whose result is
    /// written at `last`.
    pub fn allow(
        self,
        editor: &Editor,
        reg: Reg,
        first: usize,
        last: usize,
    ) -> Result<(), Objection> {
        let feature = match self {
            _ if !editor.facts[last].result_is_observed() => return Ok(()),
            Self::Kept => return Ok(()),
            Self::KeptIfFreshOr(_) if editor.is_fresh_or_copy(first, reg) => return Ok(()),
            Self::KeptIfFreshOr(feature) => feature,
            Self::KeptWith(feature) => Some(feature),
            Self::Lost => None,
        };
        match feature {
            Some(feature) if editor.has(feature) => Ok(()),
            Some(feature) => Err(Objection::loses_bounds_without(feature)),
            None => Err(Objection::LOSES_BOUNDS),
        }
    }
}

/// What takes the place of a pair.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Fusion {
    pub op: Op,
    pub bounds: Bounds,
}

impl Fusion {
    pub const fn new(op: Op, bounds: Bounds) -> Option<Self> {
        Some(Self { op, bounds })
    }
}

/// The pair that ends at `at`, and the position of its first operation.
pub(crate) fn pair_ending_at(editor: &Editor, at: usize) -> Option<(usize, Pair)> {
    let second = editor.insns[at].op;
    let reg = updated_register(second)?;
    let from = editor.free_producer(at, reg)?;
    let (first, facts) = (editor.insns[from].op, &editor.facts[from]);
    let pair = Pair {
        first,
        second,
        reg,
        input: facts.dst,
        operand: facts.src,
        endian: editor.module.endian(),
    };
    (!matches!(first, Op::Call(_) | Op::Atomic { .. })).then_some((from, pair))
}

impl Pair {
    /// Whether `first` computes with numbers alone, so that it may become a 32-bit operation.
    pub fn is_on_numbers(&self) -> bool {
        (self.input.kinds | self.operand.kinds) == Kinds::NUMBER
    }
}

/// Fuses each pair that `rule` knows. The result stands where the first operation did, because
/// only there are its operands sure to be at hand.
pub(crate) fn fuse_pairs(editor: &mut Editor, rule: impl Fn(&Pair) -> Option<Fusion>) {
    editor.for_each_free(|editor, at| {
        let Some((from, pair)) = pair_ending_at(editor, at) else {
            return;
        };
        let Some(Fusion { op, bounds }) = rule(&pair) else {
            return;
        };
        let available = match op {
            Op::SignExtend { .. } | Op::Load { signed: true, .. } => editor.require(Feature::IsaV4),
            _ => Ok(()),
        };
        let allowed = available.and_then(|()| bounds.allow(editor, pair.reg, from, at));
        editor.attempt(allowed, |editor| {
            editor.replace(from, op);
            editor.remove(at);
        });
    });
}
