//! `wavemend bisect`.

mod test_command;

use std::io::Write;
use std::num::NonZeroU32;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, bail};
use clap::Args;

use self::test_command::TestCommand;
#[cfg(unix)]
pub(super) use self::test_command::stop_test;
use super::inputs::open_path;
use super::options::{Filter, Format};
use super::output::printable_path;
use super::{Status, Terminal};
use crate::bisect::{BisectError, BisectOptions, Bisection, Verdict, bisect, cure_script};
use crate::report::counted;
use crate::report::json::JsonStream;
use crate::rules::Severity;

/// Find the waits or nops that cure a wrong answer, by running your test on variants of a file
#[derive(Args)]
#[command(after_help = "\
Examples:
  wavemend bisect libkernels.so --target gfx942 --run 'LD_PRELOAD={} ./check' > cure.toml
  wavemend bisect gemm.co --run './check {}' --repeat 20 --timeout 60

Exit status:
  0  a cure was found, and is printed as a script for `wavemend patch`
  1  forcing cures nothing
  2  the unchanged file does not fail, or the search could not be made")]
pub(super) struct Bisect {
    /// A code object, bundle, host binary, archive, wheel or directory
    path: PathBuf,
    /// A shell command that exits with 0 if the answer is right; {} is the variant's path
    #[arg(long, value_name = "COMMAND")]
    run: String,
    /// Believe a right answer after this many in a row [default: by how often the test fails]
    #[arg(long, value_name = "N")]
    repeat: Option<NonZeroU32>,
    /// Kill a run after this long, with all that it started, and count it as a wrong answer
    #[arg(long, value_name = "SECONDS", value_parser = parse_seconds)]
    timeout: Option<Duration>,
    /// The wait states to force before an instruction
    #[arg(long, value_name = "N", default_value_t = BisectOptions::default().wait_states)]
    #[arg(value_parser = clap::value_parser!(u8).range(1..))]
    nops: u8,
    /// Show each run and what the command prints, on stderr
    #[arg(long, short)]
    verbose: bool,
    /// How to print the result
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    #[command(flatten)]
    filter: Filter,
}

fn parse_seconds(text: &str) -> Result<Duration, &'static str> {
    let duration = text.parse().ok().and_then(|it| Duration::try_from_secs_f64(it).ok());
    duration.filter(|it| !it.is_zero()).ok_or("expected a number of seconds above 0")
}

impl Bisect {
    pub(super) fn run(self, terminal: &mut Terminal) -> Result<Status> {
        let mut test = TestCommand::new(&self.run, self.timeout, self.verbose)?;
        let (selection, repeat) = (self.filter.selection(), self.repeat);
        let options = BisectOptions { selection, repeat, wait_states: self.nops };
        let name = printable_path(&self.path);
        let Bisection { verdict, runs, unforced } =
            match bisect(&open_path(&self.path)?, &options, |trial| test.passes(trial)) {
                Err(error @ BisectError::NothingSelected) => {
                    bail!("{name}: {error}; `wavemend info` lists what it holds")
                }
                result => result?,
            };

        let after = counted(runs, "run");
        let (sites, summary) = match verdict {
            Verdict::Cure(sites) => {
                let summary =
                    format!("Found a cure at {} in {after}", counted(sites.len(), "site"));
                (sites, summary)
            }
            Verdict::NoCure => {
                let cause = "the test fails with every wait and every nop";
                (Vec::new(), format!("Forcing cures nothing: {cause} ({after})"))
            }
            Verdict::Erratic => {
                let cause = "each cure that was found failed when it was tested again";
                (Vec::new(), format!("Forcing cures nothing for good: {cause} ({after})"))
            }
            Verdict::DoesNotFail => bail!(
                "{name}: the unchanged file does not fail in {after}; raise --repeat if the wrong \
                 answer is rare"
            ),
        };
        if test.timeouts > 0 {
            let message =
                format!("{} timed out, and counted as failed", counted(test.timeouts, "run"));
            terminal.print_message(Severity::Note, message);
        }
        if unforced > 0 && sites.is_empty() {
            let places = counted(unforced, "unanalysed place");
            let message = format!("{places} could not be forced; `wavemend audit` lists them");
            terminal.print_message(Severity::Warning, message);
        }
        if sites.is_empty() && !self.verbose {
            let message = "--verbose shows whether the test fails for the reason that you expect";
            terminal.print_message(Severity::Note, message);
        }
        let script = cure_script(&sites);
        match self.format {
            Format::Text if sites.is_empty() => writeln!(terminal, "{summary}")?,
            Format::Text => write!(terminal, "# {summary}\n{script}")?,
            Format::Json => {
                let mut stream = JsonStream::of("sites");
                sites.iter().try_for_each(|site| stream.push(terminal, site))?;
                let rest = serde_json::json!({
                    "script": (!sites.is_empty()).then_some(script.trim_start()),
                    "runs": runs,
                    "timeouts": test.timeouts,
                    "unforced": unforced,
                });
                stream.finish(terminal, &rest)?;
            }
        }
        Ok(Status::of(sites.is_empty(), false))
    }
}
