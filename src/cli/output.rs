//! Where a command writes what it has made: a rewritten input with its map, or a text file.

use std::borrow::Cow;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use clap::{Args, ValueEnum};

use super::inputs::is_standard_stream;
use super::overwrite::{self, Protected};
use super::{Status, Terminal};
use crate::container::{Batch, Destination, FileVersion};
use crate::job::{self, Outputs, Pending};
use crate::report::outcome::Outcome;
use crate::rules::Severity;
use crate::text::printable;

/// Where a rewrite goes.
#[derive(Args)]
#[command(next_help_heading = "Output")]
pub(super) struct OutputPath {
    /// Write the result here, as the same kind of container; with `-`, the report goes to stderr
    #[arg(short, long, value_name = "OUT", required_unless_present_any = ["in_place", "dry_run"])]
    output: Option<PathBuf>,
    /// Replace the input
    #[arg(long, conflicts_with = "output")]
    in_place: bool,
    /// Do all the work and show what would change, but write nothing
    #[arg(long)]
    dry_run: bool,
}

impl OutputPath {
    /// Refuses an output that would overwrite part of `input`, or be mixed with the report.
    pub(super) fn destination(
        &self,
        terminal: &mut Terminal,
        input: &Path,
    ) -> Result<Destination<'_>> {
        if !self.dry_run && self.output.as_deref().is_some_and(is_standard_stream) {
            terminal.leave_stdout()?;
            return Ok(Destination::StandardOutput);
        }
        if let Some(output) = self.output.as_ref().filter(|it| !is_standard_stream(it)) {
            // To give the input's own name is to ask for `--in-place`.
            if !overwrite::is_same_name(input, output) {
                Protected::new(input).check(output, "--output")?;
            }
            require_apart_from_report(output)?;
        }
        Ok(match &self.output {
            _ if self.dry_run || !self.is_given() => Destination::Nowhere,
            Some(output) => Destination::Path(output),
            None => Destination::InPlace,
        })
    }

    fn is_given(&self) -> bool {
        self.output.is_some() || self.in_place || self.dry_run
    }

    /// The path that is written, or `None` in a dry run.
    pub(super) fn written<'a>(&'a self, input: &'a Path) -> Option<Cow<'a, str>> {
        (!self.dry_run).then(|| self.output.as_deref().unwrap_or(input).to_string_lossy())
    }
}

/// Where a rewrite goes, and how it is reported.
#[derive(Args)]
#[command(next_help_heading = "Output")]
pub(super) struct Output {
    #[command(flatten)]
    path: OutputPath,
    /// Write old and new addresses, and the edits made, to this JSON file
    #[arg(long, value_name = "FILE")]
    map: Option<PathBuf>,
    /// List every repair and finding, repeats too
    #[arg(long)]
    all: bool,
    /// How to print the result
    #[arg(long, value_enum, default_value_t)]
    format: Format,
}

#[derive(Clone, Copy, PartialEq, Eq, Default, ValueEnum)]
pub(super) enum Format {
    #[default]
    Text,
    Json,
    /// Only `fix` offers it, and prints it itself.
    #[value(skip)]
    Patch,
}

impl Output {
    /// Refuses outputs that would overwrite part of `input` or each other.
    pub(super) fn outputs(&self, terminal: &mut Terminal, input: &Path) -> Result<Outputs<'_>> {
        ensure!(self.path.is_given() || self.is_patch(), "give --output, --in-place or --dry-run");
        let destination = self.path.destination(terminal, input)?;
        self.check_map(input)?;
        Ok(Outputs { destination, map: self.map.as_deref().filter(|_| !self.path.dry_run) })
    }

    /// Writes the result, and then reports it. A remaining finding of `fails_at` or above fails.
    pub(super) fn finish(
        &self,
        terminal: &mut Terminal,
        pending: Pending<'_>,
        fails_at: Severity,
    ) -> Result<Status> {
        let report = pending.commit()?;
        match self.format {
            Format::Text => report.write(&mut terminal.reporter(job::Format::Text, self.all))?,
            Format::Json => report.write(&mut terminal.reporter(job::Format::Json, self.all))?,
            Format::Patch => {
                for Outcome { location, unanalysed, .. } in &report.outcomes {
                    for code in unanalysed {
                        let message = format!("{location}: unanalysed: {}", code.reason);
                        terminal.print_message(Severity::Warning, message);
                    }
                }
            }
        }
        Ok(report.status(fails_at))
    }

    pub(super) fn is_patch(&self) -> bool {
        self.format == Format::Patch
    }

    /// Refuses an output or a map that would replace `source`, which the command reads.
    pub(super) fn protect_input(&self, source: &Path) -> Result<()> {
        let source = Protected::new(source);
        self.path.output.iter().try_for_each(|path| source.check(path, "--output"))?;
        self.map.iter().try_for_each(|path| source.check(path, "--map"))
    }

    pub(super) fn has_map(&self) -> bool {
        self.map.is_some()
    }

    fn check_map(&self, input: &Path) -> Result<()> {
        let Some(map) = &self.map else { return Ok(()) };
        Protected::new(input).check(map, "--map")?;
        ensure!(
            !self.path.output.as_ref().is_some_and(|it| overwrite::is_in_copy(map, input, it)),
            "{}: --map needs a file of its own, and this is part of the output",
            printable_path(map)
        );
        require_apart_from_report(map)
    }
}

/// Several files, which standard output cannot take.
pub(super) fn batch_in(directory: &Path) -> Result<Batch> {
    ensure!(!is_standard_stream(directory), "-: several files are written, so name a directory");
    Ok(Batch::in_directory(directory))
}

fn require_apart_from_report(path: &Path) -> Result<()> {
    let name = printable_path(path);
    ensure!(
        !is_standard_stream(path) && !is_standard_output(path),
        "{name}: the report goes there, and would be mixed in"
    );
    Ok(())
}

/// A terminal or the null device keeps nothing, and does not count.
#[cfg(unix)]
fn is_standard_output(path: &Path) -> bool {
    use std::os::unix::fs::{FileTypeExt, MetadataExt};

    let [named, output] = [path, Path::new("/dev/stdout")].map(|it| it.metadata().ok());
    named.zip(output).is_some_and(|(named, output)| {
        (named.dev(), named.ino()) == (output.dev(), output.ino())
            && !named.file_type().is_char_device()
    })
}

#[cfg(not(unix))]
fn is_standard_output(_: &Path) -> bool {
    false
}

/// Writes the update of a text file, unless that has changed since it was `read`.
pub(super) fn save_text(path: &Path, read: Option<FileVersion>, text: &str) -> Result<()> {
    ensure!(!is_standard_stream(path), "-: this file is read and then updated, so it needs a name");
    let mut batch = Batch::default();
    batch.add(path, text.into(), read)?;
    Ok(batch.commit()?)
}

/// A path with control characters escaped, for a report.
pub(super) fn printable_path(path: &Path) -> String {
    printable(&path.to_string_lossy()).into_owned()
}
