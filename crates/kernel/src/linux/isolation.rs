//! Making test runs repeatable, and keeping them from the host's network.

#![allow(unsafe_code)]

use std::{io, mem};

/// Prepares the calling thread for test runs, for the rest of its life.
///
/// It gets an empty network namespace: in a test run, helpers really send clones of the packet and
/// really look up routes and sockets. It also stays on one CPU, since per-CPU maps and LRU lists
/// show which. Threads with consecutive values of `worker` get different CPUs, if there are enough.
pub fn isolate_thread(worker: usize) -> io::Result<()> {
    let check = |result| match result {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    };
    let size = size_of::<libc::cpu_set_t>();
    // SAFETY: a set of CPUs is plain bits, passed with its size and indexed below `CPU_SETSIZE`.
    // A new network namespace changes no memory and no file descriptor.
    unsafe {
        let mut cpus: libc::cpu_set_t = mem::zeroed();
        check(libc::sched_getaffinity(0, size, &raw mut cpus))?;
        let allowed: Vec<_> = (0..libc::CPU_SETSIZE as usize)
            .filter(|&cpu| libc::CPU_ISSET(cpu, &cpus))
            .collect();
        libc::CPU_ZERO(&mut cpus);
        libc::CPU_SET(allowed[worker % allowed.len()], &mut cpus);
        check(libc::sched_setaffinity(0, size, &raw const cpus))?;
        check(libc::unshare(libc::CLONE_NEWNET))
    }
}

/// The CPU that the calling thread runs on, which does not change once it is isolated.
pub fn current_cpu() -> io::Result<usize> {
    // SAFETY: the call takes no arguments and touches no memory.
    let cpu = unsafe { libc::sched_getcpu() };
    cpu.try_into().map_err(|_| io::Error::last_os_error())
}
