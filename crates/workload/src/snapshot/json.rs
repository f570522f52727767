//! Reads JSON as bpftool and people write it.
//!
//! No JSON library will do: bpftool's decoded form has bare `0x1f` and `(nil)`, repeated names and
//! 128-bit numbers. Comments and trailing commas are for people.

use std::borrow::Cow;

use super::SnapshotError;
use super::node::{Node, quoted};

const MAX_DEPTH: usize = 128;

/// Every document of `text`: the output of several commands may follow one another.
pub(super) fn parse(text: &str) -> Result<Vec<Node<'_>>, SnapshotError> {
    let mut parser = Parser { rest: text };
    let mut documents = Vec::new();
    while parser.peek().is_some() {
        documents.push(parser.node(0).map_err(|reason| {
            let read = &text[..text.len() - parser.rest.len()];
            SnapshotError::at_line(read.matches('\n').count() + 1, reason)
        })?);
    }
    Ok(documents)
}

/// `text` from its first character that is neither space nor comment.
pub(super) fn skip_blank(mut text: &str) -> &str {
    loop {
        text = text.trim_start_matches(|c: char| c.is_whitespace() || c == '\u{feff}');
        if !text.starts_with("//") && !text.starts_with('#') {
            return text;
        }
        text = text.split_once('\n').map_or("", |(_, rest)| rest);
    }
}

struct Parser<'a> {
    rest: &'a str,
}

impl<'a> Parser<'a> {
    fn peek(&mut self) -> Option<char> {
        self.rest = skip_blank(self.rest);
        self.rest.chars().next()
    }

    fn eat(&mut self, wanted: char) -> bool {
        let is_next = self.peek() == Some(wanted);
        if is_next {
            self.rest = &self.rest[1..];
        }
        is_next
    }

    fn unexpected(&mut self, wanted: &str) -> String {
        match self.peek() {
            Some(found) => format!("expected {wanted}, not `{found}`"),
            None => format!("expected {wanted}, but the file ends"),
        }
    }

    fn node(&mut self, depth: usize) -> Result<Node<'a>, String> {
        if depth > MAX_DEPTH {
            return Err(format!("it is nested more than {MAX_DEPTH} deep"));
        }
        if self.eat('[') {
            let items = self.sequence(']', |parser| parser.node(depth + 1))?;
            let bytes: Option<Vec<u8>> = items.iter().map(raw_byte).collect();
            let bytes = bytes.filter(|bytes| !bytes.is_empty());
            return Ok(bytes.map_or(Node::List(items), Node::Bytes));
        }
        if self.eat('{') {
            let fields = self.sequence('}', |parser| {
                let name = parser.string()?;
                if !parser.eat(':') {
                    return Err(parser.unexpected("`:`"));
                }
                Ok((name, parser.node(depth + 1)?))
            });
            return fields.map(Node::Fields);
        }
        match self.rest.as_bytes() {
            [b'"', ..] => self.string().map(Node::Text),
            // bpftool, for a type that is marked as a character, as GCC's are.
            [b'\'', byte, b'\'', ..] => {
                self.rest = &self.rest[3..];
                Ok(Node::word(byte))
            }
            _ => self.word(),
        }
    }

    fn sequence<T>(
        &mut self,
        end: char,
        item: impl Fn(&mut Self) -> Result<T, String>,
    ) -> Result<Vec<T>, String> {
        let mut items = Vec::new();
        while !self.eat(end) {
            items.push(item(self)?);
            if !self.eat(',') && self.peek() != Some(end) {
                return Err(self.unexpected(&format!("`,` or `{end}`")));
            }
        }
        items.shrink_to_fit();
        Ok(items)
    }

    fn word(&mut self) -> Result<Node<'a>, String> {
        let is_part = |c: char| c.is_ascii_alphanumeric() || "+-._()".contains(c);
        let length = self.rest.find(|c| !is_part(c)).unwrap_or(self.rest.len());
        if length == 0 {
            return Err(self.unexpected("a value"));
        }
        let word;
        (word, self.rest) = self.rest.split_at(length);
        Ok(Node::Word(word.into()))
    }

    fn string(&mut self) -> Result<Cow<'a, str>, String> {
        if self.peek() != Some('"') {
            return Err(self.unexpected("a name in double quotes"));
        }
        let (bytes, mut end, mut has_escapes) = (self.rest.as_bytes(), 1, false);
        loop {
            match bytes.get(end) {
                None | Some(b'\n') => return Err("a string has no closing quote".to_owned()),
                Some(b'"') => break,
                Some(b'\\') => (end, has_escapes) = (end + 2, true),
                Some(_) => end += 1,
            }
        }
        let literal;
        (literal, self.rest) = self.rest.split_at(end + 1);
        if !has_escapes {
            return Ok(literal[1..end].into());
        }
        let text = serde_json::from_str::<String>(literal).map(Cow::Owned);
        text.map_err(|_| format!("{} has a bad escape", quoted(literal)))
    }
}

fn raw_byte(node: &Node<'_>) -> Option<u8> {
    let Node::Text(text) = node else { return None };
    let digits = text.strip_prefix("0x").or(text.strip_prefix("0X"))?;
    let mut byte = [0];
    hex::decode_to_slice(digits, &mut byte).ok()?;
    Some(byte[0])
}
