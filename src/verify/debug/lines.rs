//! `.debug_line`.

use gimli::UnitRef;

use super::{Fact, Reader, compare};
use crate::verify::Result;
use crate::verify::image::Image;
use crate::verify::places::Places;

/// There are millions of rows, so they are compared a batch at a time.
pub(super) fn check(places: &Places<'_, '_>, units: [UnitRef<'_, Reader<'_>>; 2]) -> Result<()> {
    const BATCH: usize = 256;
    let mut lines =
        [(units[0], &places.files.old), (units[1], &places.files.new)].map(|(unit, image)| {
            let rows = unit.line_program.clone().map(|program| program.rows());
            Lines { image, rows, is_live: None }
        });
    let mut facts = [Vec::new(), Vec::new()];
    loop {
        for (lines, facts) in lines.iter_mut().zip(&mut facts) {
            facts.clear();
            while facts.len() < BATCH
                && let Some(fact) = lines.next()?
            {
                facts.push(fact);
            }
        }
        compare(places, ".debug_line", &facts[0], &facts[1])?;
        if facts[0].len() < BATCH {
            return Ok(());
        }
    }
}

struct Lines<'i, 'a> {
    image: &'i Image<'i>,
    rows: Option<gimli::LineRows<Reader<'a>, gimli::IncompleteLineProgram<Reader<'a>>>>,
    /// Whether the current sequence is of code that the linker has kept.
    is_live: Option<bool>,
}

impl<'a> Lines<'_, 'a> {
    #[inline]
    fn next(&mut self) -> Result<Option<Fact<'a>>> {
        let Some(rows) = &mut self.rows else { return Ok(None) };
        let Some((_, row)) = rows.next_row()? else { return Ok(None) };
        let flags = [row.is_stmt(), row.end_sequence(), row.prologue_end(), row.epilogue_begin()];
        let flags =
            flags.into_iter().fold(row.discriminator(), |bits, flag| bits << 1 | u64::from(flag));
        let column = match row.column() {
            gimli::ColumnType::LeftEdge => 0,
            gimli::ColumnType::Column(column) => column.get(),
        };
        let source = [row.file_index(), row.line().map_or(0, u64::from), column, flags];
        let is_code = self.is_live.unwrap_or_else(|| self.image.is_code(row.address()));
        self.is_live = (!row.end_sequence()).then_some(is_code);
        Ok(Some(if is_code {
            Fact::At(row.address(), source)
        } else {
            Fact::Number(row.address())
        }))
    }
}
