//! Loads the scripts, listings, manifests, baselines and maps that options name.

use std::path::Path;

use anyhow::{Context, Result};

use super::excerpt::Excerpt;
use super::inputs::is_standard_stream;
use crate::text::{self, FormatError};

/// A text file, kept so that an error can quote it.
pub(super) struct UserFile<'a> {
    path: &'a Path,
    text: String,
}

/// A mistake in a [`UserFile`]. Displayed as `file: line N: cause`.
#[derive(Debug, thiserror::Error)]
#[error("{file}: {mistake}")]
pub(super) struct FileError {
    file: String,
    mistake: FormatError,
    excerpt: Option<Excerpt>,
}

impl<'a> UserFile<'a> {
    pub(super) fn read(path: &'a Path) -> Result<Self> {
        let text = match is_standard_stream(path) {
            true => text::read_text_from(std::io::stdin()),
            false => text::read_text(path),
        };
        let text = text.with_context(|| path.display().to_string())?;
        Ok(Self { path, text })
    }

    pub(super) fn parse<T>(&self, parse: impl FnOnce(&str) -> Result<T, FormatError>) -> Result<T> {
        Ok(parse(&self.text).map_err(|mistake| self.error(mistake))?)
    }

    pub(super) fn error(&self, mistake: FormatError) -> FileError {
        let excerpt = mistake.line.and_then(|line| Excerpt::around(&self.text, line));
        FileError { file: self.path.display().to_string(), mistake, excerpt }
    }
}

impl FileError {
    pub(super) fn excerpt(&self) -> Option<&Excerpt> {
        self.excerpt.as_ref()
    }
}

/// Reads and parses a file. An error names the file.
pub(super) fn load<T>(
    path: &Path,
    parse: impl FnOnce(&str) -> Result<T, FormatError>,
) -> Result<T> {
    UserFile::read(path)?.parse(parse)
}

/// Like [`load`], for a file that is about to be updated and may not exist yet.
pub(super) fn load_or_default<T: Default>(
    path: &Path,
    parse: impl FnOnce(&str) -> Result<T, FormatError>,
) -> Result<T> {
    if !path.is_file() {
        return Ok(T::default());
    }
    load(path, |text| if text.trim().is_empty() { Ok(T::default()) } else { parse(text) })
}
