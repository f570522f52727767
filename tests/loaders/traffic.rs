//! Packets that take the examples down each of their paths.

const ICMP: u8 = 1;
const TCP: u8 = 6;
const UDP: u8 = 17;
const ETHERNET_HEADER: usize = 14;

pub fn packets() -> Vec<Vec<u8>> {
    let ping = ipv4(ICMP, 64, &[8, 0, 0xf7, 0xfe, 0, 1, 0, 0]);
    let echo = ipv4(UDP, 64, &[0xc0, 0x01, 0, 7, 0, 8, 0, 0]);
    let web = ipv4(TCP, 64, &[0xc0, 0x02, 0, 80, 1, 2, 3, 4]);
    let expiring = ipv4(UDP, 1, &[0xc0, 0x03, 0, 53, 0, 8, 0, 0]);
    let tagged = [&ping[..12], &[0x81, 0x00, 0x00, 0x2a], &ping[12..]].concat();

    let mut packets = Vec::new();
    for packet in [ping, echo, web, expiring, tagged] {
        // Often enough to use up the limiter's budget.
        packets.extend(std::iter::repeat_n(packet.clone(), 5));
        // The kernel refuses to test-run less than an Ethernet header.
        packets.extend((ETHERNET_HEADER..packet.len()).map(|length| packet[..length].to_vec()));
        for position in 0..packet.len() {
            for flipped in [0x01, 0x20, 0x83] {
                let mut damaged = packet.clone();
                damaged[position] ^= flipped;
                packets.push(damaged);
            }
        }
    }
    packets
}

fn ipv4(protocol: u8, ttl: u8, payload: &[u8]) -> Vec<u8> {
    let ethernet = [2, 1, 2, 3, 4, 5, 2, 6, 7, 8, 9, 10, 0x08, 0x00];
    let length = 20 + payload.len() as u8;
    let header = [0x45, 0, 0, length, 0x12, 0x34, 0, 0, ttl, protocol, 0, 0];
    let addresses = [192, 0, 2, 1, 198, 51, 100, 7];
    [&ethernet[..], &header, &addresses, payload].concat()
}
