//! `wavemend diff`.

use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use serde::Serialize;

use super::inputs;
use super::options::{Filter, Format};
use super::pairs::{self, Paired};
use super::{Status, Terminal};
use crate::report::finding::{FindingPrinter, unanalysed_json};
use crate::report::json::JsonStream;
use crate::report::{self, Origin, counted, grouped};
use crate::{FunctionDiff, Unanalysed};

/// Show the instructions and sizes that changed, ignoring code that only moved
#[derive(Args)]
#[command(after_help = "\
Examples:
  wavemend diff libkernels.so patched.so
  wavemend diff old.whl new.whl --target gfx942 --function 'gemm*' --format json")]
pub(super) struct Diff {
    /// A code object, bundle, host binary, archive, wheel or directory
    old: PathBuf,
    /// Another version of it
    new: PathBuf,
    /// How to print the result
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    #[command(flatten)]
    filter: Filter,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
enum State {
    Same,
    Changed,
    Added,
    Removed,
    Unanalysed,
}

#[derive(Serialize)]
struct Object {
    #[serde(flatten)]
    origin: Origin,
    state: State,
    functions: Vec<FunctionDiff>,
    #[serde(serialize_with = "serialize_unanalysed")]
    unanalysed: Vec<Unanalysed>,
}

#[derive(Default, Serialize)]
struct Summary {
    objects: usize,
    /// Objects that were changed, added or removed.
    changed: usize,
    functions: usize,
    instructions_added: usize,
    instructions_removed: usize,
    unanalysed: usize,
}

impl Diff {
    pub(super) fn run(self, terminal: &mut Terminal) -> Result<Status> {
        let functions = self.filter.functions();
        let paths = [&self.old, &self.new];
        let has_function =
            |object: &crate::CodeObject<'_>| inputs::has_function(object, &functions);
        let compared =
            pairs::compare(terminal, paths, &self.filter.objects, has_function, |_, old, new| {
                crate::diff(old, new, &functions)
            })?;
        self.filter.require_match(!compared.is_empty())?;
        let objects: Vec<Object> = compared.into_iter().map(Object::new).collect();
        let summary = Summary::of(&objects);
        match self.format {
            Format::Text => {
                objects.iter().try_for_each(|object| object.write(terminal))?;
                summary.write(terminal)?;
            }
            Format::Json => {
                let mut stream = JsonStream::of_objects();
                objects.iter().try_for_each(|object| stream.push(terminal, object))?;
                stream.finish(terminal, &serde_json::json!({"summary": summary}))?;
            }
        }
        Ok(Status::of(summary.changed > 0, summary.unanalysed > 0))
    }
}

impl Object {
    fn new((origin, paired): (Origin, Paired<Vec<FunctionDiff>>)) -> Self {
        let plain = |state| Self { origin, state, functions: Vec::new(), unanalysed: Vec::new() };
        match paired {
            Paired::Compared(functions) if !functions.is_empty() => {
                Self { functions, ..plain(State::Changed) }
            }
            Paired::Identical | Paired::Compared(_) => plain(State::Same),
            Paired::OnlyOld => plain(State::Removed),
            Paired::OnlyNew => plain(State::Added),
            Paired::Unopened(reason) => {
                Self { unanalysed: vec![inputs::unopened(reason)], ..plain(State::Unanalysed) }
            }
        }
    }

    fn write(&self, out: &mut Terminal) -> io::Result<()> {
        let palette = out.palette;
        let remark = match self.state {
            State::Same => return Ok(()),
            State::Added => ": added",
            State::Removed => ": removed",
            State::Changed | State::Unanalysed => "",
        };
        writeln!(out, "{}{remark}\n", palette.strong(&self.origin))?;
        report::diff::functions(out, palette, &self.functions)?;
        FindingPrinter::new(palette, true).unanalysed(out, &self.unanalysed)
    }
}

fn serialize_unanalysed<S: serde::Serializer>(
    all: &[Unanalysed],
    out: S,
) -> Result<S::Ok, S::Error> {
    unanalysed_json(all).serialize(out)
}

impl Summary {
    fn of(objects: &[Object]) -> Self {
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

    fn write(&self, out: &mut Terminal) -> io::Result<()> {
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
