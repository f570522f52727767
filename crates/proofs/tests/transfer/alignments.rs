//! An alignment looks only at the low byte of a number, so every case can simply be tried.

use bpfhone_proofs::SIZES;
use itertools::{Itertools, iproduct};

use crate::Scalar;
use crate::alignment::Alignment;

/// Each alignment, with the remainders modulo 8 of its addresses.
fn alignments() -> Vec<(Alignment, Vec<u64>)> {
    let with_members = |modulus: u8, residue| {
        let members = (residue..8).step_by(modulus.into()).collect();
        (Alignment::new(modulus, residue), members)
    };
    let of_modulus = |modulus: u8| (0..modulus.into()).map(move |at| with_members(modulus, at));
    [1, 2, 4, 8].into_iter().flat_map(of_modulus).collect()
}

fn members(all: &[(Alignment, Vec<u64>)], alignment: Alignment) -> &[u64] {
    let found = all.iter().find(|(known, _)| *known == alignment);
    &found.expect("there is no other alignment").1
}

#[test]
fn a_new_alignment_holds_its_addresses() {
    let all = alignments();
    assert!(
        all.iter()
            .map(|(alignment, _)| format!("{alignment:?}"))
            .all_unique()
    );
    assert_eq!(members(&all, Alignment::UNKNOWN).len(), 8);
    for (modulus, offset, count) in iproduct!(0..=u8::MAX, 0..256, 0..8) {
        let address = u64::from(modulus) * count + offset;
        assert!(members(&all, Alignment::new(modulus, offset)).contains(&(address % 8)));
    }
}

#[test]
fn moving_by_any_distances_keeps_every_address() {
    let all = alignments();
    for (ones, unknown) in iproduct!(0..256, 0..256).filter(|(ones, unknown)| ones & unknown == 0) {
        let distances = Scalar::new(ones, unknown, 0, u64::MAX);
        let remainders = (0..8).filter(|by| by & !unknown == ones % 8).collect_vec();
        for (alignment, addresses) in &all {
            let further = members(&all, alignment.plus(distances));
            let back = members(&all, alignment.minus(distances));
            for (address, by) in iproduct!(addresses, &remainders) {
                assert!(further.contains(&((address + by) % 8)));
                assert!(back.contains(&((address + 8 - by) % 8)));
            }
        }
    }
}

#[test]
fn a_join_keeps_the_addresses_of_both() {
    let all = alignments();
    for ((a, of_a), (b, of_b)) in iproduct!(&all, &all) {
        let joined = members(&all, a.join(*b));
        assert!(of_a.iter().chain(of_b).all(|at| joined.contains(at)));
    }
}

#[test]
fn an_alignment_suits_a_size_if_all_its_addresses_do() {
    for ((alignment, addresses), size) in iproduct!(alignments(), SIZES) {
        let all_do = (addresses.iter()).all(|at| at.is_multiple_of(size.bytes() as u64));
        assert_eq!(alignment.suits(size), all_do);
    }
}
