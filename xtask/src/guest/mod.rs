//! Runs the sweep or a test under another kernel in QEMU, to meet other verifiers.

mod kernel;
mod root;

use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode, Stdio};

use anyhow::{Context, Result, bail, ensure};
use bpfhone_testkit::find_program;
use xshell::Shell;

use kernel::Kernel;
use root::Root;

#[derive(clap::Args)]
pub struct Arguments {
    /// 6.1 or 6.12 for Debian's kernel, or the path of an x86-64 kernel image
    kernel: PathBuf,
    /// Run this test in place of the sweep
    #[arg(long, value_parser = ["verifiers", "generated"])]
    test: Option<String>,
    /// Arguments for `cargo xtask sweep`, or for the test
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    arguments: Vec<String>,
}

/// Returns the exit status of the sweep or the test.
pub fn run(arguments: &Arguments) -> Result<ExitCode> {
    let install = "run `apt-get install qemu-system-x86 busybox-static cpio`";
    let qemu = find_program("qemu-system-x86_64").context(install)?;
    let busybox = find_program("busybox").context(install)?;
    find_program("cpio").context(install)?;

    let kernel = Kernel::find(&arguments.kernel, &busybox)?;
    let shell = Shell::new()?;
    let scratch = shell.create_temp_dir()?;
    let root = Root::new(&scratch.path().join("root"), &kernel, &busybox)?;
    match &arguments.test {
        Some(test) => root.add_test(test, &arguments.arguments)?,
        None => root.add_sweep(&arguments.arguments)?,
    }
    let initramfs = scratch.path().join("initramfs");
    root.pack(&initramfs)?;

    let console = scratch.path().join("console");
    let mut machine = Command::new(qemu);
    machine.arg("-kernel").arg(&kernel.image);
    machine.arg("-initrd").arg(initramfs);
    match boot(&mut machine, &console)? {
        Some(status) => Ok(status.into()),
        None => bail!(
            "the guest stopped early; docs/development.md says what its kernel needs\n{}",
            String::from_utf8_lossy(&shell.read_binary_file(console)?)
        ),
    }
}

/// Passes the guest's output on, and returns its command's exit status if it got that far.
fn boot(qemu: &mut Command, console: &Path) -> Result<Option<u8>> {
    // One CPU, because Debian's kernels sometimes panic while booting on two emulated ones.
    const MACHINE: &str = "-cpu max -smp 1 -m 3G -nic none -display none -monitor none -no-reboot";
    let mut guest = qemu
        .args(MACHINE.split(' '))
        // Emulation is slow, but works inside other virtual machines too.
        .args(["-accel", "tcg"])
        .args(["-append", "console=ttyS0 panic=-1 quiet"])
        .args(["-serial", &format!("file:{}", console.display())])
        .args(["-serial", "stdio"])
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .spawn()?;

    let mut status = None;
    for line in BufReader::new(guest.stdout.take().context("no pipe")?).lines() {
        let line = line?;
        if let Some(number) = line.strip_prefix("guest exit status: ") {
            status = number.trim().parse().ok();
        } else if let Some(message) = line.strip_prefix("guest stderr: ") {
            eprintln!("{message}");
        } else {
            println!("{line}");
        }
    }
    ensure!(guest.wait()?.success(), "QEMU failed");
    Ok(status)
}
