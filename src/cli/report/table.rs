//! Columns that line up.

use std::io::{self, Write};

use super::style::Palette;

#[derive(Clone, Copy)]
pub(super) enum Column {
    Number(&'static str),
    Text(&'static str),
}

/// The last column is not padded, so it is the place for long names.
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
