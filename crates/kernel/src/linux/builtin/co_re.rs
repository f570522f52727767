//! CO-RE relocation, by aya-obj.
//!
//! aya-obj refuses a whole object for one section name, map or relocation that it does not know.
//! So it is given an object made for the purpose, with one linked program and nothing else.

use std::error::Error as StdError;
use std::fs::File;
use std::io::{self, Read};
use std::panic::{self, AssertUnwindSafe};
use std::path::Path;
use std::sync::OnceLock;

use object::write::{Symbol, SymbolSection};
use object::{
    Architecture, BinaryFormat, Endianness, Object as _, ObjectSection, SectionKind, SymbolFlags,
    SymbolKind, SymbolScope,
};

use super::link::{Insn, Linked};
use crate::linux::btf::{self, Btf};
use crate::linux::{Object, host};
use crate::{Error, Rejection};

const SECTION: &str = "socket";

/// The size of the largest file of types. A kernel with all its DWARF is about half as large.
const MAX_GIB: u64 = 2;

/// The types that CO-RE relocations are resolved against.
pub(in crate::linux) struct TargetBtf(aya_obj::btf::Btf);

impl TargetBtf {
    /// Reads raw BTF, or the `.BTF` section of an ELF file.
    pub fn read(path: &Path) -> Result<Self, Error> {
        let unusable = |reason: String| Error::ExternalBtf {
            path: path.to_owned(),
            reason,
        };
        let file = read_types(path).map_err(|error| unusable(error.to_string()))?;
        let elf = object::File::parse(file.as_slice()).ok();
        let section = elf
            .as_ref()
            .and_then(|elf| elf.section_by_name(".BTF")?.data().ok());
        // Our reader checks the lengths that aya-obj takes on trust.
        let btf = Btf::parse(section.unwrap_or(&file))
            .ok_or_else(|| unusable("it holds no BTF of this machine's byte order".to_owned()))?;
        contain(|| aya_obj::btf::Btf::parse(&btf.to_bytes(), Default::default()))
            .map(Self)
            .map_err(unusable)
    }

    fn of_kernel() -> Result<&'static Self, Rejection> {
        static BTF: OnceLock<Result<TargetBtf, Error>> = OnceLock::new();
        let btf = BTF.get_or_init(|| Self::read(host::KERNEL_BTF.as_ref()));
        btf.as_ref().map_err(|error| {
            Rejection::by_loader(format!("CO-RE needs external BTF, for want of {error}"))
        })
    }
}

/// Reads a file, but no more than its start if that is neither ELF's nor BTF's.
fn read_types(path: &Path) -> io::Result<Vec<u8>> {
    let (file, limit) = (File::open(path)?, MAX_GIB << 30);
    let too_large = || io::Error::other(format!("it is larger than {MAX_GIB} GiB"));
    if file.metadata()?.len() > limit {
        return Err(too_large());
    }
    let mut bytes = Vec::new();
    (&file).take(4).read_to_end(&mut bytes)?;
    if bytes == b"\x7fELF" || bytes.starts_with(&btf::preamble()[..2]) {
        file.take(limit).read_to_end(&mut bytes)?;
    }
    if bytes.len() as u64 > limit {
        return Err(too_large());
    }
    Ok(bytes)
}

/// Applies a program's CO-RE relocations, or leaves them in `linked` for the kernel to apply.
pub(super) fn relocate(
    object: &Object,
    linked: &mut Linked,
    kernel_has_local_btf: bool,
) -> Result<(), Rejection> {
    let (Some(local), false) = (&object.elf.btf, linked.core_relocations.is_empty()) else {
        return Ok(());
    };
    let target = match &object.external_btf {
        Some((_, btf)) => btf,
        None => TargetBtf::of_kernel()?,
    };
    let relocated = carrier(local, &linked.encode(), &linked.core_relocations)
        .and_then(|mut carrier| contain(|| carrier.relocate_btf(&target.0)).map(|()| carrier));
    match relocated {
        Ok(carrier) => {
            let code = carrier.functions.values().flat_map(|f| &f.instructions);
            for (slot, insn) in linked.code.iter_mut().zip(code) {
                *slot = Insn::new(
                    insn.code,
                    insn.dst_reg(),
                    insn.src_reg(),
                    insn.off,
                    insn.imm,
                );
            }
            linked.core_relocations.clear();
            Ok(())
        }
        // The kernel's own relocator knows kinds that aya-obj does not, but no external types.
        Err(_)
            if object.external_btf.is_none()
                && kernel_has_local_btf
                && host::is_at_least(5, 17) =>
        {
            Ok(())
        }
        Err(cause) => Err(Rejection::needs_libbpf(&format!(
            "a CO-RE relocation ({cause})"
        ))),
    }
}

/// Wraps BTF, and one program with its CO-RE relocations, in aya-obj's idea of an object.
pub(super) fn carrier(
    btf: &Btf,
    code: &[[u8; 8]],
    relocations: &[[u32; 4]],
) -> Result<aya_obj::Object, String> {
    let mut btf = btf.clone();
    let table = [16, btf.add_string(SECTION), relocations.len() as u32];
    let table = [&table, relocations.as_flattened()].concat();
    // The header's length, then the offset and the length of each of the three tables.
    let header = [32, 0, 0, 0, 0, 0, 4 * table.len() as u32];
    let mut btf_ext = btf::preamble();
    btf_ext.extend(header.iter().chain(&table).flat_map(|w| w.to_ne_bytes()));

    let mut elf =
        object::write::Object::new(BinaryFormat::Elf, Architecture::Bpf, Endianness::default());
    let mut add = |name: &str, kind, data: &[u8]| {
        let section = elf.add_section(Vec::new(), name.into(), kind);
        elf.append_section_data(section, data, 8);
        section
    };
    add(".BTF", SectionKind::Other, &btf.to_bytes());
    add(".BTF.ext", SectionKind::Other, &btf_ext);
    let section = add(SECTION, SectionKind::Text, code.as_flattened());
    elf.add_symbol(Symbol {
        name: b"program".to_vec(),
        value: 0,
        size: size_of_val(code) as u64,
        kind: SymbolKind::Text,
        scope: SymbolScope::Dynamic,
        weak: false,
        section: SymbolSection::Section(section),
        flags: SymbolFlags::None,
    });
    let mut bytes = Vec::new();
    elf.emit(&mut bytes).map_err(|error| error.to_string())?;
    contain(|| aya_obj::Object::parse(&bytes))
}

/// Runs aya-obj, which panics on some odd types, and returns the root cause of any failure.
pub(super) fn contain<T, E: StdError>(work: impl FnOnce() -> Result<T, E>) -> Result<T, String> {
    let result = panic::catch_unwind(AssertUnwindSafe(work));
    let result = result.map_err(|_| "aya-obj cannot process these types".to_owned())?;
    result.map_err(|error| {
        let mut cause: &dyn StdError = &error;
        while let Some(source) = cause.source() {
            cause = source;
        }
        cause.to_string()
    })
}
