//! Optimizes an object through the library, and says what each function saved.
//!
//! ```text
//! cargo run --example optimize -- examples/firewall/firewall.o smaller.o
//! ```

use std::error::Error;
use std::{env, fs};

use bpfhone::{Goal, Optimizer};

fn main() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<_> = env::args_os().skip(1).collect();
    let [input, output] = &arguments[..] else {
        return Err("usage: optimize IN.o OUT.o".into());
    };

    let optimizer = Optimizer::new().goal(Goal::Size).kernel("6.12".parse()?);
    let optimized = optimizer.optimize(&fs::read(input)?)?;
    fs::write(output, &optimized.bytes)?;

    for function in &optimized.report.functions {
        // Names come from the object, so they may hold anything.
        let name = function.name.escape_debug();
        let (before, after) = (function.slots_before, function.slots_after);
        println!("{name}: {before} -> {after} slots");
    }
    for notice in &optimized.report.notices {
        println!("note: {notice}");
    }
    Ok(())
}
