//! Asks the kernel whether a program and its optimized form do the same.

use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};

use bpfhone_bytecode_opt::{FunctionReport, Options};
use bpfhone_kernel::{self as kernel, Instance, Loader, ProgramType, Rejection, Settings};
use bpfhone_program::{Arch, Module, Object};
use fastrand::Rng;

use crate::generator::{self, FRAME, REGION};
use crate::harness::Pipeline;
use crate::template::{Code, Template};

const INPUTS: usize = 12;
const SOCKET_BUFFER_BYTES: usize = 192;

/// What can be seen after one run: each part's name and bytes.
type Outcome = Vec<(String, Vec<u8>)>;

/// How the optimizer broke a promise.
pub enum Fault {
    Panics(String),
    Grows,
    Unwritable(String),
    Rejected(Rejection),
    Differs(String),
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Panics(message) => write!(f, "the optimizer panics: {message}"),
            Self::Grows => f.write_str("a function grows"),
            Self::Unwritable(cause) => write!(f, "it cannot be written: {cause}"),
            Self::Rejected(rejection) => write!(f, "it no longer loads: {rejection}"),
            Self::Differs(difference) => write!(f, "it behaves differently: {difference}"),
        }
    }
}

/// A program that the kernel accepts, and what it does on the inputs of a seed.
pub struct Original {
    pub object: Object,
    entry: &'static str,
    seed: u64,
    /// Whether it also loads where every access must be aligned.
    is_aligned: bool,
    outcomes: Vec<Outcome>,
}

/// The program of a seed, with as much as this kernel accepts.
pub fn generate(template: &Template, seed: u64) -> Code {
    generator::generate(seed, |code| {
        let object = template.assemble(code).unwrap();
        let bytes = object.write(object.module()).unwrap().bytes;
        load(&bytes, code[0].0, false).is_ok()
    })
}

impl Original {
    pub fn load(template: &Template, code: &Code, seed: u64) -> anyhow::Result<Self> {
        let (object, entry) = (template.assemble(code)?, code[0].0);
        let bytes = object.write(object.module())?.bytes;
        let strict = load(&bytes, entry, true);
        let is_aligned = strict.is_ok();
        let instance = strict.or_else(|_| load(&bytes, entry, false))?;
        Ok(Self {
            object,
            entry,
            seed,
            is_aligned,
            outcomes: run(&instance, entry, seed),
        })
    }

    /// Whether it does the same when its frames start with other bytes, and lie elsewhere.
    pub fn is_well_defined(&self, template: &Template, code: &Code) -> bool {
        [0, -1, 0x1234_5678].into_iter().all(|garbage| {
            let mut code = code.clone();
            for (name, lines) in &mut code {
                let depth = if *name == self.entry {
                    2 * FRAME
                } else {
                    FRAME
                };
                let fill = |depth| format!("*(u32 *)(r10 - {depth}) = {garbage}");
                lines.splice(0..0, (4..=depth).step_by(4).map(fill));
            }
            Self::load(template, &code, self.seed).is_ok_and(|it| it.outcomes == self.outcomes)
        })
    }

    pub fn optimize(
        &self,
        pipeline: &Pipeline,
        options: &Options,
    ) -> Result<(Module, Vec<FunctionReport>), Fault> {
        let mut module = self.object.module().clone();
        match catch_unwind(AssertUnwindSafe(|| pipeline(&mut module, options))) {
            Ok(reports) => Ok((module, reports)),
            Err(payload) => {
                let text = payload.downcast_ref::<&str>().map(|&text| text.to_owned());
                let text = text.or_else(|| payload.downcast_ref::<String>().cloned());
                Err(Fault::Panics(text.unwrap_or_default()))
            }
        }
    }

    /// Whether the output for these options must load where every access must be aligned.
    pub fn demands_alignment(&self, options: &Options) -> bool {
        self.is_aligned && options.target.arch == Arch::StrictAlignment
    }

