//! Reads the text that `bpftool map dump` prints for a map without BTF.
//!
//! ```text
//! 12: hash  name ports  flags 0x0
//! key: 50 00  value: 01 00 00 00
//! Found 1 element
//! ```

use super::SnapshotError;
use super::node::{Node, quoted};

/// The documents that `-j` would have printed.
pub(super) fn parse(text: &str) -> Result<Vec<Node<'_>>, SnapshotError> {
    let mut reader = Reader::default();
    for (index, line) in text.lines().enumerate() {
        (reader.line(line.trim())).map_err(|reason| SnapshotError::at_line(index + 1, reason))?;
    }
    // A selection of lines may lack the count.
    reader.end_map();
    Ok(reader.documents)
}

#[derive(Default)]
struct Reader<'a> {
    documents: Vec<Node<'a>>,
    name: Option<&'a str>,
    /// For each entry: its key, then its value on each CPU.
    entries: Vec<Vec<Vec<u8>>>,
}

impl<'a> Reader<'a> {
    fn line(&mut self, line: &'a str) -> Result<(), String> {
        let mut words = line.split_whitespace();
        let first = words.clone().next().unwrap_or_default();
        if first == "Found" {
            let (stated, found) = (words.nth(1).unwrap_or_default(), self.entries.len());
            if stated.parse().is_ok_and(|stated: usize| stated > found) {
                return Err(format!(
                    "bpftool found {stated} entries, but {found} are here"
                ));
            }
            self.end_map();
            return Ok(());
        }
        if (first.strip_suffix(':')).is_some_and(|id| id.parse::<u32>().is_ok()) {
            self.end_map();
            self.name = words.skip_while(|&word| word != "name").nth(1);
            return Ok(());
        }
        while let Some(word) = words.next() {
            let entry = self.entries.last_mut();
            match (word, entry) {
                ("key:", _) => self.entries.push(vec![Vec::new()]),
                ("value:", Some(entry)) => entry.push(Vec::new()),
                ("value", Some(entry)) if words.next() == Some("(CPU") => {
                    words.next();
                    entry.push(Vec::new());
                }
                // bpftool could not read this entry, and says why.
                ("<no" | "<cannot" | "Unknown" | "Operation" | "No", Some(_)) => {
                    self.entries.pop();
                    break;
                }
                (_, entry) => {
                    let mut byte = [0];
                    let part = entry.and_then(|entry| entry.last_mut());
                    match (part, hex::decode_to_slice(word, &mut byte)) {
                        (Some(part), Ok(())) => part.push(byte[0]),
                        _ => {
                            let word = quoted(word);
                            return Err(format!("{word} is neither JSON nor bpftool's text"));
                        }
                    }
                }
            }
        }
        Ok(())
    }

    fn end_map(&mut self) {
        let entry = |parts: Vec<Vec<u8>>| {
            let names = ["key".into(), "value".into()].into_iter();
            Node::Fields(names.zip(parts.into_iter().map(Node::Bytes)).collect())
        };
        let elements = Node::List(self.entries.drain(..).map(entry).collect());
        self.documents.push(match self.name.take() {
            Some(name) => Node::fields([("name", Node::text(name)), ("elements", elements)]),
            None => elements,
        });
    }
}
