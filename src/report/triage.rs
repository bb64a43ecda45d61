//! The default text of `audit`: findings by pattern, in a limited number of lines.

use std::cmp::Reverse;
use std::io::{self, Write};

use super::finding::FindingPrinter;
use super::style::Palette;
use super::{counted, field, grouped, markdown, readable};
use crate::audit::{Occurrences, Pattern, Triage, Unanalysed};
use crate::rules::Severity;
use crate::text::printable;

/// The most lines of the whole report. It leaves room for a word on a baseline that is written.
const MAX_LINES: usize = 495;
/// How many of them may go to patterns that are shown with an example.
const MAX_LINES_IN_FULL: usize = 300;
/// The lines around the patterns that get one line each.
const FRAME_LINES: usize = 3;
/// How many code objects or places a group names.
const MAX_NAMED: usize = 3;
/// How many groups of unanalysed places are shown.
const MAX_REASONS: usize = 10;

/// How many patterns Markdown shows.
const MAX_ROWS: usize = 25;

/// A row for each of the gravest patterns, and for the commonest reasons for unanalysed code.
pub(super) fn markdown(out: &mut dyn Write, triage: &Triage) -> io::Result<()> {
    use super::table::Column::{Number, Text};
    let patterns = triage.patterns();
    let rows = patterns.iter().map(|it| {
        let (object, example) = &it.findings.examples[0];
        let pair = it.producer.iter().chain([&it.consumer]).map(String::as_str);
        vec![
            it.findings.count.to_string(),
            format!("{} {}", it.severity, it.rule.id()),
            pair.collect::<Vec<_>>().join(" -> "),
            format!("{}+{:#x}", readable(&example.function), example.offset),
            object.to_string(),
        ]
    });
    let columns = [Number("COUNT"), Text("RULE"), Text("PATTERN"), Text("EXAMPLE"), Text("IN")];
    markdown::table(out, &columns, rows, MAX_ROWS)?;

    let reasons = triage.unanalysed();
    let rows = reasons.iter().map(|it| {
        let (object, example) = &it.examples[0];
        vec![it.count.to_string(), example.reason.clone(), object.to_string()]
    });
    let columns = [Number("COUNT"), Text("UNANALYSED"), Text("IN")];
    markdown::table(out, &columns, rows, MAX_REASONS)
}

pub(super) struct TriagePrinter {
    palette: Palette,
    printer: FindingPrinter,
}

impl TriagePrinter {
    pub(super) fn new(palette: Palette) -> Self {
        Self { palette, printer: FindingPrinter::new(palette, false) }
    }

    /// `ending` is the rest of the report, which is never cut short.
    pub(super) fn write(
        &self,
        out: &mut dyn Write,
        patterns: &[&Pattern],
        unanalysed: &[&Occurrences<Unanalysed>],
        ending: &[u8],
    ) -> io::Result<()> {
        let mut tail = Vec::new();
        self.unanalysed(&mut tail, unanalysed)?;
        tail.extend(ending);
        let room = MAX_LINES.saturating_sub(lines(&tail) + FRAME_LINES);

        let mut objects = patterns.iter().flat_map(|it| &it.findings.objects).map(|it| &*it.0);
        let only_object = objects.next().filter(|&first| objects.all(|it| it == first));
        let mut head = Vec::new();
        if let Some(object) = only_object {
            writeln!(head, "{}\n", self.palette.strong(object))?;
        }
        let names_objects = only_object.is_none();
        let are_few = findings_in(patterns) <= Triage::MAX_EXAMPLES;
        let limit = if are_few { room } else { room.min(MAX_LINES_IN_FULL) };
        let mut rest = patterns;
        while let [pattern, later @ ..] = rest {
            let mut text = Vec::new();
            match are_few {
                true => self.each_finding(&mut text, pattern, names_objects)?,
                false => self.pattern(&mut text, pattern, names_objects)?,
            }
            if lines(&head) + lines(&text) > limit {
                break;
            }
            head.extend(text);
            rest = later;
        }
        out.write_all(&head)?;
        self.in_brief(out, rest, room.saturating_sub(lines(&head)))?;
        out.write_all(&tail)
    }

    fn each_finding(
        &self,
        out: &mut dyn Write,
        pattern: &Pattern,
        names_objects: bool,
    ) -> io::Result<()> {
        for (object, finding) in &pattern.findings.examples {
            self.printer.headline(out, finding)?;
            if names_objects {
                field(out, self.palette, "file", object)?;
            }
            self.printer.details(out, finding)?;
            writeln!(out)?;
        }
        Ok(())
    }

