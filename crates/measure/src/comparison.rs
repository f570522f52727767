//! Does what loaded before still load?

use bpfhone_kernel::{Error, Figures, Loader, Object, Rejection, Settings, Stage, Verdict};
use serde::Serialize;

/// In microseconds of verification. A cold start costs a few thousand.
const COLD_START_MATTERS_BELOW: u64 = 50_000;

/// What became of one program.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(tag = "outcome", rename_all = "snake_case")]
pub enum Outcome {
    /// It loaded before, and still does.
    Passed {
        /// The original's figures.
        before: Figures,
        /// The optimized program's figures.
        after: Figures,
    },
    /// It did not load before, and does now.
    NowLoads {
        /// Why the original did not load.
        before: Rejection,
        /// The optimized program's figures.
        after: Figures,
    },
    /// It did not load before, and does not now, so nothing is known about it.
    Unverified {
        /// Why the original did not load.
        before: Rejection,
        /// Why the optimized program does not.
        after: Rejection,
    },
    /// It loaded before, and does not now.
    Regressed {
        /// The original's figures.
        before: Figures,
        /// Why the optimized program does not load.
        after: Rejection,
    },
}

impl Outcome {
    fn new(before: Verdict, after: Verdict) -> Self {
        match (before, after) {
            (Ok(before), Ok(after)) => Self::Passed { before, after },
            (Err(before), Ok(after)) => Self::NowLoads { before, after },
            (Err(before), Err(after)) => Self::Unverified { before, after },
            (Ok(before), Err(after)) => Self::Regressed { before, after },
        }
    }

    /// The outcome in words: `passed`, `now loads`, `unverified` or `regressed`.
    pub fn label(&self) -> &'static str {
        match self {
            Self::Passed { .. } => "passed",
            Self::NowLoads { .. } => "now loads",
            Self::Unverified { .. } => "unverified",
            Self::Regressed { .. } => "regressed",
        }
    }

    /// The kernel's answer to the original.
    pub fn before(&self) -> Result<&Figures, &Rejection> {
        match self {
            Self::Passed { before, .. } | Self::Regressed { before, .. } => Ok(before),
            Self::NowLoads { before, .. } | Self::Unverified { before, .. } => Err(before),
        }
    }

    /// The kernel's answer to the optimized program.
    pub fn after(&self) -> Result<&Figures, &Rejection> {
        match self {
            Self::Passed { after, .. } | Self::NowLoads { after, .. } => Ok(after),
            Self::Unverified { after, .. } | Self::Regressed { after, .. } => Err(after),
        }
    }
}

/// One program, before and after.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct ProgramComparison {
    /// The function's name.
    pub name: String,
    /// The section that holds it.
    pub section: String,
    /// What became of it.
    #[serde(flatten)]
    pub outcome: Outcome,
}

/// The chosen programs of an object, before and after.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Comparison {
    /// The loader that loaded both objects.
    pub loader: Loader,
    /// The programs, in the original's order.
    pub programs: Vec<ProgramComparison>,
}

impl Comparison {
    /// The programs that loaded before and do not now.
    pub fn regressions(&self) -> impl Iterator<Item = &ProgramComparison> {
        self.programs
            .iter()
            .filter(|program| matches!(program.outcome, Outcome::Regressed { .. }))
    }
}

/// Loads each chosen program of `before`, and its namesake in `after`, on its own.
///
/// An error is about the host, the settings or `before`. Whatever is wrong with `after`, a missing
/// program or a corrupt file included, counts against its programs.
pub fn compare(before: &[u8], after: &[u8], settings: &Settings) -> Result<Comparison, Error> {
    let original = Object::open(before, settings)?;
    // Falling back to another loader for one side alone would hide a regression.
    let same_loader = Settings {
        loader: Some(original.loader()),
        ..settings.clone()
    };
    let optimized = Object::open(after, &same_loader);

    let mut programs = Vec::new();
    let mut is_warm = false;
    for program in original.programs() {
        let mut before = original.verify(&program.name)?;
        // The first load pays for cold caches, which would flatter the optimized program's time.
        if !is_warm && let Ok(figures) = &before {
            is_warm = true;
            if figures.verification_microseconds < COLD_START_MATTERS_BELOW {
                before = original.verify(&program.name)?;
            }
        }
        let after = match &optimized {
            Ok(object) => object
                .verify(&program.name)
                .unwrap_or_else(|error| Err(rejection(&error))),
            Err(error) => Err(rejection(error)),
        };
        programs.push(ProgramComparison {
            name: program.name.clone(),
            section: program.section.clone(),
            outcome: Outcome::new(before, after),
        });
    }
    Ok(Comparison {
        loader: original.loader(),
        programs,
    })
}

/// Loads one program of an object.
///
/// To repeat a load that [`compare`] made, set [`Settings::loader`] to [`Comparison::loader`].
pub fn verify_program(object: &[u8], program: &str, settings: &Settings) -> Result<Verdict, Error> {
    Object::open(object, settings)?.verify(program)
}

fn rejection(error: &Error) -> Rejection {
    Rejection {
        stage: Stage::Loader,
        errno: None,
        reason: error.to_string(),
        log: String::new(),
    }
}
