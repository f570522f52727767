//! Gives each IPv4 flow a budget of packets. The XDP program drops what exceeds it and answers UDP
//! echo requests; the TC program marks what exceeds it.

#![no_std]
#![no_main]

use core::mem::size_of;

use aya_ebpf::Global;
use aya_ebpf::bindings::xdp_action::{XDP_DROP, XDP_PASS, XDP_TX};
use aya_ebpf::bindings::{TC_ACT_OK, TC_ACT_SHOT};
use aya_ebpf::macros::{classifier, map, xdp};
use aya_ebpf::maps::LruHashMap;
use aya_ebpf::programs::{TcContext, XdpContext};

const ETHERTYPE_IPV4: u16 = 0x0800;
const IPV4_WITHOUT_OPTIONS: u8 = 0x45;
const PROTOCOL_TCP: u8 = 6;
const PROTOCOL_UDP: u8 = 17;
const ECHO_PORT: u16 = 7;
const OVER_BUDGET_MARK: u32 = 1;

/// The packets that a flow may send. A loader may change it.
#[unsafe(no_mangle)]
static BUDGET: Global<u64> = Global::new(3);

#[map]
static FLOWS: LruHashMap<Flow, u64> = LruHashMap::with_max_entries(4096, 0);

/// Ethernet, IPv4 and the ports of TCP or UDP.
#[repr(C, packed)]
#[derive(Clone, Copy)]
struct Headers {
    destination_mac: [u8; 6],
    source_mac: [u8; 6],
    ethertype: u16,
    version_and_length: u8,
    service_to_ttl: [u8; 8],
    protocol: u8,
    checksum: u16,
    source: u32,
    destination: u32,
    source_port: u16,
    destination_port: u16,
}

#[repr(C)]
struct Flow {
    source: u32,
    destination: u32,
    source_port: u16,
    destination_port: u16,
    protocol: u32,
}

impl Headers {
    fn flow(&self) -> Option<Flow> {
        let has_ports = u16::from_be(self.ethertype) == ETHERTYPE_IPV4
            && self.version_and_length == IPV4_WITHOUT_OPTIONS
            && matches!(self.protocol, PROTOCOL_TCP | PROTOCOL_UDP);
        has_ports.then_some(Flow {
            source: self.source,
            destination: self.destination,
            source_port: self.source_port,
            destination_port: self.destination_port,
            protocol: self.protocol.into(),
        })
    }

    /// Swapping leaves both checksums right.
    fn turn_around(&mut self) {
        (self.source_mac, self.destination_mac) = (self.destination_mac, self.source_mac);
        (self.source, self.destination) = (self.destination, self.source);
        (self.source_port, self.destination_port) = (self.destination_port, self.source_port);
    }
}

/// Counts a packet, and says whether its flow is still within the budget.
#[inline(never)]
fn admit(flow: &Flow) -> bool {
    let Some(packets) = FLOWS.get_ptr_mut(flow) else {
        return FLOWS.insert(flow, 1, 0).is_ok();
    };
    // SAFETY: the kernel keeps a map's value alive while the program runs.
    unsafe {
        *packets += 1;
        *packets <= BUDGET.load()
    }
}

#[xdp]
fn limit(context: XdpContext) -> u32 {
    if context.data() + size_of::<Headers>() > context.data_end() {
        return XDP_PASS;
    }
    // SAFETY: the packet is long enough, and `Headers` needs no alignment.
    let headers = unsafe { &mut *(context.data() as *mut Headers) };
    let Some(flow) = headers.flow() else {
        return XDP_PASS;
    };
    if !admit(&flow) {
        return XDP_DROP;
    }
    if headers.protocol == PROTOCOL_UDP && u16::from_be(flow.destination_port) == ECHO_PORT {
        headers.turn_around();
        return XDP_TX;
    }
    XDP_PASS
}

#[classifier]
fn mark(context: TcContext) -> i32 {
    let Ok(headers) = context.load::<Headers>(0) else {
        return TC_ACT_SHOT;
    };
    if headers.flow().is_some_and(|flow| !admit(&flow)) {
        context.set_mark(OVER_BUDGET_MARK);
    }
    TC_ACT_OK
}

#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    loop {}
}

#[unsafe(no_mangle)]
#[unsafe(link_section = "license")]
static LICENSE: [u8; 13] = *b"Dual MIT/GPL\0";
