//! A program in the kernel, and all that can be seen of its runs.

use std::collections::BTreeMap;

use bpfhone_kernel::{self as kernel, Instance, Loader, Map, ProgramKind, Settings};
use bpfhone_program::{Module, Object};
use object::{Object as _, ObjectSection, ObjectSymbol};

use crate::case::Case;
use crate::world::World;

/// What a loader puts into `.rodata` variables, by their names.
pub type Constants = BTreeMap<String, String>;

/// Sets every bit of every global constant, which turns on the code that zeros turn off.
pub fn all_ones(bytes: &[u8]) -> Constants {
    let file = object::read::elf::ElfFile64::<object::Endianness>::parse(bytes).unwrap();
    let section = file
        .section_by_name(".rodata")
        .map(|section| section.index());
    let symbols = file.symbols().filter(|symbol| symbol.is_global());
    symbols
        .filter(|symbol| section.is_some() && symbol.section_index() == section)
        .map(|symbol| {
            (
                symbol.name().unwrap().to_owned(),
                format!("hex:{}", "ff".repeat(symbol.size() as usize)),
            )
        })
        .collect()
}

/// One side's module, and what it takes to load a program of it.
#[derive(Clone, Copy)]
pub struct Source<'a> {
    pub object: &'a Object,
    pub module: &'a Module,
    pub program: &'a str,
    pub kind: ProgramKind,
    pub constants: &'a Constants,
}

/// What a run left behind.
#[derive(Debug, PartialEq)]
pub struct Outcome {
    /// The error number, if the kernel refuses the packet.
    pub verdict: Result<u32, Option<i32>>,
    pub packet: Vec<u8>,
    pub context: Vec<u8>,
    pub calls: Vec<(&'static str, Vec<u8>)>,
    /// The values of the case's entries, and then of its lookups.
    pub values: Vec<Option<Vec<u8>>>,
}

/// The entries of every map that holds data, by its name.
pub type Contents = BTreeMap<String, Vec<(Vec<u8>, Vec<u8>)>>;

pub struct Subject {
    instance: Instance,
    kind: ProgramKind,
    world: World,
}

pub fn open(bytes: &[u8], constants: &Constants) -> kernel::Object {
    // libbpf would read the kernel's BTF again for every load.
    let settings = Settings {
        loader: Some(Loader::Builtin),
        rodata: constants.clone(),
        ..Settings::default()
    };
    kernel::Object::open(bytes, &settings).unwrap()
}

impl Subject {
    /// Loads the program with new maps.
    pub fn load(source: Source<'_>) -> anyhow::Result<Self> {
        let mut module = source.module.clone();
        let world = World::install(&mut module);
        let bytes = source.object.write(&module)?.bytes;
        Ok(Self {
            instance: open(&bytes, source.constants).load(&[source.program])??,
            kind: source.kind,
            world,
        })
    }

    pub fn maps(&self) -> &[Map] {
        &self.instance.maps
    }

    pub fn map(&self, name: &str) -> &Map {
        self.instance.map(name).unwrap()
    }

    /// Runs a case. Its entries are then taken back, so that later cases can miss.
    pub fn run(&self, case: &Case) -> Outcome {
        // A map may refuse a key or a value, and then does so on both sides.
        let get = |(map, key): &(String, Vec<u8>)| self.map(map).get(key).ok().flatten();
        let previous: Vec<_> = case.entries.keys().map(get).collect();
        for ((map, key), value) in &case.entries {
            let map = self.map(map);
            map.set(key, &on_every_cpu(map, value)).ok();
        }
        self.world.prepare(&case.answers);
        let run = self.instance.programs[0].test_run(&case.packet, &self.context(case));
        let values = case.entries.keys().chain(&case.lookups).map(get).collect();
        for ((map, key), previous) in case.entries.keys().zip(previous) {
            match previous {
                Some(value) => self.map(map).set(key, &value).ok(),
                None => self.map(map).remove(key).ok().map(drop),
            };
        }
        let (verdict, packet, context) = match run {
            Ok(run) => (Ok(run.result), run.data, run.context),
            Err(error) => (Err(error.raw_os_error()), Vec::new(), Vec::new()),
        };
        let calls = self.world.calls();
        Outcome {
            verdict,
            packet,
            context,
            calls,
            values,
        }
    }

    /// An `xdp_md` or a `__sk_buff`.
    fn context(&self, case: &Case) -> Vec<u8> {
        let fields = &case.fields;
        let (size, parts): (_, &[(usize, &[u8])]) = match self.kind {
            ProgramKind::BPF_PROG_TYPE_XDP => {
                (24, &[(4, &(case.packet.len() as u32).to_ne_bytes())])
            }
            ProgramKind::BPF_PROG_TYPE_FLOW_DISSECTOR => (0, &[]),
            _ => (
                192,
                &[
                    (8, &fields[..4]),
                    (32, &fields[4..8]),
                    (48, &fields[8..28]),
                    (152, &fields[28..]),
                ],
            ),
        };
        let mut context = vec![0; size];
        for (offset, bytes) in parts {
            context[*offset..][..bytes.len()].copy_from_slice(bytes);
        }
        context
    }

    pub fn contents(&self) -> Contents {
        let read = |map: &Map| (map.name().to_owned(), map.entries().unwrap());
        self.maps()
            .iter()
            .filter(|map| holds_data(map))
            .map(read)
            .collect()
    }
}

/// Whether a map's values can change and are plain data, not descriptors of programs or sockets.
pub fn holds_data(map: &Map) -> bool {
    use kernel::MapKind::*;
    let definition = map.definition();
    let is_plain = definition.is(&[
        BPF_MAP_TYPE_ARRAY,
        BPF_MAP_TYPE_PERCPU_ARRAY,
        BPF_MAP_TYPE_HASH,
        BPF_MAP_TYPE_PERCPU_HASH,
        BPF_MAP_TYPE_LRU_HASH,
        BPF_MAP_TYPE_LRU_PERCPU_HASH,
        BPF_MAP_TYPE_LPM_TRIE,
    ]);
    let is_device_index = definition.is(&[BPF_MAP_TYPE_DEVMAP]) && definition.value_size == 4;
    (is_plain || is_device_index) && !definition.is_read_only()
}

pub fn on_every_cpu(map: &Map, value: &[u8]) -> Vec<u8> {
    let mut padded = value.to_vec();
    padded.resize(value.len().next_multiple_of(8), 0);
    padded
        .into_iter()
        .cycle()
        .take(map.value_length().unwrap())
        .collect()
}
