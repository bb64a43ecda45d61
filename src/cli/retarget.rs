//! `wavemend retarget`.

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use wavemend_decoder::Target;

use super::options::{ObjectFilter, RuleChoice, severity_parser};
use super::output::Output;
use super::{Status, Terminal, inputs};
use crate::job::JobError;
use crate::job::rewrite::Extent;
use crate::retarget::Retargeting;
use crate::rules::Severity;

/// Move code to a processor that runs it alike, and repair it under that one's rules
#[derive(Args)]
#[command(after_help = "\
Examples:
  wavemend retarget libkernels.so --to gfx1031 -o more.so
  wavemend retarget libkernels.so --target gfx1100 --to gfx11-generic -o more.so
  wavemend retarget kernel.co --to gfx950 --dry-run

Code can move within gfx10.3, gfx11.0, gfx11.5 and gfx12.0, to their generic targets, from
gfx940, gfx941 or gfx942 to gfx942, gfx950 or gfx9-4-generic, and from gfx1250-strict to
gfx1250. A bundle keeps its old entries.")]
pub(super) struct Retarget {
    /// A code object, bundle, host binary, archive, wheel or directory
    path: PathBuf,
    /// The new target. A setting of xnack or sramecc that it leaves out stays as it is
    #[arg(long, value_name = "TARGET")]
    to: Target,
    /// Repair this severity and above, and fail if any remains [default: repair warnings too, and
    /// fail on errors]
    #[arg(long, ignore_case = true, value_parser = severity_parser())]
    level: Option<Severity>,
    #[command(flatten)]
    rules: RuleChoice,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    filter: ObjectFilter,
}

impl Retarget {
    pub(super) fn run(self, terminal: &mut Terminal) -> Result<Status> {
        let checks = self.rules.checks(self.level);
        let options = checks.fix_options()?;
        let job = inputs::job(terminal, &[&self.path], self.filter.selection());
        let plan = Retargeting::plan(job.only_input()?, &job.selection, self.to)?;
        let outputs = self.output.outputs(terminal, &self.path)?;
        let pending = job.rewrite(outputs, Extent::Whole, |location, object| {
            let options = job.with_launch(&options, location, object);
            plan.apply(location, object, &options).map_err(|it| JobError::refused(location, it))
        })?;
        if plan.is_empty() {
            terminal
                .print_message(Severity::Note, format_args!("it already has code for {}", self.to));
        }
        self.output.finish(terminal, pending, checks.fails_at())
    }
}
