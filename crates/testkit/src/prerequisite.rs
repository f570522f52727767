//! Checks for what a test needs from the machine.

use std::io::Write;
use std::path::PathBuf;
use std::{env, fs, io, thread};

/// Says that the calling test is skipped for want of `what`.
///
/// # Panics
///
/// When the environment variable `CI` is set.
pub fn report_missing(what: &str) {
    let message = format!("needs {what}; `scripts/test` provides it");
    assert!(env::var_os("CI").is_none(), "this test {message}");
    let thread = thread::current();
    let test = thread.name().unwrap_or("a test");
    // The test harness would swallow `eprintln!`, since a skipped test passes.
    let _ = writeln!(io::stderr(), "SKIPPED {test}: {message}");
}

/// Finds a program on `PATH`, or reports it missing.
pub fn tool(name: &str) -> Option<PathBuf> {
    let found = find_program(name);
    if found.is_none() {
        report_missing(&format!("the program {name}"));
    }
    found
}

/// Like [`tool`], but reports nothing.
pub fn find_program(name: &str) -> Option<PathBuf> {
    let path = env::var_os("PATH").unwrap_or_default();
    // Debian puts bpftool in sbin, which only root has on its path.
    env::split_paths(&path)
        .chain([PathBuf::from("/usr/sbin")])
        .map(|directory| directory.join(name))
        .find(|candidate| candidate.is_file())
}

/// Whether this process may load any type of eBPF program. If not, reports that.
pub fn can_load_programs() -> bool {
    let privileged = has_bpf_privileges();
    if !privileged {
        report_missing("root, to load eBPF programs");
    }
    privileged
}

/// Like [`can_load_programs`], but reports nothing.
pub fn has_bpf_privileges() -> bool {
    fs::read_to_string("/proc/self/status").is_ok_and(|status| grants_bpf(&status))
}

fn grants_bpf(process_status: &str) -> bool {
    const NET_ADMIN: u64 = 1 << 12;
    const SYS_ADMIN: u64 = 1 << 21;
    const PERFMON: u64 = 1 << 38;
    const BPF: u64 = 1 << 39;
    let effective = process_status
        .lines()
        .find_map(|line| line.strip_prefix("CapEff:"))
        .and_then(|hex| u64::from_str_radix(hex.trim(), 16).ok())
        .unwrap_or(0);
    [SYS_ADMIN, BPF | PERFMON | NET_ADMIN]
        .into_iter()
        .any(|needed| needed & !effective == 0)
}

#[cfg(test)]
mod tests {
    use super::grants_bpf;

    #[test]
    fn bpf_needs_sys_admin_or_all_three_narrower_capabilities() {
        assert!(grants_bpf("Name:\tx\nCapEff:\t0000000000200000\n"));
        assert!(grants_bpf("CapEff:\t000000c000001000\n"));
        assert!(!grants_bpf("CapEff:\t0000008000000000\n"));
        assert!(!grants_bpf("CapPrm:\t000001ffffffffff\nCapEff:\t0\n"));
    }
}
