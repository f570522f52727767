//! The built-in loader: links a program, resolves what it refers to, and hands it to the kernel.

mod co_re;
mod externs;
mod kernel_btf;
mod link;
mod maps;

use std::ffi::CStr;
use std::os::fd::{AsFd, BorrowedFd};

use aya_obj::btf::BtfKind;

pub(super) use self::co_re::TargetBtf;
use self::link::{Linked, Linker};
use self::maps::MapSet;
use super::log::{self, Detail};
use super::slots::Place;
use super::sys::{self, ProgramLoad};
use super::{Instance, LoadedProgram, Object, ProgramKind, ProgramType, host};
use crate::{Program, Rejection};

/// Which of an object's maps to create.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Maps {
    /// Those that the programs refer to.
    Used,
    All,
}

pub(super) fn load(
    object: &Object,
    programs: &[&Program],
    wanted: Maps,
    detail: Detail,
) -> Result<Instance, Rejection> {
    let elf = &object.elf;
    let btf = kernel_btf::load(elf);
    let btf = btf.as_ref().map(AsFd::as_fd);
    let linker = Linker::new(elf)?;
    let mut maps = MapSet::new(elf, btf)?;
    if wanted == Maps::All {
        maps.create_all()?;
    }

    let mut loaded = Vec::new();
    for program in programs {
        let attachment = attachment(object, program)?;
        let mut linked = linker.link(&program.name)?;
        co_re::relocate(object, &mut linked, btf.is_some())?;
        maps.relocate(&mut linked)?;
        let _kconfig = externs::relocate(elf, &mut linked)?;
        loaded.push(load_linked(
            object, program, attachment, &linked, btf, detail,
        )?);
    }
    Ok(Instance {
        programs: loaded,
        maps: maps.into_maps(),
    })
}

/// What a program is verified for: its expected attach type, and its target's BTF id or zero.
fn attachment(object: &Object, program: &Program) -> Result<(u32, u32), Rejection> {
    let program_type = program.required_type()?;
    match program_type.kind() {
        ProgramKind::BPF_PROG_TYPE_EXT => Err(Rejection::by_loader(
            "an extension is verified against the running program that it replaces",
        )),
        ProgramKind::BPF_PROG_TYPE_STRUCT_OPS => struct_ops_member(object, program),
        ProgramKind::BPF_PROG_TYPE_TRACING | ProgramKind::BPF_PROG_TYPE_LSM => {
            Ok((program_type.expected_attach_type(), target(program_type)?))
        }
        _ => Ok((program_type.expected_attach_type(), 0)),
    }
}

fn target(program_type: &ProgramType) -> Result<u32, Rejection> {
    let (kind, name) = program_type.target_in_btf().ok_or_else(|| {
        Rejection::by_loader(format!(
            "`{program_type}` needs a target: `{program_type}/NAME`"
        ))
    })?;
    externs::kernel_type(kind, &name).ok_or_else(|| externs::missing(&name))
}

/// The position of the member that a program implements, and the id of its struct.
fn struct_ops_member(object: &Object, program: &Program) -> Result<(u32, u32), Rejection> {
    let mut slots = object.slots.iter().filter(|s| s.target == program.name);
    let Some(Place::StructOps { type_name, member }) = slots.next().map(|slot| &slot.place) else {
        return Err(Rejection::by_loader("no struct_ops variable points to it"));
    };
    let position = || {
        let id = externs::kernel_type(BtfKind::Struct, type_name)?;
        let position = host::btf()?
            .members(id)
            .iter()
            .position(|m| m.name == member)?;
        Some((position as u32, id))
    };
    position().ok_or_else(|| externs::missing(&format!("{type_name}.{member}")))
}

fn load_linked(
    object: &Object,
    program: &Program,
    (expected_attach_type, attach_btf_id): (u32, u32),
    linked: &Linked,
    btf: Option<BorrowedFd<'_>>,
    detail: Detail,
) -> Result<LoadedProgram, Rejection> {
    let program_type = program.required_type()?;
    let license = object.elf.data_of("license").unwrap_or_default();
    let license = [license, &[0]].concat();
    let code = linked.encode();
    let mut load = ProgramLoad {
        name: &program.name,
        program_type: program_type.kind() as u32,
        expected_attach_type,
        attach_btf_id,
        flags: program_type.flags(),
        kernel_version: host::version(),
        license: CStr::from_bytes_until_nul(&license).unwrap_or_default(),
        code: &code,
        ..ProgramLoad::default()
    };
    if btf.is_some() && !linked.func_info.is_empty() {
        load.btf = btf;
        load.func_info = &linked.func_info;
        load.line_info = &linked.line_info;
        load.core_relocations = &linked.core_relocations;
    }

    let mut buffer = detail.buffer();
    let result = sys::load_program(&load, detail.level(), &mut buffer);
    let log = log::text(&buffer);
    let fd = result.map_err(|error| Rejection::by_kernel(&error, &log))?;
    LoadedProgram::new(&program.name, fd, &log)
        .map_err(|error| Rejection::by_call("read the program's size", &error))
}