    fn pattern(
        &self,
        out: &mut dyn Write,
        pattern: &Pattern,
        names_objects: bool,
    ) -> io::Result<()> {
        let Occurrences { count, objects, examples } = &pattern.findings;
        let (object, example) = &examples[0];
        self.printer.headline(out, example)?;
        let text = format!("{}, {}", mnemonics(pattern), tally(&pattern.findings, "finding"));
        field(out, self.palette, "pattern", &text)?;
        if objects.len() > 1 {
            let mut objects: Vec<_> = objects.iter().collect();
            objects.sort_by_key(|(_, count)| Reverse(count));
            let named = objects.iter().take(MAX_NAMED);
            let named = named.map(|(name, count)| format!("{} in {name}", grouped(*count as u64)));
            self.printer.list(out, "files", named, objects.len())?;
        }
        if names_objects {
            field(out, self.palette, if *count > 1 { "example" } else { "file" }, object)?;
        }
        self.printer.details(out, example)?;
        if objects.len() == 1 {
            let others = examples[1..].iter().take(MAX_NAMED);
            self.printer.list(
                out,
                "also",
                others.map(|it| self.printer.place(&it.1)),
                count - 1,
            )?;
        }
        writeln!(out)
    }

    /// One line for each of the first `limit`, and then a count.
    fn in_brief(&self, out: &mut dyn Write, patterns: &[&Pattern], limit: usize) -> io::Result<()> {
        if patterns.is_empty() {
            return Ok(());
        }
        let title = counted(patterns.len(), "more pattern");
        writeln!(out, "{}; --all shows every finding", self.palette.strong(title))?;
        let (shown, rest) = patterns.split_at(limit.min(patterns.len()));
        for pattern in shown {
            let label = format!("{}[{}]", pattern.severity, pattern.rule.id());
            let (object, example) = &pattern.findings.examples[0];
            writeln!(
                out,
                "  {}: {}, {}, as at {:#x} in {object}",
                self.palette.severity(pattern.severity, label),
                mnemonics(pattern),
                tally(&pattern.findings, "finding"),
                example.address,
            )?;
        }
        if !rest.is_empty() {
            let findings = counted(findings_in(rest), "finding");
            writeln!(out, "  and {} with {findings}", counted(rest.len(), "other pattern"))?;
        }
        writeln!(out)
    }

    fn unanalysed(&self, out: &mut dyn Write, all: &[&Occurrences<Unanalysed>]) -> io::Result<()> {
        let places_in =
            |groups: &[&Occurrences<_>]| groups.iter().map(|it| it.count).sum::<usize>();
        let are_few = places_in(all) <= Triage::MAX_EXAMPLES;
        let label = self.palette.severity(Severity::Warning, "unanalysed");
        let (shown, rest) = all.split_at(MAX_REASONS.min(all.len()));
        for group in shown {
            let reason = &group.examples[0].1.reason;
            writeln!(out, "{label}: {}", self.palette.strong(printable(reason)))?;
            if group.count > 1 {
                field(out, self.palette, "count", &tally(group, "place"))?;
            }
            let named = group.examples.iter().take(if are_few { usize::MAX } else { MAX_NAMED });
            let named = named.map(|(object, code)| {
                let place = self.printer.unanalysed_place(code);
                let own_reason = (code.reason != *reason).then(|| printable(&code.reason));
                let parts = [object, &*place, own_reason.as_deref().unwrap_or_default()];
                parts.into_iter().filter(|it| !it.is_empty()).collect::<Vec<_>>().join(": ")
            });
            self.printer.list(out, "in", named, group.count)?;
            writeln!(out)?;
        }
        if !rest.is_empty() {
            let places = counted(places_in(rest), "more place");
            let reasons = counted(rest.len(), "other reason");
            writeln!(out, "{label}: {places}, for {reasons}; --all lists them\n")?;
        }
        Ok(())
    }
}

fn lines(text: &[u8]) -> usize {
    memchr::memchr_iter(b'\n', text).count()
}

fn findings_in(patterns: &[&Pattern]) -> usize {
    patterns.iter().map(|pattern| pattern.findings.count).sum()
}

fn mnemonics(pattern: &Pattern) -> String {
    match &pattern.producer {
        Some(producer) => format!("{producer} -> {}", pattern.consumer),
        None => pattern.consumer.clone(),
    }
}

/// "30 findings in 2 code objects".
fn tally<T>(group: &Occurrences<T>, noun: &str) -> String {
    match group.objects.len() {
        1 => counted(group.count, noun),
        objects => format!("{} in {}", counted(group.count, noun), counted(objects, "code object")),
    }
}
