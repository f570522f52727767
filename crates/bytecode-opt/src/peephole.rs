//! Applies rules that turn two operations on one register into one.

use bpfhone_analysis::{Kinds, Value};
use bpfhone_program::{AluOp, Endian, Feature, Op, Reg, Width};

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

/// Objects where the same register is read in 32 bits before a rewrite and in 64 after, or the
/// reverse. An older verifier keeps a range for each, and either may be the tighter.
pub(crate) fn allow_widths(
    editor: &Editor,
    ops: &[Op],
    reg: Reg,
    first: usize,
    last: usize,
) -> Result<(), Objection> {
    let has = |wanted| ops.iter().any(|&op| width_read(op) == Some(wanted));
    let (at, source) = editor.through_copy(first, reg);
    let ranges_agree = || {
        let producer = editor
            .producer(at, source)
            .map(|from| editor.insns[from].op);
        editor.is_fresh(at, source) || producer.and_then(width_read) == Some(Width::W32)
    };
    match has(Width::W32) && has(Width::W64) && !ranges_agree() {
        true => Bounds::KeptWith(Feature::CrossBounds).allow(editor, reg, first, last),
        false => Ok(()),
    }
}

/// Which of its operand's ranges `op` works on. A whole copy takes both.
fn width_read(op: Op) -> Option<Width> {
    match op {
        Op::Alu {
            op: AluOp::Mov,
            width: Width::W64,
            ..
        } => None,
        Op::Alu { width, .. } => Some(width),
        _ => None,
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
        let allowed = available
            .and(allow_widths(
                editor,
                &[pair.first, pair.second, op],
                pair.reg,
                from,
                at,
            ))
            .and(bounds.allow(editor, pair.reg, from, at));
        editor.attempt(allowed, |editor| {
            editor.replace(from, op);
            editor.remove(at);
        });
    });
}
