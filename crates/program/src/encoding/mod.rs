//! Machine code: from slots to blocks and back, with no knowledge of files.

mod decode;
mod encode;
mod flatten;
mod slot;
mod split;

pub use flatten::EncodeError;
pub(crate) use flatten::LongJumps;
pub use slot::Slot;

use crate::{Address, Callee, CoreId, LineId};

/// What a call or an `lddw` names, which its slots alone cannot say.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Link {
    /// What a call runs.
    Call(Callee),
    /// What an `lddw` loads.
    Address(Address),
}

/// One function's slots, and what belongs to them. Each list is sorted by slot.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Code {
    /// The instructions.
    pub slots: Vec<Slot>,
    /// What calls and `lddw`s name.
    pub links: Vec<(usize, Link)>,
    /// The slots at which a source line comes into effect.
    pub lines: Vec<(usize, LineId)>,
    /// The CO-RE records.
    pub cores: Vec<(usize, CoreId)>,
}
