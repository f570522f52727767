//! Kfuncs and other undefined functions, of which only the prototype is known.

use bpfhone_program::{Referent, Size, SymbolId, Type, TypeId, Types};
use bpfhone_vm::Processor;

use super::helpers::{EINVAL, MOST_LAPS};
use super::memory::is_stack;
use super::{Stop, World};
use crate::expression::Traced;
use crate::input::Usually;
use crate::place::Place;

/// The size of the struct that a parameter points to, unless its contents are the kernel's own.
fn visible_pointee(types: Types<'_>, parameter: TypeId) -> Option<u32> {
    let Type::Pointer(pointee) = types.get(parameter) else {
        return None;
    };
    let name = types.name(types.strip(pointee));
    let is_opaque = name.starts_with("bpf_iter_") || name == "bpf_dynptr";
    match types.get(pointee) {
        Type::Record { size, .. } if !is_opaque => Some(size),
        _ => None,
    }
}

fn size_of_number(types: Types<'_>, id: TypeId) -> Size {
    let size = types
        .size(id)
        .and_then(|size| Size::from_bytes(size as usize));
    size.unwrap_or(Size::U64)
}

impl World<'_> {
    pub(super) fn kfunc(
        &mut self,
        processor: &mut Processor<'_>,
        symbol: SymbolId,
        arguments: [Traced; 5],
    ) -> Result<Traced, Stop> {
        let (object, declarations) = (self.subject.object, &self.subject.declarations);
        let (types, name) = (
            object.types(),
            &object.module().symbols[symbol.0 as usize].name,
        );
        let prototype = match declarations.resolve(symbol, 0) {
            Referent::Extern(index) => declarations.externs[index].type_id,
            _ => None,
        };
        let Some(Type::Function { result, parameters }) = prototype.map(|id| types.get(id)) else {
            return Ok(self.unknown_call(name, arguments));
        };
        let (mut callback, mut buffers) = (None, Vec::new());
        self.effects.begin("call ", name, self.pc);
        self.effects.punctuate("(");
        let parameters: Vec<_> = parameters.zip(arguments.map(|it| it.value)).collect();
        for (index, &(parameter, value)) in parameters.iter().enumerate() {
            self.effects.punctuate(if index == 0 { "" } else { ", " });
            callback = callback.or(processor.code().function_at(value));
            match visible_pointee(types, parameter.type_id) {
                Some(size) if is_stack(value) => {
                    // A number after a pointer may say that only a part of the struct is there.
                    let given = parameters.get(index + 1).filter(|(next, _)| {
                        matches!(types.get(next.type_id), Type::Integer { .. })
                    });
                    let size = given.map_or(size, |&(_, given)| size.min(given as u32));
                    self.show(value, size.into())?;
                    buffers.push((value, size.into()));
                }
                _ => {
                    let size = size_of_number(types, parameter.type_id);
                    self.record_value(processor, value & size.mask());
                }
            }
        }
        self.effects.punctuate(")");
        // Nothing says whether it writes to them, so it may.
        for (buffer, size) in buffers {
            let output = self.next("output of ", name);
            let output = self.region(output);
            self.copy(buffer, output, size)?;
        }
        if let Some(callback) = callback {
            self.call_later(processor, name, callback)?;
        }
        match name.as_str() {
            "bpf_throw" => Err(Stop::Thrown),
            "bpf_iter_num_new" => self.start_counting(arguments),
            "bpf_iter_num_next" => self.count_on(arguments[0].value),
            _ => Ok(self.kfunc_result(name, types, result)),
        }
    }

    fn kfunc_result(&mut self, name: &str, types: Types<'_>, result: TypeId) -> Traced {
        let nth = self.count(Place::new("result of ", name));
        let place = Place::new("result of ", name).nth(nth);
        match types.get(result) {
            // An iterator must come to an end.
            Type::Pointer(_) if name.ends_with("_next") && nth % 4 == 3 => Traced::default(),
            Type::Pointer(_) => self.maybe(
                Place::new("presence of the result of ", name).nth(nth),
                place,
            ),
            Type::Integer { is_bool: true, .. } => self.at_most(place, Usually::Few, 1),
            _ => {
                let word = self.number(place, Usually::Zero);
                (self.memory.expressions).sign_extend(size_of_number(types, result), word)
            }
        }
    }

    /// The iterator holds the last number that it gave, and the first that it will not.
    fn start_counting(&mut self, [iterator, start, end, ..]: [Traced; 5]) -> Result<Traced, Stop> {
        let laps = i64::from(end.value as i32) - i64::from(start.value as i32);
        if laps as u64 > MOST_LAPS {
            self.clear(iterator.value, 8)?;
            return Ok((self.memory.expressions).switch(EINVAL, end, start.value.wrapping_add(3)));
        }
        let last = self.add(start, u64::MAX);
        self.write_number(iterator.value, Size::U32, last)?;
        self.write_number(iterator.value.wrapping_add(4), Size::U32, end)?;
        Ok(Traced::default())
    }

    fn count_on(&mut self, iterator: u64) -> Result<Traced, Stop> {
        let last = self.read_number(iterator, Size::U32)?;
        let end = self.read_number(iterator.wrapping_add(4), Size::U32)?;
        let next = self.add(last, 1);
        if i64::from(last.value as i32) + 1 >= i64::from(end.value as i32) {
            return Ok((self.memory.expressions).switch(0, end, next.value.wrapping_add(1)));
        }
        self.write_number(iterator, Size::U32, next)?;
        Ok(self.memory.expressions.switch(iterator, end, next.value))
    }
}
