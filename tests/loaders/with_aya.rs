//! aya, as a loader.

use std::os::fd::{AsRawFd, OwnedFd};

use aya::programs::{Program, ProgramError, TestRun, TestRunOptions, Xdp};
use aya::{Ebpf, EbpfLoader};
use rayon::prelude::*;
use rustix::mount::{FsMountFlags, FsOpenFlags, MountAttrFlags, fsconfig_create, fsmount, fsopen};

use crate::loader::{Errors, Loader, Output, Runner};

pub struct Aya;

impl Loader for Aya {
    fn load(&self, objects: &[Vec<u8>]) -> Vec<Errors> {
        objects.par_iter().map(|object| load_all(object)).collect()
    }
}

impl Runner for Aya {
    fn name(&self) -> &'static str {
        "aya"
    }

    fn run(&self, object: &[u8], program: &str, packets: &[Vec<u8>]) -> Vec<Output> {
        let mut ebpf = Ebpf::load(object).unwrap();
        let program: &mut Xdp = ebpf.program_mut(program).unwrap().try_into().unwrap();
        program.load().unwrap();
        let run = |input: &Vec<u8>| {
            let mut packet = vec![0; input.len()];
            let options = TestRunOptions {
                data_in: Some(input),
                data_out: Some(&mut packet),
                ..TestRunOptions::new()
            };
            let result = program.test_run(options).unwrap();
            packet.truncate(result.data_size_out as usize);
            let verdict = result.return_value;
            Output { verdict, packet }
        };
        packets.iter().map(run).collect()
    }
}

fn load_all(object: &[u8]) -> Errors {
    let pins = detached_bpffs();
    let opened = EbpfLoader::new()
        .default_map_pin_directory(format!("/proc/self/fd/{}", pins.as_raw_fd()))
        .allow_unsupported_maps()
        .load(object);
    let mut ebpf = match opened {
        Ok(ebpf) => ebpf,
        Err(error) => return Errors::from([(String::new(), Some(format!("{error:?}")))]),
    };
    let programs = ebpf.programs_mut();
    programs
        .filter_map(|(name, program)| {
            let error = load(program)?.err().map(|error| error.to_string());
            Some((name.to_owned(), error))
        })
        .collect()
}

/// A place for the maps that ask to be pinned. It is mounted nowhere, and goes with the descriptor.
fn detached_bpffs() -> OwnedFd {
    let context = fsopen("bpf", FsOpenFlags::FSOPEN_CLOEXEC).unwrap();
    fsconfig_create(&context).unwrap();
    fsmount(
        &context,
        FsMountFlags::FSMOUNT_CLOEXEC,
        MountAttrFlags::empty(),
    )
    .unwrap()
}

/// Gives `None` for the types whose target aya wants from the application.
fn load(program: &mut Program) -> Option<Result<(), ProgramError>> {
    Some(match program {
        Program::CgroupSkb(program) => program.load(),
        Program::CgroupSysctl(program) => program.load(),
        Program::FlowDissector(program) => program.load(),
        Program::KProbe(program) => program.load(),
        Program::PerfEvent(program) => program.load(),
        Program::RawTracePoint(program) => program.load(),
        Program::SchedClassifier(program) => program.load(),
        Program::SockOps(program) => program.load(),
        Program::SocketFilter(program) => program.load(),
        Program::TracePoint(program) => program.load(),
        Program::UProbe(program) => program.load(),
        Program::Xdp(program) => program.load(),
        _ => return None,
    })
}
