//! A copy of the original that reports which blocks it runs and which keys it looks up.

use std::collections::BTreeSet;

use bpfhone_kernel::Map;
use bpfhone_program::{
    Address, AluOp, Block, Callee, FunctionId, Insn, Module, Op, Operand, Reg, SymbolId,
    SymbolKind, Terminator,
};

use crate::case::{Case, Key};
use crate::subject::{Source, Subject, holds_data};
use crate::world::{Page, instructions};

const MAP_LOOKUP: Op = Op::Call(Callee::Helper(1));
const PAGE: usize = 1 << 12;

/// A call of `bpf_map_lookup_elem`. At `offset` the page has a mark, and then the key.
struct Site {
    map: String,
    key_size: usize,
    offset: usize,
}

/// Edits a module so that it writes to a page.
struct Probes {
    page: Page,
    used: usize,
    /// Where the page has the mark of each block.
    blocks: Vec<usize>,
    sites: Vec<Site>,
}

pub struct Scout {
    subject: Subject,
    probes: Probes,
    /// A key of each map that is reached without a lookup, as global variables are.
    other_keys: Vec<Key>,
    /// What the program compares with.
    pub constants: Vec<u64>,
}

impl Scout {
    /// Loads it, given the maps of the original. Probes can push a program past a kernel's limits.
    pub fn load(source: Source<'_>, maps: &[Map]) -> Option<Self> {
        let mut module = source.module.clone();
        let mut probes = Probes {
            page: Page::new(PAGE),
            used: 0,
            blocks: Vec::new(),
            sites: Vec::new(),
        };
        let (mut constants, mut used) = (BTreeSet::new(), BTreeSet::new());
        for function in reachable(source.module, source.program) {
            let mut map = None;
            for block in &mut module.functions[function.index()].blocks {
                constants.extend(constants_of(block));
                let mut insns = Vec::new();
                let mut is_marked = false;
                for &insn in &block.insns {
                    if let Op::LoadAddress {
                        address: Address::Symbol(SymbolId(id), _),
                        ..
                    } = insn.op
                        && let symbol = &source.module.symbols[id as usize]
                        && symbol.kind == SymbolKind::Map
                    {
                        // Compilers load a map's address just before they use it.
                        map = maps.iter().find(|map| map.name() == symbol.name);
                        used.insert(symbol.name.as_str());
                    }
                    if let Some(reg) = overwritten(insn.op).filter(|_| !is_marked) {
                        insns.extend(probes.mark_block(reg));
                        is_marked = true;
                    }
                    if let Some(map) = map.filter(|map| insn.op == MAP_LOOKUP && holds_data(map)) {
                        insns.extend(probes.copy_key(map));
                    }
                    insns.push(insn);
                }
                block.insns = insns;
            }
        }
        let is_unprobed = |map: &&Map| probes.sites.iter().all(|site| site.map != map.name());
        let first_key = |map: &Map| {
            (
                map.name().to_owned(),
                vec![0; map.definition().key_size as usize],
            )
        };
        let is_used = |map: &&Map| map.name().starts_with('.') || used.contains(map.name());
        let others = maps.iter().filter(|map| holds_data(map));
        let other_keys = others
            .filter(is_used)
            .filter(is_unprobed)
            .map(first_key)
            .collect();
        Some(Self {
            subject: Subject::load(Source {
                module: &module,
                ..source
            })
            .ok()?,
            probes,
            other_keys,
            constants: constants.into_iter().collect(),
        })
    }

    /// How many blocks have a probe. Those that only compare or store have no register to spare.
    pub fn blocks(&self) -> usize {
        self.probes.blocks.len()
    }

    /// Runs a case and notes its lookups in it. Returns the blocks that it reached.
    pub fn run(&self, case: &mut Case) -> impl Iterator<Item = usize> + use<'_> {
        self.probes.page.reset(&[]);
        case.lookups.clear();
        case.hits = false;
        self.subject.run(case);
        let page = self.probes.page.read();
        case.lookups.clone_from(&self.other_keys);
        for site in self
            .probes
            .sites
            .iter()
            .filter(|site| page[site.offset] != 0)
        {
            let key = page[site.offset + 1..][..site.key_size].to_vec();
            let key = (site.map.clone(), key);
            case.hits |= case.entries.contains_key(&key);
            case.lookups.push(key);
        }
        self.probes
            .blocks
            .iter()
            .copied()
            .filter(move |&mark| page[mark] != 0)
    }
}

impl Probes {
    fn allocate(&mut self, size: usize) -> Option<usize> {
        self.used += size;
        (self.used <= PAGE).then(|| self.used - size)
    }

    fn mark(&self, reg: usize, offset: usize) -> String {
        self.page.address(reg, offset) + &format!("*(u8 *)(r{reg} + 0) = 1\n")
    }

    fn mark_block(&mut self, free: Reg) -> Vec<Insn> {
        let Some(offset) = self.allocate(1) else {
            return Vec::new();
        };
        self.blocks.push(offset);
        instructions(&self.mark(free.index(), offset))
    }

    /// Code for just before a lookup, where `r2` points to the key and `r0` and `r3` are free.
    fn copy_key(&mut self, map: &Map) -> Vec<Insn> {
        let key_size = map.definition().key_size as usize;
        let Some(offset) = self.allocate(1 + key_size) else {
            return Vec::new();
        };
        let map = map.name().to_owned();
        self.sites.push(Site {
            map,
            key_size,
            offset,
        });
        let copy = |n| format!("r0 = *(u8 *)(r2 + {n})\n*(u8 *)(r3 + {}) = r0\n", n + 1);
        instructions(&(self.mark(3, offset) + &(0..key_size).map(copy).collect::<String>()))
    }
}

/// A register whose value just before this instruction does not matter.
fn overwritten(op: Op) -> Option<Reg> {
    match op {
        Op::Alu {
            op: AluOp::Mov,
            dst,
            src,
            ..
        } if src != Operand::Reg(dst) => Some(dst),
        Op::Load { dst, mem, .. } if mem.base != dst => Some(dst),
        Op::LoadImm64 { dst, .. } | Op::LoadAddress { dst, .. } => Some(dst),
        Op::Call(_) => Some(Reg::R0),
        _ => None,
    }
}

fn constants_of(block: &Block) -> Vec<u64> {
    let unsigned = |immediate: i32| u64::from(immediate as u32);
    let Terminator::Branch { compare, .. } = block.terminator else {
        return Vec::new();
    };
    match compare.rhs {
        Operand::Imm(value) => vec![unsigned(value)],
        Operand::Reg(_) => (block.insns.iter())
            .filter_map(|insn| match insn.op {
                Op::LoadImm64 { value, .. } => Some(value),
                Op::Alu {
                    op: AluOp::Mov,
                    src: Operand::Imm(value),
                    ..
                } => Some(unsigned(value)),
                _ => None,
            })
            .collect(),
    }
}

/// A program and the functions that it calls or passes on.
pub fn reachable(module: &Module, program: &str) -> Vec<FunctionId> {
    let entry = module.functions.iter().position(|f| f.name == program);
    let mut found = vec![FunctionId(entry.unwrap() as u32)];
    let mut next = 0;
    while let Some(function) = found.get(next) {
        for insn in module.functions[function.index()].insns() {
            if let Op::Call(Callee::Function(callee))
            | Op::LoadAddress {
                address: Address::Function(callee),
                ..
            } = insn.op
                && !found.contains(&callee)
            {
                found.push(callee);
            }
        }
        next += 1;
    }
    found
}
