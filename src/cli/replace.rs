//! `wavemend replace`.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::Args;

use super::inputs::open_path;
use super::options::Filter;
use super::output::Output;
use super::{Status, Terminal, inputs};
use crate::job::JobError;
use crate::job::rewrite::Extent;
use crate::replace::Replacing;
use crate::rules::Severity;

/// Put newly compiled code into a shipped file: whole code objects, or single kernels
#[derive(Args)]
#[command(mut_arg("map", |map| map.hide(true)))]
#[command(mut_arg("function_globs", |globs| globs.help(
    "Replace only the kernels whose name matches, mangled or demangled [may be repeated]"
)))]
#[command(after_help = "\
Examples:
  wavemend replace libkernels.so --with gemm.co --function 'gemm*' -o new.so
  wavemend replace libkernels.so --with gemm.o -o new.so

Each code object of NEW goes to the member that has its target and its kernels.")]
pub(super) struct Replace {
    /// A code object, bundle, host binary, archive, wheel or directory
    path: PathBuf,
    /// The new code: a linked code object, or any file that holds some
    #[arg(long, value_name = "NEW")]
    with: PathBuf,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    filter: Filter,
}

impl Replace {
    pub(super) fn run(self, terminal: &mut Terminal) -> Result<Status> {
        ensure!(!self.output.has_map(), "replace writes no map: new code has no old addresses");
        let job = inputs::job(terminal, &[&self.path], self.filter.selection());
        let (input, with) = (job.only_input()?, open_path(&self.with)?);
        self.output.protect_input(&self.with)?;
        let plan = Replacing::plan(input, &job.selection, &with)?;
        let outputs = self.output.outputs(terminal, &self.path)?;
        let pending = job.rewrite(outputs, Extent::Whole, |location, object| {
            plan.apply(location, object).map_err(|it| JobError::refused(location, it))
        })?;
        for location in plan.unserved() {
            let place = location.with_target();
            let message =
                format_args!("{place} keeps its old code: there is none new for its target");
            terminal.print_message(Severity::Warning, message);
        }
        self.output.finish(terminal, pending, Severity::Error)
    }
}
