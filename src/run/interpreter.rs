//! Runs packets through the interpreter.

use std::collections::HashMap;
use std::io;
use std::time::Duration;

use bpfhone_program::{Endian, FunctionId, Object, Slot};
use bpfhone_vm::{Cause, Input, Machine, Map, MapError, Route};
use bpfhone_workload::{Entries, Snapshot, Table, Value};

use super::{Engine, Entry, Ran, Runner, Step};
use crate::Error;

pub(super) struct Interpreter {
    machine: Machine,
    entry: Entry,
    /// In nanoseconds. It never goes back, although the times in a capture can.
    clock: u64,
    /// Each instruction that has been on a path, as a step of its own.
    steps: HashMap<usize, Step>,
    /// Whether each slot of each function starts a 64-bit load, which takes two.
    is_wide: Vec<Vec<bool>>,
}

impl Interpreter {
    pub fn new(
        object: &Object,
        entry: Entry,
        snapshot: &Snapshot,
        settings: &Runner,
    ) -> Result<Self, Error> {
        let mut machine = Machine::new(object).map_err(Error::cannot_run)?;
        for table in snapshot.tables() {
            fill(&mut machine, table, snapshot, object.module().endian).map_err(|cause| {
                Error::invalid_setting(format!("map `{}` refuses an entry: {cause}", table.name))
            })?;
        }
        let routes = snapshot.routes().iter().map(|route| Route {
            destination: route.prefix,
            prefix_length: route.length,
            ifindex: route.ifindex,
            gateway: route.gateway,
            source_mac: route.source_mac,
            destination_mac: route.destination_mac,
            mtu: route.mtu,
            source: route.source,
            metric: route.metric,
        });
        machine.set_routes(routes.collect());
        machine.set_budget(settings.budget.unwrap_or(Runner::DEFAULT_BUDGET));
        machine.set_tracing(settings.records_paths);
        let functions = object.module().functions.len() as u32;
        Ok(Self {
            machine,
            entry,
            clock: 0,
            steps: HashMap::new(),
            is_wide: (0..functions)
                .map(|id| wide_slots(object, FunctionId(id)))
                .collect(),
        })
    }

    fn steps(&mut self, path: &[usize]) -> Vec<Step> {
        let mut steps: Vec<Step> = Vec::new();
        let mut next = None;
        for &pc in path {
            let step = self.steps.entry(pc).or_insert_with(|| {
                let place = self.machine.place(pc);
                Step {
                    function: place.function,
                    first_slot: place.slot,
                    last_slot: place.slot,
                    line: place
                        .source
                        .map(|source| source.line)
                        .filter(|&line| line != 0),
                }
            });
            let (function, slot) = self.machine.locate(pc);
            let follows = next == Some((function, slot));
            let is_wide = self.is_wide[function.index()].get(slot) == Some(&true);
            next = Some((function, slot + 1 + usize::from(is_wide)));
            match steps.last_mut() {
                Some(last) if follows && last.line == step.line => {
                    last.last_slot = step.last_slot;
                }
                _ => steps.push(step.clone()),
            }
        }
        steps
    }
}

fn wide_slots(object: &Object, function: FunctionId) -> Vec<bool> {
    let is_wide = |&bytes| Slot::from_bytes(bytes, object.module().endian).is_lddw();
    object.raw_slots(function).iter().map(is_wide).collect()
}

fn fill(
    machine: &mut Machine,
    table: &Table,
    snapshot: &Snapshot,
    endian: Endian,
) -> Result<(), Box<dyn std::error::Error>> {
    let name = &table.name;
    for (key, value) in &table.entries {
        match value {
            Value::Table(inner) => {
                machine.set_inner_map(name, key, &snapshot.tables()[*inner].name)?
            }
            Value::Inner(entries) => set_all(machine.add_inner_map(name, key)?, entries, endian)?,
            Value::Bytes(_) | Value::Program(_) => {}
        }
    }
    if let Some(map) = machine.map_mut(name) {
        set_all(map, &table.entries, endian)?;
    }
    Ok(())
}

/// Sets all but inner maps.
fn set_all(map: &mut Map, entries: &Entries, endian: Endian) -> Result<(), MapError> {
    entries
        .iter()
        .try_for_each(|(key, value)| match (value, endian) {
            (Value::Bytes(bytes), _) => map.set(key, bytes),
            (Value::Program(id), Endian::Little) => map.set(key, &id.0.to_le_bytes()),
            (Value::Program(id), Endian::Big) => map.set(key, &id.0.to_be_bytes()),
            (Value::Table(_) | Value::Inner(_), _) => Ok(()),
        })
}

impl Engine for Interpreter {
    fn run(&mut self, packet: &[u8], time: Duration) -> Result<Ran, Error> {
        self.clock = self
            .clock
            .max(time.as_nanos().try_into().unwrap_or(u64::MAX));
        let input = Input {
            packet,
            time_ns: self.clock,
            ..Input::default()
        };
        let outcome = (self.machine).run(self.entry.id, self.entry.program_type.kind, &input);
        let outcome = outcome.map_err(|error| match error.cause {
            Cause::Lacks(_) => Error::cannot_run(error),
            _ => Error::ProgramFault {
                reason: error.to_string(),
            },
        })?;
        let (return_value, instructions) = (outcome.verdict, outcome.instructions);
        let (packet, path) = (outcome.packet.to_vec(), outcome.path.to_vec());
        Ok(Ran {
            return_value,
            packet,
            instructions: Some(instructions),
            path: self.steps(&path),
        })
    }

    fn entries(&self, map: &str, inner: Option<&[u8]>) -> io::Result<Vec<(Vec<u8>, Vec<u8>)>> {
        let map = match inner {
            Some(key) => self.machine.inner_map(map, key),
            None => self.machine.map(map),
        };
        Ok(map.ok_or(io::ErrorKind::NotFound)?.entries())
    }
}
