//! What an object expects of the kernel: functions, variables and build options.

use std::os::fd::{AsFd, AsRawFd};

use aya_obj::btf::BtfKind;
use aya_obj::generated::{BPF_PSEUDO_BTF_ID, BPF_PSEUDO_KFUNC_CALL, BPF_PSEUDO_MAP_VALUE};

use super::link::Linked;
use super::maps;
use crate::Rejection;
use crate::linux::btf::Btf;
use crate::linux::elf::{Elf, Symbol};
use crate::linux::{Map, host, rodata};

/// A helper number that does not exist, for calls that only dead code may make.
const MISSING_HELPER: i32 = 2_002_000_000;

/// The longest build option that an object may declare. Paths are the longest in use.
const MAX_OPTION_SIZE: u32 = 4096;

/// Resolves a program's externs. Returns the map of build options, which must outlive the load.
pub(super) fn relocate(elf: &Elf, linked: &mut Linked) -> Result<Option<Map>, Rejection> {
    let mut options = Vec::new();
    let mut option_uses = Vec::new();
    for (index, symbol) in linked.references.clone() {
        let symbol = &elf.symbols[symbol];
        if symbol.section.is_some() {
            continue;
        }
        let variable = |section| {
            let btf = elf.btf.as_ref()?;
            Some((btf, btf.variable(section, &symbol.name)?))
        };
        if linked.code[index].is_call() {
            let (source, immediate) = match kernel_type(BtfKind::Func, &symbol.name) {
                Some(id) => (BPF_PSEUDO_KFUNC_CALL, id as i32),
                None if symbol.is_weak => (0, MISSING_HELPER),
                None => return Err(missing(&symbol.name)),
            };
            linked.code[index].set_source(source);
            linked.code[index].immediate = immediate;
        } else if let Some((btf, id)) = variable(".kconfig") {
            option_uses.push((index, options.len() as i32));
            options.extend(option_value(symbol, btf, id)?);
            options.resize(options.len().next_multiple_of(8), 0);
        } else {
            let (source, value) = match variable(".ksyms") {
                Some((btf, id)) if btf.resolve(id).is_none() => {
                    (0, host::symbol_address(|name| name == symbol.name))
                }
                Some(_) => (
                    BPF_PSEUDO_BTF_ID,
                    kernel_type(BtfKind::Var, &symbol.name).map(u64::from),
                ),
                None => (
                    BPF_PSEUDO_BTF_ID,
                    kernel_type(BtfKind::Func, &symbol.name).map(u64::from),
                ),
            };
            match value {
                Some(value) => linked.set_wide(index, source, value as i32, (value >> 32) as i32),
                None if symbol.is_weak => linked.set_wide(index, 0, 0, 0),
                None => return Err(missing(&symbol.name)),
            }
        }
    }

    if option_uses.is_empty() {
        return Ok(None);
    }
    let map = maps::create_constants("kconfig", &options)
        .map_err(|error| Rejection::by_call("create the map for .kconfig", &error))?;
    for (index, start) in option_uses {
        let offset = start.wrapping_add(linked.code[index].immediate);
        linked.set_wide(index, BPF_PSEUDO_MAP_VALUE, map.as_fd().as_raw_fd(), offset);
    }
    Ok(Some(map))
}

/// The id of a type in the kernel's BTF. A suffix after `___` tells local variants apart.
pub(super) fn kernel_type(kind: BtfKind, name: &str) -> Option<u32> {
    let btf = host::btf()?;
    let without_suffix = || btf.find(kind, name.rsplit_once("___")?.0);
    Some(btf.find(kind, name).or_else(without_suffix)?.0)
}

/// The kernel's BTF lacks something that the program needs.
pub(super) fn missing(name: &str) -> Rejection {
    Rejection::by_loader(match host::btf() {
        Some(_) => {
            format!("`{name}` is in neither the object nor the kernel (modules need libbpf)")
        }
        None => format!("cannot find `{name}`: there is no {}", host::KERNEL_BTF),
    })
}

/// The bytes of a `.kconfig` variable.
fn option_value(symbol: &Symbol, btf: &Btf, id: u32) -> Result<Vec<u8>, Rejection> {
    let name = symbol.name.as_str();
    let unusable = |why: &str| Rejection::by_loader(format!("cannot resolve `{name}`: {why}"));
    let size = btf.size(id).filter(|&size| size <= MAX_OPTION_SIZE);
    let mut value = vec![0; size.ok_or_else(|| unusable("its type is unsuitable"))? as usize];

    let is_char = |id| {
        btf.resolve(id)
            .is_some_and(|ty| ty.kind == BtfKind::Int && !ty.is_bool())
    };
    let text = match (name, host::config_option(name)) {
        ("LINUX_KERNEL_VERSION", _) => host::version().to_string(),
        ("LINUX_HAS_BPF_COOKIE", _) => has_helper("BPF_FUNC_get_attach_cookie").to_string(),
        ("LINUX_HAS_SYSCALL_WRAPPER", _) => has_syscall_wrapper().to_string(),
        (_, Some(state @ ("y" | "m" | "n"))) if is_char(id) => state.as_bytes()[0].to_string(),
        // These suit both `bool` and `enum libbpf_tristate`.
        (_, Some("n")) => "0".to_owned(),
        (_, Some("y")) => "1".to_owned(),
        (_, Some("m")) => "2".to_owned(),
        (_, Some(quoted)) if quoted.starts_with('"') => {
            let text = quoted.trim_matches('"').bytes();
            let room = value.len().saturating_sub(1);
            value
                .iter_mut()
                .zip(text.take(room))
                .for_each(|(slot, byte)| *slot = byte);
            return Ok(value);
        }
        (_, Some(number)) => number.to_owned(),
        (_, None) if symbol.is_weak => return Ok(value),
        (_, None) => return Err(unusable("the kernel's configuration does not set it")),
    };
    rodata::encode(&text, Some((btf, id)), &mut value).map_err(|why| unusable(&why))?;
    Ok(value)
}

fn has_helper(name: &str) -> bool {
    host::btf().is_some_and(|btf| {
        btf.find(BtfKind::Enum, "bpf_func_id")
            .is_some_and(|(_, helpers)| btf.enumerators(helpers).iter().any(|h| h.0 == name))
    })
}

/// Whether system calls enter through wrappers such as `__x64_sys_bpf`.
fn has_syscall_wrapper() -> bool {
    let is_wrapper = |name: &str| {
        let arch = name
            .strip_prefix("__")
            .and_then(|n| n.strip_suffix("_sys_bpf"));
        arch.is_some_and(|arch| !["se", "do"].contains(&arch))
    };
    host::symbol_address(is_wrapper).is_some()
}
