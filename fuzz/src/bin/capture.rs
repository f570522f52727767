//! The input is a pcap or pcapng file. The packets that are read must survive being written.

#![no_main]

use bpfhone_workload::{CaptureError, CaptureReader, CaptureWriter, MAX_PACKET_BYTES};

fn copy(capture: &[u8], writer: &mut CaptureWriter<Vec<u8>>) -> Result<(), CaptureError> {
    let mut reader = CaptureReader::new(capture)?;
    while let Some(packet) = reader.next_packet()? {
        assert!(packet.data.len() <= MAX_PACKET_BYTES);
        writer.write(packet.time, packet.data).unwrap();
    }
    Ok(())
}

libfuzzer_sys::fuzz_target!(|capture: &[u8]| {
    let mut first = CaptureWriter::new(Vec::new()).unwrap();
    if let Err(error) = copy(capture, &mut first) {
        assert!(!error.to_string().is_empty());
    }
    let first = first.into_inner();
    let mut second = CaptureWriter::new(Vec::new()).unwrap();
    copy(&first, &mut second).expect("what was written can be read");
    assert_eq!(first, second.into_inner());
});
