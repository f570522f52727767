//! The syntax tree of a file, and its strict JSON form.

use std::borrow::Cow;
use std::io::{self, Write};

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Node<'a> {
    /// A number, `true`, `false`, `null` or `(nil)`, without quotes.
    Word(Cow<'a, str>),
    Text(Cow<'a, str>),
    /// Raw bytes, as bpftool spells them: `["0x01", "0x02"]` or `01 02`.
    Bytes(Vec<u8>),
    List(Vec<Node<'a>>),
    /// Names can repeat: bpftool calls each anonymous member `""`.
    Fields(Vec<(Cow<'a, str>, Node<'a>)>),
}

impl<'a> Node<'a> {
    pub fn word(word: impl ToString) -> Self {
        Self::Word(word.to_string().into())
    }

    pub fn text(text: impl ToString) -> Self {
        Self::Text(text.to_string().into())
    }

    pub fn fields<const N: usize>(fields: [(&'a str, Self); N]) -> Self {
        Self::Fields(fields.map(|(name, node)| (name.into(), node)).into())
    }

    /// The first field of this name.
    pub fn get(&self, name: &str) -> Option<&Self> {
        match self {
            Self::Fields(fields) => Some(&fields.iter().find(|field| field.0 == name)?.1),
            _ => None,
        }
    }

    /// A word or a string.
    pub fn as_str(&self) -> Option<&str> {
        match self {
            Self::Word(text) | Self::Text(text) => Some(text),
            _ => None,
        }
    }

    /// A few words for a message.
    pub fn describe(&self) -> String {
        match self {
            Self::Word(text) | Self::Text(text) => quoted(text),
            Self::Bytes(bytes) => format!("{} raw bytes", bytes.len()),
            Self::List(_) => "a list".to_owned(),
            Self::Fields(_) => "a set of fields".to_owned(),
        }
    }

    /// Writes it as JSON on one line.
    pub fn write(&self, out: &mut dyn Write) -> io::Result<()> {
        let separator = |index| if index == 0 { "" } else { ", " };
        match self {
            Self::Word(word) => out.write_all(word.as_bytes()),
            Self::Text(text) => Ok(serde_json::to_writer(out, text)?),
            Self::Bytes(bytes) => write!(out, "\"hex:{}\"", hex::encode(bytes)),
            Self::List(items) => {
                write!(out, "[")?;
                for (index, item) in items.iter().enumerate() {
                    write!(out, "{}", separator(index))?;
                    item.write(out)?;
                }
                write!(out, "]")
            }
            Self::Fields(fields) => {
                write!(out, "{{")?;
                for (index, (name, node)) in fields.iter().enumerate() {
                    write!(
                        out,
                        "{}{}: ",
                        separator(index),
                        serde_json::to_string(name)?
                    )?;
                    node.write(out)?;
                }
                write!(out, "}}")
            }
        }
    }
}

/// The user's text in a message, cut short if it is long.
pub(super) fn quoted(text: &str) -> String {
    match text.char_indices().nth(60) {
        Some((end, _)) => format!("`{}...`", &text[..end]),
        None => format!("`{text}`"),
    }
}

/// The first of many names, for a message.
pub(super) fn listed<'a>(mut names: impl Iterator<Item = &'a str>) -> String {
    let mut shown: Vec<_> = names.by_ref().take(24).collect();
    shown.extend(names.next().map(|_| "..."));
    if shown.is_empty() {
        return "none".to_owned();
    }
    shown.join(", ")
}
