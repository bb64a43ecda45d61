//! SARIF 2.1.0, as code scanning services read it.

use std::collections::HashMap;
use std::io::{self, Write};
use std::path::{Path, is_separator};

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_encode};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::json::JsonStream;
use super::readable;
use crate::audit::baseline::{Cause, Kind};
use crate::code_object::Source;
use crate::container::Location;
use crate::rules::Severity;
use crate::text::printable;

const SCHEMA_URI: &str =
    "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json";

/// Everything but the unreserved characters of RFC 3986.
const URI_ESCAPED: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

/// A log of one run.
pub(super) struct Sarif {
    results: JsonStream,
    /// The rules that the results so far refer to.
    rules: Vec<Value>,
    occurrences: HashMap<String, u64>,
}

pub(super) struct Descriptor<'a> {
    pub id: &'a str,
    pub summary: &'a str,
    pub explanation: Option<&'a str>,
}

impl Descriptor<'_> {
    pub(super) const UNANALYSED: Self = Self {
        id: "unanalysed",
        summary: "Code could not be opened, decoded or followed",
        explanation: None,
    };
}

pub(super) struct Outcome<'a> {
    pub rule: Descriptor<'a>,
    pub severity: Severity,
    pub message: String,
    pub location: Value,
    pub related: Option<Value>,
    /// The input of its fingerprint, which stays the same when code moves.
    pub identity: String,
    pub object: Option<&'a Location>,
}

impl Sarif {
    pub(super) fn new() -> Self {
        let opening =
            format!(r#"{{"$schema":"{SCHEMA_URI}","version":"2.1.0","runs":[{{"results":["#);
        let results = JsonStream::between(opening, "}]}");
        Self { results, rules: Vec::new(), occurrences: HashMap::new() }
    }

    pub(super) fn push(&mut self, out: &mut dyn Write, outcome: Outcome<'_>) -> io::Result<()> {
        let digest = Sha256::digest(format!("{} {}", outcome.rule.id, outcome.identity));
        let hash: String = digest[..12].iter().map(|byte| format!("{byte:02x}")).collect();
        let occurrence = self.occurrences.entry(hash.clone()).or_default();
        *occurrence += 1;
        let fingerprint = format!("{hash}:{occurrence}");
        let mut result = json!({
            "ruleId": outcome.rule.id,
            "ruleIndex": self.index_of(&outcome.rule),
            "level": outcome.severity,
            "message": text(&outcome.message),
            "locations": [outcome.location],
            "partialFingerprints": {"wavemend/v1": fingerprint},
        });
        if let Some(related) = outcome.related {
            result["relatedLocations"] = json!([related]);
        }
        if let Some(object) = outcome.object {
            result["properties"] = json!(object);
        }
        self.results.push(out, &result)
    }

    /// `is_complete` says that every input could be read.
    pub(super) fn finish(self, out: &mut dyn Write, is_complete: bool) -> io::Result<()> {
        let driver =
            json!({"name": "wavemend", "version": env!("CARGO_PKG_VERSION"), "rules": self.rules});
        let invocation = json!({"executionSuccessful": is_complete});
        self.results.finish(out, &json!({"tool": {"driver": driver}, "invocations": [invocation]}))
    }

    fn index_of(&mut self, rule: &Descriptor<'_>) -> usize {
        self.rules.iter().position(|known| known["id"] == rule.id).unwrap_or_else(|| {
            let explanation = json!({"text": rule.explanation.unwrap_or(rule.summary).trim()});
            self.rules.push(json!({
                "id": rule.id,
                "shortDescription": text(rule.summary),
                "fullDescription": explanation,
                "help": explanation,
            }));
            self.rules.len() - 1
        })
    }
}

/// The same text for the same kind of finding, in every run.
pub(super) fn identity(kind: &Kind) -> String {
    let cause = match &kind.cause {
        Cause::Finding { rule, producer, consumer, .. } => {
            format!("{rule} {} {consumer}", producer.as_deref().unwrap_or_default())
        }
        Cause::Unanalysed { reason, .. } => reason.clone(),
    };
    let target = kind.target.map(|target| target.to_string()).unwrap_or_default();
    format!("{cause} {target} {}", kind.function.as_deref().unwrap_or_default())
}

fn text(text: &str) -> Value {
    json!({"text": printable(text)})
}

/// A place in code: its source line if that is known, else the binary.
pub(super) fn code_location(
    object: &Location,
    function: Option<&str>,
    address: Option<u64>,
    source: Option<&Source>,
) -> Value {
    let mut location = match source.filter(|source| source.line > 0) {
        Some(source) => file_location(&source.file, Some(source.line as usize)),
        None => file_location(&object.file.to_string_lossy(), None),
    };
    if let Some(address) = address {
        location["physicalLocation"]["address"] = json!({"absoluteAddress": address});
    }
    if let Some(name) = function {
        location["logicalLocations"] = json!([{"kind": "function", "fullyQualifiedName": readable(name), "decoratedName": name}]);
    }
    location
}

pub(super) fn file_location(path: &str, line: Option<usize>) -> Value {
    let mut location = json!({"physicalLocation": {"artifactLocation": {"uri": uri(path)}}});
    if let Some(line) = line {
        location["physicalLocation"]["region"] = json!({"startLine": line});
    }
    location
}

pub(super) fn with_message(mut location: Value, message: &str) -> Value {
    location["message"] = text(message);
    location
}

/// Relative to the working directory where possible, since services match files by that.
fn uri(path: &str) -> String {
    let here = std::env::current_dir().unwrap_or_default();
    let path = Path::new(path);
    let path = path.strip_prefix(here).or(path.strip_prefix(".")).unwrap_or(path);
    let scheme = match (path.is_absolute(), path.starts_with("/")) {
        (true, true) => "file://",
        (true, false) => "file:///",
        (false, _) => "",
    };
    let parts = path.as_os_str().as_encoded_bytes().split(|&byte| is_separator(byte.into()));
    let parts: Vec<_> = parts.map(|part| percent_encode(part, URI_ESCAPED).to_string()).collect();
    let uri = format!("{scheme}{}", parts.join("/"));
    if uri.is_empty() { ".".to_owned() } else { uri }
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;

    #[test]
    fn paths_become_uris() {
        assert_eq!(uri("./a b/c#é.hip"), "a%20b/c%23%C3%A9.hip");
        assert_eq!(uri("/usr/include/hip.h"), "file:///usr/include/hip.h");
        assert_eq!(uri(concat!(env!("CARGO_MANIFEST_DIR"), "/src/lib.rs")), "src/lib.rs");
    }
}
