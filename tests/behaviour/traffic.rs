//! Well-formed packets of many protocols.

use fastrand::Rng;

const IPV4: u16 = 0x0800;
const ARP: u16 = 0x0806;
const IPV6: u16 = 0x86dd;
const MPLS: u16 = 0x8847;
const BRIDGED_ETHERNET: u16 = 0x6558;

const HOP_BY_HOP: u8 = 0;
const ICMP: u8 = 1;
const IP_IN_IP: u8 = 4;
const TCP: u8 = 6;
const UDP: u8 = 17;
const IPV6_IN_IP: u8 = 41;
const ROUTING: u8 = 43;
const FRAGMENT: u8 = 44;
const GRE: u8 = 47;
const AUTHENTICATION: u8 = 51;
const ICMPV6: u8 = 58;
const DESTINATION_OPTIONS: u8 = 60;

const SYN: u8 = 0x02;
const RESET: u8 = 0x04;
const ACK: u8 = 0x10;

/// A header with all that follows it, and the number by which the header before announces it.
type Layer<Protocol> = (Protocol, Vec<u8>);

/// Ethernet frames, whose addresses, ports and payloads are random.
pub fn frames(rng: &mut Rng) -> Vec<Vec<u8>> {
    let mut networks = vec![arp(rng)];
    for build in [ipv4, ipv6] {
        for transport in transports(rng, build) {
            let packet = build(rng, transport);
            networks.extend([encapsulate(rng, &packet), packet]);
        }
        for tunnel in tunnels(rng) {
            networks.push(build(rng, tunnel));
        }
    }
    networks.extend(unusual_headers(rng));
    for packet in unusual_headers(rng) {
        networks.extend([encapsulate(rng, &packet), packet]);
    }
    let mut frames: Vec<_> = networks.iter().map(|it| ethernet(rng, &[], it)).collect();
    for tags in [&[0x8100][..], &[0x88a8, 0x8100], &[0x8100; 3]] {
        for network in networks.iter().step_by(11 + 2 * tags.len()) {
            frames.push(ethernet(rng, tags, network));
        }
    }
    frames
}

fn noise(rng: &mut Rng, length: usize) -> Vec<u8> {
    (0..length).map(|_| rng.u8(..)).collect()
}

fn length_of(bytes: &[u8], header: usize) -> [u8; 2] {
    ((bytes.len() + header) as u16).to_be_bytes()
}

/// The Internet checksum.
fn checksum(bytes: &[u8]) -> [u8; 2] {
    let word = |pair: &[u8]| u32::from(pair[0]) << 8 | u32::from(*pair.get(1).unwrap_or(&0));
    let sum: u32 = bytes.chunks(2).map(word).sum();
    let sum = (sum & 0xffff) + (sum >> 16);
    (!((sum + (sum >> 16)) as u16)).to_be_bytes()
}

fn ethernet(rng: &mut Rng, tags: &[u16], (protocol, payload): &Layer<u16>) -> Vec<u8> {
    let mut frame = noise(rng, 12);
    frame[0] &= !1;
    for tag in tags {
        frame.extend([tag.to_be_bytes(), rng.u16(..).to_be_bytes()].concat());
    }
    [&frame[..], &protocol.to_be_bytes(), payload].concat()
}

fn arp(rng: &mut Rng) -> Layer<u16> {
    (
        ARP,
        [&[0, 1, 8, 0, 6, 4, 0, 1], &noise(rng, 20)[..]].concat(),
    )
}

/// Completes a TCP checksum, which some programs check.
fn seal(addresses: &[u8], (protocol, payload): &mut Layer<u8>) {
    if *protocol == TCP {
        let pseudo_header = [addresses, &[0, TCP], &length_of(payload, 0)].concat();
        let sum = checksum(&[&pseudo_header[..], payload].concat());
        payload[16..18].copy_from_slice(&sum);
    }
}

fn ipv4(rng: &mut Rng, transport: Layer<u8>) -> Layer<u16> {
    const DO_NOT_FRAGMENT: u16 = 0x4000;
    ipv4_with(&noise(rng, 8), DO_NOT_FRAGMENT, &[], transport)
}

fn ipv4_with(addresses: &[u8], fragment: u16, options: &[u8], mut next: Layer<u8>) -> Layer<u16> {
    seal(addresses, &mut next);
    let size = 20 + options.len();
    let mut header = [
        &[0x40 | (size / 4) as u8, 0][..],
        &length_of(&next.1, size),
        &[0x12, 0x34],
        &fragment.to_be_bytes(),
        &[64, next.0, 0, 0],
        addresses,
        options,
    ]
    .concat();
    let sum = checksum(&header);
    header[10..12].copy_from_slice(&sum);
    (IPV4, [header, next.1].concat())
}

fn ipv6(rng: &mut Rng, mut next: Layer<u8>) -> Layer<u16> {
    let addresses = noise(rng, 32);
    seal(&addresses, &mut next);
    let length = length_of(&next.1, 0);
    let header = [0x60, 0, 0, 0, length[0], length[1], next.0, 64];
    (IPV6, [&header[..], &addresses, &next.1].concat())
}

fn tcp(rng: &mut Rng, flags: u8, options: &[u8], payload: usize) -> Layer<u8> {
    let offset = (5 + options.len() as u8 / 4) << 4;
    let rest = [offset, flags, 0xfa, 0xf0, 0, 0, 0, 0];
    (
        TCP,
        [&noise(rng, 12)[..], &rest, options, &noise(rng, payload)].concat(),
    )
}

