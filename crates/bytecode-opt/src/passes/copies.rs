//! Copy propagation: a copy goes where one register can serve for both its ends.

use bpfhone_analysis::Effect;
use bpfhone_program::{Function, RegSet};

use crate::context::Context;
use crate::webs::{Webs, copied_register};

pub(super) fn run(function: &mut Function, context: &mut Context) {
    let facts = context.facts;
    let mut webs = Webs::new(function, facts);
    webs.coalesce();
    webs.rename(function, facts);
    context.edit_blocks(function, |editor| {
        for at in 0..editor.end() {
            let insn = &editor.insns[at];
            let written = Effect::of_registers(&insn.op).defs;
            if copied_register(insn, &editor.facts[at]).map(RegSet::of) == Some(written) {
                editor.remove(at);
                editor.done();
            }
        }
    });
}
