//! `wavemend info`.

use std::collections::BTreeSet;
use std::io::Write;
use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use serde::Serialize;

use super::inputs::{self, Inputs};
use super::options::{Filter, Format};
use super::{Status, Terminal};
use crate::Unanalysed;
use crate::report::finding::FindingPrinter;
use crate::report::info::Description;
use crate::report::json::JsonStream;
use crate::report::{Origin, counted};

/// List code objects, and each kernel's registers, memory and occupancy
#[derive(Args)]
#[command(after_help = "\
Examples:
  wavemend info libkernels.so
  wavemend info kernels.whl --target gfx942 --function 'gemm*' --format json")]
pub(super) struct Info {
    /// Code objects, bundles, host binaries, archives, wheels or directories
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// How to print the result
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    #[command(flatten)]
    filter: Filter,
}

#[derive(Serialize)]
struct ObjectJson<'a> {
    #[serde(flatten)]
    origin: &'a Origin,
    #[serde(flatten)]
    description: &'a Description,
    unanalysed: &'a [Unanalysed],
}

#[derive(Default, Serialize)]
struct Summary {
    objects: usize,
    functions: usize,
    kernels: usize,
    unanalysed: usize,
    skipped_files: usize,
    targets: BTreeSet<String>,
}

impl Info {
    pub(super) fn run(self, terminal: &mut Terminal) -> Result<Status> {
        let (functions, palette) = (self.filter.functions(), terminal.palette);
        let mut stream = JsonStream::of_objects();
        let mut summary = Summary::default();
        let visited = Inputs::new(&self.paths, &self.filter.objects).visit(
            terminal,
            |object| Description::of(object, &functions),
            |terminal, origin, described| {
                let (description, unopened) = match described {
                    Ok(description) => (description, Vec::new()),
                    Err(reason) => (Description::default(), vec![inputs::unopened(reason)]),
                };
                summary.objects += 1;
                summary.functions += description.functions;
                summary.kernels += description.kernels.len();
                summary.unanalysed += unopened.len();
                summary.targets.extend(origin.target.map(|target| target.to_string()));
                if self.format == Format::Json {
                    let unanalysed = &unopened;
                    stream.push(
                        terminal,
                        &ObjectJson { origin: &origin, description: &description, unanalysed },
                    )?;
                } else if functions.is_unrestricted() || description.functions + unopened.len() > 0
                {
                    description.write(terminal, palette, &origin)?;
                    FindingPrinter::new(palette, true).unanalysed(terminal, &unopened)?;
                }
                Ok(())
            },
        )?;
        if summary.objects == 0 {
            return Ok(Status::Error);
        }

        summary.skipped_files = visited.skipped_files;
        let matched = self.filter.require_match(summary.functions + summary.unanalysed > 0);
        match self.format {
            Format::Json => stream.finish_with_summary(terminal, &summary)?,
            Format::Text if matched.is_ok() => summary.write(terminal)?,
            Format::Text => {}
        }
        matched?;
        Ok(if visited.is_complete {
            Status::of(false, summary.unanalysed > 0)
        } else {
            Status::Error
        })
    }
}

impl Summary {
    fn write(&self, out: &mut Terminal) -> std::io::Result<()> {
        let (objects, kernels) =
            (counted(self.objects, "code object"), counted(self.kernels, "kernel"));
        let targets: Vec<&str> = self.targets.iter().map(String::as_str).collect();
        let targets =
            if targets.is_empty() { "no known target".to_owned() } else { targets.join(", ") };
        writeln!(out, "Found {objects} with {kernels}, for {targets}")?;
        match self.skipped_files {
            0 => Ok(()),
            skipped => {
                writeln!(out, "Skipped {} in which no GPU code was found", counted(skipped, "file"))
            }
        }
    }
}
