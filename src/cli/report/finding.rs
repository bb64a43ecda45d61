//! One object's findings, for people and for programs.

use std::collections::{BTreeMap, HashSet};
use std::io::{self, Write};

use serde::Serialize;

use super::style::Palette;
use super::{counted, field, readable};
use crate::audit::baseline::mnemonic;
use crate::audit::{Finding, Line, Unanalysed};
use crate::code_object::Source;
use crate::rules::Severity;
use crate::text::printable;

/// Where a list of places or blocks is cut short.
const MAX_LISTED: usize = 8;

/// Findings that one change to the source would probably remove together.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
struct Likeness {
    rule: &'static str,
    severity: Severity,
    mnemonics: (Option<String>, String),
    source: Option<(String, u32)>,
}

impl Likeness {
    fn of(finding: &Finding) -> Self {
        let producer = finding.producer.as_ref().map(|it| mnemonic(&it.instruction).to_owned());
        Self {
            rule: finding.rule.id(),
            severity: finding.severity,
            mnemonics: (producer, mnemonic(&finding.instruction).to_owned()),
            source: finding.source.as_ref().map(|it| (it.file.clone(), it.line)),
        }
    }
}

/// Prints each kind of finding in full once in a run, and its repeats as a list of places.
pub(crate) struct FindingPrinter {
    palette: Palette,
    shows_all: bool,
    shown: HashSet<Likeness>,
}

impl FindingPrinter {
    pub(crate) fn new(palette: Palette, shows_all: bool) -> Self {
        Self { palette, shows_all, shown: HashSet::new() }
    }

    pub(crate) fn findings(&mut self, out: &mut dyn Write, findings: &[Finding]) -> io::Result<()> {
        if self.shows_all {
            return findings.iter().try_for_each(|it| self.in_full(out, it).and(writeln!(out)));
        }
        let mut groups: BTreeMap<Likeness, Vec<&Finding>> = BTreeMap::new();
        for finding in findings {
            groups.entry(Likeness::of(finding)).or_default().push(finding);
        }
        let mut groups: Vec<_> = groups.into_iter().collect();
        groups.sort_by_key(|(kind, group)| (std::cmp::Reverse(kind.severity), group[0].address));
        for (likeness, group) in groups {
            if self.shown.insert(likeness) {
                self.in_full(out, group[0])?;
                self.list(out, "also", by_function(&group[1..]))?;
            } else {
                self.headline(out, group[0])?;
                self.list(out, "in", by_function(&group))?;
            }
            writeln!(out)?;
        }
        Ok(())
    }

    pub(crate) fn unanalysed(&self, out: &mut dyn Write, all: &[Unanalysed]) -> io::Result<()> {
        let mut by_reason: BTreeMap<&str, Vec<&Unanalysed>> = BTreeMap::new();
        for code in all {
            by_reason.entry(&code.reason).or_default().push(code);
        }
        for (reason, group) in by_reason {
            let label = self.palette.severity(Severity::Warning, "unanalysed");
            writeln!(out, "{label}: {}", self.palette.strong(printable(reason)))?;
            let places = group.iter().filter(|it| it.function.is_some() || it.address.is_some());
            let places: Vec<_> = places.collect();
            self.list(out, "in", places.iter().map(|code| unanalysed_place(code)))?;
            writeln!(out)?;
        }
        Ok(())
    }

    /// What each repair added, and why.
    pub(crate) fn repairs(&self, out: &mut dyn Write, repaired: &[Finding]) -> io::Result<()> {
        let shown = self.shown_of(repaired.len());
        for finding in &repaired[..shown] {
            let label = self.palette.good(format!("repaired[{}]", finding.rule.id()));
            let repair = finding.repair.as_deref().unwrap_or(&finding.message);
            writeln!(out, "{label}: {}: {}", place(finding), printable(repair))?;
            if finding.repair.is_some() {
                field(out, self.palette, "because", &printable(&finding.message))?;
            }
        }
        match repaired.len() - shown {
            0 => Ok(()),
            rest => writeln!(out, "and {}; --all lists them", counted(rest, "more repair")),
        }
    }

    /// One line for each fault that a patch found there, and left.
    pub(crate) fn older(&self, out: &mut dyn Write, older: &[Finding]) -> io::Result<()> {
        let shown = self.shown_of(older.len());
        for finding in &older[..shown] {
            let label =
                self.palette.severity(Severity::Warning, format!("older[{}]", finding.rule.id()));
            writeln!(out, "{label}: {}: {}", place(finding), printable(&finding.message))?;
        }
        if older.len() > shown {
            writeln!(
                out,
                "and {}; --all lists them",
                counted(older.len() - shown, "more older finding")
            )?;
        }
        if older.is_empty() { Ok(()) } else { writeln!(out) }
    }

    fn shown_of(&self, count: usize) -> usize {
        if self.shows_all { count } else { count.min(MAX_LISTED) }
    }

    fn headline(&self, out: &mut dyn Write, finding: &Finding) -> io::Result<()> {
        let label = format!("{}[{}]", finding.severity, finding.rule.id());
        let message = self.palette.strong(printable(&finding.message));
        writeln!(out, "{}: {message}", self.palette.severity(finding.severity, label))
    }

