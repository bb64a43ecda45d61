//! Results as text, Markdown, JSON and SARIF.

pub(crate) mod audit;
pub(crate) mod comparison;
mod diff;
mod finding;
mod finding_json;
mod finding_sarif;
pub(crate) mod info;
pub(crate) mod json;
mod kernel;
mod markdown;
mod notices;
pub(crate) mod outcome;
pub(crate) mod prune;
mod reporter;
pub(crate) mod rewrite;
mod sarif;
pub(crate) mod sizes;
pub(crate) mod skipped;
pub(crate) mod stat;
mod status;
mod style;
mod table;
mod triage;
pub(crate) mod verify;
mod witness;

use std::io::{self, Write};

pub use self::reporter::{Format, Reporter};
pub use self::status::Status;
pub use self::style::Palette;
use crate::text::printable;

/// The column at which [`field`] starts its value.
const FIELD_INDENT: usize = 13;

/// An indented line of detail. An empty label continues the line before.
fn field(out: &mut dyn Write, palette: Palette, label: &str, value: &str) -> io::Result<()> {
    let label = if label.is_empty() { String::new() } else { format!("{label}:") };
    writeln!(out, "{:>1$} {value}", palette.faint(label), FIELD_INDENT - 1)
}

/// A number with thousands separators.
pub(crate) fn grouped(number: impl Into<u128>) -> String {
    let digits = number.into().to_string();
    let groups = digits.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy);
    groups.collect::<Vec<_>>().join(",")
}

/// "1 error", "2 errors".
pub(crate) fn counted(count: impl TryInto<u128>, noun: &str) -> String {
    match (count.try_into().unwrap_or_default(), noun.strip_suffix('y')) {
        (1, _) => format!("1 {noun}"),
        (count, Some(stem)) => format!("{} {stem}ies", grouped(count)),
        (count, None) => format!("{} {noun}s", grouped(count)),
    }
}

/// A symbol's name as a person wants to read it.
pub(crate) fn readable(name: &str) -> String {
    printable(&crate::text::demangle(name)).into_owned()
}

/// At most `width` characters. The middle goes, since generated names differ at either end.
fn shortened(name: String, width: usize) -> String {
    const GAP: &str = "...";
    let length = name.chars().count();
    if length <= width {
        return name;
    }
    let kept = width.saturating_sub(GAP.len());
    let (start, end) = (name.chars().take(kept - kept / 3), name.chars().skip(length - kept / 3));
    start.chain(GAP.chars()).chain(end).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_read_well() {
        assert_eq!(counted(1, "entry"), "1 entry");
        assert_eq!(counted(0, "entry"), "0 entries");
        assert_eq!(counted(1_234_567, "error"), "1,234,567 errors");
        assert_eq!(grouped(999u32), "999");
    }

    #[test]
    fn a_long_name_keeps_its_start_and_its_end() {
        assert_eq!(shortened("äbcdefghï".into(), 9), "äbcdefghï");
        assert_eq!(shortened("äbcdefghijé".into(), 9), "äbcd...jé");
    }
}
