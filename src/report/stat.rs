//! The report of `diff --stat`.

use std::collections::HashSet;
use std::hash::Hash;
use std::io::{self, Write};

use super::style::Palette;
use super::table::Column::{self, Number, Text};
use super::{Format, Reporter, counted, grouped, markdown, readable, shortened, table};
use crate::sizes::builds::{Change, Fault, Place, Stat};
use crate::text::{SCHEMA, to_json};

/// The rows of each table. With them all, Markdown stays under 80 lines.
const TARGET_ROWS: usize = 6;
const ROWS: usize = 5;
const FEW_ROWS: usize = 2;
const MAX_NAME_WIDTH: usize = 100;

/// `unanalysed` counts the places whose findings are not known.
pub(crate) fn write(to: &mut Reporter<'_>, stat: &Stat, unanalysed: usize) -> io::Result<()> {
    if to.format == Format::Json {
        let document =
            serde_json::json!({"schema": SCHEMA, "stat": stat, "unanalysed": unanalysed});
        return writeln!(to.out, "{}", to_json(&document)?);
    }
    let palette = (to.format != Format::Markdown).then_some(to.palette);
    StatPrinter { out: to.out, palette }.write(stat, unanalysed)
}

struct StatPrinter<'a> {
    out: &'a mut dyn Write,
    /// `None` for Markdown.
    palette: Option<Palette>,
}

impl StatPrinter<'_> {
    fn write(&mut self, stat: &Stat, unanalysed: usize) -> io::Result<()> {
        let old: u128 = stat.targets.iter().map(|it| u128::from(it.old)).sum();
        let new: u128 = stat.targets.iter().map(|it| u128::from(it.new)).sum();
        let (old, new, targets) =
            (grouped(old), grouped(new), counted(stat.targets.len(), "target"));
        write!(self.out, "Code for {targets}: {old} bytes before, and {new} now.")?;
        if unanalysed > 0 {
            write!(self.out, " That leaves out {}.", counted(unanalysed, "unanalysed place"))?;
        }
        writeln!(self.out, "\n")?;

        let mut totals: Vec<_> = stat.targets.iter().filter(|it| it.old != it.new).collect();
        // A target that only one build has would push the others out.
        totals.sort_by_key(|it| (it.old.min(it.new) == 0, -it.difference()));
        let most = if self.palette.is_some() { totals.len() } else { TARGET_ROWS };
        let rows =
            totals.iter().take(most).map(|it| [amounts(it), vec![it.of.target.clone()]].concat());
        let columns = [Number("OLD"), Number("NEW"), Number("CHANGE"), Text("TARGET")];
        self.table("Bytes by target", &columns, rows.collect(), totals.len())?;

        self.findings("New findings", &stat.new_findings, ROWS)?;
        let growths = &stat.sizes[..stat.sizes.partition_point(|it| it.difference() > 0)];
        self.changes("Largest growths", growths, ROWS)?;
        self.changes("Registers, spills and occupancy", &stat.resources, ROWS)?;
        self.changes("Functions added", &stat.added, FEW_ROWS)?;
        let doubt = if unanalysed > 0 { ", or unanalysed" } else { "" };
        self.changes(&format!("Functions removed{doubt}"), &stat.removed, FEW_ROWS)?;
        self.findings(&format!("Findings that are gone{doubt}"), &stat.gone_findings, FEW_ROWS)
    }

    fn changes(&mut self, title: &str, changes: &[Change<Place>], most: usize) -> io::Result<()> {
        let shown = first_of_each(changes, most, |it| template(&it.of));
        let rows =
            shown.map(|it| [vec![it.quantity.to_string()], amounts(it), place(&it.of)].concat());
        let columns = [
            Text("OF"),
            Number("OLD"),
            Number("NEW"),
            Number("CHANGE"),
            Text("TARGET"),
            Text("FUNCTION"),
        ];
        self.table(title, &columns, rows.collect(), changes.len())
    }

    fn findings(&mut self, title: &str, faults: &[Fault], most: usize) -> io::Result<()> {
        let shown = first_of_each(faults, most, |it| (it.rule, template(&it.place)));
        let rows = shown.map(|it| {
            [vec![it.severity.to_string(), it.rule.to_owned()], place(&it.place)].concat()
        });
        let columns = [Text("SEVERITY"), Text("RULE"), Text("TARGET"), Text("FUNCTION")];
        self.table(title, &columns, rows.collect(), faults.len())
    }

    fn table(
        &mut self,
        title: &str,
        columns: &[Column],
        rows: Vec<Vec<String>>,
        total: usize,
    ) -> io::Result<()> {
        if rows.is_empty() {
            return Ok(());
        }
        let share =
            (total > rows.len()).then(|| format!(" ({} of {})", rows.len(), grouped(total as u64)));
        let title = title.to_owned() + &share.unwrap_or_default();
        let Some(palette) = self.palette else {
            writeln!(self.out, "### {title}\n")?;
            return markdown::table(self.out, columns, rows.into_iter(), usize::MAX);
        };
        writeln!(self.out, "{}", palette.strong(title))?;
        table::write(self.out, palette, columns, &rows)?;
        writeln!(self.out)
    }
}

/// One function's instances and targets would otherwise fill a table.
fn first_of_each<T, K: Eq + Hash>(
    items: &[T],
    most: usize,
    key: impl Fn(&T) -> K,
) -> impl Iterator<Item = &T> {
    let mut seen = HashSet::new();
    items.iter().filter(move |it| seen.insert(key(it))).take(most)
}

/// The function's name up to its template arguments.
fn template(place: &Place) -> String {
    let mut name = readable(&place.function);
    name.truncate(name.find('<').unwrap_or(name.len()));
    name
}

fn amounts<T>(change: &Change<T>) -> Vec<String> {
    let sign = if change.difference() < 0 { '-' } else { '+' };
    let difference = format!("{sign}{}", grouped(change.difference().unsigned_abs()));
    vec![grouped(change.old), grouped(change.new), difference]
}

fn place(place: &Place) -> Vec<String> {
    vec![place.target.clone(), shortened(readable(&place.function), MAX_NAME_WIDTH)]
}
