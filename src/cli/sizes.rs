//! `wavemend sizes`.

use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::Result;
use clap::{Args, ValueEnum};

use super::options::{Filter, GateFormat};
use super::user_file::{load, load_or_default};
use super::{Status, Terminal, inputs, output};
use crate::container::FileVersion;
use crate::job::Order;
use crate::rules::Severity;
use crate::sizes::{Manifest, Update};

/// List the sizes of functions, record them, or check them against a record
#[derive(Args)]
#[command(after_help = "\
Examples:
  wavemend sizes libkernels.so --target gfx90a --sort name
  wavemend sizes libkernels.so --write sizes.toml
  wavemend sizes libkernels.so --check sizes.toml")]
pub(super) struct Sizes {
    /// Code objects, bundles, host binaries, archives, wheels or directories
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Record today's sizes in this manifest, and keep its budgets and comments
    #[arg(long, value_name = "FILE", conflicts_with = "check")]
    write: Option<PathBuf>,
    /// Fail unless sizes and resources agree with this manifest
    #[arg(long, value_name = "FILE")]
    check: Option<PathBuf>,
    /// The order of the table
    #[arg(long, value_enum, default_value_t, value_name = "KEY")]
    sort: SortKey,
    /// How to print the result
    #[arg(long, value_enum, default_value_t)]
    format: GateFormat,
    #[command(flatten)]
    filter: Filter,
}

#[derive(Clone, Copy, Default, ValueEnum)]
enum SortKey {
    /// Largest first
    #[default]
    Size,
    /// By demangled name
    Name,
    /// By target, then largest first
    Target,
    /// As they lie in the files
    Address,
}

impl From<SortKey> for Order {
    fn from(key: SortKey) -> Self {
        match key {
            SortKey::Size => Self::Size,
            SortKey::Name => Self::Name,
            SortKey::Target => Self::Target,
            SortKey::Address => Self::Address,
        }
    }
}

impl Sizes {
    pub(super) fn run(self, terminal: &mut Terminal) -> Result<Status> {
        if let Some(path) = &self.write {
            return self.record(terminal, path);
        }
        let manifest = self.check.as_ref().map(|it| load(it, Manifest::parse)).transpose()?;
        let name = self.check.as_ref().map(|it| it.to_string_lossy());
        let is_sarif = self.format == GateFormat::Sarif;
        let job = inputs::job(terminal, &self.paths, self.filter.selection());
        let report = job.sizes(name.as_deref().zip(manifest.as_ref()), is_sarif)?;
        report.write(&mut terminal.reporter(self.format, false), self.sort.into())?;
        Ok(report.status())
    }

    fn record(&self, terminal: &mut Terminal, path: &Path) -> Result<Status> {
        let version = Some(FileVersion::of(path));
        let old = load_or_default(path, Manifest::parse)?;
        let job = inputs::job(terminal, &self.paths, self.filter.selection());
        let (Update { text, added, changed, removed, .. }, report) =
            job.update_sizes((&path.to_string_lossy(), &old), self.format == GateFormat::Sarif)?;
        output::save_text(path, version, &text)?;

        report.write(&mut terminal.reporter(self.format, false), self.sort.into())?;
        if self.format == GateFormat::Text {
            let name = output::printable_path(path);
            writeln!(
                terminal,
                "Wrote {name}: {added} added, {changed} changed, {removed} removed"
            )?;
        }
        if report.status() == Status::Failed {
            let message = "--check will fail until these errors are resolved";
            terminal.print_message(Severity::Warning, message);
        }
        Ok(Status::of(false, !report.unopened.is_empty()))
    }
}
