//! `wavemend prune`.

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use wavemend_decoder::Target;

use super::inputs::open_path;
use super::options::Format;
use super::output::OutputPath;
use super::{Status, Terminal};
use crate::container::{self, Pruned};
use crate::report::prune::Report;
use crate::rules::Severity;

/// Drop the code for other targets, so that the file gets smaller
#[derive(Args)]
#[command(
    override_usage = "wavemend prune <PATH> --keep <TARGET>... [OPTIONS]",
    after_help = "\
Examples:
  wavemend prune libkernels.so --keep gfx942 -o small.so
  wavemend prune kernels.whl --keep gfx90a:xnack- gfx1100 --dry-run"
)]
pub(super) struct Prune {
    /// A bundle, host binary, archive, wheel or directory
    path: PathBuf,
    /// Keep the code that runs on these targets, generic code included
    #[arg(long, value_name = "TARGET", required = true, num_args = 1.., value_delimiter = ',')]
    keep: Vec<Target>,
    #[command(flatten)]
    output: OutputPath,
    /// How to print the result
    #[arg(long, value_enum, default_value_t)]
    format: Format,
}

impl Prune {
    pub(super) fn run(self, terminal: &mut Terminal) -> Result<Status> {
        let input = open_path(&self.path)?;
        let destination = self.output.destination(terminal, &self.path)?;
        let Pruned { staged, unserved, old_size, new_size, .. } =
            container::prune(&input, &self.keep, destination)?;
        let members = staged.commit()?;
        for target in unserved {
            terminal.print_message(Severity::Warning, format_args!("nothing runs on {target}"));
        }
        let output = self.output.written(&self.path);
        let report = Report { members: &members, old_size, new_size, output: output.as_deref() };
        let palette = terminal.palette;
        match self.format {
            Format::Text => report.text(terminal, palette)?,
            Format::Json => report.json(terminal)?,
        }
        Ok(Status::Clean)
    }
}
