//! The report of `fix`, `patch`, `replace` and `retarget`.

use std::collections::BTreeMap;
use std::io::{self, Write};

use serde::Serialize;
use wavemend_decoder::Target;

use super::finding::FindingPrinter;
use super::finding_json::{FindingJson, findings_json};
use super::json::JsonStream;
use super::outcome::{Outcome, Removed};
use super::style::Palette;
use super::{Format, Reporter, Status, counted, diff, grouped, readable};
use crate::asm::diff::FunctionDiff;
use crate::asm::diff::resources::KernelChange;
use crate::audit::Unanalysed;
use crate::container::Location;
use crate::rewrite::{Forced, Notice};
use crate::rules::Severity;
use crate::text::printable;

/// What a rewrite did to each code object.
pub struct RewriteReport {
    pub(crate) outcomes: Vec<Outcome>,
    pub(crate) written: Written,
}

pub(crate) enum Written {
    To(String),
    InMemory,
    /// A dry run.
    Nothing,
}

impl RewriteReport {
    /// Fails on a refused member, or a remaining finding of `fails_at` or above.
    pub fn status(&self, fails_at: Severity) -> Status {
        let has_failed = self.outcomes.iter().any(|outcome| {
            outcome.refusal.is_some() || outcome.remaining.iter().any(|it| it.severity >= fails_at)
        });
        Status::of(has_failed, self.outcomes.iter().any(|it| !it.unanalysed.is_empty()))
    }

    /// As text or JSON.
    pub fn write(&self, to: &mut Reporter<'_>) -> io::Result<()> {
        match to.format {
            Format::Json => json(to.out, &self.outcomes, &self.written),
            _ => text(to.out, to.palette, to.shows_all, &self.outcomes, &self.written),
        }
    }
}

#[derive(Default, Serialize)]
struct Summary {
    objects: usize,
    changed: usize,
    refused: usize,
    #[serde(skip)]
    replaced: usize,
    #[serde(skip)]
    retargeted: usize,
    repaired: usize,
    remaining: usize,
    older: usize,
    unanalysed: usize,
    removed: Removed,
    forced: Forced,
    /// Repairs.
    rules: BTreeMap<&'static str, usize>,
}

impl Summary {
    fn of(outcomes: &[Outcome]) -> Self {
        let mut summary = Self { objects: outcomes.len(), ..Self::default() };
        for outcome in outcomes {
            summary.changed += usize::from(outcome.is_changed);
            summary.refused += usize::from(outcome.refusal.is_some());
            summary.replaced += outcome.replaced.len();
            summary.retargeted += usize::from(outcome.retargeted.is_some());
            summary.repaired += outcome.repaired.len();
            summary.remaining += outcome.remaining.len();
            summary.older += outcome.older.len();
            summary.unanalysed += outcome.unanalysed.len();
            summary.removed.waits += outcome.removed.waits;
            summary.removed.idle_states += outcome.removed.idle_states;
            summary.forced += outcome.forced;
            for finding in &outcome.repaired {
                *summary.rules.entry(finding.rule.id()).or_default() += 1;
            }
        }
        summary
    }

    fn in_words(&self, palette: Palette) -> String {
        let Removed { waits, idle_states } = self.removed;
        let left = |severity, text: String| palette.severity(severity, text).to_string();
        let parts = [
            (self.replaced > 0, counted(self.replaced, "kernel") + " replaced"),
            (self.retargeted > 0, grouped(self.retargeted as u64) + " retargeted"),
            (self.forced.waits > 0, counted(self.forced.waits, "wait") + " added"),
            (self.forced.nops > 0, counted(self.forced.nops, "nop") + " added"),
            (
                self.repaired > 0,
                palette.good(counted(self.repaired, "finding") + " repaired").to_string(),
            ),
            (waits > 0, counted(waits, "wait") + " removed"),
            (idle_states > 0, counted(idle_states, "wait state") + " removed"),
            (
                self.remaining > 0,
                left(Severity::Error, counted(self.remaining, "finding") + " not repaired"),
            ),
            (
                self.refused > 0,
                left(Severity::Error, counted(self.refused, "code object") + " refused"),
            ),
            (self.older > 0, counted(self.older, "older finding") + " left alone"),
            (
                self.unanalysed > 0,
                left(Severity::Warning, counted(self.unanalysed, "unanalysed place")),
            ),
        ];
        let parts: Vec<String> = parts.into_iter().filter(|it| it.0).map(|it| it.1).collect();
        if parts.is_empty() { "nothing to repair".to_owned() } else { parts.join(", ") }
    }
}

