//! What a patch's author should know about its edits, as text.

use std::io::{self, Write};

use super::style::Palette;
use super::{counted, readable};
use crate::rewrite::Notice;
use crate::rules::Severity;
use crate::text::printable;

/// For each code object.
const MAX_LISTED: usize = 20;

pub(super) fn write(
    out: &mut dyn Write,
    palette: Palette,
    shows_all: bool,
    notices: &[Notice],
) -> io::Result<()> {
    let mut sorted: Vec<&Notice> = notices.iter().collect();
    sorted.sort_by_key(|notice| !notice.kind.is_warning());
    let listed = if shows_all { sorted.len() } else { sorted.len().min(MAX_LISTED) };
    for Notice { kind, function, offset, message } in &sorted[..listed] {
        let severity = if kind.is_warning() { Severity::Warning } else { Severity::Note };
        let label = palette.severity(severity, format!("{severity}[{}]", kind.id()));
        let offset = offset.map(|offset| format!("+{offset:#x}")).unwrap_or_default();
        writeln!(out, "{label}: {}{offset}: {}", readable(function), printable(message))?;
    }
    if listed < sorted.len() {
        writeln!(out, "and {}; --all lists them", counted(sorted.len() - listed, "more notice"))?;
    }
    if notices.is_empty() { Ok(()) } else { writeln!(out) }
}
