//! The report of `audit`.

use std::collections::BTreeMap;
use std::io::{self, Write};

use serde::{Serialize, Serializer};

use super::finding::FindingPrinter;
use super::finding_json::{FindingJson, findings_json};
use super::finding_sarif::{finding_outcome, unanalysed_outcome};
use super::json::JsonStream;
use super::sarif::Sarif;
use super::skipped::Skipped;
use super::style::Palette;
use super::triage::{self, TriagePrinter};
use super::{Format, Reporter, counted, grouped, readable};
use crate::audit::baseline::{Cause, Stored};
use crate::audit::{Audit, Baseline, Finding, LdsCoverage, Triage, Unanalysed};
use crate::container::Location;
use crate::rules::Severity;
use crate::text::printable;
use crate::timing::Phase;

/// How many stale entries of a baseline the short report lists.
const MAX_STALE: usize = 20;

pub(crate) struct AuditReport<'a, 'r> {
    reporters: Vec<(&'a mut Reporter<'r>, Sink)>,
    pub summary: Summary,
}

enum Sink {
    /// The short report, which is printed at the end.
    Patterns(Palette),
    /// Every finding, object by object.
    Text(Palette, FindingPrinter),
    Json(JsonStream),
    Sarif(Sarif),
    Markdown,
}

/// Counts everything, whatever the text left out.
#[derive(Default, Serialize)]
pub(crate) struct Summary {
    pub objects: usize,
    pub functions: usize,
    pub instructions: usize,
    #[serde(flatten)]
    pub findings: Counts,
    pub unanalysed: usize,
    pub accepted: usize,
    #[serde(flatten)]
    pub skipped: Skipped,
    lds_accesses: LdsCoverage,
    rules: BTreeMap<&'static str, Counts>,
    #[serde(rename = "patterns", serialize_with = "patterns_json")]
    triage: Triage,
}

#[derive(Default, Serialize)]
pub(crate) struct Counts {
    errors: usize,
    warnings: usize,
    notes: usize,
}

impl Counts {
    fn add(&mut self, finding: &Finding) {
        let count = match finding.severity {
            Severity::Error => &mut self.errors,
            Severity::Warning => &mut self.warnings,
            Severity::Note => &mut self.notes,
        };
        *count += 1 + finding.omitted;
    }

    fn by_severity(&self) -> impl Iterator<Item = (Severity, usize)> {
        use Severity::*;
        let all = [(Error, self.errors), (Warning, self.warnings), (Note, self.notes)];
        all.into_iter().filter(|&(_, count)| count > 0)
    }

    pub(crate) fn reaches(&self, level: Severity) -> bool {
        self.by_severity().any(|(severity, _)| severity >= level)
    }

    fn in_words(&self, palette: Palette) -> Vec<String> {
        let words = |(severity, count): (Severity, _)| {
            palette.severity(severity, counted(count, &severity.to_string())).to_string()
        };
        self.by_severity().map(words).collect()
    }
}

#[derive(Serialize)]
struct ObjectJson<'a> {
    #[serde(flatten)]
    location: &'a Location,
    functions: usize,
    instructions: usize,
    findings: Vec<FindingJson<'a>>,
    unanalysed: &'a [Unanalysed],
    accepted: usize,
}

#[derive(Serialize)]
struct PatternJson<'a> {
    rule: &'static str,
    severity: Severity,
    producer: Option<&'a str>,
    consumer: &'a str,
    count: usize,
    objects: usize,
}

fn patterns_json<S: Serializer>(triage: &Triage, out: S) -> Result<S::Ok, S::Error> {
    out.collect_seq(triage.patterns().into_iter().map(|it| PatternJson {
        rule: it.rule.id(),
        severity: it.severity,
        producer: it.producer.as_deref(),
        consumer: &it.consumer,
        count: it.findings.count,
        objects: it.findings.objects.len(),
    }))
}

#[derive(Serialize)]
struct EndJson<'a> {
    summary: &'a Summary,
    /// Whether every path could be read.
    complete: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    stale: Option<Stored>,
}

