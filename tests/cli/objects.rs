//! Inputs, made from the example firewall without a compiler.

use bpfhone_program::{Module, Object};

/// The instruction that [`wasteful`] adds.
pub const DEAD_INSTRUCTION: &str = "r5 = 24301";

pub fn firewall() -> Vec<u8> {
    std::fs::read(bpfhone_testkit::firewall_object()).unwrap()
}

/// The firewall, whose program starts with work for `dead-code`.
pub fn wasteful() -> Vec<u8> {
    let dead: Module = format!("{DEAD_INSTRUCTION}\nexit").parse().unwrap();
    let object = Object::parse(&firewall()).unwrap();
    let mut module = object.module().clone();
    let mut functions = module.functions.iter_mut();
    let program = functions.find(|function| function.name == "firewall");
    let entry = &mut program.unwrap().blocks[0];
    entry.insns.insert(0, dead.functions[0].blocks[0].insns[0]);
    object.write(&module).unwrap().bytes
}

/// [`wasteful`], as the default settings leave it.
pub fn optimized() -> Vec<u8> {
    let optimizer = bpfhone::Optimizer::new();
    optimizer.optimize(&wasteful()).unwrap().bytes
}

/// `object` with every `old` as `new`, which is as long.
pub fn patched(mut object: Vec<u8>, old: &[u8], new: &[u8]) -> Vec<u8> {
    let windows = object.windows(old.len()).enumerate();
    let starts: Vec<_> = windows
        .filter_map(|(start, window)| (window == old).then_some(start))
        .collect();
    assert!(!starts.is_empty());
    for start in starts {
        object[start..start + old.len()].copy_from_slice(new);
    }
    object
}

/// [`wasteful`], with an opcode that no kernel knows in place of its dead instruction.
pub fn undecodable() -> Vec<u8> {
    let dead = [0xb7, 0x05, 0, 0, 0xed, 0x5e, 0, 0];
    patched(wasteful(), &dead, &[0xff, 0, 0, 0, 0, 0, 0, 0])
}
