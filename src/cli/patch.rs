//! `wavemend patch`.

use std::path::PathBuf;

use anyhow::Result;
use clap::{ArgGroup, Args};

use super::options::{Filter, RuleChoice, severity_parser};
use super::output::Output;
use super::user_file::UserFile;
use super::{Status, Terminal, inputs};
use crate::asm::patch;
use crate::job::JobError;
use crate::rules::Severity;

/// Change code by a script or an edited listing, and repair what the change breaks
#[derive(Args)]
#[command(group = ArgGroup::new("changes").required(true), after_help = "\
Examples:
  wavemend disasm libkernels.so --target gfx942 --function gemm > gemm.s  # then edit it
  wavemend patch libkernels.so --asm gemm.s -o patched.so
  wavemend patch libkernels.so --script edits.toml --dry-run

A script:
  [[edit]]
  function = \"gemm_*\"        # optional: target = \"gfx942\", member = \"*/gemm.co\"
  match = \"s_barrier*\"       # or at = 0x40, with expect = \"s_barrier\"
  count = 2                  # optional: exactly this many sites in each function
  insert_before = \"s_nop 3\"  # or insert_after, replace, delete = true
  clobbers = [\"scc\"]         # optional: live state that the edit means to change

  [[kernel]]
  function = \"gemm_*\"
  group_segment_fixed_size = 8192  # any .amdhsa_ field, or max_flat_workgroup_size

New code may name free registers: %vtmp0, %stmp0, %stmp[0:1].")]
pub(super) struct Patch {
    /// A code object, bundle, host binary, archive, wheel or directory
    path: PathBuf,
    /// Make the edits of this TOML script
    #[arg(long, value_name = "FILE", group = "changes")]
    script: Option<PathBuf>,
    /// Make the functions as they are in this edited `disasm` listing
    #[arg(long, value_name = "FILE", group = "changes")]
    asm: Option<PathBuf>,
    /// Of the faults that the edit brings, repair this severity and above, and fail if any remains
    /// [default: repair all, and fail on errors]
    #[arg(long, ignore_case = true, value_parser = severity_parser())]
    level: Option<Severity>,
    #[command(flatten)]
    rules: RuleChoice,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    filter: Filter,
}

impl Patch {
    pub(super) fn run(self, terminal: &mut Terminal) -> Result<Status> {
        let path = self.script.as_ref().or(self.asm.as_ref()).expect("clap requires one of them");
        let file = UserFile::read(path)?;
        let patch = match self.script {
            Some(_) => file.parse(patch::Patch::from_script)?,
            None => file.parse(patch::Patch::from_listing)?,
        };
        self.output.protect_input(path)?;
        let checks = self.rules.checks(self.level);
        let job = inputs::job(terminal, &[&self.path], self.filter.selection());
        let outputs = self.output.outputs(terminal, &self.path)?;
        match job.patch(&patch, &checks.fix_options()?, outputs) {
            Err(JobError::Patch { location: None, mistake }) => Err(file.error(mistake).into()),
            Err(JobError::Patch { location: Some(location), mistake }) => {
                Err(anyhow::Error::new(file.error(mistake)).context(location))
            }
            pending => self.output.finish(terminal, pending?, checks.fails_at()),
        }
    }
}
