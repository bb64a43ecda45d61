//! `wavemend disasm`.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::{Args, ValueEnum};

use super::options::Filter;
use super::terminal::print_message;
use super::{Status, Terminal, inputs};
use crate::asm::listing::{ListingFormat, Printer};
use crate::rules::Severity;

/// Print code as a listing that `patch --asm` reads back
#[derive(Args)]
#[command(after_help = "\
Examples:
  wavemend disasm kernel.co --source
  wavemend disasm kernel.co --function reduce --live
  wavemend disasm libkernels.so --target gfx942 --function 'gemm*' > gemm.s
  wavemend disasm kernel.co --function reduce --format dot | dot -Tsvg > reduce.svg")]
pub(super) struct Disasm {
    /// Code objects, bundles, host binaries, archives, wheels or directories
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Give the source file and line, where there is debug data
    #[arg(long, short = 'l', visible_alias = "lines")]
    source: bool,
    /// Give the registers that are live before each instruction, and those that are free
    #[arg(long)]
    live: bool,
    /// How to print the result
    #[arg(long, value_enum, default_value_t)]
    format: DisasmFormat,
    #[command(flatten)]
    filter: Filter,
}

#[derive(Clone, Copy, PartialEq, Eq, Default, ValueEnum)]
enum DisasmFormat {
    /// A listing that `patch --asm` reads back
    #[default]
    Text,
    /// Each instruction as llvm-objdump prints it
    Json,
    /// A Graphviz graph of each function's control flow, with the paths of its findings
    Dot,
}

impl From<DisasmFormat> for ListingFormat {
    fn from(style: DisasmFormat) -> Self {
        match style {
            DisasmFormat::Text => Self::Text,
            DisasmFormat::Json => Self::Json,
            DisasmFormat::Dot => Self::Dot,
        }
    }
}

impl Disasm {
    pub(super) fn run(self, terminal: &mut Terminal) -> Result<Status> {
        ensure!(
            !self.live || self.format != DisasmFormat::Dot,
            "--live needs --format text or json"
        );
        let printer = Printer {
            format: self.format.into(),
            has_sources: self.source,
            has_liveness: self.live,
            ..Printer::default()
        };
        let job = inputs::job(terminal, &self.paths, self.filter.selection());
        let (progress, mut has_unopened) = (terminal.progress(), false);
        job.disassemble(&printer, terminal, |location, reason| {
            has_unopened = true;
            let message = format_args!("{}: {reason}", location.with_target());
            print_message(&progress, Severity::Warning, message);
        })?;
        Ok(Status::of(false, has_unopened))
    }
}
