//! Calls, indirect jumps, limits and code that is no code.

use bpfhone_program::{Endian, FunctionId, Slot};
use bpfhone_vm::{CLOBBERED, Code, Fault, Processor};

use crate::flat::{Flat, Stop};
use crate::{BUDGET, code, run, run_on};

const EXIT: (u8, u8, u8, i16, i32) = (0x95, 0, 0, 0, 0);

fn run_slots(fields: &[(u8, u8, u8, i16, i32)], r2: u64) -> Result<u64, Stop> {
    let slot = |&(opcode, dst, src, offset, imm)| Slot {
        opcode,
        dst,
        src,
        offset,
        imm,
    };
    let code = Code::from_slots(fields.iter().map(slot).collect(), Endian::Little);
    run_on(&mut Flat::new(&[]), &code, [r2, 0])
}

fn set_r0(value: i32) -> (u8, u8, u8, i16, i32) {
    (0xb7, 0, 0, 0, value)
}

#[test]
fn a_call_keeps_the_callers_frame_and_saved_registers() {
    let callee = ".static f\nr6 = 9\n*(u64 *)(r10 - 8) = r6\nr0 = r1\nexit";
    let caller = "r6 = 1\n*(u64 *)(r10 - 8) = 20\nr1 = 300\ncall f";
    let sum = "r0 += r6\nr1 = *(u64 *)(r10 - 8)\nr0 += r1";
    assert_eq!(run(&format!("{caller}\n{sum}\nexit\n{callee}")), Ok(321));
    for call in ["call f", "call 5", "call some_kfunc"] {
        let text = format!("{call}\nr0 = r5\nexit\n{callee}");
        assert_eq!(run(&text), Ok(CLOBBERED));
    }
}

#[test]
fn callbacks_return_to_their_helper_and_tail_calls_to_the_callers_caller() {
    let text = |helper| {
        format!(
            "call middle\nr0 += 100\nexit
            .static middle\nr1 = 1\nr2 = last ll\ncall {helper}\nr0 += 10\nexit
            .static last\nr0 = r1\nexit"
        )
    };
    assert_eq!(run(&text(181)), Ok(111));
    assert_eq!(run(&text(12)), Ok(101));
}

#[test]
fn may_goto_jumps_when_the_host_says_so() {
    let text = "r0 = 0\nagain:\nmay_goto out\nr0 += 1\nif r0 != 0 goto again\nout:\nexit";
    assert_eq!(run(text), Ok(3));
}

#[test]
fn long_and_indirect_jumps_and_calls_reach_their_targets() {
    let sixth = Code::address_of(FunctionId(0), 5);
    let with = |first, r2| run_slots(&[set_r0(1), first, EXIT, EXIT, EXIT, set_r0(2), EXIT], r2);
    assert_eq!(with((0x06, 0, 0, 0, 3), 0), Ok(2));
    assert_eq!(with((0x85, 0, 1, 0, 3), 0), Ok(2));
    for through_r2 in [(0x0d, 2, 0, 0, 0), (0x8d, 2, 0, 0, 0), (0x8d, 0, 0, 0, 2)] {
        assert_eq!(with(through_r2, sixth), Ok(2));
        let stray = Fault::BadTarget(sixth + 3);
        assert_eq!(with(through_r2, sixth + 3), Err(stray.into()));
    }
}

#[test]
fn endless_loops_and_recursion_stop() {
    assert_eq!(run("again:\ngoto again"), Err(Fault::Budget(BUDGET).into()));
    let recursive = "call f\nexit\n.static f\ncall f\nexit";
    assert_eq!(run(recursive), Err(Fault::TooDeep.into()));
}

#[test]
fn bad_code_is_a_fault() {
    let invalid = [
        (0xb7, 10, 0, 0, 0),
        (0xbf, 0, 11, 0, 0),
        (0x07, 0, 0, 1, 0),
        (0xd4, 0, 0, 0, 8),
        (0x99, 0, 1, 0, 0),
        (0xdb, 1, 2, 0, 0x10),
        (0xf5, 0, 0, 0, 0),
        (0x85, 0, 1, 0, 9),
        (0x18, 0, 0, 0, 0),
    ];
    for slot in invalid {
        let fault = Fault::InvalidInstruction(slot.0);
        assert_eq!(run_slots(&[slot], 0), Err(fault.into()));
    }
    for slot in [set_r0(0), (0x05, 0, 0, -2, 0), (0x15, 2, 0, 9, 0)] {
        assert_eq!(run_slots(&[slot], 0), Err(Fault::LeftFunction.into()));
    }
    assert_eq!(run_slots(&[], 0), Err(Fault::NoCode.into()));
}

#[test]
fn no_opcode_panics() {
    for opcode in 0..=u8::MAX {
        for (offset, imm) in [
            (0, 0),
            (1, 16),
            (32, 1),
            (i16::MIN, i32::MIN),
            (-1, i32::MAX),
        ] {
            for register in [0, 2, 10, 15] {
                let slot = (opcode, register, register, offset, imm);
                let run = || run_slots(&[slot, slot, EXIT], u64::MAX);
                assert_eq!(run(), run());
            }
        }
    }
}

#[test]
fn a_run_resumes_anywhere_and_says_where_it_stopped() {
    let code =
        code("r0 = 1 ll\nr0 += r7\ncall f\nexit\n.static f\nr1 = 0\n*(u8 *)(r1 + 0) = 0\nexit");
    let mut processor = Processor::new(&code, BUDGET);
    let stop = processor.resume(&mut Flat::new(&[]), 2, [0; 11]);
    assert_eq!(stop, Err(Stop::BadAddress(0)));
    assert_eq!(code.locate(processor.pc()), (FunctionId(1), 1));
    assert_eq!(processor.executed(), 4);
}