impl<'a, 'r> AuditReport<'a, 'r> {
    pub(crate) fn new(reporters: &'a mut [Reporter<'r>]) -> Self {
        let reporters = reporters.iter_mut().map(|to| {
            let sink = Sink::of(to);
            (to, sink)
        });
        Self { reporters: reporters.collect(), summary: Summary::default() }
    }

    /// `accepted` counts what a baseline has taken out of `audit`.
    pub(crate) fn object(
        &mut self,
        location: &Location,
        audit: &Audit,
        accepted: usize,
    ) -> io::Result<()> {
        let _timed = Phase::Report.enter();
        self.summary.add(audit, accepted);
        self.summary.triage.add(&location.with_target(), audit);
        self.reporters.iter_mut().try_for_each(|(to, sink)| {
            sink.object(to.out, location, audit, accepted)?;
            to.out.flush()
        })
    }

    /// Ends a run that failed: a document that was begun is closed, and text gets no verdict.
    pub(crate) fn abandon(self) -> io::Result<()> {
        self.reporters.into_iter().try_for_each(|(to, sink)| sink.abandon(to.out, &self.summary))
    }

    /// `stale` holds the entries of the baseline that no longer apply.
    pub(crate) fn finish(self, stale: Option<&Baseline>) -> io::Result<()> {
        let Self { reporters, summary } = self;
        reporters.into_iter().try_for_each(|(to, sink)| sink.finish(to.out, &summary, stale))
    }
}

impl Sink {
    fn of(to: &Reporter<'_>) -> Self {
        match to.format {
            Format::Text if to.shows_all => {
                Self::Text(to.palette, FindingPrinter::new(to.palette, true))
            }
            Format::Text => Self::Patterns(to.palette),
            Format::Json => Self::Json(JsonStream::of_objects()),
            Format::Sarif => Self::Sarif(Sarif::new()),
            Format::Markdown => Self::Markdown,
        }
    }

    fn object(
        &mut self,
        out: &mut dyn Write,
        location: &Location,
        audit: &Audit,
        accepted: usize,
    ) -> io::Result<()> {
        match self {
            Self::Patterns(_) | Self::Markdown => Ok(()),
            Self::Text(..) if audit.findings.is_empty() && audit.unanalysed.is_empty() => Ok(()),
            Self::Text(palette, printer) => {
                writeln!(out, "{}\n", palette.strong(location.with_target()))?;
                printer.findings(out, &audit.findings)?;
                printer.unanalysed(out, &audit.unanalysed)
            }
            Self::Json(stream) => {
                let object = ObjectJson {
                    location,
                    functions: audit.functions,
                    instructions: audit.instructions,
                    findings: findings_json(&audit.findings),
                    unanalysed: &audit.unanalysed,
                    accepted,
                };
                stream.push(out, &object)
            }
            Self::Sarif(log) => {
                let findings = audit.findings.iter().map(|it| finding_outcome(location, it));
                let unanalysed = audit.unanalysed.iter().map(|it| unanalysed_outcome(location, it));
                findings.chain(unanalysed).for_each(|outcome| log.push(outcome));
                Ok(())
            }
        }
    }

    fn abandon(self, out: &mut dyn Write, summary: &Summary) -> io::Result<()> {
        match self {
            Self::Patterns(palette) => summary.write_patterns(out, palette, &[]),
            Self::Json(stream) if summary.objects > 0 => {
                stream.finish(out, &EndJson { summary, complete: false, stale: None })
            }
            Self::Sarif(log) if summary.objects > 0 => log.finish(out, false),
            _ => Ok(()),
        }
    }

    fn finish(
        self,
        out: &mut dyn Write,
        summary: &Summary,
        stale: Option<&Baseline>,
    ) -> io::Result<()> {
        match self {
            Self::Patterns(palette) => {
                let mut ending = Vec::new();
                stale
                    .map_or(Ok(()), |stale| write_stale(&mut ending, palette, stale, MAX_STALE))?;
                summary.write(&mut ending, palette, stale)?;
                summary.write_patterns(out, palette, &ending)
            }
            Self::Text(palette, _) => {
                stale.map_or(Ok(()), |stale| write_stale(out, palette, stale, usize::MAX))?;
                summary.write(out, palette, stale)
            }
            Self::Json(stream) => {
                let stale = stale.map(Baseline::stored);
                stream.finish(out, &EndJson { summary, complete: true, stale })
            }
            Self::Sarif(log) => log.finish(out, true),
            Self::Markdown => {
                summary.write_verdict(out, Palette::PLAIN, stale)?;
                writeln!(out)?;
                triage::markdown(out, &summary.triage)
            }
        }
    }
}

