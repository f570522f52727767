//! Turns the user's packets and map contents into inputs for the search to start from.

use bpfhone_program::MapType;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::input::Input;
use crate::pair::Pair;
use crate::place::{CONTEXT, PACKET, Place};
use crate::search::{Found, Search};
use crate::world::{Context, Detail, LONGEST_PACKET, SKB_PROTOCOL};
use crate::{Options, Table};

/// How many of a run's lookups are answered from the tables.
const MOST_LOOKUPS: usize = 32;
/// How many entries of each table are tried when there are no packets to choose them.
const MOST_VALUES: usize = 64;
/// How many instructions a run may take on the way to its lookups.
const LIMIT: u64 = 100_000;

/// The user's tables, indexed.
pub struct Tables<'a>(FxHashMap<&'a str, Indexed<'a>>);

struct Indexed<'a> {
    table: &'a Table,
    by_key: FxHashMap<&'a [u8], &'a [u8]>,
}

impl<'a> Tables<'a> {
    pub fn new(tables: &'a [Table]) -> Self {
        let index = |table: &'a Table| {
            let by_key = table
                .entries
                .iter()
                .map(|(k, v)| (&k[..], &v[..]))
                .collect();
            (table.name.as_str(), Indexed { table, by_key })
        };
        Self(tables.iter().map(index).collect())
    }
}

/// The length of a trie's prefix, if `key` starts with it.
fn matching_bits(prefix: &[u8], key: &[u8]) -> Option<u32> {
    let ((bits, prefix), (most, key)) = (prefix.split_first_chunk()?, key.split_first_chunk()?);
    let bits = u32::from_le_bytes(*bits);
    let (bytes, rest) = (bits as usize / 8, bits % 8);
    let agrees = prefix.get(..bytes)? == key.get(..bytes)?
        && (rest == 0 || (prefix.get(bytes)? ^ key.get(bytes)?) >> (8 - rest) == 0);
    (agrees && bits <= u32::from_le_bytes(*most)).then_some(bits)
}

impl<'a> Indexed<'a> {
    fn get(&self, key: &[u8], is_trie: bool) -> Option<&'a [u8]> {
        if !is_trie {
            return self.by_key.get(key).copied();
        }
        let entries = self.table.entries.iter();
        let matches =
            entries.filter_map(|(prefix, value)| Some((matching_bits(prefix, key)?, value)));
        matches
            .max_by_key(|(bits, _)| *bits)
            .map(|(_, value)| &value[..])
    }
}

fn with_packet(packet: &[u8], context: Context) -> Input {
    let mut input = Input::default();
    let packet = &packet[..packet.len().min(LONGEST_PACKET as usize)];
    input.set_bytes(PACKET, packet);
    (input.words).insert(Place::PACKET_LENGTH.address(), packet.len() as u64);
    if let (Context::SocketBuffer, Some(ether_type)) = (context, packet.get(12..14)) {
        input.set_bytes(CONTEXT + SKB_PROTOCOL, ether_type);
    }
    input
}

/// Makes the lookups of `input` find what the tables hold. With `forced`, a key that a table lacks
/// finds the value at that position.
fn fill(pair: &Pair<'_>, tables: &Tables<'_>, input: &mut Input, forced: Option<usize>) {
    let declarations = &pair.subjects[0].declarations;
    let is_trie = |name: &str| {
        let mut maps = declarations.maps.iter();
        maps.any(|map| map.name == name && map.definition.map_type == MapType::LPM_TRIE)
    };
    let mut answered = FxHashSet::default();
    // An answer may change all later lookups, so each hit takes another run.
    for _ in 0..MOST_LOOKUPS {
        let lookups = pair.run_side(0, input, LIMIT, Detail::Explained).lookups;
        let hit = lookups
            .iter()
            .filter(|it| answered.insert(it.value))
            .find_map(|lookup| {
                let indexed = tables.0.get(lookup.map.as_str())?;
                let entries = &indexed.table.entries;
                let any = || Some(&entries.get(forced? % entries.len().max(1))?.1[..]);
                Some((
                    lookup,
                    indexed
                        .get(&lookup.key, is_trie(&lookup.map))
                        .or_else(any)?,
                ))
            });
        let Some((lookup, value)) = hit else { break };
        input.words.insert(lookup.presence, 1);
        input.set_bytes(lookup.value, value);
    }
}

/// Runs both sides on each packet, with the maps filled.
pub fn try_all(
    search: &mut Search<'_>,
    pair: &Pair<'_>,
    options: &Options,
    tables: &Tables<'_>,
) -> Result<(), Found> {
    let mut globals = Input::default();
    for section in &pair.subjects[0].declarations.data {
        let entries = tables
            .0
            .get(section.name.as_str())
            .map(|it| &it.table.entries);
        if let Some((_, bytes)) = entries.and_then(|entries| entries.first()) {
            globals.set_bytes(Place::section(&section.name).address(), bytes);
        }
    }
    let mut attempt = |mut input: Input, forced| {
        input.words.extend(&globals.words);
        if !tables.0.is_empty() {
            fill(pair, tables, &mut input, forced);
        }
        search.attempt(&input).map(drop)
    };
    let context = pair.entries[0].context;
    if context != Context::Other && !options.packets.is_empty() {
        let mut packets = options.packets.iter();
        return packets.try_for_each(|packet| attempt(with_packet(packet, context), None));
    }
    let values = tables.0.values().map(|it| it.table.entries.len()).max();
    (0..values.unwrap_or(0).min(MOST_VALUES))
        .try_for_each(|position| attempt(Input::seeded(position as u32 * 16 + 1), Some(position)))
}
