//! A function as the flat list of lines that a listing shows.

use crate::{BlockId, Compare, Function, Insn, Terminator};

/// One line of a listing. `Label` is the way that it names a block.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Statement<Label = BlockId> {
    /// The start of a block.
    Label(Label),
    /// An instruction that is not a jump.
    Insn(Insn),
    /// `if compare goto label`
    If(Compare, Label),
    /// `may_goto label`
    MayGoto(Label),
    /// `goto label`
    Goto(Label),
    /// `exit`
    Exit,
}

impl<Label> Statement<Label> {
    /// How many slots it takes.
    pub const fn slots(&self) -> usize {
        match self {
            Self::Label(_) => 0,
            Self::Insn(insn) => insn.op.slots(),
            _ => 1,
        }
    }

    /// Where it jumps, if it does.
    pub const fn target(&self) -> Option<&Label> {
        match self {
            Self::If(_, to) | Self::MayGoto(to) | Self::Goto(to) => Some(to),
            _ => None,
        }
    }

    /// The same statement, with its label named another way.
    pub fn map_label<New>(self, rename: impl FnOnce(Label) -> New) -> Statement<New> {
        match self {
            Self::Label(label) => Statement::Label(rename(label)),
            Self::Insn(insn) => Statement::Insn(insn),
            Self::If(compare, to) => Statement::If(compare, rename(to)),
            Self::MayGoto(to) => Statement::MayGoto(rename(to)),
            Self::Goto(to) => Statement::Goto(rename(to)),
            Self::Exit => Statement::Exit,
        }
    }
}

/// The jumps that take a slot at the end of block `at`.
fn jumps(terminator: Terminator, at: BlockId) -> impl Iterator<Item = Statement> {
    let goto = |to| (to != at.next()).then_some(Statement::Goto(to));
    let pair = match terminator {
        Terminator::Jump(to) => [goto(to), None],
        Terminator::Branch {
            compare,
            taken,
            otherwise,
        } => [Some(Statement::If(compare, taken)), goto(otherwise)],
        Terminator::MayGoto { taken, otherwise } => {
            [Some(Statement::MayGoto(taken)), goto(otherwise)]
        }
        Terminator::Exit => [Some(Statement::Exit), None],
    };
    pair.into_iter().flatten()
}

impl Function {
    /// The function line by line, each with its block: every instruction, the jumps that take a
    /// slot, and the labels that those jumps name.
    pub fn statements(&self) -> impl Iterator<Item = (BlockId, Statement)> {
        let mut is_target = vec![false; self.blocks.len()];
        let all_jumps = self
            .block_ids()
            .flat_map(|id| jumps(self[id].terminator, id));
        for jump in all_jumps {
            // Broken functions get printed too, so a target may be out of range.
            if let Some(flag) = jump.target().and_then(|to| is_target.get_mut(to.index())) {
                *flag = true;
            }
        }
        self.block_ids().flat_map(move |id| {
            let label = is_target[id.index()].then_some(Statement::Label(id));
            label
                .into_iter()
                .chain(self[id].insns.iter().copied().map(Statement::Insn))
                .chain(jumps(self[id].terminator, id))
                .map(move |statement| (id, statement))
        })
    }
}
