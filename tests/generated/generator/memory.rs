//! Idioms that load and store.

use std::fmt;

use super::REGION;
use super::builder::{Builder, Content, Reg};
use super::pointers::Pointer;

/// Memory to access. It displays as an operand.
#[derive(Clone, Copy)]
struct Place {
    base: Reg,
    offset: i32,
    size: i32,
}

impl Place {
    /// The place of the same size, so many places on.
    fn nth(self, n: i32) -> Self {
        Self {
            offset: self.offset + n * self.size,
            ..self
        }
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let sign = if self.offset < 0 { '-' } else { '+' };
        let (bits, base, distance) = (8 * self.size, self.base, self.offset.abs());
        write!(f, "*(u{bits} *)(r{base} {sign} {distance})")
    }
}

impl Builder {
    fn offsets(&self, pointer: Pointer, size: i32, count: i32) -> Vec<i32> {
        let must_align = self.style.aligned || pointer.may_be_stack;
        pointer.offsets(size * count, if must_align { size } else { 1 })
    }

    /// The first of `count` neighbouring places. Its pointer is held.
    fn places(&mut self, size: i32, count: i32) -> Place {
        let (base, pointer) = self.pointer(|p| !p.offsets(size * count, size).is_empty());
        let mut offsets = pointer.offsets(size * count, 8);
        if offsets.is_empty() || self.one_in(2) {
            offsets = self.offsets(pointer, size, count);
        }
        let offset = self.pick(&offsets);
        Place { base, offset, size }
    }

    fn place(&mut self) -> Place {
        let size = self.pick(&[1, 2, 4, 8]);
        self.places(size, 1)
    }

    /// Sizes and counts of neighbouring accesses, some of which no single access covers.
    fn run(&mut self) -> (i32, i32) {
        let whole = [(1, 2), (1, 4), (1, 4), (1, 8), (2, 2), (2, 4), (4, 2)];
        match self.one_in(4) {
            true => self.pick(&[(1, 3), (1, 6), (1, 7), (2, 3)]),
            false => self.pick(&whole),
        }
    }

    fn order(&mut self, count: i32) -> Vec<i32> {
        let mut order: Vec<_> = (0..count).collect();
        match self.rng.u8(..3) {
            0 => self.rng.shuffle(&mut order),
            1 => order.reverse(),
            _ => {}
        }
        order
    }

    fn load_into(&mut self, reg: Reg, place: Place) {
        if self.style.v4 && place.size < 8 && self.one_in(8) {
            emit!(self, "r{reg} = {}", place.to_string().replace('u', "s"));
        } else {
            emit!(self, "r{reg} = {place}");
        }
    }

    /// Holds a number that comes from the input. It needs no initialized frame.
    pub fn new_input(&mut self) -> Reg {
        let size = self.pick(&[1, 2, 4, 8]);
        let (base, pointer) = self
            .scoped(|this| this.pointer(|p| !p.may_be_stack && !p.offsets(size, size).is_empty()));
        let offset = self.pick(&self.offsets(pointer, size, 1));
        let reg = self.fresh();
        self.load_into(reg, Place { base, offset, size });
        reg
    }

    pub fn load(&mut self) {
        let place = self.scoped(Self::place);
        let reg = self.fresh();
        self.load_into(reg, place);
    }

    pub fn store(&mut self) {
        let place = self.place();
        emit!(self, "{place} = r{}", self.operand());
    }

    /// Reads or writes at one end of what a pointer may reach, where the verifier has no slack.
    pub fn access_edge(&mut self, base: Reg) {
        let (pointer, mut size) = (self.pointer_in(base), self.pick(&[1, 2, 4, 8]));
        while self.offsets(pointer, size, 1).is_empty() {
            size /= 2;
        }
        let offsets = self.offsets(pointer, size, 1);
        let offset = self.pick(&[offsets[0], offsets[offsets.len() - 1]]);
        let place = Place { base, offset, size };
        self.scoped(|this| {
            if this.one_in(2) {
                emit!(this, "{place} = r{}", this.operand());
            } else {
                let reg = this.fresh();
                this.load_into(reg, place);
                this.publish(reg);
            }
        });
    }

