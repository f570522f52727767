//! Runs cases of the form: state before, code, state after.

use bpfhone_analysis::{FunctionFacts, Kinds, ModuleFacts, Scalar, State, Value};
use bpfhone_program::{
    Condition, Function, FunctionId, Module, Reg, Size, Target, Terminator, Width,
};

pub const OLD: &str = "4.19";
pub const NEW: &str = "6.12";

const SYMBOLS: &str = ".map hash; .map trie align 1; .object_map sockets; .data counter align 8; \
    .data word align 4; .data bytes; .setting limit align 8; .kfunc kfunc 1";

/// A module and the facts across its calls.
pub struct Subject {
    pub module: Module,
    pub facts: ModuleFacts,
}

impl Subject {
    /// In `code`, a semicolon ends a line. A last `exit` is implied.
    pub fn new(kernel: &str, code: &str) -> Self {
        let text = format!("{SYMBOLS}; {code}; exit").replace(';', "\n");
        let module: Module = (text.parse()).unwrap_or_else(|error| panic!("{error} in: {code}"));
        let target = Target {
            kernel: kernel.parse().unwrap(),
            ..Target::default()
        };
        let facts = ModuleFacts::new(&module, target);
        Self { module, facts }
    }

    /// The function that is written last.
    pub fn function(&self) -> &Function {
        self.module.functions.last().unwrap()
    }

    /// Its facts. `before` lists its arguments, or is empty for those that the module implies.
    pub fn analyse(&self, before: &str) -> FunctionFacts {
        if before.is_empty() {
            let id = FunctionId(self.module.functions.len() as u32 - 1);
            return self.facts.analyse(id, self.function()).unwrap();
        }
        let mut arguments = [Value::NUMBER; 5];
        for (place, value) in pairs(before) {
            arguments[register(place).index() - 1] = parse_value(value);
        }
        let entry = State::entry(&arguments, self.facts.target());
        FunctionFacts::new(self.function(), entry, &self.facts).unwrap()
    }

    /// The state at its last `exit`.
    pub fn state_at_end(&self, before: &str) -> State {
        let function = self.function();
        let mut blocks = function.block_ids();
        let last = blocks.rfind(|&block| function[block].terminator == Terminator::Exit);
        let facts = self.analyse(before);
        (facts.state_after(last.unwrap(), function, &self.facts)).unwrap()
    }
}

fn pairs(list: &str) -> impl Iterator<Item = (&str, &str)> {
    list.split(", ").map(|pair| pair.split_once(": ").unwrap())
}

fn register(name: &str) -> Reg {
    Reg::new(name[1..].parse().unwrap()).unwrap()
}

/// `number`, a range such as `1..=5`, or a kind of pointer.
fn parse_value(text: &str) -> Value {
    match text.split_once("..=") {
        Some((min, max)) => Value::number(range(min.parse().unwrap(), max.parse().unwrap())),
        None if text == "number" => Value::NUMBER,
        None => Value::pointer(Kinds::from_name(&text.to_uppercase()).unwrap(), 0),
    }
}

pub fn range(min: u64, max: u64) -> Scalar {
    let at_least = Scalar::ANY.assume(Condition::Ge, Width::W64, min).unwrap();
    at_least.assume(Condition::Le, Width::W64, max).unwrap()
}

/// A register, or a place in the frame such as `u32@-8`.
fn value_at(state: &State, place: &str) -> Value {
    let Some((size, offset)) = place.split_once('@') else {
        return state[register(place)];
    };
    let size = Size::from_bytes(size[1..].parse::<usize>().unwrap() / 8).unwrap();
    state.stack(offset.parse().unwrap(), size).unwrap()
}

/// Checks each case: the kernel, the state before, the code and the state after.
#[track_caller]
pub fn check(cases: &[(&str, &str, &str, &str)]) {
    let mut faults = Vec::new();
    for &(kernel, before, code, after) in cases {
        let state = Subject::new(kernel, code).state_at_end(before);
        for (place, expected) in pairs(after) {
            let found = format!("{:?}", value_at(&state, place));
            if found != expected {
                faults.push(format!(
                    "{kernel}: {code}\n  {place} is {found}, not {expected}"
                ));
            }
        }
    }
    assert!(faults.is_empty(), "\n{}", faults.join("\n"));
}
