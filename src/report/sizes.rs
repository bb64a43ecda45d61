//! The report of `sizes`.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::io::{self, Write};

use rayon::prelude::*;
use serde::Serialize;
use wavemend_decoder::Target;

use super::finding::FindingPrinter;
use super::finding_sarif::unanalysed_outcome;
use super::json::JsonStream;
use super::sarif::{self, Descriptor, Outcome, Sarif};
use super::style::Palette;
use super::table::{self, Column};
use super::{Format, Reporter, Status, counted, field, markdown, readable};
use crate::audit::Unanalysed;
use crate::container::Location;
use crate::rules::Severity;
use crate::sizes::{ObjectSizes, Problem, ProblemKind, Quantity, Symbol, Totals};
use crate::text::printable;

/// The sizes of all functions, and their problems. A manifest can only be checked against every
/// object at once, so this report does not stream.
#[derive(Default)]
pub struct SizeReport {
    /// The location of each of `objects`.
    pub(crate) locations: Vec<Location>,
    pub(crate) objects: Vec<ObjectSizes>,
    pub(crate) unopened: Vec<(Location, Unanalysed)>,
    /// The manifest's path, if there is one.
    pub(crate) manifest: Option<String>,
    pub(crate) vanished: Vec<Problem>,
    pub(crate) totals: Totals,
}

/// The order of a table of sizes.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub enum Order {
    /// Largest first.
    #[default]
    Size,
    /// By demangled name.
    Name,
    /// By target, then largest first.
    Target,
    /// As they lie in the files.
    Address,
}

/// The copies of a symbol that have one size.
struct SymbolCopies<'a> {
    symbol: &'a Symbol,
    target: Target,
    copies: usize,
    position: usize,
}

#[derive(Serialize)]
struct ObjectJson<'a> {
    #[serde(flatten)]
    location: &'a Location,
    symbols: &'a [Symbol],
    problems: &'a [Problem],
    unanalysed: &'a [Unanalysed],
}

#[derive(Serialize)]
struct Summary {
    objects: usize,
    symbols: usize,
    bytes: u64,
    errors: usize,
    warnings: usize,
    unanalysed: usize,
}

impl SizeReport {
    /// Fails on any error.
    pub fn status(&self) -> Status {
        Status::of(self.count(Severity::Error) > 0, !self.unopened.is_empty())
    }

    /// Without a manifest, text starts with a table of all symbols in this `order`.
    pub fn write(&self, to: &mut Reporter<'_>, order: Order) -> io::Result<()> {
        match to.format {
            Format::Text if self.manifest.is_some() => self.text(to.out, to.palette),
            Format::Text => {
                self.table(to.out, to.palette, order)?;
                self.text(to.out, to.palette)
            }
            Format::Json => self.json(to.out),
            Format::Markdown => self.markdown(to.out),
            Format::Sarif => self.sarif(to.out),
        }
    }

    pub(crate) fn symbols(&self) -> impl Iterator<Item = (Target, &Symbol)> {
        self.objects.iter().flat_map(|object| object.symbols.iter().map(|it| (object.target, it)))
    }

    pub(crate) fn count(&self, severity: Severity) -> usize {
        self.problems().filter(|(_, problem)| problem.severity == severity).count()
    }

    fn problems(&self) -> impl Iterator<Item = (Option<&Location>, &Problem)> {
        let objects = self.locations.iter().zip(&self.objects);
        let found = objects
            .flat_map(|(location, it)| it.problems.iter().map(move |it| (Some(location), it)));
        found.chain(self.vanished.iter().map(|problem| (None, problem)))
    }

    fn summary(&self) -> Summary {
        Summary {
            objects: self.objects.len(),
            symbols: self.symbols().count(),
            bytes: self.symbols().fold(0, |sum, (_, it)| sum.saturating_add(it.size)),
            errors: self.count(Severity::Error),
            warnings: self.count(Severity::Warning),
            unanalysed: self.unopened.len(),
        }
    }

