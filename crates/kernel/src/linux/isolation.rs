//! Making test runs repeatable, and keeping them from the host's network.

#![allow(unsafe_code)]

use std::cell::Cell;
use std::fs::File;
use std::io::{Read, Write};
use std::os::fd::FromRawFd;
use std::{io, mem};

thread_local! {
    static IS_ISOLATED: Cell<bool> = const { Cell::new(false) };
}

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
        check(libc::unshare(libc::CLONE_NEWNET))?;
    }
    IS_ISOLATED.set(true);
    Ok(())
}

/// The CPU that the calling thread runs on, which does not change once it is isolated.
pub fn current_cpu() -> io::Result<usize> {
    // SAFETY: the call takes no arguments and touches no memory.
    let cpu = unsafe { libc::sched_getcpu() };
    cpu.try_into().map_err(|_| io::Error::last_os_error())
}

/// Sees to it that an isolated thread's namespace has an interface with this index, for a device
/// map to name. It is one end of a veth pair that stays down.
pub fn add_interface(ifindex: u32) -> io::Result<()> {
    const LOOPBACK: u32 = 1;
    const VETH_INFO_PEER: u16 = 1;
    if !IS_ISOLATED.get() {
        return Err(io::Error::other(
            "interfaces are only added in a namespace of our own",
        ));
    }
    if ifindex <= LOOPBACK {
        return Ok(());
    }
    // A `struct ifinfomsg`.
    let link = |index: u32| [[0; 4], index.to_ne_bytes(), [0; 4], [0; 4]].concat();
    // Each of these payloads is a multiple of four bytes long.
    let attribute = |kind: u16, payload: &[u8]| {
        let length = 4 + payload.len() as u16;
        [&length.to_ne_bytes(), &kind.to_ne_bytes(), payload].concat()
    };
    // The peer must not take an index that is asked for later.
    let peer = attribute(VETH_INFO_PEER, &link(ifindex ^ 1 << 30));
    let info = [
        attribute(libc::IFLA_INFO_KIND, b"veth"),
        attribute(libc::IFLA_INFO_DATA, &peer),
    ];
    let body = [
        link(ifindex),
        attribute(libc::IFLA_LINKINFO, &info.concat()),
    ]
    .concat();
    let flags = libc::NLM_F_REQUEST | libc::NLM_F_ACK | libc::NLM_F_CREATE | libc::NLM_F_EXCL;
    match ask_netlink(libc::RTM_NEWLINK, flags as u16, &body) {
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Ok(()),
        result => result,
    }
}

fn ask_netlink(kind: u16, flags: u16, body: &[u8]) -> io::Result<()> {
    const HEADER_BYTES: usize = 16;
    let socket_type = libc::SOCK_RAW | libc::SOCK_CLOEXEC;
    // SAFETY: the call takes no pointers, and nothing else owns the descriptor that it returns.
    let mut socket =
        match unsafe { libc::socket(libc::AF_NETLINK, socket_type, libc::NETLINK_ROUTE) } {
            ..0 => return Err(io::Error::last_os_error()),
            // SAFETY: as above.
            fd => unsafe { File::from_raw_fd(fd) },
        };
    let length = ((HEADER_BYTES + body.len()) as u32).to_ne_bytes();
    let header = [
        &length[..],
        &kind.to_ne_bytes(),
        &flags.to_ne_bytes(),
        &[0; 8],
    ]
    .concat();
    socket.write_all(&[&header, body].concat())?;
    // The acknowledgement starts with an error number, and the rest of it is dropped.
    let mut reply = [0; HEADER_BYTES + 4];
    socket.read_exact(&mut reply)?;
    let [.., a, b, c, d] = reply;
    match i32::from_ne_bytes([a, b, c, d]) {
        0 => Ok(()),
        error => Err(io::Error::from_raw_os_error(-error)),
    }
}
