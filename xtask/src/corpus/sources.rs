//! Fetches what the suites are built from.
//!
//! The result has `root` (the unpacked packages), `linux` (part of the kernel's source),
//! `include` (libbpf's headers and `vmlinux.h`), `shim` and `versions.txt`.

use std::path::Path;

use anyhow::{Context, Result};
use bpfhone_testkit::{find_program, workspace_root};
use xshell::{Shell, cmd};

use crate::debian;

const LINUX_SERIES: &str = "6.12";

pub fn fetch(directory: &Path) -> Result<()> {
    let shell = Shell::new()?;
    shell.change_dir(directory);
    let root = directory.join("root");
    let source = format!("linux-source-{LINUX_SERIES}");
    let image = debian::kernel_package(LINUX_SERIES)?;
    let packages = [&source, &image, "libxdp1", "xdp-tools", "libbpf-tools"];
    shell.write_file("versions.txt", debian::unpack(&packages, &root)?)?;

    unpack_linux(&shell, &root.join(format!("usr/src/{source}.tar.xz")))?;
    write_vmlinux_header(&shell, &debian::kernel_image(&root)?)?;
    write_shim(&shell)?;
    for bulky in ["boot", "lib/modules", "usr/lib/modules", "usr/src"] {
        shell.remove_path(root.join(bulky))?;
    }
    Ok(())
}

fn unpack_linux(shell: &Shell, archive: &Path) -> Result<()> {
    let wanted = [
        "*/samples/bpf",
        "*/scripts/bpf_doc.py",
        "*/tools/arch/x86",
        "*/tools/build",
        "*/tools/include",
        "*/tools/lib",
        "*/tools/scripts",
        "*/tools/testing/selftests/bpf",
    ];
    shell.create_dir("linux")?;
    cmd!(shell, "tar -xf {archive} -C linux --strip-components=1")
        .args(["--wildcards", "--no-wildcards-match-slash"])
        .args(wanted)
        .quiet()
        .run()?;

    let here = shell.current_dir();
    let scratch = shell.create_dir("libbpf-build")?;
    cmd!(shell, "make -s -C linux/tools/lib/bpf install_headers")
        .arg(format!("OUTPUT={}/", scratch.display()))
        .arg(format!("DESTDIR={}", here.display()))
        .arg("prefix=")
        .quiet()
        .run()?;
    Ok(shell.remove_path(scratch)?)
}

/// Takes the types from Debian's kernel, so that the corpus does not depend on the running one.
fn write_vmlinux_header(shell: &Shell, image: &Path) -> Result<()> {
    let image = shell.read_binary_file(image)?;
    let payload = compressed_kernel(&image).context("vmlinuz is not an x86 boot image")?;
    cmd!(shell, "zstd -qd -o vmlinux").stdin(payload).run()?;
    let bpftool = find_program("bpftool").context("bpftool is not installed")?;
    let header = cmd!(shell, "{bpftool} btf dump file vmlinux format c").read()?;
    shell.write_file("include/vmlinux.h", header + "\n")?;
    Ok(shell.remove_path("vmlinux")?)
}

/// The offsets are those of the x86 boot protocol's setup header.
fn compressed_kernel(image: &[u8]) -> Option<&[u8]> {
    const SETUP_SECTORS: usize = 0x1f1;
    const PAYLOAD_OFFSET: usize = 0x248;
    const PAYLOAD_LENGTH: usize = 0x24c;
    let word = |at: usize| Some(u32::from_le_bytes(*image.get(at..)?.first_chunk()?) as usize);
    let start = (usize::from(*image.get(SETUP_SECTORS)?) + 1) * 512 + word(PAYLOAD_OFFSET)?;
    // The last four bytes hold the uncompressed size, and are not part of the stream.
    let length = word(PAYLOAD_LENGTH)?.checked_sub(4)?;
    image.get(start..start + length)
}

fn write_shim(shell: &Shell) -> Result<()> {
    let checked_in = workspace_root().join("xtask/shim");
    cmd!(shell, "cp -r {checked_in} shim").quiet().run()?;
    shell.write_file("shim/net/ipv6.h", "")?;
    let uapi = "bpf filter if if_ether if_packet if_tunnel in ip ipv6 mpls pkt_cls tcp udp";
    for header in uapi.split(' ') {
        let forward = format!("#include <linux/{header}.h>\n");
        shell.write_file(format!("shim/uapi/linux/{header}.h"), forward)?;
    }
    Ok(())
}
