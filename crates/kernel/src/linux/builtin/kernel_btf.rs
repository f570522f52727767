//! Turning an object's BTF, as the compiler left it, into BTF that the kernel accepts.

use std::os::fd::OwnedFd;

use aya_obj::btf::{BtfFeatures, BtfKind as Kind};

use super::co_re;
use crate::linux::btf::{Btf, Type};
use crate::linux::elf::Elf;
use crate::linux::{host, sys};

const LINKAGE_STATIC: u32 = 0;
const LINKAGE_EXTERN: u32 = 2;

/// How many steps [`features`] can go back.
const GENERATIONS: u32 = 7;

/// Loads the object's BTF. `None` if there is none or the kernel refuses it: most programs load
/// without, and the verifier says so if one cannot.
pub(super) fn load(elf: &Elf) -> Option<OwnedFd> {
    let btf = completed(elf)?;
    let mut object = co_re::carrier(&btf, &[[0; 8]], &[]).ok()?;
    let original = object.btf.clone();
    // On a kernel that knows every kind, a refusal is no matter of age.
    let oldest = if host::is_at_least(6, 0) {
        0
    } else {
        GENERATIONS
    };
    for age in 0..=oldest {
        object.btf = original.clone();
        let bytes = co_re::contain(|| {
            let sanitized = object.fixup_and_sanitize_btf(&features(age));
            sanitized.map(|btf| btf.map(|btf| btf.to_bytes()))
        });
        match sys::load_btf(&bytes.ok()??) {
            Err(error) if error.raw_os_error() != Some(libc::EPERM) => {}
            result => return result.ok(),
        }
    }
    None
}

/// What kernels knew of BTF `age` additions ago. aya-obj replaces the rest with older kinds.
fn features(age: u32) -> BtfFeatures {
    let [
        enum64,
        type_tag,
        decl_tag,
        float,
        global_func,
        datasec,
        func,
    ] = std::array::from_fn(|added| added as u32 >= age);
    BtfFeatures::new(
        func,
        global_func,
        datasec,
        true,
        float,
        decl_tag,
        type_tag,
        enum64,
    )
}

/// Fills in what the compiler leaves to the loader, and blanks out externs, which the kernel
/// refuses. Every type keeps its id.
fn completed(elf: &Elf) -> Option<Btf> {
    let original = elf.btf.as_ref()?;
    let is_extern = |ty: &Type| match ty.kind {
        Kind::Func => ty.info & 0xffff == LINKAGE_EXTERN,
        Kind::Var => ty.items[0] == LINKAGE_EXTERN,
        _ => false,
    };
    let mut btf = original.clone();
    for ty in &mut btf.types {
        let keep = match ty.kind {
            Kind::DataSec => lay_out(ty, original, elf).is_some(),
            Kind::DeclTag => !original.get(ty.size_or_type).is_some_and(is_extern),
            _ => !is_extern(ty),
        };
        if !keep {
            *ty = Type {
                name: 0,
                kind: Kind::Ptr,
                info: 0,
                size_or_type: 0,
                items: Vec::new(),
            };
        } else if ty.kind == Kind::Func {
            // A hidden function is verified with its callers, like a static one.
            let name = original.string(ty.name);
            if elf.symbols.iter().any(|s| s.is_hidden && s.name == name) {
                ty.info = LINKAGE_STATIC;
            }
        }
    }
    Some(btf)
}

/// Gives a data section its size, and its variables their offsets. `None` if it is one of externs.
fn lay_out(section: &mut Type, btf: &Btf, elf: &Elf) -> Option<()> {
    let index = elf.section_named(btf.string(section.name))?;
    let (variables, _) = section.items.as_chunks_mut();
    for [id, offset, _size] in variables.iter_mut() {
        let name = btf.string(btf.get(*id)?.name);
        match elf.symbols_in(index).find(|symbol| symbol.name == name) {
            Some(symbol) => *offset = symbol.offset as u32,
            // A stripped static variable has its offset already.
            None if btf.get(*id)?.items.first() == Some(&LINKAGE_STATIC) => {}
            None => return None,
        }
    }
    variables.sort_by_key(|&[_, offset, _]| offset);
    section.size_or_type = elf.sections[index].size as u32;
    (section.size_or_type != 0 && !variables.is_empty()).then_some(())
}
