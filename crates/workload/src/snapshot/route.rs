//! The routes that `bpf_fib_lookup` answers from.

use std::net::IpAddr;

use super::SnapshotError;
use super::encode::{number, parse_mac, parse_prefix};
use super::node::Node;
use super::read::check_fields;
use super::shape::Integer;

const FIELDS: [&str; 8] = [
    "prefix", "ifindex", "gateway", "smac", "dmac", "mtu", "source", "metric",
];

/// A route, with the neighbour that it leads to.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Route {
    /// The destinations' common start.
    pub prefix: IpAddr,
    /// How many of its bits count.
    pub length: u8,
    /// The outgoing interface.
    pub ifindex: u32,
    /// The next hop, unless it is the destination itself.
    pub gateway: Option<IpAddr>,
    /// The outgoing interface's address.
    pub source_mac: [u8; 6],
    /// The next hop's address, if it is known.
    pub destination_mac: Option<[u8; 6]>,
    /// The longest packet that it carries.
    pub mtu: u16,
    /// The address to send from.
    pub source: Option<IpAddr>,
    /// Among routes for one prefix, the lowest wins.
    pub metric: u32,
}

impl Route {
    pub(super) fn read(node: &Node<'_>) -> Result<Self, SnapshotError> {
        check_fields(node, &FIELDS)?;
        let whole = |text: &str, bits| number(text, &Integer::default(), bits).ok()?;
        let prefix = field(node, "prefix", "a prefix such as 10.0.0.0/8", |text| {
            parse_prefix(text).ok()?
        })?;
        let ifindex = field(node, "ifindex", "a 32-bit number", |text| whole(text, 32))?;
        let (Some((prefix, length)), Some(ifindex)) = (prefix, ifindex) else {
            return Err(SnapshotError::new("a route needs `prefix` and `ifindex`"));
        };
        let mac = |name| field(node, name, "a MAC address", parse_mac);
        let mtu = field(node, "mtu", "a 16-bit number", |text| whole(text, 16))?;
        let metric = field(node, "metric", "a 32-bit number", |text| whole(text, 32))?;
        let address = |name| field(node, name, "an IP address", |text| text.parse().ok());
        Ok(Self {
            prefix,
            length: length.unwrap_or(if prefix.is_ipv4() { 32 } else { 128 }),
            ifindex: ifindex as u32,
            gateway: address("gateway")?,
            source: address("source")?,
            metric: metric.unwrap_or(0) as u32,
            source_mac: mac("smac")?.unwrap_or_default(),
            destination_mac: mac("dmac")?,
            mtu: mtu.map_or(1500, |mtu| mtu as u16),
        })
    }

    pub(super) fn to_node(&self) -> Node<'static> {
        let mac = |mac: [u8; 6]| Node::text(mac.map(|byte| format!("{byte:02x}")).join(":"));
        let values = [
            Some(Node::text(format!("{}/{}", self.prefix, self.length))),
            Some(Node::word(self.ifindex)),
            self.gateway.map(Node::text),
            Some(mac(self.source_mac)),
            self.destination_mac.map(mac),
            Some(Node::word(self.mtu)),
            self.source.map(Node::text),
            (self.metric != 0).then(|| Node::word(self.metric)),
        ];
        let fields = FIELDS.into_iter().zip(values);
        Node::Fields(
            fields
                .filter_map(|(name, value)| Some((name.into(), value?)))
                .collect(),
        )
    }
}

fn field<T>(
    route: &Node<'_>,
    name: &str,
    wanted: &str,
    parse: impl Fn(&str) -> Option<T>,
) -> Result<Option<T>, SnapshotError> {
    let read = |node: &Node<'_>| {
        node.as_str().and_then(&parse).ok_or_else(|| {
            SnapshotError::new(format!("expected {wanted}, not {}", node.describe())).in_field(name)
        })
    };
    route.get(name).map(read).transpose()
}