    fn table(&self, out: &mut dyn Write, palette: Palette, order: Order) -> io::Result<()> {
        let mut rows: BTreeMap<_, SymbolCopies<'_>> = BTreeMap::new();
        let mut totals: BTreeMap<Target, (usize, u64)> = BTreeMap::new();
        for (position, (target, symbol)) in self.symbols().enumerate() {
            let row = SymbolCopies { symbol, target, copies: 0, position };
            rows.entry((&symbol.name, target, symbol.size)).or_insert(row).copies += 1;
            let (count, bytes) = totals.entry(target).or_default();
            (*count, *bytes) = (*count + 1, bytes.saturating_add(symbol.size));
        }
        let mut rows: Vec<_> = rows.par_iter().map(|(key, row)| (readable(key.0), row)).collect();
        match order {
            Order::Size => rows.sort_by_key(|(_, row)| Reverse(row.symbol.size)),
            Order::Name => rows.sort_by(|a, b| a.0.cmp(&b.0)),
            Order::Target => rows.sort_by_key(|(_, row)| (row.target, Reverse(row.symbol.size))),
            Order::Address => rows.sort_by_key(|(_, row)| row.position),
        }

        use Column::{Number, Text};
        let rows = rows.into_iter().map(|(name, row)| {
            let kind = if row.symbol.is_kernel { "kernel" } else { "function" };
            let copies =
                if row.copies > 1 { format!(" ({} copies)", row.copies) } else { String::new() };
            vec![
                row.symbol.size.to_string(),
                row.target.to_string(),
                kind.to_owned(),
                name + &copies,
            ]
        });
        let totals = totals.into_iter().map(|(target, (count, bytes))| {
            vec![
                bytes.to_string(),
                target.to_string(),
                "total".to_owned(),
                counted(count, "symbol"),
            ]
        });
        let columns = [Number("SIZE"), Text("TARGET"), Text("KIND"), Text("SYMBOL")];
        table::write(out, palette, &columns, &rows.chain(totals).collect::<Vec<_>>())?;
        writeln!(out)
    }

    /// The largest growth of code first.
    fn sorted_problems(&self) -> Vec<(Option<&Location>, &Problem)> {
        let mut problems: Vec<_> = self.problems().collect();
        let growth = |it: &Problem| it.difference.filter(|_| it.quantity == Quantity::Size);
        problems.sort_by_key(|(_, it)| (Reverse(it.severity), Reverse(growth(it))));
        problems
    }

    fn write_totals(&self, out: &mut dyn Write) -> io::Result<()> {
        if self.problems().all(|(_, it)| it.kind != ProblemKind::SizeMismatch) {
            return Ok(());
        }
        let Totals { recorded, measured } = self.totals;
        let change = i128::from(measured) - i128::from(recorded);
        writeln!(out, "Symbols with a recorded size: {recorded} -> {measured} bytes ({change:+})")
    }

    /// The verdict, the gravest problems, and with no manifest the largest symbols.
    fn markdown(&self, out: &mut dyn Write) -> io::Result<()> {
        use Column::{Number, Text};
        const MAX_ROWS: usize = 25;
        self.write_verdict(out, Palette::PLAIN)?;
        self.write_totals(out)?;
        writeln!(out)?;

        let problems = self.sorted_problems();
        let rows = problems.iter().map(|(_, it)| {
            vec![format!("{} {}", it.severity, it.kind.id()), it.message.clone(), subject(it)]
        });
        markdown::table(out, &[Text("RULE"), Text("PROBLEM"), Text("SYMBOL")], rows, MAX_ROWS)?;

        let mut symbols: Vec<_> = self.symbols().filter(|_| self.manifest.is_none()).collect();
        symbols.sort_by_key(|(_, it)| Reverse(it.size));
        let rows = symbols
            .iter()
            .map(|(target, it)| vec![it.size.to_string(), target.to_string(), readable(&it.name)]);
        markdown::table(out, &[Number("SIZE"), Text("TARGET"), Text("SYMBOL")], rows, MAX_ROWS)
    }

