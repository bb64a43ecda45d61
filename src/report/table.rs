//! Columns that line up.
//!
//! Table crates pad every cell to the widest of its column, and one demangled name can be 64 KiB
//! long. Here names go in the last column, which is not padded. The other columns hold only ASCII,
//! so their length is their width.

use std::io::{self, Write};

use super::style::Palette;

#[derive(Clone, Copy)]
pub(super) enum Column {
    Number(&'static str),
    Text(&'static str),
}

pub(super) fn write(
    out: &mut dyn Write,
    palette: Palette,
    columns: &[Column],
    rows: &[Vec<String>],
) -> io::Result<()> {
    let titles: Vec<String> =
        columns.iter().map(|(Column::Number(it) | Column::Text(it))| it.to_string()).collect();
    let width =
        |at: usize| rows.iter().chain([&titles]).map(|row| row[at].len()).max().unwrap_or(0);
    let widths: Vec<usize> = (0..columns.len()).map(width).collect();
    let line = |row: &[String]| {
        let cells = row.iter().zip(columns).zip(&widths).enumerate();
        let cells = cells.map(|(at, ((cell, column), &width))| match column {
            Column::Number(_) => format!("{cell:>width$}"),
            Column::Text(_) if at + 1 == columns.len() => cell.clone(),
            Column::Text(_) => format!("{cell:width$}"),
        });
        cells.collect::<Vec<_>>().join("  ")
    };
    writeln!(out, "{}", palette.strong(line(&titles)))?;
    rows.iter().try_for_each(|row| writeln!(out, "{}", line(row)))
}