fn udp(rng: &mut Rng, port: u16, payload: &[u8]) -> Layer<u8> {
    let header = [
        rng.u16(..).to_be_bytes(),
        port.to_be_bytes(),
        length_of(payload, 8),
        [0, 0],
    ];
    (UDP, [header.as_flattened(), payload].concat())
}

fn icmp(protocol: u8, kind: [u8; 2], payload: &[u8]) -> Layer<u8> {
    let mut message = [&kind[..], &[0, 0, 0, 1, 5, 0], payload].concat();
    let sum = checksum(&message);
    message[2..4].copy_from_slice(&sum);
    (protocol, message)
}

fn transports(rng: &mut Rng, network: fn(&mut Rng, Layer<u8>) -> Layer<u16>) -> Vec<Layer<u8>> {
    // Maximum segment size, selective acknowledgements, timestamps, padding, window scale.
    let options = [
        2, 4, 5, 180, 4, 2, 8, 10, 1, 2, 3, 4, 0, 0, 0, 0, 1, 3, 3, 7,
    ];
    let (quoted, data) = (tcp(rng, ACK, &[], 0), noise(rng, 56));
    let (version, quoted) = network(rng, quoted);
    // An echo request, its reply, and "packet too big".
    let (protocol, [request, reply, error]) = match version {
        IPV4 => (ICMP, [[8, 0], [0, 0], [3, 4]]),
        _ => (ICMPV6, [[128, 0], [129, 0], [2, 0]]),
    };
    vec![
        tcp(rng, SYN, &[], 0),
        tcp(rng, SYN, &options, 0),
        tcp(rng, ACK, &options, 0),
        tcp(rng, ACK, &[], 16),
        tcp(rng, ACK, &[], 1200),
        tcp(rng, RESET, &[], 0),
        udp(rng, 53, &data[..12]),
        icmp(protocol, request, &data),
        icmp(protocol, reply, &data),
        icmp(protocol, error, &quoted),
    ]
}

fn tunnels(rng: &mut Rng) -> Vec<Layer<u8>> {
    let segment = tcp(rng, SYN, &[], 0);
    let (four, six) = (ipv4(rng, segment.clone()), ipv6(rng, segment));
    let frame = ethernet(rng, &[], &four);
    let gre = |flags: u8, protocol: u16, rest: &[&[u8]]| {
        (
            GRE,
            [&[flags, 0][..], &protocol.to_be_bytes(), &rest.concat()].concat(),
        )
    };
    let label = [0, 0x3e, 0x81, 64];
    vec![
        (IP_IN_IP, four.1.clone()),
        (IPV6_IN_IP, six.1.clone()),
        gre(0, IPV4, &[&four.1]),
        gre(0xb0, IPV6, &[&noise(rng, 12), &six.1]),
        gre(0, BRIDGED_ETHERNET, &[&frame]),
        gre(0, MPLS, &[&label, &four.1]),
        // VXLAN, and MPLS in UDP.
        udp(rng, 4789, &[&[8, 0, 0, 0, 0, 0, 1, 0], &frame[..]].concat()),
        udp(rng, 6635, &[&label, &four.1[..]].concat()),
    ]
}

/// IPv4 options and fragments, IPv6 extension headers, labels and neighbour discovery.
fn unusual_headers(rng: &mut Rng) -> Vec<Layer<u16>> {
    let mut transport = || match rng.bool() {
        true => tcp(rng, ACK, &[], 4),
        false => udp(rng, 443, b"data"),
    };
    let [a, b, c, d, e, f, g, h, i] = std::array::from_fn(|_| transport());
    let extension =
        |kind, body: &[u8], (next, rest): Layer<u8>| (kind, [&[next], body, &rest].concat());
    let padding = [0, 1, 4, 0, 0, 0, 0];
    let segments = [&[2, 4, 0, 0, 0, 0, 0], &noise(rng, 16)[..]].concat();
    let addresses = noise(rng, 8);
    vec![
        ipv4_with(&addresses, 0, &[0x94, 4, 0, 0], a),
        ipv4_with(&addresses, 0, &[1; 40], b),
        ipv4_with(&addresses, 0x2000, &[], c),
        ipv4_with(&addresses, 185, &[], d),
        (MPLS, [&[0, 0x3e, 0x81, 64], &ipv4(rng, e).1[..]].concat()),
        ipv6(
            rng,
            extension(
                HOP_BY_HOP,
                &padding,
                extension(DESTINATION_OPTIONS, &padding, f),
            ),
        ),
        ipv6(rng, extension(ROUTING, &segments, g)),
        ipv6(rng, extension(FRAGMENT, &[0, 0, 1, 0, 0, 0, 9], h)),
        ipv6(rng, extension(AUTHENTICATION, &[2; 15], i)),
        ipv6(rng, icmp(ICMPV6, [135, 0], &segments[7..])),
    ]
}

/// Generic UDP encapsulation, whose private data lists one further hop. It goes to the address and
/// port that a program has until its loader sets them.
fn encapsulate(rng: &mut Rng, (protocol, inner): &Layer<u16>) -> Layer<u16> {
    let protocol = if *protocol == IPV4 {
        IP_IN_IP
    } else {
        IPV6_IN_IP
    };
    let header = [2, protocol, 0, 0, 0, 0, 0, 1, 10, 0, 0, 2];
    let datagram = udp(rng, 0, &[&header, &inner[..]].concat());
    ipv4_with(&[10, 0, 0, 1, 0, 0, 0, 0], 0, &[], datagram)
}
