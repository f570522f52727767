//! Turns the bytes of a key or a value into what a person would have written.

use std::net::IpAddr;

use bpfhone_program::Endian;

use super::encode::{Encoder, bit_place};
use super::node::Node;
use super::shape::{Field, Integer, Kind, Record, Shape};

/// Longer arrays are written without the zeroes at their end.
const SHORT_ARRAY_BYTES: usize = 32;

/// Writes values so that [`Encoder`] reads the same bytes back.
#[derive(Clone, Copy)]
pub(super) struct Decoder(pub Endian);

impl Decoder {
    /// Falls back on hexadecimal where fields would lose something, such as bytes in padding.
    pub fn exact<'a>(self, name: &str, shape: &'a Shape, bytes: &[u8]) -> Node<'a> {
        let encoder = Encoder {
            endian: self.0,
            is_bpftool: false,
        };
        if bytes.len() == shape.size {
            let (node, mut again) = (self.decode(name, shape, bytes), vec![0; bytes.len()]);
            if encoder.encode(&node, shape, &mut again).is_ok() && again == bytes {
                return node;
            }
        }
        Node::Bytes(bytes.to_vec())
    }

    /// The key of a trie as a prefix, if it has the size of one.
    pub fn prefix(self, key: &[u8]) -> Option<Node<'static>> {
        let (length, address) = key.split_at_checked(4)?;
        let (length, bits) = (unsigned(length, self.0), 8 * address.len() as u128);
        let address = ip_address(address).filter(|_| length <= bits)?;
        Some(Node::text(format!("{address}/{length}")))
    }

    fn decode<'a>(self, name: &str, shape: &'a Shape, bytes: &[u8]) -> Node<'a> {
        if let Some(address) = guess_address(name, shape, bytes) {
            return Node::text(address);
        }
        match &shape.kind {
            Kind::Integer(integer) => {
                let order = if integer.is_network_order {
                    Endian::Big
                } else {
                    self.0
                };
                spell(unsigned(bytes, order), integer, 8 * bytes.len())
            }
            Kind::Opaque if [1, 2, 4, 8].contains(&bytes.len()) => {
                Node::word(unsigned(bytes, self.0))
            }
            Kind::Opaque => Node::Bytes(bytes.to_vec()),
            Kind::Array(element) => self.array(element, bytes),
            Kind::Record(record) => {
                let mut fields = Vec::new();
                self.record(record, bytes, &mut fields);
                Node::Fields(fields)
            }
        }
    }

    fn array<'a>(self, element: &'a Shape, bytes: &[u8]) -> Node<'a> {
        let used = bytes.iter().rposition(|&byte| byte != 0);
        let used = used.map_or(0, |last| (last + 1).next_multiple_of(element.size));
        let is_text = matches!(&element.kind, Kind::Integer(integer) if integer.is_char)
            && bytes[..used]
                .iter()
                .all(|byte| (b' '..=b'~').contains(byte));
        if is_text {
            return Node::text(String::from_utf8_lossy(&bytes[..used]));
        }
        let shown = if bytes.len() > SHORT_ARRAY_BYTES {
            &bytes[..used]
        } else {
            bytes
        };
        if element.size == 1 {
            return Node::text(format!("hex:{}", hex::encode(shown)));
        }
        let items = shown.chunks(element.size);
        Node::List(items.map(|item| self.decode("", element, item)).collect())
    }

    fn record<'a>(
        self,
        record: &'a Record,
        bytes: &[u8],
        out: &mut Vec<(std::borrow::Cow<'a, str>, Node<'a>)>,
    ) {
        let width = |field: &&Field| field.bits.unwrap_or(8 * field.shape.size);
        // Of a union, the first of its widest members.
        let widest = record.fields.iter().rev().max_by_key(width);
        let fields = match widest {
            Some(widest) if record.is_union => std::slice::from_ref(widest),
            _ => &record.fields,
        };
        for field in fields.iter().filter(|field| width(field) > 0) {
            let own = || &bytes[field.bit_offset / 8..][..field.shape.size];
            let node = match (field.bits, &field.shape.kind) {
                (Some(bits), Kind::Integer(integer)) => {
                    let value = (0..bits).fold(0, |value, bit| {
                        let (byte, mask) = bit_place(self.0, field.bit_offset, bits, bit);
                        value | u128::from(bytes[byte] & mask != 0) << bit
                    });
                    spell(value, integer, bits)
                }
                (_, Kind::Record(inner)) if field.name.is_empty() => {
                    self.record(inner, own(), out);
                    continue;
                }
                _ => self.decode(&field.name, &field.shape, own()),
            };
            out.push((field.name.as_str().into(), node));
        }
    }
}

fn unsigned(bytes: &[u8], endian: Endian) -> u128 {
    let shift_in = |value: u128, &byte: &u8| value << 8 | u128::from(byte);
    match endian {
        Endian::Little => bytes.iter().rev().fold(0, shift_in),
        Endian::Big => bytes.iter().fold(0, shift_in),
    }
}

fn spell(value: u128, integer: &Integer, bits: usize) -> Node<'static> {
    let signed = (value << (128 - bits)) as i128 >> (128 - bits);
    let name = (integer.names).get(&if integer.is_signed {
        signed
    } else {
        value as i128
    });
    match name {
        Some(name) => Node::text(name),
        None if integer.is_bool && value <= 1 => Node::word(value == 1),
        None if integer.is_signed => Node::word(signed),
        None => Node::word(value),
    }
}

fn ip_address(bytes: &[u8]) -> Option<IpAddr> {
    let v4 = <[u8; 4]>::try_from(bytes).map(IpAddr::from);
    v4.or(<[u8; 16]>::try_from(bytes).map(IpAddr::from)).ok()
}

/// BTF does not say what is an address. A wrong guess still reads back as the same bytes.
fn guess_address(name: &str, shape: &Shape, bytes: &[u8]) -> Option<String> {
    let is_named = name.split('_').any(|word| {
        word.contains("addr") || ["ip", "ip4", "ip6", "ipv4", "ipv6", "src", "dst"].contains(&word)
    });
    match &shape.kind {
        Kind::Array(element) if element.size == 1 && bytes.len() == 6 => {
            let is_text = matches!(&element.kind, Kind::Integer(integer) if integer.is_char);
            let octets: Vec<_> = bytes.iter().map(|byte| format!("{byte:02x}")).collect();
            (is_named || !is_text).then(|| octets.join(":"))
        }
        _ => Some(ip_address(bytes).filter(|_| is_named)?.to_string()),
    }
}
