//! Helpers. Each call is an effect, and its results are made up within what the kernel can return.

use bpfhone_analysis::{Argument, Helper, Returns};
use bpfhone_program::{FunctionId, Size};
use bpfhone_vm::Processor;

use super::memory::is_stack;
use super::{Stop, World};
use crate::expression::Traced;
use crate::input::Usually;
use crate::place::Place;

pub const EINVAL: u64 = -22_i64 as u64;
const E2BIG: u64 = -7_i64 as u64;
const LARGEST_ERROR: u64 = 4095;
/// `BPF_MAX_LOOPS`
pub const MOST_LAPS: u64 = 8 << 20;

/// An error number, unless `word` is a count of at most `most`.
fn count_or_error(word: u64, most: u64) -> u64 {
    match word <= most {
        true => word,
        false => (word.wrapping_neg().wrapping_sub(1) % LARGEST_ERROR + 1).wrapping_neg(),
    }
}

/// Whether a helper returns zero or an error number.
fn returns_status(name: &str) -> bool {
    let is_status_by_verb = ["_output", "_replace", "_store_bytes", "_elem", "_delete"];
    is_status_by_verb.iter().any(|verb| name.ends_with(verb))
        || matches!(
            name,
            "get_current_comm"
                | "clone_redirect"
                | "skb_vlan_push"
                | "skb_vlan_pop"
                | "skb_get_tunnel_key"
                | "skb_set_tunnel_key"
                | "skb_set_tunnel_opt"
                | "skb_load_bytes"
                | "skb_load_bytes_relative"
                | "skb_change_proto"
                | "skb_adjust_room"
                | "skb_pull_data"
                | "lwt_seg6_adjust_srh"
                | "lwt_seg6_action"
                | "lwt_push_encap"
                | "copy_from_user"
                | "dynptr_read"
                | "dynptr_write"
        )
}

/// Whether a helper gives the same answer throughout a run.
fn is_constant(name: &str) -> bool {
    name.starts_with("get_current_") && name != "get_current_ancestor_cgroup_id"
        || matches!(name, "get_smp_processor_id" | "get_numa_node_id")
}

/// Whether a helper reads a buffer that it also writes. The others' buffers may hold leftovers.
fn reads_its_output(name: &str) -> bool {
    matches!(
        name,
        "fib_lookup" | "load_hdr_opt" | "sys_bpf" | "check_mtu"
    )
}

/// Whether the kernel ignores the upper half of an argument that the verifier does not check.
fn is_narrow(name: &str, index: usize) -> bool {
    match name {
        "xdp_adjust_head" | "xdp_adjust_tail" | "xdp_adjust_meta" | "skb_load_bytes"
        | "skb_store_bytes" | "xdp_load_bytes" | "xdp_store_bytes" | "l3_csum_replace"
        | "l4_csum_replace" | "clone_redirect" | "skb_pull_data" | "skb_change_head"
        | "skb_change_tail" | "csum_update" => index == 1,
        "skb_adjust_room" => matches!(index, 1 | 2),
        "csum_diff" => index == 4,
        "tail_call" => index == 2,
        "redirect" | "redirect_peer" | "redirect_neigh" | "loop" => index == 0,
        _ => false,
    }
}

