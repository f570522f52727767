//! Writes a snapshot in our own form, as strict JSON with an entry a line.

use std::io::{self, Write};

use bpfhone_program::{MapDefinition, MapType};

use super::decode::Decoder;
use super::node::Node;
use super::{DATA_KEY, Entries, Layout, Route, Snapshot, Table, VERSION, Value, holds_bytes};

impl Snapshot {
    /// Writes a file from which [`Self::read`] gets the same contents.
    ///
    /// # Errors
    ///
    /// If `out` fails.
    pub fn write(&self, out: &mut dyn Write) -> io::Result<()> {
        let (mut maps, mut globals) = (Vec::new(), Vec::new());
        for table in &self.tables {
            match self.globals(table) {
                Some(own) => globals.extend(own),
                // An empty list must not suggest that a ring buffer or a queue stayed empty.
                None if table.entries.is_empty() && !holds_bytes(table.definition.map_type) => {}
                None => maps.push(table),
            }
        }
        write!(out, "{{\n  \"version\": {VERSION},\n  \"maps\": ")?;
        lines(out, "{}", 1, maps.into_iter(), |out, table| {
            write!(out, "{}: ", serde_json::to_string(&table.name)?)?;
            let entries = self.entry_nodes(&table.definition, &table.layout, &table.entries);
            lines(out, "[]", 2, entries, |out, entry| entry.write(out))
        })?;
        write!(out, ",\n  \"globals\": ")?;
        lines(out, "{}", 1, globals.into_iter(), |out, (name, node)| {
            write!(out, "{}: ", serde_json::to_string(name)?)?;
            node.write(out)
        })?;
        write!(out, ",\n  \"routes\": ")?;
        let routes = self.routes.iter().map(Route::to_node);
        lines(out, "[]", 1, routes, |out, route| route.write(out))?;
        writeln!(out, "\n}}")
    }

    fn entry_nodes<'a>(
        &'a self,
        definition: &'a MapDefinition,
        layout: &'a Layout,
        entries: &'a Entries,
    ) -> impl Iterator<Item = Node<'a>> {
        let decoder = Decoder(self.endian);
        let mut entries: Vec<_> = entries.iter().collect();
        if definition.map_type.is_indexed() && self.endian == bpfhone_program::Endian::Little {
            entries.sort_by(|a, b| a.0.iter().rev().cmp(b.0.iter().rev()));
        }
        entries.into_iter().map(move |(key, value)| {
            let is_trie = definition.map_type == MapType::LPM_TRIE;
            let prefix = is_trie.then(|| decoder.prefix(key)).flatten();
            let key = prefix.unwrap_or_else(|| decoder.exact("", &layout.key, key));
            let value = match value {
                Value::Bytes(bytes) => decoder.exact("", &layout.value, bytes),
                Value::Program(id) => Node::text(&self.functions[id.index()]),
                Value::Table(index) => Node::text(&self.tables[*index].name),
                Value::Inner(entries) => {
                    let inner = definition.inner.as_deref().zip(layout.inner.as_deref());
                    let nodes = inner.map(|(map, layout)| self.entry_list(map, layout, entries));
                    Node::List(nodes.unwrap_or_default())
                }
            };
            Node::fields([("key", key), ("value", value)])
        })
    }

    fn entry_list<'a>(
        &'a self,
        definition: &'a MapDefinition,
        layout: &'a Layout,
        entries: &'a Entries,
    ) -> Vec<Node<'a>> {
        self.entry_nodes(definition, layout, entries).collect()
    }

    /// The variables of a section, if they say all that has changed in it.
    fn globals<'a>(&self, table: &'a Table) -> Option<Vec<(&'a str, Node<'a>)>> {
        let data = table.data.as_ref()?;
        let Some(Value::Bytes(bytes)) = table.entries.get(&DATA_KEY[..]) else {
            return Some(Vec::new());
        };
        let is_unchanged = |range: std::ops::Range<usize>| {
            let initial = |at| data.section.bytes.get(at).copied().unwrap_or(0);
            range
                .into_iter()
                .all(|at| bytes.get(at) == Some(&initial(at)))
        };
        let (mut globals, mut done) = (Vec::new(), 0);
        for (variable, shape) in data.section.variables.iter().zip(&data.shapes) {
            let (name, start) = (variable.name.as_str(), variable.offset as usize);
            let range = start..start + shape.size;
            let is_unique = matches!(self.variables.get(name), Some(Some(_)));
            // A dot marks what the compiler made up, such as a format string.
            if start < done || !is_unique || (name.contains('.') && table.is_read_only_data()) {
                continue;
            }
            is_unchanged(done..start).then_some(())?;
            done = range.end;
            globals.push((
                name,
                Decoder(self.endian).exact(name, shape, bytes.get(range)?),
            ));
        }
        is_unchanged(done..bytes.len()).then_some(globals)
    }
}

/// Writes items between a pair of brackets, one a line.
fn lines<T>(
    out: &mut dyn Write,
    brackets: &str,
    level: usize,
    items: impl Iterator<Item = T>,
    write: impl Fn(&mut dyn Write, T) -> io::Result<()>,
) -> io::Result<()> {
    let ((open, close), indent) = (brackets.split_at(1), "  ".repeat(level));
    write!(out, "{open}")?;
    let mut separator = "";
    for item in items {
        write!(out, "{separator}\n{indent}  ")?;
        write(out, item)?;
        separator = ",";
    }
    if !separator.is_empty() {
        write!(out, "\n{indent}")?;
    }
    write!(out, "{close}")
}
