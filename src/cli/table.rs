//! Aligned columns.

use anstyle::Style;

use super::console::{Console, HEADING, printable};

/// One very long name spills over, and does not push every other row off the screen.
const MAX_COLUMN_WIDTH: usize = 48;

#[derive(Clone, Copy)]
pub enum Align {
    Left,
    Right,
}

pub struct Table<const COLUMNS: usize> {
    alignments: [Align; COLUMNS],
    rows: Vec<(Style, [String; COLUMNS])>,
}

impl<const COLUMNS: usize> Table<COLUMNS> {
    pub fn new(columns: [(&str, Align); COLUMNS]) -> Self {
        Self {
            alignments: columns.map(|(_, alignment)| alignment),
            rows: vec![(HEADING, columns.map(|(title, _)| title.to_owned()))],
        }
    }

    pub fn row(&mut self, style: Style, cells: [&str; COLUMNS]) {
        // Escaping changes a cell's width, so it cannot wait for the console.
        let cells = cells.map(|cell| printable(cell).into_owned());
        self.rows.push((style, cells));
    }

    pub fn print(&self, console: &mut Console) {
        let widths: [usize; COLUMNS] = std::array::from_fn(|column| {
            let widths = self
                .rows
                .iter()
                .map(|(_, cells)| cells[column].chars().count());
            widths.max().unwrap_or(0).min(MAX_COLUMN_WIDTH)
        });
        for (style, cells) in &self.rows {
            let padded: [String; COLUMNS] = std::array::from_fn(|column| {
                let (cell, width) = (&cells[column], widths[column]);
                match self.alignments[column] {
                    Align::Left => format!("{cell:<width$}"),
                    Align::Right => format!("{cell:>width$}"),
                }
            });
            console.line(*style, padded.join("  ").trim_end());
        }
    }
}
