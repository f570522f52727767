//! The passes.

/// A named rewrite.
#[derive(Debug)]
pub struct Pass {
    /// The name by which users select it.
    pub name: &'static str,
    /// What it does, in one line.
    pub summary: &'static str,
    /// Whether it runs only on request.
    pub opt_in: bool,
}

impl Pass {
    /// The pass with this name.
    pub fn named(name: &str) -> Option<&'static Self> {
        PASSES.iter().find(|pass| pass.name == name)
    }
}

/// Every pass, in the order of one round.
pub static PASSES: &[Pass] = &[
    Pass {
        name: "dead-code",
        summary: "removes instructions whose result is never used",
        opt_in: false,
    },
    Pass {
        name: "fuse-atomics",
        summary: "turns read-modify-write into one atomic",
        opt_in: true,
    },
];
