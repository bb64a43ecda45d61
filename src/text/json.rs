//! Writes JSON that is safe to print on a terminal.

use std::io;

use serde::Serialize;

use super::file::quoted;

/// JSON on one line, with every control character escaped.
pub(crate) fn to_json(value: &impl Serialize) -> serde_json::Result<String> {
    let mut bytes = Vec::new();
    write_json(&mut bytes, value)?;
    Ok(String::from_utf8(bytes).expect("JSON is UTF-8"))
}

/// Like [`to_json`], to a stream.
pub(crate) fn write_json(out: impl io::Write, value: &impl Serialize) -> serde_json::Result<()> {
    value.serialize(&mut serde_json::Serializer::with_formatter(out, Escaping))
}

/// serde_json escapes only characters below U+0020. This adds DEL, the C1 controls and the
/// characters that change the direction of text.
struct Escaping;

impl serde_json::ser::Formatter for Escaping {
    fn write_string_fragment<W>(&mut self, out: &mut W, fragment: &str) -> io::Result<()>
    where
        W: ?Sized + io::Write,
    {
        if fragment.bytes().all(|byte| byte < 0x7f) {
            return out.write_all(fragment.as_bytes());
        }
        let literal = quoted(fragment);
        out.write_all(&literal.as_bytes()[1..literal.len() - 1])
    }
}