fn text(
    out: &mut dyn Write,
    palette: Palette,
    shows_all: bool,
    outcomes: &[Outcome],
    written: &Written,
) -> io::Result<()> {
    let mut printer = FindingPrinter::new(palette, shows_all);
    for outcome in outcomes {
        let Outcome {
            location,
            repaired,
            remaining,
            older,
            unanalysed,
            differences,
            raised,
            notices,
            ..
        } = outcome;
        let differences = differences.as_deref().unwrap_or_default();
        let findings = repaired.len() + remaining.len() + older.len();
        if findings + unanalysed.len() + differences.len() + raised.len() + notices.len() == 0
            && !outcome.is_swapped()
        {
            continue;
        }
        writeln!(out, "{}\n", palette.strong(location.with_target()))?;
        swapped(out, palette, shows_all, outcome)?;
        diff::functions(out, palette, differences)?;
        diff::raised(out, palette, raised)?;
        super::notices::write(out, palette, shows_all, notices)?;
        if !repaired.is_empty() {
            printer.repairs(out, repaired)?;
            writeln!(out)?;
        }
        printer.findings(out, remaining)?;
        printer.older(out, older)?;
        printer.unanalysed(out, unanalysed)?;
    }

    // A container that is refused is named once, and not for each of its members.
    let mut refusals: Vec<_> = outcomes.iter().filter_map(|it| it.refusal.as_deref()).collect();
    refusals.dedup();
    for refusal in refusals {
        writeln!(
            out,
            "{}: {}\n",
            palette.severity(Severity::Error, "refused"),
            printable(refusal)
        )?;
    }

    let summary = Summary::of(outcomes);
    let verb = if matches!(written, Written::Nothing) { "Would change" } else { "Changed" };
    let (changed, objects) =
        (grouped(summary.changed as u64), counted(summary.objects, "code object"));
    writeln!(out, "{verb} {changed} of {objects}: {}", summary.in_words(palette))?;
    let width = summary.rules.keys().map(|rule| rule.len()).max().unwrap_or(0);
    for (rule, &count) in &summary.rules {
        writeln!(out, "  {rule:width$}  {}", counted(count, "repair"))?;
    }
    match written {
        Written::To(path) if summary.changed == 0 => {
            writeln!(out, "{} is identical to the input", printable(path))
        }
        Written::To(path) => writeln!(out, "Wrote {}", printable(path)),
        Written::InMemory => Ok(()),
        Written::Nothing => writeln!(out, "Wrote nothing: this was a dry run"),
    }
}

/// Names the new target and the replaced kernels.
fn swapped(
    out: &mut dyn Write,
    palette: Palette,
    shows_all: bool,
    outcome: &Outcome,
) -> io::Result<()> {
    const MOST_KERNELS: usize = 10;
    if let Some(target) = outcome.retargeted {
        writeln!(out, "{}: to {target}\n", palette.good("retargeted"))?;
    }
    let kernels = &outcome.replaced;
    let (shown, rest) =
        kernels.split_at(if shows_all { kernels.len() } else { kernels.len().min(MOST_KERNELS) });
    for kernel in shown {
        writeln!(out, "{}: {}", palette.good("replaced"), readable(kernel))?;
    }
    if !rest.is_empty() {
        writeln!(out, "and {} more; --all lists them", grouped(rest.len() as u64))?;
    }
    if kernels.is_empty() { Ok(()) } else { writeln!(out) }
}

#[derive(Serialize)]
struct ObjectJson<'a> {
    #[serde(flatten)]
    location: &'a Location,
    changed: bool,
    refused: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none", serialize_with = "crate::text::target_id")]
    retargeted: Option<Target>,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    replaced: &'a [String],
    repaired: Vec<FindingJson<'a>>,
    remaining: Vec<FindingJson<'a>>,
    older: Vec<FindingJson<'a>>,
    raised: &'a [KernelChange],
    notices: &'a [Notice],
    #[serde(skip_serializing_if = "Option::is_none")]
    functions: Option<&'a [FunctionDiff]>,
    unanalysed: &'a [Unanalysed],
    removed: Removed,
    forced: Forced,
}

fn json(out: &mut dyn Write, outcomes: &[Outcome], written: &Written) -> io::Result<()> {
    let mut stream = JsonStream::of_objects();
    for outcome in outcomes {
        let object = ObjectJson {
            location: &outcome.location,
            changed: outcome.is_changed,
            refused: outcome.refusal.as_deref(),
            retargeted: outcome.retargeted,
            replaced: &outcome.replaced,
            repaired: findings_json(&outcome.repaired),
            remaining: findings_json(&outcome.remaining),
            older: findings_json(&outcome.older),
            raised: &outcome.raised,
            notices: &outcome.notices,
            functions: outcome.differences.as_deref(),
            unanalysed: &outcome.unanalysed,
            removed: outcome.removed,
            forced: outcome.forced,
        };
        stream.push(out, &object)?;
    }
    let path = if let Written::To(path) = written { Some(path) } else { None };
    stream.finish(out, &serde_json::json!({"output": path, "summary": Summary::of(outcomes)}))
}
