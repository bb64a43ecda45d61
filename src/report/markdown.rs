//! Tables for a pull request's comment or a job summary.

use std::io::{self, Write};

use super::table::Column;
use super::{grouped, shortened};
use crate::text::printable;

const MAX_CELL_WIDTH: usize = 120;

/// The cells of a text column may come from a file. Rows past `limit` are only counted.
pub(super) fn table(
    out: &mut dyn Write,
    columns: &[Column],
    rows: impl ExactSizeIterator<Item = Vec<String>>,
    limit: usize,
) -> io::Result<()> {
    let count = rows.len();
    if count == 0 {
        return Ok(());
    }
    let mut line = |cells: Vec<String>| writeln!(out, "| {} |", cells.join(" | "));
    let each = |cell: fn(&Column) -> String| columns.iter().map(cell).collect();
    line(each(|(Column::Number(title) | Column::Text(title))| title.to_string()))?;
    line(each(|it| if matches!(it, Column::Number(_)) { "--:" } else { "---" }.to_owned()))?;
    for row in rows.take(limit) {
        let cells = row.iter().zip(columns).map(|(cell, column)| match column {
            Column::Number(_) => cell.clone(),
            Column::Text(_) => code(cell),
        });
        line(cells.collect())?;
    }
    if count > limit {
        writeln!(out, "\nAnd {} more.", grouped((count - limit) as u64))?;
    }
    writeln!(out)
}

/// A code span, since a service finds links and mentions in any other text. Renderers disagree on how
/// a bar is escaped there, so it is replaced.
fn code(text: &str) -> String {
    let text = shortened(printable(text).replace('|', "¦"), MAX_CELL_WIDTH);
    match text.split(|it| it != '`').map(str::len).max().unwrap_or(0) {
        _ if text.is_empty() => text,
        0 => format!("`{text}`"),
        longest => format!("{0} {text} {0}", "`".repeat(longest + 1)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_stays_text() {
        assert_eq!(code("f<int>(@a, [b](c))"), "`f<int>(@a, [b](c))`");
        assert_eq!(code("a`` | <img>"), "``` a`` ¦ <img> ```");
        assert!(!code("a\n# b").contains('\n'));
    }
}
