//! Why a file of maps was refused.

use std::fmt;

/// What is wrong with a file of maps, and where: ``map `ports`, entry 2, key.protocol: ...``.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub struct SnapshotError {
    /// From the outside in.
    places: Vec<String>,
    /// The path within the innermost place.
    field: String,
    reason: String,
}

impl SnapshotError {
    pub(super) fn new(reason: impl Into<String>) -> Self {
        Self {
            places: Vec::new(),
            field: String::new(),
            reason: reason.into(),
        }
    }

    pub(super) fn at_line(line: usize, reason: String) -> Self {
        Self::new(reason).within(format!("line {line}"))
    }

    pub(super) fn within(mut self, place: String) -> Self {
        self.close_field();
        self.places.insert(0, place);
        self
    }

    pub(super) fn in_field(mut self, name: &str) -> Self {
        if !name.is_empty() {
            self.field.insert_str(0, &format!(".{name}"));
        }
        self
    }

    pub(super) fn in_element(mut self, index: usize) -> Self {
        self.field.insert_str(0, &format!("[{index}]"));
        self
    }

    fn close_field(&mut self) {
        let field = std::mem::take(&mut self.field);
        if !field.is_empty() {
            let path = field.strip_prefix('.').unwrap_or(&field);
            self.places.insert(0, path.to_owned());
        }
    }
}

impl fmt::Display for SnapshotError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut whole = self.clone();
        whole.close_field();
        if !whole.places.is_empty() {
            write!(f, "{}: ", whole.places.join(", "))?;
        }
        f.write_str(&self.reason)
    }
}