impl Summary {
    fn write_patterns(
        &self,
        out: &mut dyn Write,
        palette: Palette,
        ending: &[u8],
    ) -> io::Result<()> {
        let triage = &self.triage;
        TriagePrinter::new(palette).write(out, &triage.patterns(), &triage.unanalysed(), ending)
    }

    fn add(&mut self, audit: &Audit, accepted: usize) {
        self.objects += 1;
        self.functions += audit.functions;
        self.instructions += audit.instructions;
        self.unanalysed += audit.unanalysed.len();
        self.accepted += accepted;
        self.lds_accesses += audit.lds_accesses;
        audit.findings.iter().for_each(|finding| self.count(finding));
    }

    pub(crate) fn count(&mut self, finding: &Finding) {
        self.findings.add(finding);
        self.rules.entry(finding.rule.id()).or_default().add(finding);
    }

    fn write_verdict(
        &self,
        out: &mut dyn Write,
        palette: Palette,
        stale: Option<&Baseline>,
    ) -> io::Result<()> {
        let mut verdict = self.findings.in_words(palette);
        if verdict.is_empty() {
            let words = if stale.is_some() { "no new findings" } else { "no findings" };
            verdict.push(palette.good(words).to_string());
        }
        if self.unanalysed > 0 {
            let places = counted(self.unanalysed, "unanalysed place");
            verdict.push(palette.severity(Severity::Warning, places).to_string());
        }
        writeln!(
            out,
            "Audited {}, {} and {}: {}",
            counted(self.objects, "code object"),
            counted(self.functions, "function"),
            counted(self.instructions, "instruction"),
            verdict.join(", "),
        )
    }

    fn write(
        &self,
        out: &mut dyn Write,
        palette: Palette,
        stale: Option<&Baseline>,
    ) -> io::Result<()> {
        self.write_verdict(out, palette, stale)?;
        let width = self.rules.keys().map(|rule| rule.len()).max().unwrap_or(0);
        for (rule, counts) in &self.rules {
            writeln!(out, "  {rule:width$}  {}", counts.in_words(palette).join(", "))?;
        }
        let LdsCoverage { checked, data_dependent, not_reached } = self.lds_accesses;
        if self.lds_accesses.total() > 0 {
            let [checked, data_dependent, not_reached, total] =
                [checked, data_dependent, not_reached, self.lds_accesses.total()]
                    .map(|it| grouped(it as u64));
            writeln!(
                out,
                "LDS accesses checked for races: {checked} of {total} ({data_dependent} depend on data, {not_reached} not reached)"
            )?;
        }
        if let Some(stale) = stale {
            write!(out, "The baseline accepts {}", grouped(self.accepted as u64))?;
            match stale.total() {
                0 => writeln!(out)?,
                gone => writeln!(
                    out,
                    ", and {} that are gone; --write-baseline drops those",
                    grouped(gone)
                )?,
            }
        }
        self.skipped.write(out)?;
        match self.triage.patterns().first().map(|gravest| gravest.rule.id()) {
            Some(rule) => writeln!(out, "To read about a rule: wavemend explain {rule}"),
            None => Ok(()),
        }
    }
}

fn write_stale(
    out: &mut dyn Write,
    palette: Palette,
    stale: &Baseline,
    limit: usize,
) -> io::Result<()> {
    let label = palette.severity(Severity::Note, "stale");
    for (kind, count) in stale.entries().take(limit) {
        let cause = match &kind.cause {
            Cause::Finding { rule, producer: Some(producer), consumer, .. } => {
                format!("{rule} from {producer} to {consumer}")
            }
            Cause::Finding { rule, consumer, .. } => format!("{rule} at {consumer}"),
            Cause::Unanalysed { reason, member } => {
                format!("{} ({reason})", member.as_deref().unwrap_or("unanalysed code"))
            }
        };
        let function = kind.function.as_deref().map(|it| format!(" in {}", readable(it)));
        let target = kind.target.map(|target| format!(" ({target})"));
        writeln!(
            out,
            "{label}: baseline entry no longer applies: {count} x {}{}{}",
            printable(&cause),
            function.unwrap_or_default(),
            target.unwrap_or_default(),
        )?;
    }
    match stale.entries().count().saturating_sub(limit) {
        0 => Ok(()),
        rest => writeln!(out, "{label}: and {}; --all lists them", counted(rest, "more entry")),
    }
}