impl World<'_> {
    /// Runs a helper. A tail call that works has no result.
    pub(super) fn helper(
        &mut self,
        processor: &mut Processor<'_>,
        number: i32,
        arguments: [Traced; 5],
    ) -> Result<Option<Traced>, Stop> {
        let Some(helper) = Helper::numbered(number) else {
            return Ok(Some(
                self.unknown_call(&format!("helper {number}"), arguments),
            ));
        };
        let (name, values) = (helper.name, arguments.map(|argument| argument.value));
        self.record_helper(processor, helper, values)?;
        let result = match name {
            "map_lookup_elem" => self.lookup(values[0], values[1])?,
            "map_update_elem" => self.update(values[0], values[1], values[2])?,
            "map_delete_elem" => self.delete(values[0], values[1])?,
            "tail_call" => {
                let target = self.next("presence of the target of ", name);
                if self.at_most(target, Usually::Few, 1).value == 1 {
                    return Ok(None);
                }
                EINVAL.into()
            }
            "probe_read" | "probe_read_user" | "probe_read_kernel" => self.probe(name, values)?,
            "probe_read_str" | "probe_read_user_str" | "probe_read_kernel_str" => {
                self.probe_string(name, values)?
            }
            _ => match self.packet_helper(name, arguments)? {
                Some(result) => result,
                None => match self.run_callbacks(processor, name, arguments)? {
                    Some(result) => return Ok(Some(result)),
                    None => self.plain_helper(helper, values)?,
                },
            },
        };
        // What the helper wrote follows from its arguments, and is no effect of the program's.
        self.memory.take_changes();
        Ok(Some(result))
    }

    /// The next place of this name.
    pub(super) fn next<'n>(&mut self, role: &'n str, name: &'n str) -> Place<'n> {
        let place = Place::new(role, name);
        place.nth(self.count(place))
    }

    /// Zero, or an error number.
    pub(super) fn status(&mut self, name: &str) -> Traced {
        let place = self.next("result of ", name);
        self.fitted(place, Usually::Zero, u64::MAX, |word| {
            count_or_error(word, 0)
        })
    }

    pub(super) fn tail_call_result(&mut self) -> u64 {
        let place = self.next("result of the target of ", "tail_call");
        let result = self.at_most(place, Usually::Anything, u32::MAX.into());
        self.origins[0] = result.origin;
        result.value
    }

    /// How many bytes a helper's argument points to.
    fn buffer_size(&self, helper: &Helper, index: usize, values: [u64; 5]) -> u64 {
        let map = |index: usize| self.map(values[index]).definition;
        let size = match (helper.arguments().nth(index), helper.name) {
            (Some(Argument::Reads | Argument::Updates | Argument::Fills), _) => {
                values[index + 1] as u32
            }
            (_, "map_push_elem" | "map_pop_elem" | "map_peek_elem") => map(0).value_size,
            (_, name) if name.starts_with("map_") && index == 1 => map(0).key_size,
            (_, name) if name.starts_with("map_") => map(0).value_size,
            (_, name) if name.ends_with("_storage_get") && values[index] == 0 => 0,
            (_, name) if name.ends_with("_storage_get") => map(0).value_size,
            (_, name) if name.ends_with("_ipv6") && index == 0 => 40,
            (_, name) if name.starts_with("tcp_raw_") => 20,
            (Some(Argument::ReadsUnsized), _) => map(1).key_size,
            // A dynptr is opaque.
            (_, name) if name.contains("dynptr") => 0,
            (_, "check_mtu") => 4,
            _ => 8,
        };
        size.into()
    }

    fn record_helper(
        &mut self,
        processor: &Processor<'_>,
        helper: &Helper,
        values: [u64; 5],
    ) -> Result<(), Stop> {
        let name = helper.name;
        let mut count = helper.arguments().len();
        if name == "trace_printk" {
            let format = self.bytes(values[0], values[1])?;
            let signs = format.iter().filter(|&&byte| byte == b'%').count();
            let escapes = format.chunk_by(u8::eq).filter(|run| run[0] == b'%');
            count = 2 + signs - escapes.map(|run| run.len() & !1).sum::<usize>();
        }
        self.effects.begin("call ", name, self.pc);
        self.effects.punctuate("(");
        for (index, argument) in helper.arguments().take(count).enumerate() {
            self.effects.punctuate(if index == 0 { "" } else { ", " });
            let (value, size) = (values[index], || self.buffer_size(helper, index, values));
            match argument {
                Argument::Reads | Argument::ReadsUnsized => self.show(value, size())?,
                Argument::Updates | Argument::UpdatesUnsized if reads_its_output(name) => {
                    self.show(value, size())?;
                    self.effects.punctuate(" at ");
                    self.effects.number(value);
                }
                Argument::Probes if is_stack(value) => self.show(value, values[1] & 0xffff_ffff)?,
                _ if name == "dynptr_from_mem" && index == 0 => {
                    self.show(value, values[1] & 0xffff_ffff)?;
                }
                _ if is_narrow(name, index) => {
                    self.effects.number(Size::U32.sign_extend(value) as u64);
                }
                _ => self.record_value(processor, value),
            }
        }
        self.effects.punctuate(")");
        Ok(())
    }

    /// Adds an argument to the current effect. A callback is compared by what it does.
    pub(super) fn record_value(&mut self, processor: &Processor<'_>, value: u64) {
        match processor.code().function_at(value) {
            Some(_) => self.effects.opaque("callback"),
            None => self.effects.number(value),
        }
    }

    /// A call of which nothing is known, not even how many registers it reads.
    pub(super) fn unknown_call(&mut self, name: &str, arguments: [Traced; 5]) -> Traced {
        self.effects.begin("call ", name, self.pc);
        for argument in arguments {
            self.effects.punctuate(" ");
            self.effects.number(argument.value);
        }
        let place = self.next("result of ", name);
        self.number(place, Usually::Anything)
    }

    fn probe(&mut self, name: &str, [to, size, from, ..]: [u64; 5]) -> Result<Traced, Stop> {
        let (size, status) = (size & 0xffff_ffff, self.status(name));
        match status.value {
            0 => self.copy(to, from, size)?,
            _ => self.clear(to, size)?,
        }
        Ok(status)
    }

    fn probe_string(&mut self, name: &str, [to, size, from, ..]: [u64; 5]) -> Result<Traced, Stop> {
        let size = size & 0xffff_ffff;
        let fit = |word: u64| match word as i64 {
            -4095..0 => word,
            _ if size == 0 => 0,
            // The length counts the terminator.
            _ => word.saturating_sub(1) % size + 1,
        };
        let place = self.next("result of ", name);
        let length = self.fitted(place, Usually::Length, u64::MAX, fit);
        if length.value > size {
            self.clear(to, size)?;
        } else if let Some(characters) = length.value.checked_sub(1) {
            self.copy(to, from, characters)?;
            self.clear(to.wrapping_add(characters), 1)?;
        }
        Ok(length)
    }

    /// A helper that only fills its buffers and returns something.
    fn plain_helper(&mut self, helper: &Helper, values: [u64; 5]) -> Result<Traced, Stop> {
        let name = helper.name;
        let nth = if is_constant(name) {
            0
        } else {
            self.count(Place::new("result of ", name))
        };
        let mut filled = 0;
        for (index, argument) in helper.arguments().enumerate() {
            if let Argument::Updates | Argument::UpdatesUnsized | Argument::Fills = argument {
                let size = self.buffer_size(helper, index, values);
                let output = self.region(Place::new("output of ", name).nth(nth));
                self.copy(values[index], output + filled, size)?;
                filled += size;
            }
        }
        let place = Place::new("result of ", name).nth(nth);
        let count = |most| move |word| count_or_error(word, most);
        Ok(match (helper.returns, name) {
            (_, "get_current_task_btf" | "this_cpu_ptr" | "get_local_storage" | "task_pt_regs") => {
                self.region(place).into()
            }
            (Returns::Lookup | Returns::Storage | Returns::Record | Returns::Pointer, _) => self
                .maybe(
                    Place::new("presence of the result of ", name).nth(nth),
                    place,
                ),
            (_, "get_smp_processor_id" | "get_numa_node_id") => {
                self.at_most(place, Usually::Anything, 1023)
            }
            (_, "get_prandom_u32") => self.at_most(place, Usually::Anything, u32::MAX.into()),
            (_, "get_retval") => {
                let word = self.number(place, Usually::Anything);
                self.memory.expressions.sign_extend(Size::U32, word)
            }
            (Returns::Bounded, _) => self.fitted(place, Usually::Few, u64::MAX, count(filled)),
            _ if returns_status(name) => self.fitted(place, Usually::Zero, u64::MAX, count(0)),
            _ => self.number(place, Usually::Anything),
        })
    }

    /// Runs a helper that takes a callback, if this is one.
    fn run_callbacks(
        &mut self,
        processor: &mut Processor<'_>,
        name: &str,
        arguments: [Traced; 5],
    ) -> Result<Option<Traced>, Stop> {
        let position = 1 + usize::from(name == "find_vma");
        let Some(callback) = processor.code().function_at(arguments[position].value) else {
            return Ok(None);
        };
        let (first, data) = (arguments[0], arguments[position + 1]);
        let laps: Box<dyn Iterator<Item = Vec<Traced>>> = match name {
            "loop" => {
                let count = self.memory.expressions.truncate(Size::U32, first);
                if arguments[3].value != 0 {
                    return Ok(Some(EINVAL.into()));
                }
                if count.value > MOST_LAPS {
                    return Ok(Some(self.memory.expressions.switch(E2BIG, count, 3)));
                }
                Box::new((0..count.value).map(move |index| vec![index.into(), data]))
            }
            "for_each_map_elem" => {
                let lap = move |[key, value]: [u64; 2]| vec![first, key.into(), value.into(), data];
                Box::new(self.walk(first.value).into_iter().map(lap))
            }
            "find_vma" => {
                let (status, area) = (self.status(name), self.next("argument from ", name));
                if status.value == 0 {
                    let area = self.region(area).into();
                    self.call_back(processor, callback, &[first, area, data])?;
                }
                return Ok(Some(status));
            }
            "user_ringbuf_drain" => {
                let samples = self.walk(first.value).into_iter();
                Box::new(samples.map(move |[_, sample]| vec![sample.into(), data]))
            }
            _ => {
                self.call_later(processor, name, callback)?;
                return Ok(Some(self.status(name)));
            }
        };
        let mut count = 0;
        for lap in laps {
            count += 1;
            if self.call_back(processor, callback, &lap)?.value != 0 {
                break;
            }
        }
        Ok(Some(count.into()))
    }

    /// Runs at once a callback that the kernel would run when it likes, on objects of its own.
    pub(super) fn call_later(
        &mut self,
        processor: &mut Processor<'_>,
        name: &str,
        callback: FunctionId,
    ) -> Result<(), Stop> {
        // A timer's callback may set itself again.
        if self.count(Place::new("callbacks of ", name).nth(callback.0)) > 0 {
            return Ok(());
        }
        let arguments = [(); 3].map(|()| {
            let place = self.next("argument from ", name);
            self.region(place).into()
        });
        let result = self.call_back(processor, callback, &arguments)?;
        self.publish_stores();
        self.effects
            .begin("return from the callback of ", name, self.pc);
        self.effects.punctuate(": ");
        self.effects.number(result.value & 0xffff_ffff);
        Ok(())
    }
}
