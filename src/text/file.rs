//! The TOML and JSON of files that people keep: scripts, manifests, baselines and maps.

use std::fmt::Write as _;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize, Serializer};
use wavemend_decoder::Target;

use super::names::{needs_escape, printable};

/// The version of every JSON output and stored file.
pub(crate) const SCHEMA: u32 = 1;

/// What is wrong with the text of a manifest, baseline or script.
#[derive(Clone, PartialEq, Eq, Debug, thiserror::Error)]
#[error("{}{message}", line.map(|line| format!("line {line}: ")).unwrap_or_default())]
#[non_exhaustive]
pub struct FormatError {
    /// Counted from 1.
    pub line: Option<usize>,
    /// The cause, on one line and with control characters escaped.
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
        Some(span) => FormatError::at(text, span.start, without_rust_types(error.message())),
        None => FormatError::new(error.message()),
    };
    let table = toml::de::DeTable::parse(text).map_err(|it| with_space_hint(located(it), text))?;
    if let Some(schema) = table.get_ref().get("schema") {
        let schema = u32::deserialize(toml::de::ValueDeserializer::from(schema.clone()));
        Versioned { schema: Some(schema.map_err(located)?) }.check()?;
    }
    T::deserialize(toml::de::Deserializer::from(table)).map_err(located)
}

/// Parses JSON. Like [`from_toml`], it checks `schema` first.
pub(crate) fn from_json<T: DeserializeOwned>(text: &str) -> Result<T, FormatError> {
    let located = |error: serde_json::Error| {
        let message = without_rust_types(&error.to_string());
        let (line, column) = (error.line(), error.column());
        match message.strip_suffix(&format!(" at line {line} column {column}")) {
            Some(cause) => FormatError::on_line(line, format!("{cause} (column {column})")),
            None => FormatError::new(message),
        }
    };
    serde_json::from_str::<Versioned>(text).map_err(located)?.check()?;
    serde_json::from_str(text).map_err(located)
}

/// serde names the Rust type that it wanted, which means nothing to the author of the file.
fn without_rust_types(message: &str) -> String {
    ["expected u32", "expected u64", "expected usize"]
        .iter()
        .fold(message.to_owned(), |message, it| message.replace(it, "expected a whole number"))
}

/// Text copied from a web page may hold no-break spaces. TOML forbids them, and they cannot be seen.
fn with_space_hint(mut error: FormatError, text: &str) -> FormatError {
    let line = error.line.and_then(|line| text.lines().nth(line - 1)).unwrap_or_default();
    if let Some(space) = line.chars().find(|it| it.is_whitespace() && !it.is_ascii()) {
        _ = write!(error.message, "; replace the U+{:04X} on this line with a space", space as u32);
    }
    error
}

/// Serialises a target as its ID.
pub(crate) fn target_id<S: Serializer>(target: &Option<Target>, out: S) -> Result<S::Ok, S::Error> {
    target.map(|target| target.to_string()).serialize(out)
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
    use crate::text::to_json;

    #[derive(Deserialize, Debug)]
    #[serde(deny_unknown_fields)]
    struct Named {
        name: String,
    }

    #[test]
    fn errors_name_the_line() {
        let error = from_toml::<Named>("name = 'a'\n\nnmae = 'b'\n").unwrap_err();
        assert_eq!(error.to_string(), "line 3: unknown field `nmae`, expected `name`");
        let error = from_json::<Named>("{\n\"nmae\": 1}").unwrap_err();
        assert_eq!(error.to_string(), "line 2: unknown field `nmae`, expected `name` (column 6)");
    }

    #[test]
    fn errors_name_the_cause_in_the_users_terms() {
        let message = |text| from_toml::<Named>(text).unwrap_err().message;
        assert_eq!(message("schema = '1'"), "invalid type: string \"1\", expected a whole number");
        assert!(
            message("name =\u{a0}'a'").ends_with("replace the U+00A0 on this line with a space")
        );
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
}