    /// Makes some number part of the outcome.
    pub fn observe(&mut self) {
        let reg = self.operand();
        self.publish(reg);
    }

    pub fn publish(&mut self, reg: Reg) {
        if self.one_in(3) {
            self.bet_on(reg);
        }
        self.scoped(|this| {
            this.held.push(reg);
            let (base, offset) = (this.fresh(), 8 * this.rng.u8(..32));
            let bits = this.pick(&[64, 64, 64, 64, 32, 16, 8]);
            emit!(this, "r{base} = results ll");
            emit!(this, "*(u{bits} *)(r{base} + {offset}) = r{reg}");
            this.state.regs[base] = Content::Nothing;
        });
    }

    pub fn store_constants(&mut self) {
        let (size, count) = self.run();
        let (first, reg) = (self.places(size, count), self.fresh());
        let (varies, direct) = (self.one_in(2), self.style.v4 && self.one_in(2));
        let mut value = if self.one_in(2) { 0 } else { self.immediate() };
        emit!(self, "r{reg} = {value}");
        for n in self.order(count) {
            if direct {
                emit!(self, "{} = {value}", first.nth(n));
            } else {
                emit!(self, "{} = r{reg}", first.nth(n));
            }
            if varies {
                value = self.immediate();
                emit!(self, "{}{reg} = {value}", self.width().0);
            }
            self.interrupt();
        }
    }

    /// How far the `n`th of `count` parts of a number is shifted, with a rare slip.
    fn significance(&mut self, n: i32, (size, count): (i32, i32), big_endian: bool) -> i32 {
        let position = match self.one_in(30) {
            true => self.rng.i32(0..count),
            false if big_endian => count - 1 - n,
            false => n,
        };
        8 * size * position
    }

    fn width_for(&mut self, bytes: i32) -> char {
        if bytes <= 4 { self.width().0 } else { 'r' }
    }

    pub fn load_bytewise(&mut self) {
        let run @ (size, count) = self.run();
        let (first, big_endian) = (self.places(size, count), self.one_in(2));
        let (w, combine) = (
            self.width_for(size * count),
            self.pick(&["|", "|", "|", "+"]),
        );
        let mut sum = None;
        for n in self.order(count) {
            let (part, shift) = (self.fresh(), self.significance(n, run, big_endian));
            self.load_into(part, first.nth(n));
            if shift != 0 {
                emit!(self, "{w}{part} <<= {shift}");
            }
            self.interrupt();
            let Some(earlier) = sum.replace(part) else {
                continue;
            };
            let (kept, added) = self.pick(&[(earlier, part), (part, earlier)]);
            emit!(self, "{w}{kept} {combine}= {w}{added}");
            self.held.retain(|&reg| reg != added);
            self.retire(added);
            sum = Some(kept);
        }
        if let Some(sum) = sum.filter(|_| self.one_in(2)) {
            self.publish(sum);
        }
    }

    pub fn store_bytewise(&mut self) {
        let run @ (size, count) = self.run();
        let (first, big_endian) = (self.places(size, count), self.one_in(2));
        let (w, value) = (self.width_for(size * count), self.number());
        for n in self.order(count) {
            let (part, shift) = (
                self.scoped(Self::fresh),
                self.significance(n, run, big_endian),
            );
            emit!(self, "{w}{part} = {w}{value}");
            if shift != 0 {
                emit!(self, "{w}{part} >>= {shift}");
            }
            emit!(self, "{} = r{part}", first.nth(n));
            self.retire(part);
            self.interrupt();
        }
    }

