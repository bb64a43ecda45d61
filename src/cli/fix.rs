//! `wavemend fix`.

use std::ops::Range;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{ArgGroup, Args, ValueEnum};

use super::options::{Filter, RuleChoice, severity_parser};
use super::output::{Format, Output};
use super::{Status, Terminal, inputs, source_patch};
use crate::asm::patch::parse_number;
use crate::rewrite::{FixOptions, Recompute};
use crate::rules::Severity;

/// Insert the waits and nops that are missing
#[derive(Args)]
#[command(mut_arg("format", |it| it.value_parser(format_parser()).help(FORMAT_HELP)))]
#[command(mut_arg("output", |it| it.required_unless_present_any(["format"])))]
#[command(group = ArgGroup::new("forcing").multiple(true), after_help = "\
Examples:
  wavemend fix libkernels.so -o fixed.so
  wavemend fix kernel.co --dry-run --level note
  wavemend fix kernel.co --format patch | git apply
  wavemend fix kernel.co -o lean.co --recompute
  wavemend fix libkernels.so -o slow.so --function 'gemm*' --force-waits --range 0x40..0x800")]
pub(super) struct Fix {
    /// A code object, bundle, host binary, archive, wheel or directory
    path: PathBuf,
    /// Repair this severity and above, and fail if any remains [default: repair warnings too, and
    /// fail on errors]
    #[arg(long, ignore_case = true, value_parser = severity_parser())]
    level: Option<Severity>,
    #[command(flatten)]
    rules: RuleChoice,
    /// Also remove what is provably not needed. With no value: waits and false clause breaks
    #[arg(long, value_name = "WHAT", num_args = 0.., require_equals = true, value_delimiter = ',')]
    recompute: Option<Vec<Removable>>,
    /// Let --recompute assume that no wait is a fence, a volatile access or cross-wave traffic
    #[arg(long, requires = "recompute")]
    assume_no_fences: bool,
    /// Only wait for every memory operation at once, to see whether a bug is a missing wait
    #[arg(long, group = "forcing")]
    force_waits: bool,
    /// Only put this many wait states before each instruction, to see whether a bug is a hazard
    #[arg(long, value_name = "N", group = "forcing")]
    force_nops: Option<u8>,
    /// Force only at these offsets in the function; TO is not included, and either may be left out
    #[arg(long, value_name = "FROM..TO", requires = "forcing", value_parser = parse_range)]
    range: Option<Range<u64>>,
    /// Correct the symbol sizes that `wavemend sizes` finds at odds with the code
    #[arg(long)]
    repair_sizes: bool,
    /// For --format patch: where the assembler looked for included files [may be repeated]
    #[arg(short = 'I', long = "include-dir", value_name = "DIR")]
    include_directories: Vec<PathBuf>,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    filter: Filter,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Removable {
    /// Waits that nothing can observe; every nop stays
    Waits,
    /// Every nop that no rule needs
    Nops,
}

const FORMAT_HELP: &str =
    "How to print the result; patch is a diff against the assembly source, and needs no --output";

fn format_parser() -> impl TypedValueParser<Value = Format> {
    PossibleValuesParser::new(["text", "json", "patch"])
        .map(|name| Format::from_str(&name, false).unwrap_or(Format::Patch))
}

fn parse_range(text: &str) -> Result<Range<u64>, &'static str> {
    let bound = |text: &str, open| if text.is_empty() { Some(open) } else { parse_number(text) };
    let range =
        text.split_once("..").and_then(|(from, to)| Some(bound(from, 0)?..bound(to, u64::MAX)?));
    match range {
        None => Err("expected two offsets, as in 0x40..0x80"),
        Some(range) if range.is_empty() => Err("TO must be greater than FROM"),
        Some(range) => Ok(range),
    }
}

impl Fix {
    pub(super) fn run(self, terminal: &mut Terminal) -> Result<Status> {
        let recompute = match self.recompute.as_deref() {
            None => Recompute::default(),
            Some([]) => Recompute { waits: true, nops: false, clause_breaks: true },
            Some(kinds) => {
                let nops = kinds.contains(&Removable::Nops);
                Recompute { waits: kinds.contains(&Removable::Waits), nops, clause_breaks: nops }
            }
        };
        let checks = self.rules.checks(self.level);
        let options = FixOptions {
            recompute,
            assume_no_fences: self.assume_no_fences,
            force_waits: self.force_waits,
            force_nops: self.force_nops.unwrap_or(0),
            force_range: self.range,
            repair_sizes: self.repair_sizes,
            ..checks.fix_options()?
        };
        let only_repairs = self.recompute.is_none()
            && !self.force_waits
            && self.force_nops.is_none()
            && !self.repair_sizes;
        ensure!(
            only_repairs || !self.output.is_patch(),
            "--format patch shows only repairs, not --recompute, --repair-sizes or forcing"
        );
        let job = inputs::job(terminal, &[&self.path], self.filter.selection());
        let (outputs, fails_at) = (self.output.outputs(terminal, &self.path)?, checks.fails_at());
        if !self.output.is_patch() {
            return self.output.finish(terminal, job.fix(&options, outputs)?, fails_at);
        }
        let (pending, repairs) = job.fix_sources(&options, outputs, &self.include_directories)?;
        let report = source_patch::Report::new(repairs)?;
        let status = self.output.finish(terminal, pending, fails_at)?;
        report.print(terminal)?;
        Ok(status.max(Status::of(report.leaves(fails_at), false)))
    }
}
