//! No verifier stands before the interpreter, so helpers get any arguments at all.

use bpfhone_vm::Input;
use fastrand::Rng;

use crate::{FRAME, Loaded, load};

const RUNS: usize = 60_000;
const CALLS: usize = 3;
const POINTERS: u64 = 14;

/// An argument below 14 stands for a pointer; any other is that much too large.
const SOURCE: &str = r#"
    MAP(array, ARRAY, 4, 64, 2); MAP(lru, LRU_HASH, 4, 8, 2); MAP(trie, LPM_TRIE, 5, 8, 2);
    MAP(queue, QUEUE, 0, 8, 2); MAP(ring, RINGBUF, 0, 0, 4096); MAP(devices, DEVMAP, 4, 4, 2);
    MAP(perf, PERF_EVENT_ARRAY, 4, 4, 0); MAP(programs, PROG_ARRAY, 4, 4, 2);
    __u64 calls[3][6], memory[32];
    static long stop(void) { return 1; }
    static __noinline int play(void *ctx) {
        __u64 result = 0;
        for (int i = 0; i < 3; i++) {
            void *pointers[] = { ctx, ctx, memory, memory + 2, (void *)result, stop, &array, &lru,
                                 &trie, &queue, &ring, &devices, &perf, &programs };
            __u64 a[5];
            for (int j = 0; j < 5; j++)
                a[j] = calls[i][j] < 14 ? (__u64)pointers[calls[i][j]] : calls[i][j] - 14;
            result = ((long (*)(__u64, __u64, __u64, __u64, __u64))calls[i][5])(a[0], a[1], a[2], a[3], a[4]);
        }
        return result;
    }
    XDP(early) { return play(ctx); }
    TC(late) { return play(ctx); }"#;

fn argument(rng: &mut Rng) -> u64 {
    let number = match rng.u8(..8) {
        0..=2 => return rng.u64(..POINTERS),
        3..=4 => 0,
        5 => rng.u64(..70),
        6 => -rng.i64(POINTERS as i64 + 1..300) as u64,
        _ => (1 << rng.u8(..64)) - u64::from(rng.bool()),
    };
    number + POINTERS
}

#[test]
fn misused_helpers_never_panic_and_always_do_the_same() {
    let Some(first) = load(SOURCE) else { return };
    let mut sides = [Loaded::new(first.object.clone()), first];
    let (rng, mut finished) = (&mut Rng::with_seed(1), 0);
    // Whatever is not lacking outright.
    let mut helpers: Vec<u64> = (0..220).collect();
    helpers.retain(|&helper| {
        let words = [[POINTERS, POINTERS, POINTERS, POINTERS, POINTERS, helper]; CALLS];
        ["early", "late"].into_iter().any(|program| {
            let result = play(&mut sides[0].clone(), program, words.as_flattened(), &FRAME);
            !result.is_err_and(|message| message.contains("lacks the helper"))
        })
    });
    for _ in 0..RUNS {
        let mut words = Vec::new();
        for _ in 0..CALLS {
            words.push(if rng.bool() { 0 } else { argument(rng) });
            words.extend([(); 4].map(|()| argument(rng)));
            words.push(helpers[rng.usize(..helpers.len())]);
        }
        words.extend([(); 4].map(|()| argument(rng).wrapping_sub(POINTERS)));
        let mut packet = [0; 64];
        packet[12] = [0x08, 0x81][rng.usize(..2)];
        let (program, packet) = (
            ["early", "late"][rng.usize(..2)],
            &packet[..rng.usize(..=64)],
        );
        let [a, b] = sides
            .each_mut()
            .map(|side| play(side, program, &words, packet));
        assert_eq!(a, b);
        finished += usize::from(a.is_ok());
    }
    assert!(finished > RUNS / 20, "{finished}");
}

/// Runs with `words` at the start of the global data, and returns the verdict and the packet.
fn play(side: &mut Loaded, program: &str, words: &[u64], packet: &[u8]) -> Result<Vec<u8>, String> {
    let mut data: Vec<_> = words.iter().flat_map(|word| word.to_le_bytes()).collect();
    data.resize(8 * (6 * CALLS + 32), 0);
    side.set(".bss", 0, &data);
    let input = Input {
        packet,
        ..Input::default()
    };
    let outcome = side.run_on(program, &input).map_err(|it| it.to_string())?;
    Ok([&outcome.verdict.to_le_bytes(), outcome.packet].concat())
}
