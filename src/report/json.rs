//! JSON documents that are written one item at a time.

use std::io::{self, Write};

use serde::Serialize;

use crate::text::{self, SCHEMA};

/// A document with one long list in it, one item a line. Nothing is written before the first item,
/// so a run that fails at once leaves no half of a document.
pub(crate) struct JsonStream {
    /// The text up to the list's first item, until that is written.
    opening: Option<String>,
    /// The text after the keys that follow the list.
    closing: &'static str,
}

impl JsonStream {
    /// `{"schema": 1, "objects": [...]}`.
    pub(crate) fn of_objects() -> Self {
        Self::of("objects")
    }

    pub(crate) fn of(key: &str) -> Self {
        Self::between(format!("{{\"schema\":{SCHEMA},\"{key}\":["), "}")
    }

    pub(super) fn between(opening: String, closing: &'static str) -> Self {
        Self { opening: Some(opening), closing }
    }

    pub(crate) fn push(&mut self, out: &mut dyn Write, item: &impl Serialize) -> io::Result<()> {
        writeln!(out, "{}", self.opening.take().as_deref().unwrap_or(","))?;
        Ok(text::json::write_json(out, item)?)
    }

    pub(crate) fn finish_with_summary(
        self,
        out: &mut dyn Write,
        summary: &impl Serialize,
    ) -> io::Result<()> {
        self.finish(out, &serde_json::json!({ "summary": summary }))
    }

    /// Ends the list, and adds the keys of `rest`, which is a struct, a map or `()`.
    pub(crate) fn finish(self, out: &mut dyn Write, rest: &impl Serialize) -> io::Result<()> {
        write!(out, "{}]", self.opening.as_deref().unwrap_or("\n"))?;
        let rest = text::to_json(rest)?;
        let keys = rest.strip_prefix('{').and_then(|rest| rest.strip_suffix('}'));
        if let Some(keys) = keys.filter(|keys| !keys.is_empty()) {
            write!(out, ",{keys}")?;
        }
        writeln!(out, "{}", self.closing)
    }
}
