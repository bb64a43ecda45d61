//! Accepts today's findings, so that an audit fails only on new ones.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use serde::{Deserialize, Serialize};
use wavemend_decoder::Target;

use crate::audit::{Audit, AuditOptions, Finding, Unanalysed, audit};
use crate::code_object::CodeObject;
use crate::container::Selection;
use crate::rules::{Remedy, Rule, Severity};
use crate::text::{self, FormatError, SCHEMA};

/// Counts of accepted findings and of accepted unanalysed code. It holds no addresses, so it
/// survives a rebuild that moves code.
#[derive(Clone, PartialEq, Eq, Debug, Default)]
pub struct Baseline {
    counts: BTreeMap<Kind, u64>,
}

/// What findings have in common if a baseline counts them together.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Debug)]
pub(crate) struct Kind {
    pub function: Option<String>,
    pub target: Option<Target>,
    pub cause: Cause,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Debug)]
pub(crate) enum Cause {
    Finding { rule: String, producer: Option<String>, consumer: String, severity: Severity },
    Unanalysed { reason: String, member: Option<String> },
}

impl Kind {
    pub(crate) fn of_finding(target: Option<Target>, finding: &Finding) -> Self {
        let cause = Cause::Finding {
            rule: finding.rule.id().to_owned(),
            producer: finding.producer.as_ref().map(|it| mnemonic(&it.instruction).to_owned()),
            consumer: mnemonic(&finding.instruction).to_owned(),
            severity: finding.severity,
        };
        let start = finding.address.wrapping_sub(finding.offset);
        Self { function: Some(stable_name(&finding.function, |it| it == start)), target, cause }
    }

    /// A race is an error or a warning by what is known of the launch, and not by the code.
    fn least_accepting(mut self, finding: &Finding) -> Self {
        if let (Cause::Finding { severity, .. }, Some(_)) = (&mut self.cause, &finding.witness) {
            *severity = Severity::Warning.min(*severity);
        }
        self
    }

    pub(crate) fn of_unanalysed(target: Option<Target>, code: &Unanalysed) -> Self {
        let is_number = |word: &str| word.starts_with(|first: char| first.is_ascii_digit());
        let words = code.reason.split(' ').map(|word| if is_number(word) { "N" } else { word });
        let cause = Cause::Unanalysed {
            reason: words.collect::<Vec<_>>().join(" "),
            member: code.member.clone(),
        };
        let may_be_start = |start: u64| start.is_multiple_of(4) && Some(start) <= code.address;
        let function = code.function.as_deref().map(|name| stable_name(name, may_be_start));
        Self { function, target, cause }
    }
}

/// Without its encoding, which register allocation alone can change.
pub(crate) fn mnemonic(instruction: &str) -> &str {
    without_encoding(instruction.split_whitespace().next().unwrap_or_default())
}

pub(super) fn without_encoding(mnemonic: &str) -> &str {
    mnemonic.strip_suffix("_e32").or(mnemonic.strip_suffix("_e64")).unwrap_or(mnemonic)
}

/// Counts cannot tell which of several alike findings was added.
fn doubt(accepted: &[u64]) -> String {
    const MAX_LISTED: usize = 4;
    let listed: Vec<_> = accepted.iter().take(MAX_LISTED).map(|it| format!("{it:#x}")).collect();
    let more = if accepted.len() > MAX_LISTED { ", ..." } else { "" };
    let (count, listed) = (accepted.len(), listed.join(", "));
    format!(" (the baseline accepts {count} like it, so the new one may be at {listed}{more})")
}

/// Code without a symbol is named after its address. A symbol such as `sub_f32` only looks so.
fn stable_name(function: &str, is_start: impl FnOnce(u64) -> bool) -> String {
    let address = function.strip_prefix("sub_").and_then(|it| u64::from_str_radix(it, 16).ok());
    if address.is_some_and(is_start) { "sub_*" } else { function }.to_owned()
}

fn unmask(audit: &mut Audit) {
    let mut gravest: BTreeMap<String, Severity> = BTreeMap::new();
    for finding in &audit.findings {
        let known = gravest.entry(finding.function.clone()).or_insert(finding.severity);
        *known = finding.severity.max(*known);
    }
    let is_exposed = |it: &mut Finding| gravest.get(&it.function) < Some(&it.severity);
    let exposed: Vec<Finding> = audit.masked.extract_if(.., is_exposed).collect();
    if !exposed.is_empty() {
        audit.findings.extend(exposed);
        audit.findings.sort_by_key(|finding| finding.address);
    }
}