    /// The problems, and a line that counts them.
    fn text(&self, out: &mut dyn Write, palette: Palette) -> io::Result<()> {
        self.write_totals(out)?;
        for (location, problem) in self.sorted_problems() {
            let label = format!("{}[{}]", problem.severity, problem.kind.id());
            let message = palette.strong(printable(&problem.message));
            writeln!(
                out,
                "{}: {}: {message}",
                palette.severity(problem.severity, label),
                subject(problem)
            )?;
            if crate::text::demangle(&problem.name) != problem.name {
                field(out, palette, "symbol", &printable(&problem.name))?;
            }
            if let Some(location) = location {
                field(out, palette, "in", &location.to_string())?;
            }
            if let Some((path, line)) = self.manifest.as_ref().zip(problem.line) {
                field(out, palette, "entry", &format!("{}:{line}", printable(path)))?;
            }
        }
        for (location, code) in &self.unopened {
            writeln!(out, "{}", palette.strong(location.with_target()))?;
            FindingPrinter::new(palette, true).unanalysed(out, std::slice::from_ref(code))?;
        }
        self.write_verdict(out, palette)
    }

    fn write_verdict(&self, out: &mut dyn Write, palette: Palette) -> io::Result<()> {
        let summary = self.summary();
        let counts = [
            (Severity::Error, summary.errors, "error"),
            (Severity::Warning, summary.warnings, "warning"),
            (Severity::Warning, summary.unanalysed, "unreadable code object"),
        ];
        let counts = counts.into_iter().filter(|&(_, count, _)| count > 0);
        let mut verdict: Vec<String> = counts
            .map(|(it, count, noun)| palette.severity(it, counted(count, noun)).to_string())
            .collect();
        if verdict.is_empty() {
            verdict.push(palette.good("no problems").to_string());
        }
        writeln!(
            out,
            "Measured {} of {} in {}: {}",
            counted(summary.symbols, "symbol"),
            counted(summary.bytes, "byte"),
            counted(summary.objects, "code object"),
            verdict.join(", "),
        )
    }

    fn json(&self, out: &mut dyn Write) -> io::Result<()> {
        let mut stream = JsonStream::of_objects();
        for (location, ObjectSizes { symbols, problems, .. }) in
            self.locations.iter().zip(&self.objects)
        {
            stream.push(out, &ObjectJson { location, symbols, problems, unanalysed: &[] })?;
        }
        for (location, code) in &self.unopened {
            let unanalysed = std::slice::from_ref(code);
            stream.push(out, &ObjectJson { location, symbols: &[], problems: &[], unanalysed })?;
        }
        stream
            .finish(out, &serde_json::json!({"vanished": self.vanished, "summary": self.summary()}))
    }

    fn sarif(&self, out: &mut dyn Write) -> io::Result<()> {
        let mut log = Sarif::new();
        for (location, problem) in self.problems() {
            let entry = self.manifest.as_ref().map(|path| sarif::file_location(path, problem.line));
            let code = location.map(|location| {
                sarif::code_location(
                    location,
                    Some(&problem.name),
                    problem.address,
                    problem.source.as_ref(),
                )
            });
            // Code scanning can show a line of the manifest, but no place in a binary.
            let entry = entry.filter(|_| problem.line.is_some());
            let places = if problem.source.is_some() { [code, entry] } else { [entry, code] };
            let mut places = places.into_iter().flatten();
            let outcome = Outcome {
                rule: Descriptor {
                    id: problem.kind.id(),
                    summary: problem.kind.summary(),
                    explanation: None,
                },
                severity: problem.severity,
                rank: None,
                message: format!("{}: {}.", subject(problem), problem.message),
                location: places.next().unwrap_or_default(),
                related: places.next(),
                identity: format!("{} {}", subject(problem), problem.quantity),
                object: location,
            };
            log.push(outcome);
        }
        for (location, code) in &self.unopened {
            log.push(unanalysed_outcome(location, code));
        }
        log.finish(out, true)
    }
}

fn subject(problem: &Problem) -> String {
    let target = problem.target.map(|target| format!(" ({target})"));
    readable(&problem.name) + &target.unwrap_or_default()
}
