//! `wavemend audit`.

use std::io::Write;
use std::path::PathBuf;

use anyhow::Result;
use clap::Args;

use super::options::{Filter, GateFormat, RuleChoice, severity_parser};
use super::user_file::{load, load_or_default};
use super::{Status, Terminal, inputs, output};
use crate::audit::Baseline;
use crate::container::FileVersion;
use crate::report::counted;
use crate::rules::Severity;

/// Find missing waits, hazards, races on LDS, and kernels that break their descriptor
#[derive(Args)]
#[command(after_help = "\
Examples:
  wavemend audit libkernels.so
  wavemend audit build/ --target gfx942 --function 'gemm*' --level warning
  wavemend audit libkernels.so --write-baseline accepted.json
  wavemend audit libkernels.so --baseline accepted.json --format sarif > audit.sarif")]
pub(super) struct Audit {
    /// Code objects, bundles, host binaries, archives, wheels or directories
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Show this severity and above, and fail on it; warnings are always counted [default: show
    /// warnings too, and fail on errors]
    #[arg(long, ignore_case = true, value_parser = severity_parser())]
    level: Option<Severity>,
    #[command(flatten)]
    rules: RuleChoice,
    /// Report only what this baseline does not accept
    #[arg(long, value_name = "FILE")]
    baseline: Option<PathBuf>,
    /// Accept everything that is reported now, and record it in this file
    #[arg(long, value_name = "FILE")]
    write_baseline: Option<PathBuf>,
    /// Show every finding in full, and not one example of each pattern
    #[arg(long)]
    all: bool,
    /// Name the files in which no GPU code was found
    #[arg(long)]
    list_skipped: bool,
    /// How to print the result
    #[arg(long, value_enum, default_value_t)]
    format: GateFormat,
    #[command(flatten)]
    filter: Filter,
}

impl Audit {
    pub(super) fn run(self, terminal: &mut Terminal) -> Result<Status> {
        let checks = self.rules.checks(self.level);
        let baseline = self.baseline.as_ref().map(|it| load(it, Baseline::parse)).transpose()?;
        // Read first, so that a change during the audit is noticed.
        let version = self.write_baseline.as_deref().map(FileVersion::of);
        let recorded = self.write_baseline.as_ref().map(|it| load_or_default(it, Baseline::parse));
        let recorded = recorded.transpose()?;

        let mut job = inputs::job(terminal, &self.paths, self.filter.selection());
        job.lists_skipped = self.list_skipped;
        let reporters = &mut [terminal.reporter(self.format, self.all)];
        let Some((path, mut recorded)) = self.write_baseline.as_ref().zip(recorded) else {
            return Ok(job.audit(&checks, baseline, reporters)?);
        };
        let status = job.audit_and_record(&checks, baseline, &mut recorded, reporters)?;
        output::save_text(path, version, &recorded.to_string())?;
        if self.format == GateFormat::Text {
            let findings = counted(recorded.total(), "finding");
            writeln!(terminal, "Wrote {}, which accepts {findings}", output::printable_path(path))?;
        }
        Ok(if self.baseline.is_some() { status } else { Status::Clean })
    }
}