    fn in_full(&self, out: &mut dyn Write, finding: &Finding) -> io::Result<()> {
        self.headline(out, finding)?;
        field(out, self.palette, "in", &place(finding))?;
        if let Some(Source { file, line }) = &finding.source {
            field(out, self.palette, "source", &format!("{}:{line}", printable(file)))?;
        }
        self.excerpt(out, finding)?;
        if let Some(register) = &finding.register {
            field(out, self.palette, "register", register)?;
        }
        if finding.path.len() > 1 {
            field(out, self.palette, "path", &path(&finding.path))?;
        }
        if let Some(distance) = &finding.distance {
            let needed = distance.needed.map(|it| format!(", {it} needed")).unwrap_or_default();
            let unit = distance.unit.strip_suffix('s').unwrap_or(distance.unit);
            let found = counted(distance.found, unit);
            field(out, self.palette, "distance", &format!("{found}{needed}"))?;
        }
        let repair = finding.repair.as_deref().unwrap_or("none that `fix` can make");
        field(out, self.palette, "repair", &printable(repair))
    }

    fn excerpt(&self, out: &mut dyn Write, finding: &Finding) -> io::Result<()> {
        let (producer, lines) = (finding.producer.as_ref(), &finding.excerpt);
        let is_marked = |line: &&Line| line.address == finding.address || Some(*line) == producer;
        let width =
            lines.iter().filter(is_marked).map(|it| it.instruction.len()).max().unwrap_or(0);
        let mut expected = None;
        for &Line { address, size, instruction: ref text } in lines {
            if expected.replace(address + size).is_some_and(|it| it != address) {
                writeln!(out, "{:>10} {}", "", self.palette.faint(":"))?;
            }
            let is_producer = producer.is_some_and(|it| it.address == address);
            let (role, severity) = match (is_producer, address == finding.address) {
                (true, true) => ("<- producer, and consumer on the next turn", finding.severity),
                (true, false) => ("<- producer", Severity::Note),
                (false, true) => ("<- consumer", finding.severity),
                (false, false) => ("", Severity::Note),
            };
            let (margin, text) = (self.palette.faint(format!("{address:#10x} |")), printable(text));
            if role.is_empty() {
                writeln!(out, "{margin} {text}")?;
            } else {
                let (text, role) =
                    (self.palette.strong(text), self.palette.severity(severity, role));
                writeln!(out, "{margin} {text:width$}  {role}")?;
            }
        }
        Ok(())
    }

    fn list(
        &self,
        out: &mut dyn Write,
        label: &str,
        items: impl ExactSizeIterator<Item = String>,
    ) -> io::Result<()> {
        let (count, shown) = (items.len(), self.shown_of(items.len()));
        for (index, item) in items.take(shown).enumerate() {
            field(out, self.palette, if index == 0 { label } else { "" }, &item)?;
        }
        match count - shown {
            0 => Ok(()),
            rest => field(
                out,
                self.palette,
                "",
                &format!("and {}; --all shows them", counted(rest, "other")),
            ),
        }
    }
}

fn place(finding: &Finding) -> String {
    format!("{}+{:#x}", readable(&finding.function), finding.offset)
}

/// A line for each function, with the offsets in it.
fn by_function(findings: &[&Finding]) -> impl ExactSizeIterator<Item = String> {
    let functions: Vec<_> = findings.chunk_by(|a, b| a.function == b.function).collect();
    functions.into_iter().map(|findings| {
        let mut line = place(findings[0]);
        line.extend(
            findings.iter().take(MAX_LISTED).skip(1).map(|it| format!(", +{:#x}", it.offset)),
        );
        let rest = findings.len().saturating_sub(MAX_LISTED);
        line.extend((rest > 0).then(|| format!(" and {}", counted(rest, "other"))));
        line
    })
}

fn unanalysed_place(code: &Unanalysed) -> String {
    let address = code.address.map(|address| format!("at {address:#x}"));
    code.function.as_deref().map(readable).into_iter().chain(address).collect::<Vec<_>>().join(" ")
}

fn path(blocks: &[u64]) -> String {
    let mut steps: Vec<String> = blocks.iter().map(|block| format!("{block:#x}")).collect();
    if steps.len() > MAX_LISTED + 1 {
        let middle = MAX_LISTED / 2..steps.len() - MAX_LISTED / 2;
        let gap = format!("({} blocks)", middle.len());
        steps.splice(middle, [gap]);
    }
    steps.join(" -> ")
}

#[derive(Serialize)]
pub(crate) struct FindingJson<'a> {
    rule: &'static str,
    severity: Severity,
    function: &'a str,
    address: u64,
    offset: u64,
    instruction: &'a str,
    message: &'a str,
    repair: Option<&'a str>,
    producer: Option<LineJson<'a>>,
    source: Option<&'a Source>,
    register: Option<&'a str>,
    distance: Option<DistanceJson>,
    path: &'a [u64],
}

#[derive(Serialize)]
struct LineJson<'a> {
    address: u64,
    instruction: &'a str,
}

#[derive(Serialize)]
struct DistanceJson {
    found: u32,
    needed: Option<u32>,
    unit: &'static str,
}

pub(crate) fn findings_json(findings: &[Finding]) -> Vec<FindingJson<'_>> {
    fn line(line: &Line) -> LineJson<'_> {
        LineJson { address: line.address, instruction: &line.instruction }
    }
    let views = findings.iter().map(|it| FindingJson {
        rule: it.rule.id(),
        severity: it.severity,
        function: &it.function,
        address: it.address,
        offset: it.offset,
        instruction: &it.instruction,
        message: &it.message,
        repair: it.repair.as_deref(),
        producer: it.producer.as_ref().map(line),
        source: it.source.as_ref(),
        register: it.register.as_deref(),
        distance: it.distance.as_ref().map(|it| DistanceJson {
            found: it.found,
            needed: it.needed,
            unit: it.unit,
        }),
        path: &it.path,
    });
    views.collect()
}
