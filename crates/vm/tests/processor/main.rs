//! Every instruction, on a host that is only memory.

mod arithmetic;
mod control;
mod flat;
mod memory;

use bpfhone_program::{FunctionId, Module};
use bpfhone_vm::{Code, Processor};

use flat::{BUFFER, Flat, Stop};

const BUDGET: u64 = 1000;

fn code(text: &str) -> Code {
    let module: Module = text.parse().unwrap_or_else(|it| panic!("{text}: {it}"));
    Code::from_module(&module).unwrap()
}

/// Runs the first function with the buffer in `r1`, and `operands` in `r2` and `r3`.
fn run_on(host: &mut Flat, code: &Code, operands: [u64; 2]) -> Result<u64, Stop> {
    let arguments = [BUFFER, operands[0], operands[1], 0, 0];
    Processor::new(code, BUDGET).call(host, FunctionId(0), arguments)
}

/// Runs a text on the bytes `81 82 .. 88`.
fn run(text: &str) -> Result<u64, Stop> {
    let buffer = 0x8182_8384_8586_8788_u64.to_be_bytes();
    run_on(&mut Flat::new(&buffer), &code(text), [0; 2])
}
