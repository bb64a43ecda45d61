//! `wavemend info`.

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;

use super::options::{Filter, Format};
use super::{Status, Terminal, inputs};

/// List code objects, and each kernel's registers, memory and occupancy
#[derive(Args)]
#[command(after_help = "\
Examples:
  wavemend info libkernels.so
  wavemend info kernel.co --function reduce
  wavemend info kernels.whl --target gfx942 --function 'gemm*' --format json")]
pub(super) struct Info {
    /// Code objects, bundles, host binaries, archives, wheels or directories
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Name the files in which no GPU code was found
    #[arg(long)]
    list_skipped: bool,
    /// Give each kernel's descriptor fields and arguments too, as `--function` and JSON do
    #[arg(long)]
    all: bool,
    /// How to print the result
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    #[command(flatten)]
    filter: Filter,
}

impl Info {
    pub(super) fn run(self, terminal: &mut Terminal) -> Result<Status> {
        let mut job = inputs::job(terminal, &self.paths, self.filter.selection());
        job.lists_skipped = self.list_skipped;
        Ok(job.info(&mut [terminal.reporter(self.format, self.all)])?)
    }
}
