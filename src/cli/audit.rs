//! `wavemend audit`.

use std::io::Write;
use std::path::PathBuf;

use anyhow::Result;
use clap::Args;

use super::inputs::{self, Inputs};
use super::options::{Filter, GateFormat, Strictness, load, load_or_default};
use super::{Status, Terminal, output};
use crate::report::audit::AuditReport;
use crate::report::counted;
use crate::{AuditOptions, Baseline, Severity};

/// Find missing waits and hazards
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
    #[command(flatten)]
    strictness: Strictness,
    /// Report only what this baseline does not accept
    #[arg(long, value_name = "FILE")]
    baseline: Option<PathBuf>,
    /// Accept everything that is reported now, and record it in this file
    #[arg(long, value_name = "FILE")]
    write_baseline: Option<PathBuf>,
    /// Show every finding in full, repeats too
    #[arg(long)]
    all: bool,
    /// How to print the result
    #[arg(long, value_enum, default_value_t)]
    format: GateFormat,
    #[command(flatten)]
    filter: Filter,
}

impl Audit {
    pub(super) fn run(self, terminal: &mut Terminal) -> Result<Status> {
        let Strictness { level, allowed } = self.strictness;
        // Warnings are shown even where they do not fail the audit.
        let least = level.min(Severity::Warning);
        let options = AuditOptions { level: least, functions: self.filter.functions(), allowed };
        let split = |all: Baseline| all.split(&self.filter.scope(), least, &options.allowed);

        let mut baseline = self.baseline.map(|path| load(&path, Baseline::parse)).transpose()?;
        let earlier = self.write_baseline.as_ref().map(|it| load_or_default(it, Baseline::parse));
        let earlier = earlier.transpose()?;
        let mut recorded = Baseline::default();
        let mut report = match self.format {
            GateFormat::Text => AuditReport::text(terminal.palette, self.all),
            GateFormat::Json => AuditReport::json(),
            GateFormat::Sarif => AuditReport::sarif(),
        };

        let visited = Inputs::new(&self.paths, &self.filter.objects).visit(
            terminal,
            |object| crate::audit(object, &options),
            |terminal, origin, audit| {
                let mut audit = audit.unwrap_or_else(|reason| crate::Audit {
                    unanalysed: vec![inputs::unopened(reason)],
                    ..Default::default()
                });
                let count = |audit: &crate::Audit| audit.findings.len() + audit.unanalysed.len();
                let found = count(&audit);
                if earlier.is_some() {
                    recorded.record(origin.target, &audit);
                }
                if let Some(baseline) = &mut baseline {
                    baseline.subtract(origin.target, &mut audit);
                }
                Ok(report.object(terminal, &origin, &audit, found - count(&audit))?)
            },
        )?;
        if report.summary.objects == 0 {
            return Ok(Status::Error);
        }

        report.summary.skipped_files = visited.skipped_files;
        let summary = &report.summary;
        let has_matched = summary.functions + summary.unanalysed + summary.accepted > 0;
        let status = Status::of(summary.findings.reaches(level), summary.unanalysed > 0);
        let is_complete = visited.is_complete && self.filter.require_match(has_matched).is_ok();
        // What an unreadable input would have matched is not stale.
        let stale = baseline.map(|it| if is_complete { split(it).0 } else { Baseline::default() });
        let has_baseline = stale.is_some();
        if has_matched || self.filter.function_globs.is_empty() || self.format != GateFormat::Text {
            report.finish(terminal, stale.as_ref(), is_complete)?;
        }
        self.filter.require_match(has_matched)?;
        if !is_complete {
            return Ok(Status::Error);
        }

        let Some((path, earlier)) = self.write_baseline.zip(earlier) else { return Ok(status) };
        recorded.merge(split(earlier).1);
        output::save_text(&path, &recorded.to_string())?;
        if self.format == GateFormat::Text {
            let findings = counted(recorded.total(), "finding");
            writeln!(terminal, "Wrote {}, which accepts {findings}", output::name_of(&path))?;
        }
        Ok(if has_baseline { status } else { Status::Clean })
    }
}
