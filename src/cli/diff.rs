//! `wavemend diff`.

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;

use super::options::{Filter, Format};
use super::pairs::{self, Paired};
use super::{Status, Terminal, inputs};
use crate::asm::diff;
use crate::asm::diff::{FunctionDiff, PropertyChange};
use crate::cli::report::comparison::{Object, State, Summary};
use crate::cli::report::json::JsonStream;
use crate::code_object::CodeObject;
use crate::container::Location;

/// Show the instructions, sizes and kernel declarations that changed, ignoring code that only moved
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

impl Diff {
    pub(super) fn run(self, terminal: &mut Terminal) -> Result<Status> {
        let functions = self.filter.functions();
        let paths = [&self.old, &self.new];
        let has_function = |object: &CodeObject<'_>| inputs::has_function(object, &functions);
        let work = |_: &Location, old: &CodeObject<'_>, new: &CodeObject<'_>| {
            (diff::object_changes(old, new), diff::diff(old, new, &functions))
        };
        let compared =
            pairs::compare_builds(terminal, paths, &self.filter.objects, has_function, work)?;
        self.filter.require_match(!compared.is_empty())?;
        let objects: Vec<Object> = compared.into_iter().map(classify).collect();
        let summary = Summary::of(&objects);
        match self.format {
            Format::Text => {
                let palette = terminal.palette;
                objects.iter().try_for_each(|object| object.write(terminal, palette))?;
                summary.write(terminal)?;
            }
            Format::Json => {
                let mut stream = JsonStream::of_objects();
                objects.iter().try_for_each(|object| stream.push(terminal, object))?;
                stream.finish_with_summary(terminal, &summary)?;
            }
        }
        Ok(Status::of(summary.changed > 0, summary.unanalysed > 0))
    }
}

type Changes = (Vec<PropertyChange>, Vec<FunctionDiff>);

fn classify((location, paired): (Location, Paired<Changes>)) -> Object {
    let plain = |state| Object {
        location,
        state,
        properties: Vec::new(),
        functions: Vec::new(),
        unanalysed: Vec::new(),
    };
    match paired {
        Paired::Compared((properties, functions)) if properties.len() + functions.len() > 0 => {
            Object { properties, functions, ..plain(State::Changed) }
        }
        Paired::Identical | Paired::Compared(_) => plain(State::Same),
        Paired::OnlyOld => plain(State::Removed),
        Paired::OnlyNew => plain(State::Added),
        Paired::Unopened(reason) => {
            Object { unanalysed: vec![inputs::unopened(reason)], ..plain(State::Unanalysed) }
        }
    }
}
