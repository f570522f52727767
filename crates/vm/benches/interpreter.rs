//! Instructions a second, with each run's set-up and helpers included. The target is 100 million.

use std::fs;
use std::hint::black_box;

use bpfhone_program::{FunctionId, Object, ProgramKind};
use bpfhone_testkit::{Suite, corpus, firewall_object};
use bpfhone_vm::{Input, Machine};
use criterion::{Criterion, Throughput, criterion_group, criterion_main};

/// A TCP SYN from 192.0.2.1:4660 to 198.51.100.7:80.
const SYN: &[u8] = b"\x02\0\0\0\0\x01\x02\0\0\0\0\x02\x08\0\
    \x45\0\0\x28\0\0\x40\0\x40\x06\x4e\x94\xc0\0\x02\x01\xc6\x33\x64\x07\
    \x12\x34\0\x50\0\0\0\x01\0\0\0\0\x50\x02\xff\xff\0\0\0\0";

fn measure(criterion: &mut Criterion, name: &str, bytes: &[u8], packet: &[u8]) {
    let object = Object::parse(bytes).unwrap();
    let mut functions = (0..object.module().functions.len() as u32).map(FunctionId);
    let is_program = |id: FunctionId| object.module().functions[id.index()].section != ".text";
    let program = functions.find(|&id| is_program(id)).unwrap();
    let kind = object
        .program_type(program)
        .map_or(ProgramKind::Xdp, |it| it.kind);
    let mut machine = Machine::new(&object).unwrap();
    let input = Input {
        packet,
        ..Input::default()
    };
    let mut run = || {
        machine
            .run(program, kind, black_box(&input))
            .unwrap()
            .instructions
    };

    // The first run may make entries that the others only find.
    run();
    let instructions = run();
    println!("{name}: {instructions} instructions a packet");
    let mut group = criterion.benchmark_group("instructions");
    group.throughput(Throughput::Elements(instructions));
    group.bench_function(name, |bencher| bencher.iter(&mut run));
}

fn instructions_a_second(criterion: &mut Criterion) {
    let firewall = fs::read(firewall_object()).unwrap();
    measure(criterion, "firewall", &firewall, SYN);
    let Some(corpus) = corpus() else { return };
    let long = [SYN, &[0; 1400]].concat();
    for (suite, name, packet) in [
        (Suite::XdpTools, "xdpfilt_alw_all", SYN),
        (Suite::KernelV3, "test_l4lb", SYN),
        (Suite::KernelV3, "test_verif_scale2", &long),
    ] {
        measure(criterion, name, &corpus.object(suite, name).read(), packet);
    }
}

criterion_group!(benches, instructions_a_second);
criterion_main!(benches);
