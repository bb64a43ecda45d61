//! `wavemend diff`.

use std::path::PathBuf;

use anyhow::Result;
use clap::{Args, ValueEnum};

use super::options::Filter;
use super::{Status, Terminal, inputs};
use crate::job::{self, Job};

/// Show the instructions, sizes and kernel declarations that changed, ignoring code that only moved
#[derive(Args)]
#[command(after_help = "\
Examples:
  wavemend diff libkernels.so patched.so
  wavemend diff old.whl new.whl --stat
  wavemend diff old.whl new.whl --target gfx942 --function 'gemm*' --format json")]
pub(super) struct Diff {
    /// A code object, bundle, host binary, archive, wheel or directory
    old: PathBuf,
    /// Another version of it
    new: PathBuf,
    /// Summarise: totals, the largest growths, resources, and findings that are new or gone
    #[arg(long)]
    stat: bool,
    /// How to print the result; markdown implies --stat
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    #[command(flatten)]
    filter: Filter,
}

#[derive(Clone, Copy, PartialEq, Eq, Default, ValueEnum)]
enum Format {
    #[default]
    Text,
    Json,
    Markdown,
}

impl Diff {
    pub(super) fn run(self, terminal: &mut Terminal) -> Result<Status> {
        let [old, new] = [self.old, self.new]
            .map(|path| inputs::job(terminal, &[path], self.filter.selection()));
        let format = match self.format {
            Format::Text => job::Format::Text,
            Format::Json => job::Format::Json,
            Format::Markdown => job::Format::Markdown,
        };
        let is_summary = self.stat || self.format == Format::Markdown;
        let compare = if is_summary { Job::diff_stat } else { Job::diff };
        Ok(compare(&old, &new, &mut [terminal.reporter(format, false)])?)
    }
}
