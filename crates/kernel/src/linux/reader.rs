//! Readers of ring and perf buffers that throw every record away.

#![allow(unsafe_code)]

use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd};
use std::sync::atomic::{AtomicUsize, Ordering};

use super::{Map, MapKind, sys};

/// Holds any record, since one has less than 64 KiB.
const PERF_BUFFER_BYTES: usize = 1 << 17;

/// Keeps room in a buffer, so that a program's output succeeds as it does in service.
#[derive(Debug)]
pub struct Reader(Buffer);

#[derive(Debug)]
enum Buffer {
    Ring {
        consumer: Mapping,
        producer: Mapping,
    },
    /// The kernel overwrites a buffer that is mapped read-only.
    Perf { _pages: Mapping },
}

impl Reader {
    /// A reader for what programs on `cpu` put into `map`, if that is a ring or perf buffer.
    pub fn attach(map: &Map, cpu: usize) -> io::Result<Option<Self>> {
        let page = sys::page_size() as usize;
        let buffer = if map.definition().is(&[MapKind::BPF_MAP_TYPE_RINGBUF]) {
            Buffer::Ring {
                consumer: Mapping::new(map.as_fd(), 0, page, libc::PROT_WRITE)?,
                producer: Mapping::new(map.as_fd(), page, page, 0)?,
            }
        } else if map
            .definition()
            .is(&[MapKind::BPF_MAP_TYPE_PERF_EVENT_ARRAY])
        {
            let event = open_output_event(cpu)?;
            let _pages = Mapping::new(event.as_fd(), 0, page + PERF_BUFFER_BYTES.max(page), 0)?;
            map.set_fd(&(cpu as u32).to_ne_bytes(), &event)?;
            Buffer::Perf { _pages }
        } else {
            return Ok(None);
        };
        Ok(Some(Self(buffer)))
    }

    /// Empties the buffer. Call it between runs.
    pub fn discard(&self) {
        if let Buffer::Ring { consumer, producer } = &self.0 {
            // SAFETY: each page starts with a position, which the kernel reads and writes whole.
            // The read-only one is only loaded from, with an ordering that needs no write.
            unsafe {
                let end = AtomicUsize::from_ptr(producer.start.cast()).load(Ordering::Relaxed);
                AtomicUsize::from_ptr(consumer.start.cast()).store(end, Ordering::Release);
            }
        }
    }
}

fn open_output_event(cpu: usize) -> io::Result<OwnedFd> {
    const PERF_TYPE_SOFTWARE: u32 = 1;
    const PERF_COUNT_SW_BPF_OUTPUT: u64 = 10;
    const PERF_SAMPLE_RAW: u64 = 1 << 10;
    const PERF_FLAG_FD_CLOEXEC: libc::c_ulong = 1 << 3;
    /// The first version of `struct perf_event_attr`.
    #[repr(C)]
    struct Attributes {
        kind: u32,
        size: u32,
        config: u64,
        sample_period: u64,
        sample_type: u64,
        rest: [u64; 4],
    }
    let attributes = Attributes {
        kind: PERF_TYPE_SOFTWARE,
        size: size_of::<Attributes>() as u32,
        config: PERF_COUNT_SW_BPF_OUTPUT,
        sample_period: 1,
        sample_type: PERF_SAMPLE_RAW,
        rest: [0; 4],
    };
    let (any_process, cpu, no_group) = (-1, cpu as libc::c_int, -1);
    // SAFETY: the attributes state their own size, and nothing else owns the new descriptor.
    unsafe {
        let number = libc::SYS_perf_event_open;
        match libc::syscall(
            number,
            &raw const attributes,
            any_process,
            cpu,
            no_group,
            PERF_FLAG_FD_CLOEXEC,
        ) {
            ..0 => Err(io::Error::last_os_error()),
            fd => Ok(OwnedFd::from_raw_fd(fd as i32)),
        }
    }
}

#[derive(Debug)]
struct Mapping {
    start: *mut libc::c_void,
    length: usize,
}

impl Mapping {
    /// It can be read, and has any further `protection`.
    fn new(fd: BorrowedFd<'_>, offset: usize, length: usize, protection: i32) -> io::Result<Self> {
        let (protection, fd) = (libc::PROT_READ | protection, fd.as_raw_fd());
        let (anywhere, offset) = (std::ptr::null_mut(), offset as libc::off_t);
        // SAFETY: the kernel chooses the address, so no memory in use is replaced.
        match unsafe { libc::mmap(anywhere, length, protection, libc::MAP_SHARED, fd, offset) } {
            libc::MAP_FAILED => Err(io::Error::last_os_error()),
            start => Ok(Self { start, length }),
        }
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: this is the whole of a mapping, and no reference to it outlives `self`.
        unsafe { libc::munmap(self.start, self.length) };
    }
}
