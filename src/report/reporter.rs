//! Where a report goes, and in which form.

use std::io::Write;

use super::Palette;

/// The form of a report. One that lacks the form that is asked for is written as text.
#[derive(Clone, Copy, PartialEq, Eq, Debug, Default)]
#[non_exhaustive]
pub enum Format {
    /// For people.
    #[default]
    Text,
    /// One JSON document.
    Json,
    /// SARIF 2.1.0, for an audit or for sizes.
    Sarif,
    /// A short summary of an audit, of sizes or of two builds, for a pull request.
    Markdown,
}

/// Where a report goes, and in which form.
#[non_exhaustive]
pub struct Reporter<'a> {
    /// Should be buffered.
    pub out: &'a mut dyn Write,
    /// The form.
    pub format: Format,
    /// For text. By default it is plain.
    pub palette: Palette,
    /// Whether text gives every finding and detail, and not a choice of them.
    pub shows_all: bool,
}

impl<'a> Reporter<'a> {
    /// A short report without colour.
    pub fn new(out: &'a mut dyn Write, format: Format) -> Self {
        Self { out, format, palette: Palette::PLAIN, shows_all: false }
    }
}
