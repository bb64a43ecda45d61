//! The command line. Each command has a file, with its options and a `run`.

mod audit;
mod bisect;
mod diff;
mod disasm;
mod excerpt;
mod explain;
mod extract;
mod fix;
mod info;
mod inputs;
mod manuals;
mod options;
mod output;
mod overwrite;
mod patch;
mod progress;
mod prune;
mod replace;
mod retarget;
#[cfg(unix)]
mod signals;
mod sizes;
mod source_patch;
mod terminal;
mod time;
mod user_file;
mod verify;

use std::ffi::OsString;
use std::io::Write;

use anyhow::{Context, Result};
use clap::{Parser, Subcommand};

use self::terminal::Terminal;
use self::user_file::FileError;
use crate::job::{JobError, Status};
use crate::rules::Severity;

/// Bad usage, unreadable input or a refused rewrite.
const ERROR: u8 = 2;
/// What a shell reports for a process that SIGPIPE ended. The work is unfinished, so it is not 0.
const CLOSED_PIPE: u8 = 141;

const EXAMPLES: &str = "\
Examples:
  wavemend audit libkernels.so
  wavemend fix libkernels.so -o fixed.so
  wavemend sizes libkernels.so --write sizes.toml
  wavemend sizes libkernels.so --check sizes.toml

A path of - is standard input. Reports go to stdout, unless `-o -` sends the new file there.

Exit status:
  0  clean, or rewritten as asked
  1  a finding, a size mismatch or a difference
  2  bad usage, unreadable input or a refused rewrite; nothing was written
  3  nothing found, but some code was not analysed";

/// Audit, repair and patch compiled AMD GPU code
#[derive(Parser)]
#[command(name = "wavemend", bin_name = "wavemend", version, after_help = EXAMPLES, max_term_width = 100)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    /// Use this many threads; the output is the same for any [default: one for each core]
    #[arg(long, short, global = true, value_name = "N", display_order = 100)]
    #[arg(value_parser = clap::value_parser!(u16).range(1..=1024))]
    jobs: Option<u16>,
    /// Show on stderr how long each phase took
    #[arg(long, global = true, display_order = 101)]
    time: bool,
}

#[derive(Subcommand)]
enum Command {
    Audit(audit::Audit),
    Fix(fix::Fix),
    Patch(patch::Patch),
    Bisect(bisect::Bisect),
    Replace(replace::Replace),
    Retarget(retarget::Retarget),
    Prune(prune::Prune),
    Sizes(sizes::Sizes),
    Disasm(disasm::Disasm),
    Diff(diff::Diff),
    Info(info::Info),
    Extract(extract::Extract),
    Verify(verify::Verify),
    Explain(explain::Explain),
    Completions(manuals::Completions),
    Man(manuals::Man),
}

impl Cli {
    fn run(self, terminal: &mut Terminal) -> Result<Status> {
        #[cfg(unix)]
        signals::clean_up_when_stopped().context("cannot watch for signals")?;
        let mut threads =
            rayon::ThreadPoolBuilder::new().num_threads(self.jobs.unwrap_or(0).into());
        if self.jobs == Some(1) {
            threads = threads.use_current_thread();
        }
        threads.build_global().context("cannot start threads")?;
        let stopwatch = self.time.then(time::Stopwatch::start);
        let status = match self.command {
            Command::Audit(command) => command.run(terminal),
            Command::Fix(command) => command.run(terminal),
            Command::Patch(command) => command.run(terminal),
            Command::Bisect(command) => command.run(terminal),
            Command::Replace(command) => command.run(terminal),
            Command::Retarget(command) => command.run(terminal),
            Command::Prune(command) => command.run(terminal),
            Command::Disasm(command) => command.run(terminal),
            Command::Diff(command) => command.run(terminal),
            Command::Sizes(command) => command.run(terminal),
            Command::Info(command) => command.run(terminal),
            Command::Extract(command) => command.run(terminal),
            Command::Verify(command) => command.run(terminal),
            Command::Explain(command) => command.run(terminal),
            Command::Completions(command) => command.run(terminal),
            Command::Man(command) => command.run(terminal),
        }?;
        terminal.flush().context("cannot write the output")?;
        stopwatch.into_iter().for_each(time::Stopwatch::print);
        Ok(status)
    }
}

/// Runs the command that `arguments` name, and returns its exit status. It takes over the process's
/// threads and signals, so it can run only once.
pub fn run(arguments: impl IntoIterator<Item = OsString>) -> u8 {
    let cli = Cli::parse_from(arguments);
    let mut terminal = Terminal::new();
    match cli.run(&mut terminal) {
        Ok(status) => status.code(),
        Err(_) if terminal.is_closed() => CLOSED_PIPE,
        Err(error) => {
            match error.downcast_ref() {
                Some(JobError::Files(errors)) => {
                    errors.iter().for_each(|it| terminal.print_message(Severity::Error, it))
                }
                _ => terminal.print_message(Severity::Error, format_args!("{error:#}")),
            }
            if let Some(excerpt) = error.downcast_ref().and_then(FileError::excerpt) {
                terminal.show_excerpt(excerpt);
            }
            ERROR
        }
    }
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    use super::*;

    #[test]
    fn the_options_are_consistent() {
        Cli::command().debug_assert();
    }

    #[test]
    fn every_command_has_examples_that_parse() {
        let root = Cli::command();
        for command in root.get_subcommands().chain([&root]) {
            let help = command.get_after_help().map(ToString::to_string).unwrap_or_default();
            let examples = help.lines().map(str::trim).filter(|it| it.starts_with("wavemend "));
            let examples: Vec<&str> = examples.collect();
            assert!(!examples.is_empty(), "{} has no examples", command.get_name());
            for example in examples {
                // Every other piece is in quotes, and so is one word.
                let words = example.split('\'').enumerate().flat_map(|(index, piece)| {
                    piece.split(move |it| it == ' ' && index % 2 == 0).filter(|it| !it.is_empty())
                });
                let words = words.take_while(|it| !matches!(*it, ">" | "|" | "#"));
                if let Err(error) = Cli::try_parse_from(words) {
                    panic!("{example}: {error}");
                }
            }
        }
    }
}
