//! Runs the sweep under one of Debian's kernels in QEMU, to meet older verifiers.

use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode, Stdio};
use std::{env, fs};

use anyhow::{Context, Result, bail, ensure};
use bpfhone_testkit::{Corpus, Suite, find_program, workspace_root};
use xshell::{Shell, cmd};

use crate::directory::fill_atomically;
use crate::{debian, sweep};

#[derive(clap::Args)]
pub struct Arguments {
    /// The kernel to boot
    #[arg(value_parser = ["6.1", "6.12"])]
    series: String,
    /// Arguments for `cargo xtask sweep`
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    sweep: Vec<String>,
}

/// Returns the sweep's exit status.
pub fn run(arguments: &Arguments) -> Result<ExitCode> {
    let install = "run `apt-get install qemu-system-x86 busybox-static cpio`";
    let qemu = find_program("qemu-system-x86_64").context(install)?;
    let busybox = find_program("busybox").context(install)?;
    find_program("cpio").context(install)?;

    let shell = Shell::new()?;
    let kernel = fetch_kernel(&shell, &arguments.series, &busybox)?;
    let scratch = shell.create_temp_dir()?;
    shell.change_dir(shell.create_dir(scratch.path().join("root"))?);
    lay_out_root(&shell, &kernel, &busybox, &arguments.sweep)?;

    let initramfs = scratch.path().join("initramfs");
    let files = cmd!(shell, "find .").read()?;
    cmd!(shell, "cpio --quiet --create --format=newc -O {initramfs}")
        .stdin(files)
        .quiet()
        .run()?;

    let console = scratch.path().join("console");
    let mut machine = Command::new(qemu);
    machine.arg("-kernel").arg(debian::kernel_image(&kernel)?);
    machine.arg("-initrd").arg(initramfs);
    match boot(&mut machine, &console)? {
        Some(status) => Ok(status.into()),
        None => bail!("the guest stopped early:\n{}", shell.read_file(console)?),
    }
}

/// Returns a directory with the kernel package's `boot`, and its tunnel modules in `lib/modules`.
fn fetch_kernel(shell: &Shell, series: &str, busybox: &Path) -> Result<PathBuf> {
    let package = debian::kernel_package(series)?;
    let directory = workspace_root().join(".cache/kernels").join(&package);
    if directory.exists() {
        return Ok(directory);
    }
    fill_atomically(&directory, |root| {
        let unpacked = root.join("package");
        debian::unpack(&[&package], &unpacked)?;
        fs::rename(unpacked.join("boot"), root.join("boot"))?;

        let release = package.trim_start_matches("linux-image-");
        let modules = format!("lib/modules/{release}/kernel/net");
        let places = [unpacked.join(&modules), unpacked.join("usr").join(&modules)];
        let source = places.iter().find(|place| place.exists());
        let source = source.context("the kernel's package has no modules")?;
        let kept = shell.create_dir(root.join(&modules))?;
        for protocol in ["ipv4", "ipv6", "xfrm"] {
            fs::rename(source.join(protocol), kept.join(protocol))?;
        }
        cmd!(shell, "{busybox} depmod -b {root} {release}")
            .quiet()
            .run()?;
        Ok(shell.remove_path(unpacked)?)
    })?;
    Ok(directory)
}

/// Fills the shell's directory with the guest's files.
fn lay_out_root(shell: &Shell, kernel: &Path, busybox: &Path, arguments: &[String]) -> Result<()> {
    for directory in ["bin", "boot", "corpus", "dev", "proc", "sys", "tmp"] {
        shell.create_dir(directory)?;
    }
    shell.copy_file(workspace_root().join("xtask/guest/init"), "init")?;
    install_program(shell, busybox, "bin/busybox")?;
    install_program(shell, &sweep::build()?, "bin/sweep")?;
    write_command(shell, arguments)?;

    // Loaders read the kernel's configuration there, for `.kconfig` variables.
    let image = debian::kernel_image(kernel)?;
    let configuration = image.to_string_lossy().replace("/vmlinuz-", "/config-");
    shell.copy_file(configuration, "boot")?;
    cmd!(shell, "cp -r {kernel}/lib .").quiet().run()?;

    // The sweep says what is missing, if it needs the corpus.
    let Some(corpus) = Corpus::open() else {
        return Ok(());
    };
    let asked_for = |suite: &Suite| arguments.iter().any(|word| word.contains(suite.name()));
    let large = Some(Suite::Selftests).filter(|suite| corpus.has(*suite) && asked_for(suite));
    for suite in Suite::STANDARD.into_iter().chain(large) {
        let directory = Corpus::location().join(suite.name());
        cmd!(shell, "cp -r {directory} corpus").quiet().run()?;
    }
    Ok(())
}

/// Has the guest run the sweep in the same directory as here, with a copy of each path it names.
fn write_command(shell: &Shell, arguments: &[String]) -> Result<()> {
    let here = env::current_dir()?;
    shell.create_dir(here.strip_prefix("/")?)?;
    let paths = arguments.iter().map(|argument| here.join(argument));
    for path in paths.filter(|path| path.exists()) {
        cmd!(shell, "cp -rL --parents {path} .").quiet().run()?;
    }
    let directory = shlex::try_quote(here.to_str().context("the directory is not UTF-8")?)?;
    let arguments = shlex::try_join(arguments.iter().map(String::as_str))?;
    Ok(shell.write_file("command", format!("cd {directory} && sweep {arguments}\n"))?)
}

/// Copies a program, and the shared libraries that it needs.
fn install_program(shell: &Shell, program: &Path, destination: &str) -> Result<()> {
    shell.copy_file(program, destination)?;
    // ldd fails on a static program.
    let report = cmd!(shell, "ldd {program}").ignore_status().ignore_stderr();
    for word in report.read()?.split_whitespace() {
        if word.starts_with('/') {
            cmd!(shell, "cp --parents {word} .").quiet().run()?;
        }
    }
    Ok(())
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
