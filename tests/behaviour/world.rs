//! Stands in for what lies outside a test run: clocks, chance, routes, tunnels and other devices.
//!
//! After optimization, both sides get the same edits. Helpers that ask the world read their answer
//! from a map that the test fills, and helpers that act on it leave their arguments there.

use std::os::fd::{AsFd, AsRawFd};

use bpfhone_kernel::{Map, MapDefinition, MapKind};
use bpfhone_program::{Callee, Insn, Module, Op};

/// The most that a helper reads or writes through one pointer.
const MEMORY: usize = 512;

/// The answers at the start of the map: a time or random number, a status, and bytes.
pub const ANSWERS: usize = 16 + MEMORY;
pub const STATUS: usize = 8;

/// Each helper's record of its last call: a mark, five arguments, and memory.
const RECORD: usize = 48 + MEMORY;

/// What is done with the memory that a pair of registers gives the address and size of.
#[derive(Clone, Copy)]
enum Memory {
    Untouched,
    Recorded(u8, u8),
    Filled(u8, u8),
}

#[derive(Clone, Copy)]
enum Answer {
    /// A number of so many bits.
    Number(u8),
    Status,
    /// The helper is called after all.
    Real,
}

use {Answer::*, Memory::*};

/// Each helper's number and name, the registers with numbers to record, and its other effects.
const HELPERS: [(i32, &str, &[u8], Memory, Answer); 19] = [
    (5, "ktime_get_ns", &[], Untouched, Number(64)),
    (6, "trace_printk", &[], Recorded(1, 2), Status),
    (7, "get_prandom_u32", &[], Untouched, Number(32)),
    (13, "clone_redirect", &[2, 3], Untouched, Status),
    (20, "skb_get_tunnel_key", &[4], Filled(2, 3), Status),
    (21, "skb_set_tunnel_key", &[4], Recorded(2, 3), Status),
    (23, "redirect", &[1, 2], Untouched, Real),
    (25, "perf_event_output", &[3], Recorded(4, 5), Status),
    (29, "skb_get_tunnel_opt", &[], Filled(2, 3), Status),
    (30, "skb_set_tunnel_opt", &[], Recorded(2, 3), Status),
    (51, "redirect_map", &[2, 3], Untouched, Real),
    (66, "skb_get_xfrm_state", &[2], Filled(3, 4), Status),
    (69, "fib_lookup", &[4], Recorded(2, 3), Status),
    (118, "jiffies64", &[], Untouched, Number(64)),
    (125, "ktime_get_boot_ns", &[], Untouched, Number(64)),
    (152, "redirect_neigh", &[1, 4], Recorded(2, 3), Status),
    (160, "ktime_get_coarse_ns", &[], Untouched, Number(64)),
    (177, "trace_vprintk", &[], Recorded(1, 2), Status),
    (208, "ktime_get_tai_ns", &[], Untouched, Number(64)),
];

/// Bytes that both the test and edited programs can reach.
pub struct Page(Map);

impl Page {
    pub fn new(size: usize) -> Self {
        let definition = MapDefinition {
            map_type: MapKind::BPF_MAP_TYPE_ARRAY as u32,
            key_size: 4,
            value_size: size as u32,
            max_entries: 1,
            ..MapDefinition::default()
        };
        Self(Map::create("page", &definition).unwrap())
    }

    /// An instruction that loads the address of a byte.
    pub fn address(&self, reg: usize, offset: usize) -> String {
        let operand = (offset as u64) << 32 | self.0.as_fd().as_raw_fd() as u64;
        format!("ld_pseudo r{reg}, 2, {operand:#x}\n")
    }

    /// Writes the first bytes, and clears the rest.
    pub fn reset(&self, start: &[u8]) {
        let mut bytes = vec![0; self.0.definition().value_size as usize];
        bytes[..start.len()].copy_from_slice(start);
        self.0.set(&[0; 4], &bytes).unwrap();
    }

    pub fn read(&self) -> Vec<u8> {
        self.0.get(&[0; 4]).unwrap().unwrap()
    }
}

/// Straight-line code, from its text.
pub fn instructions(text: &str) -> Vec<Insn> {
    let mut module: Module = format!("{text}\nexit").parse().unwrap();
    module.functions.remove(0).blocks.remove(0).insns
}

pub struct World(Page);

impl World {
    /// Replaces the module's calls to the world.
    pub fn install(module: &mut Module) -> Self {
        let world = Self(Page::new(ANSWERS + RECORD * HELPERS.len()));
        for block in module.functions.iter_mut().flat_map(|f| &mut f.blocks) {
            let edit = |insn: &Insn| {
                let mut calls = HELPERS.iter().map(|helper| Callee::Helper(helper.0));
                let helper = calls.position(|callee| insn.op == Op::Call(callee));
                helper.map_or_else(|| vec![*insn], |helper| world.stand_in(helper))
            };
            block.insns = block.insns.iter().flat_map(edit).collect();
        }
        world
    }

    /// Code that changes no more registers than a call does.
    fn stand_in(&self, helper: usize) -> Vec<Insn> {
        const COPY: &str = "call 113\n";
        let (number, _, recorded, memory, answer) = HELPERS[helper];
        let (page, record) = (&self.0, ANSWERS + RECORD * helper);
        let mut text = page.address(0, record) + "*(u8 *)(r0 + 0) = 1\n";
        for reg in recorded {
            text += &format!("*(u64 *)(r0 + {}) = r{reg}\n", 8 * reg);
        }
        let arguments = |from, size, to| format!("r0 = r{from}\nr2 = r{size}\nr{to} = r0\n");
        text += &match memory {
            Untouched => String::new(),
            Recorded(at, size) => arguments(at, size, 3) + &page.address(1, record + 48) + COPY,
            Filled(at, size) => arguments(at, size, 1) + &page.address(3, 16) + COPY,
        };
        text += &match answer {
            Number(bits) => page.address(0, 0) + &format!("r0 = *(u{bits} *)(r0 + 0)"),
            Status => page.address(0, STATUS) + "r0 = *(u64 *)(r0 + 0)",
            Real => format!("call {number}"),
        };
        instructions(&text)
    }

    pub fn prepare(&self, answers: &[u8]) {
        self.0.reset(answers);
    }

    /// The name and the record of each helper that was called since [`Self::prepare`].
    pub fn calls(&self) -> Vec<(&'static str, Vec<u8>)> {
        let bytes = self.0.read();
        let records = HELPERS.iter().zip(bytes[ANSWERS..].chunks(RECORD));
        let called = records.filter(|(_, record)| record[0] != 0);
        called
            .map(|(helper, record)| (helper.1, record.to_vec()))
            .collect()
    }
}
