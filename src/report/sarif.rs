//! SARIF 2.1.0, as code scanning services read it.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};
use std::io::{self, Write};
use std::path::{Path, is_separator};

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_encode};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::json::JsonStream;
use super::{counted, readable};
use crate::audit::baseline::{Cause, Kind};
use crate::code_object::Source;
use crate::container::Location;
use crate::rules::{Rank, Severity};
use crate::text::printable;

const SCHEMA_URI: &str =
    "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json";

/// Everything but the unreserved characters of RFC 3986.
const URI_ESCAPED: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

/// GitHub shows this many results, and rejects a log with five times as many.
const MAX_RESULTS: usize = 5000;

/// A log of one run.
pub(super) struct Sarif {
    /// The gravest so far. The key ends in a result's place among all.
    results: BTreeMap<(Reverse<Severity>, Option<Rank>, usize), Value>,
    count: usize,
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
    /// What has none comes first within its severity.
    pub rank: Option<Rank>,
    pub message: String,
    pub location: Value,
    pub related: Option<Value>,
    /// The input of its fingerprint, which stays the same when code moves.
    pub identity: String,
    pub object: Option<&'a Location>,
}

impl Sarif {
    pub(super) fn new() -> Self {
        Self { results: BTreeMap::new(), count: 0, rules: Vec::new(), occurrences: HashMap::new() }
    }

    pub(super) fn push(&mut self, outcome: Outcome<'_>) {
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
            "partialFingerprints": {"primaryLocationLineHash": fingerprint, "wavemend/v1": fingerprint},
        });
        if let Some(related) = outcome.related {
            result["relatedLocations"] = json!([related]);
        }
        if let Some(object) = outcome.object {
            result["properties"] = json!(object);
        }
        self.results.insert((Reverse(outcome.severity), outcome.rank, self.count), result);
        self.count += 1;
        if self.results.len() > MAX_RESULTS {
            self.results.pop_last();
        }
    }

    /// `is_complete` says that every input could be read.
    pub(super) fn finish(self, out: &mut dyn Write, is_complete: bool) -> io::Result<()> {
        let driver =
            json!({"name": "wavemend", "version": env!("CARGO_PKG_VERSION"), "rules": self.rules});
        let mut invocation = json!({"executionSuccessful": is_complete});
        let omitted = self.count - self.results.len();
        if omitted > 0 {
            let message = format!(
                "Only the gravest results are listed, without {}. --format json lists all.",
                counted(omitted, "other")
            );
            invocation["toolExecutionNotifications"] =
                json!([{"level": "warning", "message": text(&message)}]);
        }

        let opening =
            format!(r#"{{"$schema":"{SCHEMA_URI}","version":"2.1.0","runs":[{{"results":["#);
        let mut stream = JsonStream::between(opening, "}]}");
        let mut results: Vec<_> = self.results.into_iter().collect();
        results.sort_by_key(|((.., place), _)| *place);
        results.iter().try_for_each(|(_, result)| stream.push(out, result))?;
        let rest = json!({
            "tool": {"driver": driver},
            "invocations": [invocation],
            "properties": {"omittedResults": omitted},
        });
        stream.finish(out, &rest)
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