    pub fn compare(&self, optimized: &Module, strict: bool) -> Result<(), Fault> {
        let mut functions = std::iter::zip(&self.object.module().functions, &optimized.functions);
        if functions.any(|(before, after)| after.slots() > before.slots()) {
            return Err(Fault::Grows);
        }
        let written = self.object.write(optimized);
        let written = written.map_err(|cause| Fault::Unwritable(cause.to_string()))?;
        let instance = load(&written.bytes, self.entry, strict).map_err(Fault::Rejected)?;
        let outcomes = run(&instance, self.entry, self.seed);
        for (input, (before, after)) in self.outcomes.iter().zip(outcomes).enumerate() {
            if let Some(((part, before), (_, after))) =
                before.iter().zip(&after).find(|(a, b)| a != b)
            {
                let start = before.iter().zip(after).take_while(|(a, b)| a == b).count() & !7;
                let word = |bytes: &[u8]| hex::encode(&bytes[start..bytes.len().min(start + 8)]);
                let (before, after) = (word(before), word(after));
                return Err(Fault::Differs(format!(
                    "on input {input}, {part} has bytes {after} at {start} in place of {before}"
                )));
            }
        }
        Ok(())
    }

    pub fn check(&self, pipeline: &Pipeline, options: &Options) -> Result<(), Fault> {
        let (optimized, _) = self.optimize(pipeline, options)?;
        self.compare(&optimized, self.demands_alignment(options))
    }
}

fn load(bytes: &[u8], entry: &str, strict: bool) -> Result<Instance, Rejection> {
    let program_type: ProgramType = entry.trim_end_matches("_entry").parse().unwrap();
    let settings = Settings {
        loader: Some(Loader::Builtin),
        program_type: strict.then(|| program_type.with_strict_alignment()),
        ..Settings::default()
    };
    let object = kernel::Object::open(bytes, &settings).unwrap();
    object.load(&[entry]).unwrap()
}

/// Bytes that make small numbers, boundary values and noise at every width.
fn input_bytes(rng: &mut Rng, length: i32) -> Vec<u8> {
    let (zeros, ones) = (rng.u8(..8), rng.u8(..4));
    let byte = |position| match rng.u8(..10) {
        roll if roll < zeros && position % 4 != 0 => 0,
        roll if roll >= 10 - ones => [0xff, 0xff, 0x80, 0x7f][rng.usize(..4)],
        roll if roll % 2 == 0 => rng.u8(..9),
        _ => rng.u8(..),
    };
    (0..length).map(byte).collect()
}

fn run(instance: &Instance, entry: &str, seed: u64) -> Vec<Outcome> {
    let rng = &mut Rng::with_seed(seed);
    let run_once = |input| {
        for (map, key) in [
            (".data", 0),
            ("table", 0),
            ("table", 1),
            ("flows", input % 3),
        ] {
            let (map, value) = (instance.map(map).unwrap(), input_bytes(rng, REGION));
            // Programs may have filled the hash map, and then have on both sides.
            map.set(&(key as u32).to_ne_bytes(), &value).ok();
        }
        let mut packet = input_bytes(rng, if input == 1 { REGION - 1 } else { 2 * REGION });
        // The kernel looks into packets of the protocols that it knows.
        packet[12] |= 0x10;
        let context = vec![
            0;
            if entry == "tc_entry" {
                SOCKET_BUFFER_BYTES
            } else {
                0
            }
        ];
        let run = instance.programs[0].test_run(&packet, &context).unwrap();
        let mut outcome = vec![
            ("the result".to_owned(), run.result.to_ne_bytes().to_vec()),
            ("the packet".to_owned(), run.data),
            ("the context".to_owned(), run.context),
        ];
        for map in instance
            .maps
            .iter()
            .filter(|map| !map.definition().is_read_only())
        {
            let (keys, values): (Vec<_>, Vec<_>) = map.entries().unwrap().into_iter().unzip();
            outcome.push((
                format!("`{}`", map.name()),
                [values, keys].concat().concat(),
            ));
        }
        outcome
    };
    (0..INPUTS).map(run_once).collect()
}
