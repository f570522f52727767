//! `bpfhone passes`

use bpfhone::Pass;
use serde::Serialize;

use super::console::{Console, PLAIN};
use super::failure::Status;
use super::table::{Align::Left, Table};

#[derive(Serialize)]
struct Document {
    passes: Vec<Entry>,
}

#[derive(Serialize)]
struct Entry {
    name: &'static str,
    summary: &'static str,
    opt_in: bool,
}

pub fn run(console: &mut Console) -> Status {
    if console.wants_json {
        let entries = Pass::all().map(|pass| Entry {
            name: pass.name(),
            summary: pass.summary(),
            opt_in: pass.is_opt_in(),
        });
        let passes = entries.collect();
        console.json(&Document { passes });
    } else {
        let mut table = Table::new([("pass", Left), ("default", Left), ("what it does", Left)]);
        for pass in Pass::all() {
            let default = if pass.is_opt_in() { "off" } else { "on" };
            table.row(PLAIN, [pass.name(), default, pass.summary()]);
        }
        table.print(console);
    }
    Status::Success
}
