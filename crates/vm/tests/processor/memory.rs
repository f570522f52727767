//! Loads, stores and atomics, on the bytes `81 82 .. 88`.

use crate::flat::{BUFFER, Stop};
use crate::run;

const BYTES: u64 = 0x8887_8685_8483_8281;

/// The value of `result` after `text`.
fn after(text: &str, result: &str) -> u64 {
    run(&format!("{text}\nr0 = {result}\nexit")).unwrap()
}

#[test]
fn loads_and_stores_have_their_sizes() {
    for bits in [8, 16, 32, 64] {
        let mask = u64::MAX >> (64 - bits);
        let place = format!("(u{bits} *)(r1 + 0)");
        let reg = if bits == 64 { "r2" } else { "w2" };
        assert_eq!(after("", &format!("*{place}")), BYTES & mask);
        let acquire = format!("{reg} = load_acquire({place})");
        assert_eq!(after(&acquire, "r2"), BYTES & mask);
        if bits < 64 {
            assert_eq!(after("", &format!("*(s{bits} *)(r1 + 0)")), BYTES | !mask);
        }
        for store in [
            format!("*{place} = -2"),
            format!("r2 = -2\n*{place} = r2"),
            format!("r2 = -2\nstore_release({place}, {reg})"),
        ] {
            let expected = (BYTES | mask) - 1;
            assert_eq!(after(&store, "*(u64 *)(r1 + 0)"), expected, "{store}");
        }
    }
}

#[test]
fn atomics_update_memory_and_fetch_the_old_value() {
    let operand = -0x0ff1_i64 as u64;
    let operations = [
        ("+=", "add", BYTES.wrapping_add(operand)),
        ("|=", "or", BYTES | operand),
        ("&=", "and", BYTES & operand),
        ("^=", "xor", BYTES ^ operand),
    ];
    for (bits, r, suffix) in [(32, 'w', "32_32"), (64, 'r', "_64")] {
        let (mask, place) = (u64::MAX >> (64 - bits), format!("(u{bits} *)(r1 + 0)"));
        let check = |text: &str, memory: u64, (register, value): (&str, u64)| {
            let text = format!("r2 = -0xff1\n{text}");
            let expected = BYTES & !mask | memory & mask;
            assert_eq!(after(&text, "*(u64 *)(r1 + 0)"), expected, "{text}");
            assert_eq!(after(&text, register), value, "{text}");
        };
        for (sign, name, new) in operations {
            check(&format!("lock *{place} {sign} r2"), new, ("r2", operand));
            let fetch = format!("{r}2 = atomic_fetch_{name}({place}, {r}2)");
            check(&fetch, new, ("r2", BYTES & mask));
        }
        let exchange = format!("{r}2 = xchg{suffix}(r1 + 0, {r}2)");
        check(&exchange, operand, ("r2", BYTES & mask));
        for (guess, new) in [(BYTES, operand), (BYTES + 1, BYTES)] {
            let text = format!("r0 = {guess:#x} ll\n{r}0 = cmpxchg{suffix}(r1 + 0, {r}0, {r}2)");
            check(&text, new, ("r0", BYTES & mask));
        }
    }
}

#[test]
fn legacy_loads_are_big_endian_and_return_zero_beyond_the_packet() {
    assert_eq!(after("", "*(u8 *)skb[7]"), 0x88);
    assert_eq!(after("", "*(u32 *)skb[1]"), 0x8283_8485);
    assert_eq!(after("r3 = 2", "*(u16 *)skb[r3 + 1]"), 0x8485);
    assert_eq!(after("r0 = *(u16 *)skb[7]", "1"), 0);
}

#[test]
fn the_host_gives_addresses_and_refuses_accesses() {
    assert_eq!(after("", "table ll"), BUFFER);
    let stray = run("*(u8 *)(r1 - 1) = 0\nexit");
    assert_eq!(stray, Err(Stop::BadAddress(BUFFER - 1)));
}
