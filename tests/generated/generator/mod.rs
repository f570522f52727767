//! Writes random programs that the verifier accepts, out of idioms that the passes rewrite.
//!
//! A program reads no uninitialized memory and lets no address reach a result, so what it computes
//! depends on its input alone.

/// Appends instructions, which are separated by semicolons.
macro_rules! emit {
    ($builder:expr, $($text:tt)*) => {{
        let text = format!($($text)*);
        $builder.lines.extend(text.split("; ").map(str::to_owned));
    }};
}

mod bets;
mod builder;
mod calls;
mod control;
mod indexing;
mod links;
mod memory;
mod numbers;
mod pointers;
mod runs;

use bpfhone_program::Feature;
use fastrand::Rng;

use crate::harness::host_kernel;
use crate::template::Code;
use builder::Builder;

/// The size of a map value, of the global `shared`, and of the part of a packet or a frame that
/// holds data. It is small so that accesses often overlap.
pub const REGION: i32 = 32;

/// The bytes of a frame in use: data, and below it spilled pointers.
pub const FRAME: i32 = 64;

/// A comment on the lines that make a loop end, before the label of its top.
pub const COUNTS: &str = ";counts ";

/// The template's subprograms. Each may call those after it.
const SUBPROGRAMS: [&str; 5] = [
    "outer",
    "checked_alone",
    "inner",
    "advance_cursor",
    "callback",
];

type Idiom = fn(&mut Builder);

/// Each idiom, and how common it is.
const IDIOMS: &[(Idiom, usize)] = &[
    (Builder::load_constant, 4),
    (Builder::arithmetic, 8),
    (Builder::copy, 4),
    (Builder::wide_mask, 3),
    (Builder::shift_pair, 4),
    (Builder::extension, 3),
    (Builder::swap, 2),
    (Builder::chain, 4),
    (Builder::read_setting, 1),
    (Builder::observe, 4),
    (Builder::load, 6),
    (Builder::store, 5),
    (Builder::store_constants, 4),
    (Builder::store_half_an_address, 1),
    (Builder::load_bytewise, 4),
    (Builder::store_bytewise, 4),
    (Builder::copy_bytewise, 4),
    (Builder::read_modify_write, 4),
    (Builder::atomic, 1),
    (Builder::spill_number, 3),
    (Builder::spill_pointer, 2),
    (Builder::reuse_slot, 2),
    (Builder::move_pointer, 3),
    (Builder::compare_pointers, 1),
    (Builder::measure_packet, 1),
    (Builder::load_absolute, 1),
    (Builder::find_packet, 1),
    (Builder::access_context, 2),
    (Builder::conditional, 4),
    (Builder::diamond, 3),
    (Builder::materialized_boolean, 3),
    (Builder::switch, 1),
    (Builder::choose_pointer, 2),
    (Builder::early_exit, 1),
    (Builder::bounded_loop, 2),
    (Builder::index, 6),
    (Builder::bet, 3),
    (Builder::compare_linked_copy, 3),
    (Builder::look_up, 2),
    (Builder::call_helper, 3),
    (Builder::call_subprogram, 3),
];

/// The habits of one program's imaginary compiler. Leaving whole kinds of code out of a program
/// makes the rest meet more often.
#[derive(Clone)]
struct Style {
    is_xdp: bool,
    /// Whether it has 32-bit arithmetic and jumps.
    v3: bool,
    /// Whether it has signed loads and division, `bswap`, and stores of immediates.
    v4: bool,
    /// Whether every access is aligned.
    aligned: bool,
    /// Whether subprograms may be handed the packet.
    passes_packets: bool,
    /// The idioms, each as often as it should be picked.
    idioms: Vec<Idiom>,
}

impl Style {
    fn random(rng: &mut Rng) -> Self {
        let mut idioms: Vec<Idiom> = vec![Builder::load, Builder::store];
        for &(idiom, weight) in IDIOMS {
            idioms.extend(std::iter::repeat_n(
                idiom,
                weight * [0, 0, 1, 1, 3][rng.usize(..5)],
            ));
        }
        let v3 = rng.u8(..3) > 0;
        Self {
            is_xdp: rng.bool(),
            v3,
            v4: v3 && rng.bool() && host_kernel() >= Feature::IsaV4.since(),
            aligned: rng.bool(),
            passes_packets: rng.bool(),
            idioms,
        }
    }
}

/// The program of a seed. Its first function is the entry point.
pub fn generate(seed: u64, loads: impl Fn(&Code) -> bool) -> Code {
    let mut rng = Rng::with_seed(seed);
    let style = Style::random(&mut rng);
    let mut main = Builder::new(rng.fork(), style.clone(), &SUBPROGRAMS);
    main.enter_program();
    let mut code = vec![(
        if style.is_xdp {
            "xdp_entry"
        } else {
            "tc_entry"
        },
        main.finish(rng.usize(3..30)),
    )];
    for (index, name) in SUBPROGRAMS.into_iter().enumerate() {
        let mut lines = code.iter().flat_map(|(_, lines)| lines);
        if lines.any(|line| line.contains(name)) {
            let mut builder = Builder::new(rng.fork(), style.clone(), &SUBPROGRAMS[index + 1..]);
            if name == "advance_cursor" {
                code.push((name, builder.advance_cursor()));
                continue;
            }
            builder.enter_subprogram(name);
            code.push((name, builder.finish(rng.usize(1..8))));
        }
    }
    bets::settle(&code, loads)
}