/// An [`audit`] whose findings suit one [`Baseline`] whatever [`AuditOptions::rules`] is.
///
/// One missing wait may break several rules, and a baseline counts it under the first. So this checks
/// the other rules too, and keeps their findings where they stand for one of a chosen rule.
pub fn audit_for_baseline(object: &CodeObject<'_>, options: &AuditOptions) -> Audit {
    let options = AuditOptions { lists_masked: true, only_examples: false, ..options.clone() };
    let alone = audit(object, &options);
    let Some(chosen) = options.rules.as_ref().filter(|_| !alone.findings.is_empty()) else {
        return alone;
    };
    let awaited = |finding: &Finding| match finding.remedy {
        Remedy::Wait(_) => finding.producer.as_ref().map(|producer| producer.address),
        _ => None,
    };
    let producers: BTreeSet<u64> =
        alone.findings.iter().chain(&alone.masked).filter_map(awaited).collect();
    let is_kept = |finding: &Finding| {
        chosen.contains(&finding.rule) || awaited(finding).is_some_and(|it| producers.contains(&it))
    };
    let mut all = audit(object, &AuditOptions { rules: None, ..options.clone() });
    all.findings.retain(is_kept);
    all.masked.retain(is_kept);
    unmask(&mut all);
    all
}

impl Baseline {
    /// Reads a baseline. An unknown key or rule is an error.
    pub fn parse(text: &str) -> Result<Self, FormatError> {
        let stored: Stored = text::from_json(text)?;
        let findings = stored.findings.into_iter().map(StoredFinding::validate);
        let unanalysed = stored.unanalysed.into_iter().map(StoredUnanalysed::validate);
        let mut baseline = Self::default();
        for entry in findings.chain(unanalysed) {
            let (kind, count) = entry?;
            baseline.add(kind, count);
        }
        Ok(baseline)
    }

    /// Accepts everything in `audit`, on top of what is accepted already.
    pub fn record(&mut self, target: Option<Target>, audit: &Audit) {
        let findings = audit.findings.iter().chain(&audit.masked);
        let findings = findings.map(|it| Kind::of_finding(target, it));
        let unanalysed = audit.unanalysed.iter().map(|it| Kind::of_unanalysed(target, it));
        findings.chain(unanalysed).for_each(|kind| self.add(kind, 1));
    }

    /// Takes what is accepted out of `audit`, and off the baseline's own counts. Returns how much
    /// that was. After the last object, the baseline holds the entries that were not met.
    ///
    /// A masked fault that is not accepted becomes a finding, unless its function has a new
    /// finding that is as grave.
    pub fn subtract(&mut self, target: Option<Target>, audit: &mut Audit) -> usize {
        let count = |it: &Audit| it.findings.len() + it.masked.len() + it.unanalysed.len();
        let found = count(audit);
        let mut accepted: BTreeMap<Kind, Vec<u64>> = BTreeMap::new();
        // The gravest go first, since a lesser finding can take their counts.
        for severity in [Severity::Error, Severity::Warning, Severity::Note] {
            let mut stays = |finding: &mut Finding| {
                if finding.severity != severity {
                    return true;
                }
                let kind = Kind::of_finding(target, finding);
                if self.take(kind.clone().least_accepting(finding)) {
                    accepted.entry(kind).or_default().push(finding.address);
                    return false;
                }
                finding.message.extend(accepted.get(&kind).map(|twins| doubt(twins)));
                true
            };
            audit.findings.retain_mut(&mut stays);
            audit.masked.retain_mut(stays);
        }
        audit.unanalysed.retain(|code| !self.take(Kind::of_unanalysed(target, code)));
        unmask(audit);
        found - count(audit)
    }

    /// Splits it into the entries that a run with these settings looks for, and the others.
    pub fn split(self, selection: &Selection, least: Severity, allowed: &[&Rule]) -> (Self, Self) {
        let is_sought = |(kind, _): &(Kind, u64)| {
            let is_reported = match &kind.cause {
                Cause::Finding { rule, severity, .. } => {
                    *severity >= least && !allowed.iter().any(|it| it.id() == rule)
                }
                Cause::Unanalysed { .. } => true,
            };
            is_reported && selection.covers(kind.target, None, kind.function.as_deref())
        };
        let (sought, others) = self.counts.into_iter().partition(is_sought);
        (Self { counts: sought }, Self { counts: others })
    }

