//! The report of `diff`: what became of each code object.

use std::io::{self, Write};

use serde::Serialize;

use super::finding::FindingPrinter;
use super::json::JsonStream;
use super::style::Palette;
use super::{Format, Reporter, counted, diff, grouped};
use crate::asm::diff::{FunctionDiff, PropertyChange};
use crate::audit::Unanalysed;
use crate::container::Location;

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum State {
    Same,
    Changed,
    Added,
    Removed,
    Unanalysed,
}

#[derive(Serialize)]
pub(crate) struct Object {
    #[serde(flatten)]
    pub location: Location,
    pub state: State,
    pub properties: Vec<PropertyChange>,
    pub functions: Vec<FunctionDiff>,
    pub unanalysed: Vec<Unanalysed>,
}

#[derive(Default, Serialize)]
pub(crate) struct Summary {
    objects: usize,
    /// Objects that were changed, added or removed.
    pub changed: usize,
    functions: usize,
    instructions_added: usize,
    instructions_removed: usize,
    pub unanalysed: usize,
}

pub(crate) fn write(
    to: &mut Reporter<'_>,
    objects: &[Object],
    summary: &Summary,
) -> io::Result<()> {
    if to.format == Format::Json {
        let mut stream = JsonStream::of_objects();
        objects.iter().try_for_each(|object| stream.push(to.out, object))?;
        return stream.finish_with_summary(to.out, summary);
    }
    objects.iter().try_for_each(|object| object.write(to.out, to.palette))?;
    summary.write(to.out)
}

impl Object {
    fn write(&self, out: &mut dyn Write, palette: Palette) -> io::Result<()> {
        let remark = match self.state {
            State::Same => return Ok(()),
            State::Added => ": added",
            State::Removed => ": removed",
            State::Changed | State::Unanalysed => "",
        };
        writeln!(out, "{}{remark}", palette.strong(self.location.with_target()))?;
        diff::properties(out, &self.properties)?;
        writeln!(out)?;
        diff::functions(out, palette, &self.functions)?;
        FindingPrinter::new(palette, true).unanalysed(out, &self.unanalysed)
    }
}

impl Summary {
    pub(crate) fn of(objects: &[Object]) -> Self {
        let functions = objects.iter().flat_map(|object| &object.functions);
        let lines = functions.clone().flat_map(|function| function.hunks.iter().flatten());
        Self {
            objects: objects.len(),
            changed: objects
                .iter()
                .filter(|it| !matches!(it.state, State::Same | State::Unanalysed))
                .count(),
            functions: functions.count(),
            instructions_added: lines.clone().filter(|line| line.old.is_none()).count(),
            instructions_removed: lines.filter(|line| line.new.is_none()).count(),
            unanalysed: objects.iter().map(|object| object.unanalysed.len()).sum(),
        }
    }

    fn write(&self, out: &mut dyn Write) -> io::Result<()> {
        if self.changed == 0 {
            return writeln!(
                out,
                "No function differs in {}",
                counted(self.objects - self.unanalysed, "code object")
            );
        }
        let (changed, objects) =
            (grouped(self.changed as u64), counted(self.objects, "code object"));
        let (functions, added) =
            (counted(self.functions, "function"), counted(self.instructions_added, "instruction"));
        let removed = grouped(self.instructions_removed as u64);
        writeln!(
            out,
            "Differences in {changed} of {objects} and {functions}: {added} added, {removed} removed"
        )
    }
}