    /// Copies, or exchanges, between places that may overlap.
    pub fn copy_bytewise(&mut self) {
        let (size, count) = self.run();
        let (from, to) = (self.places(size, count), self.places(size, count));
        let (manner, regs) = (self.rng.u8(..4), [self.fresh(), self.fresh()]);
        emit!(self, "r{} = 0; r{} = 0", regs[0], regs[1]);
        for group in self.order(count).chunks(if manner == 0 { 2 } else { 1 }) {
            for (&n, reg) in group.iter().zip(regs) {
                emit!(self, "r{reg} = {}", from.nth(n));
            }
            if manner == 1 {
                let (other, n) = (regs[1], group[0]);
                emit!(self, "r{other} = {}; {} = r{other}", to.nth(n), from.nth(n));
            }
            self.interrupt();
            for (&n, reg) in group.iter().zip(regs) {
                emit!(self, "{} = r{reg}", to.nth(n));
            }
        }
        regs.into_iter().for_each(|reg| self.retire(reg));
    }

    pub fn read_modify_write(&mut self) {
        let size = self.pick(&[2, 4, 4, 8, 8]);
        let (place, amount, value) = (self.places(size, 1), self.number(), self.fresh());
        let (w, op) = (
            self.width().0,
            self.pick(&["+", "+", "+", "-", "&", "|", "^"]),
        );
        emit!(self, "r{value} = {place}");
        self.interrupt();
        let (result, source) = match self.rng.u8(..8) {
            0..=2 => (value, self.immediate().to_string()),
            3 => (amount, format!("{w}{value}")),
            4 => (value, format!("{w}{value}")),
            _ => (value, format!("{w}{amount}")),
        };
        emit!(self, "{w}{result} {op}= {source}");
        self.interrupt();
        emit!(self, "{place} = r{result}");
        self.retire(value);
        self.retire(result);
    }

    pub fn atomic(&mut self) {
        let size = self.pick(&[4, 8]);
        let (base, pointer) =
            self.pointer(|p| !p.may_be_packet && !p.offsets(size, size).is_empty());
        let offset = self.pick(&pointer.offsets(size, size));
        let (place, reg) = (Place { base, offset, size }, self.number());
        let (op, name) = self.pick(&[("+", "add"), ("&", "and"), ("|", "or"), ("^", "xor")]);
        if !self.style.v3 {
            emit!(self, "lock {place} += r{reg}");
        } else if self.one_in(2) {
            emit!(self, "lock {place} {op}= r{reg}");
        } else {
            let (w, place) = (if size == 4 { 'w' } else { 'r' }, place.to_string());
            emit!(
                self,
                "{w}{reg} = atomic_fetch_{name}({}, {w}{reg})",
                &place[1..]
            );
        }
    }

    pub fn spill_number(&mut self) {
        let depth = 8 * self.rng.i32(1..=REGION / 8);
        let [stored, loaded] = [(); 2].map(|()| self.pick(&[64, 64, 64, 32, 32, 16, 8]));
        emit!(self, "*(u{stored} *)(r10 - {depth}) = r{}", self.operand());
        self.body();
        let (reg, loaded) = (self.fresh(), self.pick(&[stored, stored, loaded]));
        emit!(self, "r{reg} = *(u{loaded} *)(r10 - {depth})");
    }

    /// Touches `mark` or `cb` of a socket buffer, or the queue number of an XDP context.
    pub fn access_context(&mut self) {
        if !self.has_context {
            return;
        }
        let (base, value) = (self.context(), self.number());
        if self.style.is_xdp {
            return emit!(self, "r{value} = *(u32 *)(r{base} + 16)");
        }
        let (offset, size, count) = self.pick(&[(8, 4, 1), (48, 4, 2), (52, 1, 4), (56, 2, 2)]);
        let stores = self.one_in(2);
        for n in self.order(count) {
            let place = Place { base, offset, size }.nth(n);
            if stores && self.one_in(2) {
                emit!(self, "r{value} = {}", self.immediate());
            }
            match stores {
                true => emit!(self, "{place} = r{value}"),
                false => emit!(self, "r{value} = {place}"),
            }
        }
    }
}