    /// Accepts what `other` accepts too, at the larger of the two counts.
    pub fn merge(&mut self, other: Self) {
        for (kind, count) in other.counts {
            let own = self.counts.entry(kind).or_default();
            *own = count.max(*own);
        }
    }

    /// How many findings and unanalysed places it accepts.
    pub fn total(&self) -> u64 {
        self.counts.values().fold(0, |sum, &count| sum.saturating_add(count))
    }

    pub(crate) fn entries(&self) -> impl Iterator<Item = (&Kind, u64)> {
        self.counts.iter().map(|(kind, &count)| (kind, count))
    }

    pub(crate) fn stored(&self) -> Stored {
        let mut stored = Stored { _schema: SCHEMA, findings: Vec::new(), unanalysed: Vec::new() };
        for (kind, count) in self.entries() {
            let (function, target) = (kind.function.clone(), kind.target.map(|it| it.to_string()));
            match kind.cause.clone() {
                Cause::Finding { rule, producer, consumer, severity } => {
                    let function = function.unwrap_or_default();
                    let entry = StoredFinding {
                        function,
                        target,
                        rule,
                        severity,
                        producer,
                        consumer,
                        count,
                    };
                    stored.findings.push(entry);
                }
                Cause::Unanalysed { reason, member } => {
                    let entry = StoredUnanalysed { function, member, target, reason, count };
                    stored.unanalysed.push(entry);
                }
            }
        }
        stored
    }

    fn add(&mut self, kind: Kind, count: u64) {
        if count > 0 {
            let total = self.counts.entry(kind).or_default();
            *total = total.saturating_add(count);
        }
    }

    /// A finding that has become less severe is still accepted. One that has become worse is new.
    fn take(&mut self, mut kind: Kind) -> bool {
        loop {
            if let Some(count) = self.counts.get_mut(&kind) {
                *count -= 1;
                if *count == 0 {
                    self.counts.remove(&kind);
                }
                return true;
            }
            match &mut kind.cause {
                Cause::Finding { severity: it @ Severity::Note, .. } => *it = Severity::Warning,
                Cause::Finding { severity: it @ Severity::Warning, .. } => *it = Severity::Error,
                _ => return false,
            }
        }
    }
}

/// The text of the file: JSON, sorted, with one entry a line.
impl fmt::Display for Baseline {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fn list(f: &mut fmt::Formatter<'_>, entries: &[impl Serialize]) -> fmt::Result {
            for (index, entry) in entries.iter().enumerate() {
                let entry = text::to_json(entry).map_err(|_| fmt::Error)?;
                write!(f, "{}\n    {entry}", if index == 0 { "" } else { "," })?;
            }
            f.write_str(if entries.is_empty() { "]" } else { "\n  ]" })
        }
        let stored = self.stored();
        write!(f, "{{\n  \"schema\": {SCHEMA},\n  \"findings\": [")?;
        list(f, &stored.findings)?;
        f.write_str(",\n  \"unanalysed\": [")?;
        list(f, &stored.unanalysed)?;
        f.write_str("\n}\n")
    }
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Stored {
    /// `from_json` checks it.
    #[serde(default, skip_serializing, rename = "schema")]
    _schema: u32,
    findings: Vec<StoredFinding>,
    #[serde(default)]
    unanalysed: Vec<StoredUnanalysed>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct StoredFinding {
    function: String,
    target: Option<String>,
    rule: String,
    severity: Severity,
    producer: Option<String>,
    consumer: String,
    count: u64,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct StoredUnanalysed {
    function: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    member: Option<String>,
    target: Option<String>,
    reason: String,
    count: u64,
}

impl StoredFinding {
    fn validate(self) -> Result<(Kind, u64), FormatError> {
        let Self { function, target, rule, severity, producer, consumer, count } = self;
        if Rule::find(&rule).is_none() {
            return Err(FormatError::new(format!("unknown rule `{rule}`")));
        }
        let cause = Cause::Finding { rule, producer, consumer, severity };
        Ok((Kind { function: Some(function), target: parse_target(target)?, cause }, count))
    }
}

impl StoredUnanalysed {
    fn validate(self) -> Result<(Kind, u64), FormatError> {
        let cause = Cause::Unanalysed { reason: self.reason, member: self.member };
        Ok((
            Kind { function: self.function, target: parse_target(self.target)?, cause },
            self.count,
        ))
    }
}

fn parse_target(id: Option<String>) -> Result<Option<Target>, FormatError> {
    let target = id.map(|id| id.parse::<Target>()).transpose();
    target.map_err(|error| FormatError::new(error.to_string()))
}
