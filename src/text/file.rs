//! Files that people type or keep under version control: scripts, listings, manifests, baselines.

use std::fmt::Write as _;
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize, Serializer};
use wavemend_decoder::Target;

use crate::text::{needs_escape, printable};

/// The version of every JSON output and stored file.
pub(crate) const SCHEMA: u32 = 1;

const LARGEST: u64 = 1 << 30;

/// Why a file could not be read as text. The caller adds the file's name.
#[derive(Debug, thiserror::Error)]
pub(crate) enum TextFileError {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("larger than the limit of 1 GiB for a text file")]
    TooLarge,
    #[error("not a text file in UTF-8, or in UTF-16 with a byte order mark")]
    NotText,
}

/// What is wrong with the text of a manifest, baseline or script.
#[derive(Clone, PartialEq, Eq, Debug, thiserror::Error)]
#[error("{}{message}", line.map(|line| format!("line {line}: ")).unwrap_or_default())]
#[non_exhaustive]
pub struct FormatError {
    /// Counted from 1.
    pub line: Option<usize>,
    /// One line.
    pub message: String,
}

impl FormatError {
    pub(crate) fn new(message: impl AsRef<str>) -> Self {
        Self { line: None, message: printable(message.as_ref().trim_end()).into_owned() }
    }

    pub(crate) fn on_line(line: usize, message: impl AsRef<str>) -> Self {
        Self { line: Some(line), ..Self::new(message) }
    }

    /// An error at a byte offset in `text`.
    pub(crate) fn at(text: &str, offset: usize, message: impl AsRef<str>) -> Self {
        let before = &text.as_bytes()[..offset.min(text.len())];
        Self { line: Some(memchr::memchr_iter(b'\n', before).count() + 1), ..Self::new(message) }
    }
}

/// The text of a file, without a byte order mark and with every line ending in `\n`.
pub(crate) fn read(path: &Path) -> Result<String, TextFileError> {
    let file = File::open(path)?;
    if file.metadata()?.len() > LARGEST {
        return Err(TextFileError::TooLarge);
    }
    // A pipe has no length to check beforehand.
    let mut bytes = Vec::new();
    if file.take(LARGEST + 1).read_to_end(&mut bytes)? as u64 > LARGEST {
        return Err(TextFileError::TooLarge);
    }
    decode(&bytes)
}

fn decode(bytes: &[u8]) -> Result<String, TextFileError> {
    let utf16 = |bytes: &[u8], unit: fn([u8; 2]) -> u16| {
        let units: Vec<u16> = bytes.as_chunks().0.iter().copied().map(unit).collect();
        String::from_utf16_lossy(&units)
    };
    let text = match bytes {
        [0xff, 0xfe, rest @ ..] => utf16(rest, u16::from_le_bytes),
        [0xfe, 0xff, rest @ ..] => utf16(rest, u16::from_be_bytes),
        // What is no UTF-8 is most likely Latin-1, in a comment.
        [0xef, 0xbb, 0xbf, rest @ ..] | rest => {
            rest.utf8_chunks().fold(String::new(), |mut text, chunk| {
                text.push_str(chunk.valid());
                text.extend(chunk.invalid().iter().copied().map(char::from));
                text
            })
        }
    };
    if text.contains('\0') {
        return Err(TextFileError::NotText);
    }
    Ok(if text.contains('\r') { text.replace("\r\n", "\n").replace('\r', "\n") } else { text })
}

#[derive(Deserialize)]
struct Versioned {
    schema: Option<u32>,
}

impl Versioned {
    fn check(self) -> Result<(), FormatError> {
        match self.schema.unwrap_or(SCHEMA) {
            SCHEMA => Ok(()),
            0 => Err(FormatError::new("there is no schema 0")),
            newer => Err(FormatError::new(format!(
                "schema {newer} is newer than this wavemend, which reads schema {SCHEMA}"
            ))),
        }
    }
}

