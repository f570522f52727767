//! The suites that Debian has already compiled.

use std::fs;
use std::path::Path;

use anyhow::Result;

pub fn copy_xdp_tools(sources: &Path, output: &Path) -> Result<()> {
    for entry in fs::read_dir(sources.join("root/usr/lib/x86_64-linux-gnu/bpf"))? {
        let entry = entry?;
        fs::copy(entry.path(), output.join(entry.file_name()))?;
    }
    Ok(())
}

/// Each of the tools embeds its eBPF object in a skeleton.
pub fn extract_libbpf_tools(sources: &Path, output: &Path) -> Result<()> {
    for entry in fs::read_dir(sources.join("root/usr/sbin"))? {
        let entry = entry?;
        let name = entry.file_name().to_string_lossy().into_owned();
        // xdp-tools shares the directory.
        if !entry.file_type()?.is_file() || name.starts_with("xdp") {
            continue;
        }
        if let Some(object) = embedded_object(&fs::read(entry.path())?) {
            fs::write(output.join(name + ".o"), object)?;
        }
    }
    Ok(())
}

/// The first little-endian eBPF object in `executable`. Its section table marks its end.
fn embedded_object(executable: &[u8]) -> Option<&[u8]> {
    const ELF64_LITTLE_ENDIAN: &[u8] = b"\x7fELF\x02\x01\x01";
    const RELOCATABLE_BPF: &[u8] = b"\x01\x00\xf7\x00";
    let start = executable.windows(64).position(|header| {
        header.starts_with(ELF64_LITTLE_ENDIAN) && header[16..].starts_with(RELOCATABLE_BPF)
    })?;
    let object = &executable[start..];
    let table = usize::try_from(u64::from_le_bytes(*object[40..].first_chunk()?)).ok()?;
    let entry_size = usize::from(u16::from_le_bytes(*object[58..].first_chunk()?));
    let entries = usize::from(u16::from_le_bytes(*object[60..].first_chunk()?));
    object.get(..table.checked_add(entry_size * entries)?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_embedded_object_is_cut_out_exactly() -> Result<()> {
        let object = fs::read(bpfhone_testkit::firewall_object())?;
        let host_header = b"\x7fELF\x02\x01\x01\0\0\0\0\0\0\0\0\0\x03\x00\x3e\x00";
        let executable = [host_header, &object[..], b"more code"].concat();
        assert_eq!(embedded_object(&executable), Some(&object[..]));
        assert_eq!(embedded_object(&object[..object.len() - 1]), None);
        Ok(())
    }
}
