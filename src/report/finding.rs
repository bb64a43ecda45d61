//! One object's findings, as text.

use std::collections::{BTreeMap, HashSet};
use std::io::{self, Write};

use super::style::Palette;
use super::{FIELD_INDENT, counted, field, readable, shortened, witness};
use crate::audit::baseline::mnemonic;
use crate::audit::{Finding, Line, Related, Relation, Unanalysed};
use crate::code_object::Source;
use crate::rules::Severity;
use crate::text::printable;

/// Where a list of places or branches is cut short.
const MAX_LISTED: usize = 8;
/// The width of a report that goes to no terminal.
const DEFAULT_COLUMNS: usize = 120;
/// However little room there is, a name keeps this many characters.
const MIN_NAME_WIDTH: usize = 32;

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
                self.list_some(out, "also", self.by_function(&group[1..]))?;
            } else {
                self.headline(out, group[0])?;
                self.list_some(out, "in", self.by_function(&group))?;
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
            self.list_some(out, "in", places.map(|code| self.unanalysed_place(code)).collect())?;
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
            writeln!(out, "{label}: {}: {}", self.place(finding), printable(repair))?;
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
            writeln!(out, "{label}: {}: {}", self.place(finding), printable(&finding.message))?;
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

    pub(super) fn headline(&self, out: &mut dyn Write, finding: &Finding) -> io::Result<()> {
        let label = format!("{}[{}]", finding.severity, finding.rule.id());
        let message = self.palette.strong(printable(&finding.message));
        writeln!(out, "{}: {message}", self.palette.severity(finding.severity, label))
    }

    fn in_full(&self, out: &mut dyn Write, finding: &Finding) -> io::Result<()> {
        self.headline(out, finding)?;
        self.details(out, finding)
    }

    /// All that follows the headline.
    pub(super) fn details(&self, out: &mut dyn Write, finding: &Finding) -> io::Result<()> {
        field(out, self.palette, "in", &self.place(finding))?;
        if let Some(source) = &finding.source {
            field(out, self.palette, "source", &source_line(source))?;
        }
        if let Some(source) = &finding.producer_source
            && finding.producer_source != finding.source
        {
            field(out, self.palette, "producer", &source_line(source))?;
        }
        match &finding.witness {
            Some(witness) => {
                if witness.kernel != finding.function {
                    field(out, self.palette, "kernel", &self.name_with(&witness.kernel, ""))?;
                }
                witness::write(out, self.palette, witness)?;
            }
            None => self.excerpt(out, finding)?,
        }
        if let Some(register) = &finding.register {
            field(out, self.palette, "register", register)?;
        }
        self.path(out, &finding.related)?;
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
        let is_producer = |address| producer.is_some_and(|it| it.address == address);
        let is_marked = |line: &&Line| line.address == finding.address || is_producer(line.address);
        let width =
            lines.iter().filter(is_marked).map(|it| it.instruction.len()).max().unwrap_or(0);
        let mut expected = None;
        for &Line { address, size, instruction: ref text, ref label } in lines {
            if expected.replace(address + size).is_some_and(|it| it != address) {
                writeln!(out, "{:>10} {}", "", self.palette.faint(":"))?;
            }
            if let Some(label) = label {
                writeln!(
                    out,
                    "{:>10} {}",
                    "",
                    self.palette.faint(format!("{}:", printable(label)))
                )?;
            }
            let (role, severity) = match (is_producer(address), address == finding.address) {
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

    fn path(&self, out: &mut dyn Write, related: &[Related]) -> io::Result<()> {
        let mut lines = decisions(related);
        if !self.shows_all && lines.len() > MAX_LISTED + 1 {
            let middle = MAX_LISTED / 2..lines.len() - MAX_LISTED / 2;
            let gap = format!("({} more branches; --all shows them)", middle.len());
            lines.splice(middle, [gap]);
        }
        let count = lines.len();
        self.list(out, "path", lines.into_iter(), count)
    }

    pub(super) fn place(&self, finding: &Finding) -> String {
        self.name_with(&finding.function, &format!("+{:#x}", finding.offset))
    }

    pub(super) fn unanalysed_place(&self, code: &Unanalysed) -> String {
        let address = code.address.map(|address| format!(" at {address:#x}")).unwrap_or_default();
        match &code.function {
            Some(function) => self.name_with(function, &address),
            None => address.trim_start().to_owned(),
        }
    }

    /// A line for each function, with the offsets in it.
    fn by_function(&self, findings: &[&Finding]) -> Vec<String> {
        let line = |findings: &[&Finding]| {
            let offsets = findings.iter().take(MAX_LISTED).map(|it| format!("+{:#x}", it.offset));
            let mut offsets = offsets.collect::<Vec<_>>().join(", ");
            let rest = findings.len().saturating_sub(MAX_LISTED);
            offsets.extend((rest > 0).then(|| format!(" and {}", counted(rest, "other"))));
            self.name_with(&findings[0].function, &offsets)
        };
        findings.chunk_by(|a, b| a.function == b.function).map(line).collect()
    }

    /// A function's name, shortened so that a field has room for `suffix` too.
    fn name_with(&self, function: &str, suffix: &str) -> String {
        let default = if self.shows_all { usize::MAX } else { DEFAULT_COLUMNS };
        let room =
            self.palette.columns.unwrap_or(default).saturating_sub(FIELD_INDENT + suffix.len());
        shortened(readable(function), room.max(MIN_NAME_WIDTH)) + suffix
    }

    fn list_some(&self, out: &mut dyn Write, label: &str, items: Vec<String>) -> io::Result<()> {
        let count = items.len();
        self.list(out, label, items.into_iter().take(self.shown_of(count)), count)
    }

    /// A line for each item, and one for how many of `count` that leaves.
    pub(super) fn list(
        &self,
        out: &mut dyn Write,
        label: &str,
        items: impl Iterator<Item = String>,
        count: usize,
    ) -> io::Result<()> {
        let mut shown = 0;
        for item in items {
            field(out, self.palette, if shown == 0 { label } else { "" }, &item)?;
            shown += 1;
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

fn source_line(source: &Source) -> String {
    format!("{}:{}", printable(&source.file), source.line)
}

/// A line for each branch, with the compare that decides it.
fn decisions(related: &[Related]) -> Vec<String> {
    let (mut lines, mut compare) = (Vec::new(), None);
    for Related { address, instruction, role, target, label } in related {
        let outcome = match role {
            Relation::Compare => {
                compare = Some(format!(", after {instruction}"));
                continue;
            }
            Relation::Barrier => continue,
            Relation::Taken => ": taken",
            Relation::NotTaken => ": not taken",
            Relation::Jump => "",
            Relation::Call => ": call",
            Relation::Return => ": return",
        };
        let target = label.clone().or(target.map(|target| format!("{target:#x}")));
        lines.push(format!(
            "{address:#x} {} to {}{outcome}{}",
            mnemonic(instruction),
            printable(&target.unwrap_or_default()),
            compare.take().unwrap_or_default(),
        ));
    }
    lines
}
