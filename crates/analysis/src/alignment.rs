//! The low bits of an address.

use bpfhone_program::Size;

use crate::Scalar;

/// The addresses that leave `residue` when divided by `modulus`, which is 1, 2, 4 or 8.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Alignment {
    modulus: u8,
    residue: u8,
}

impl Alignment {
    pub const UNKNOWN: Self = Self::new(1, 0);

    /// `offset` bytes past a multiple of `modulus`, of which only the lowest set bit counts.
    pub const fn new(modulus: u8, offset: u64) -> Self {
        let modulus = 1 << (modulus | 8).trailing_zeros();
        Self {
            modulus,
            residue: offset as u8 % modulus,
        }
    }

    /// The addresses that lie any of `distances` further on.
    pub fn plus(self, distances: Scalar) -> Self {
        let unsure = distances.possible_ones() ^ distances.known_ones();
        let offset = distances.known_ones().wrapping_add(self.residue as u64);
        Self::new(self.modulus | unsure as u8, offset)
    }

    /// The addresses that lie any of `distances` further back.
    pub fn minus(self, distances: Scalar) -> Self {
        self.negated().plus(distances).negated()
    }

    const fn negated(self) -> Self {
        Self::new(self.modulus, self.residue.wrapping_neg() as u64)
    }

    pub const fn join(self, other: Self) -> Self {
        let unsure = self.modulus | other.modulus | (self.residue ^ other.residue);
        Self::new(unsure, self.residue as u64)
    }

    pub const fn suits(self, size: Size) -> bool {
        ((self.modulus | self.residue) as usize).is_multiple_of(size.bytes())
    }
}
