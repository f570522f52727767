//! Runs the `.data` files of bpf_conformance, which are not part of this project.
//!
//! ```sh
//! BPFHONE_CONFORMANCE=path/to/bpf_conformance/tests cargo run -p bpfhone-vm --example conformance
//! ```

mod assembler;
#[path = "../../tests/processor/flat.rs"]
mod flat;

use std::collections::HashMap;
use std::{env, fs};

use anyhow::{Context, Result, anyhow, ensure};
use bpfhone_program::{Endian, FunctionId};
use bpfhone_vm::{Code, Processor};

use flat::{BUFFER, Flat};

const BUDGET: u64 = 1_000_000;

fn main() -> Result<()> {
    let directory = env::var("BPFHONE_CONFORMANCE")
        .context("BPFHONE_CONFORMANCE must name the directory of bpf_conformance's tests")?;
    let (mut passed, mut failed) = (0, 0);
    for entry in fs::read_dir(&directory).with_context(|| directory.clone())? {
        let path = entry?.path();
        if path.extension().is_none_or(|extension| extension != "data") {
            continue;
        }
        match check(&fs::read_to_string(&path)?) {
            Ok(()) => passed += 1,
            Err(error) => {
                failed += 1;
                eprintln!("{}: {error:#}", path.display());
            }
        }
    }
    println!("{passed} passed, {failed} failed");
    ensure!(passed + failed > 0, "{directory} has no .data files");
    ensure!(failed == 0, "the interpreter does not conform");
    Ok(())
}

fn check(text: &str) -> Result<()> {
    let sections = sections(text);
    let section = |name| sections.get(name).map_or(&[][..], Vec::as_slice);
    let words = section("mem").iter().flat_map(|it| it.split_whitespace());
    let buffer: Result<Vec<_>, _> = words.map(|it| u8::from_str_radix(it, 16)).collect();
    let buffer = buffer?;
    let expected = assembler::number(section("result").first().context("no result")?)? as u64;

    let code = Code::from_slots(assembler::assemble(section("asm"))?, Endian::Little);
    let arguments = [BUFFER, buffer.len() as u64, 0, 0, 0];
    let result = Processor::new(&code, BUDGET)
        .call(&mut Flat::new(&buffer), FunctionId(0), arguments)
        .map_err(|stop| anyhow!("{stop:?}"))?;
    ensure!(result == expected, "{result:#x}, not {expected:#x}");
    Ok(())
}

/// The lines under each `-- NAME`, without comments.
fn sections(text: &str) -> HashMap<&str, Vec<&str>> {
    let mut sections: HashMap<_, Vec<_>> = HashMap::new();
    let mut current = "";
    for line in text.lines().filter_map(|line| line.split('#').next()) {
        match (line.strip_prefix("--"), line.trim()) {
            (Some(name), _) => current = name.trim(),
            (None, "") => {}
            (None, line) => sections.entry(current).or_default().push(line),
        }
    }
    sections
}
