//! Memory: any bytes at first, then what was written over them.

use bpfhone_program::{Endian, Size};

use crate::Term;
use crate::term::Head;

/// Objects of different regions share no byte. Those of the same region may.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Region {
    Stack,
    Context,
    Packet,
    Maps,
}

/// An address as a pointer and a constant distance, which settles most overlaps without a solver.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Place {
    pub root: Term,
    pub offset: u64,
}

impl Place {
    pub fn of(pointer: Term) -> Self {
        let node = pointer.node();
        if let (&Head::Operator(operator), &[left, right]) = (&node.head, &node.operands[..]) {
            match (operator, &left.node().head, &right.node().head) {
                ("bvadd", _, &Head::Constant(by)) => return Self::of(left).plus(by),
                ("bvadd", &Head::Constant(by), _) => return Self::of(right).plus(by),
                ("bvsub", _, &Head::Constant(by)) => return Self::of(left).plus(by.wrapping_neg()),
                _ => {}
            }
        }
        Self {
            root: pointer,
            offset: 0,
        }
    }

    pub const fn plus(self, bytes: u64) -> Self {
        Self {
            offset: self.offset.wrapping_add(bytes),
            ..self
        }
    }

    /// Whether the two are the same address. All places of two roots share one subtraction.
    fn meets(self, other: Self) -> Term {
        let (a, b) = (self.min(other), self.max(other));
        let distance = Term::constant(b.offset.wrapping_sub(a.offset), 64);
        a.root.apply("bvsub", b.root).equals(distance)
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Bytes {
    pub endian: Endian,
    /// The oldest first.
    writes: Vec<(Place, Term)>,
    /// Any other root may lead anywhere.
    regions: Vec<(Term, Region)>,
}

impl Bytes {
    pub const fn new(endian: Endian) -> Self {
        Self {
            endian,
            writes: Vec::new(),
            regions: Vec::new(),
        }
    }

    /// Notes that `pointer` leads into `region`.
    pub fn confine(&mut self, pointer: Term, region: Region) {
        self.regions.push((pointer, region));
    }

    pub fn region(&self, place: Place) -> Option<Region> {
        let known = self.regions.iter().find(|(root, _)| *root == place.root);
        known.map(|&(_, region)| region)
    }

    fn byte(&self, place: Place) -> Term {
        let address = place.root.apply("bvadd", Term::constant(place.offset, 64));
        let mut byte = Term::function("memory", &[address], 8);
        for &(written, value) in &self.writes {
            let regions = self.region(place).zip(self.region(written));
            if written == place {
                byte = value;
            } else if written.root != place.root && regions.is_none_or(|(a, b)| a == b) {
                byte = place.meets(written).choose(value, byte);
            }
        }
        byte
    }

    /// Where each byte of a value lies, least significant first.
    fn places(&self, start: Place, size: Size) -> impl Iterator<Item = Place> + use<> {
        let (last, endian) = (size.bytes() as u64 - 1, self.endian);
        (0..=last).map(move |index| match endian {
            Endian::Little => start.plus(index),
            Endian::Big => start.plus(last - index),
        })
    }

    /// A term of `size` bytes.
    pub fn load(&self, start: Place, size: Size) -> Term {
        let bytes: Vec<Term> = self.places(start, size).map(|at| self.byte(at)).collect();
        // A pointer that comes back whole keeps its root.
        let source = bytes[0].node().operands.first().copied();
        (source.filter(|whole| whole.bytes() == bytes)).unwrap_or_else(|| Term::from_bytes(&bytes))
    }

    pub fn store(&mut self, start: Place, size: Size, value: Term) {
        let places = self.places(start, size);
        self.writes.extend(places.zip(value.bytes()));
    }

    /// Whether some byte differs. Only one that either has written can.
    pub fn differs(&self, other: &Self) -> Term {
        let written = self.writes.iter().chain(&other.writes);
        Term::any(written.map(|&(place, _)| !self.byte(place).equals(other.byte(place))))
    }
}