/// Parses TOML. A newer `schema` is refused as such, before its new keys can look like mistakes.
pub(crate) fn from_toml<T: DeserializeOwned>(text: &str) -> Result<T, FormatError> {
    let located = |error: toml::de::Error| match error.span() {
        Some(span) => FormatError::at(text, span.start, error.message()),
        None => FormatError::new(error.message()),
    };
    let table = toml::de::DeTable::parse(text).map_err(located)?;
    if let Some(schema) = table.get_ref().get("schema") {
        let schema = u32::deserialize(toml::de::ValueDeserializer::from(schema.clone()));
        Versioned { schema: Some(schema.map_err(located)?) }.check()?;
    }
    T::deserialize(toml::de::Deserializer::from(table)).map_err(located)
}

/// Parses JSON, with the same care for `schema` as [`from_toml`].
pub(crate) fn from_json<T: DeserializeOwned>(text: &str) -> Result<T, FormatError> {
    let located = |error: serde_json::Error| FormatError::new(error.to_string());
    serde_json::from_str::<Versioned>(text).map_err(located)?.check()?;
    serde_json::from_str(text).map_err(located)
}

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

/// Serialises a target as its ID.
pub(crate) fn target_id<S: Serializer>(target: &Option<Target>, out: S) -> Result<S::Ok, S::Error> {
    target.map(|target| target.to_string()).serialize(out)
}

/// serde_json itself escapes only the control characters of ASCII's first two rows.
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

/// `text` as a string literal on one line, which TOML and JSON both read back unchanged.
pub(crate) fn quoted(text: &str) -> String {
    let mut literal = String::with_capacity(text.len() + 2);
    literal.push('"');
    for character in text.chars() {
        match character {
            '"' | '\\' => literal.extend(['\\', character]),
            _ if needs_escape(character) => _ = write!(literal, "\\u{:04x}", character as u32),
            _ => literal.push(character),
        }
    }
    literal.push('"');
    literal
}

#[cfg(test)]
mod tests {
    use super::*;

    #[derive(Deserialize, Debug)]
    #[serde(deny_unknown_fields)]
    struct Named {
        name: String,
    }

    #[test]
    fn every_way_of_saving_gives_the_same_text() {
        let text = "a = 'é'\nb = 2\n";
        let windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
        let little: Vec<u8> = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
        let big: Vec<u8> = windows.encode_utf16().flat_map(u16::to_be_bytes).collect();
        let old_mac = text.replace('\n', "\r");
        for bytes in [text.as_bytes(), windows.as_bytes(), &little, &big, old_mac.as_bytes()] {
            assert_eq!(decode(bytes).unwrap(), text);
        }
    }

    #[test]
    fn a_binary_file_is_refused() {
        assert!(matches!(decode(b"\x7fELF\x02\x01\x01\0"), Err(TextFileError::NotText)));
    }

    #[test]
    fn errors_name_the_line() {
        let error = from_toml::<Named>("name = 'a'\n\nnmae = 'b'\n").unwrap_err();
        assert_eq!(error.to_string(), "line 3: unknown field `nmae`, expected `name`");
    }

    #[test]
    fn a_newer_schema_is_refused_before_its_keys() {
        let toml = from_toml::<Named>("novelty = 1\nschema = 2").unwrap_err();
        let json = from_json::<Named>(r#"{"novelty": 1, "schema": 2}"#).unwrap_err();
        assert!(toml.message.starts_with("schema 2 is newer"), "{toml}");
        assert_eq!(toml, json);
    }

    #[test]
    fn quoted_text_reads_back() {
        let name = "a\"\\\n\x1b\x7f\u{9b}\u{202e}é";
        let literal = quoted(name);
        assert!(!literal.chars().any(needs_escape));
        let json = to_json(&name).unwrap();
        assert!(!json.chars().any(needs_escape));
        assert_eq!(serde_json::from_str::<String>(&json).unwrap(), name);
        assert_eq!(from_toml::<Named>(&format!("name = {literal}")).unwrap().name, name);
        assert_eq!(from_json::<Named>(&format!("{{\"name\": {literal}}}")).unwrap().name, name);
    }

    #[test]
    fn latin_1_keeps_its_letters() {
        assert_eq!(decode(b"# Gr\xf6\xdfe, gr\xc3\xb6\xc3\x9fer").unwrap(), "# Größe, größer");
    }
}
