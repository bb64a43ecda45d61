//! Results as text, JSON and SARIF.

pub(crate) mod audit;
pub(crate) mod comparison;
pub(crate) mod diff;
pub(crate) mod finding;
pub(crate) mod info;
pub(crate) mod json;
pub(crate) mod rewrite;
mod sarif;
pub(crate) mod sizes;
pub(crate) mod style;
mod table;
pub(crate) mod verify;

use std::fmt;
use std::io::{self, Write};
use std::path::Path;

use serde::Serialize;
use wavemend_decoder::Target;

use self::style::Palette;
use crate::text::printable;

/// Where a code object was found.
#[derive(Clone, Debug, Serialize)]
pub(crate) struct Origin {
    pub path: String,
    /// The file on disk: `path`, or a file under it.
    #[serde(skip)]
    pub file: String,
    pub member: Option<String>,
    /// Unknown for some members that cannot be opened.
    #[serde(serialize_with = "crate::text::target_id")]
    pub target: Option<Target>,
}

impl Origin {
    /// Tells it from the other members of a run, wherever the input is kept.
    pub(crate) fn name(&self) -> String {
        let file = (self.file == self.path).then(|| Path::new(&self.path).file_name()).flatten();
        let file = file.map(|name| name.to_string_lossy().into_owned());
        file.into_iter().chain(self.member.clone()).collect::<Vec<_>>().join("!")
    }

    /// The path and the member, for the start of an error message.
    pub(crate) fn location(&self) -> String {
        let location = match &self.member {
            Some(member) => format!("{}!{member}", self.path),
            None => self.path.clone(),
        };
        printable(&location).into_owned()
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.location())?;
        self.target.map_or(Ok(()), |target| write!(f, " ({target})"))
    }
}

/// An indented line of detail. An empty label continues the line before.
fn field(out: &mut dyn Write, palette: Palette, label: &str, value: &str) -> io::Result<()> {
    let label = if label.is_empty() { String::new() } else { format!("{label}:") };
    writeln!(out, "{:>12} {value}", palette.faint(label))
}

/// A number with its thousands set apart.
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
}
