//! Machine code: from slots to blocks and back, with no knowledge of files.

mod decode;
mod encode;
mod flatten;
mod slot;
mod split;

pub use flatten::EncodeError;
pub(crate) use flatten::LongJumps;
pub(crate) use slot::Slot;

use crate::{Address, Callee, CoreId, LineId};

/// What a call or an `lddw` names, which its slots alone cannot say.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Link {
    Call(Callee),
    Address(Address),
}

/// One function's slots, and what belongs to them. Each list is sorted by slot.
#[derive(Debug, Default, PartialEq, Eq)]
pub(crate) struct Code {
    pub slots: Vec<Slot>,
    pub links: Vec<(usize, Link)>,
    /// The slots at which a source line comes into effect.
    pub lines: Vec<(usize, LineId)>,
    pub cores: Vec<(usize, CoreId)>,
}
