//! `wavemend completions` and `wavemend man`.

use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::Result;
use clap::{Args, CommandFactory};

use super::{Cli, Status, Terminal};

/// Print a completion script for a shell
#[derive(Args)]
#[command(after_help = "\
Examples:
  wavemend completions bash > ~/.local/share/bash-completion/completions/wavemend
  wavemend completions fish > ~/.config/fish/completions/wavemend.fish")]
pub(super) struct Completions {
    shell: clap_complete::Shell,
}

impl Completions {
    pub(super) fn run(self, terminal: &mut Terminal) -> Result<Status> {
        // The generator panics if it cannot write.
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut Cli::command(), "wavemend", &mut script);
        terminal.write_all(&script)?;
        Ok(Status::Clean)
    }
}

/// Print the man page, or write one for each command
#[derive(Args)]
#[command(after_help = "\
Examples:
  wavemend man | man -l -
  wavemend man -o ~/.local/share/man/man1")]
pub(super) struct Man {
    /// Write a page for each command into this directory
    #[arg(short, long, value_name = "DIR")]
    output: Option<PathBuf>,
}

impl Man {
    pub(super) fn run(self, terminal: &mut Terminal) -> Result<Status> {
        let command = Cli::command().disable_help_subcommand(true);
        match self.output {
            Some(directory) => write_pages(command, &directory)?,
            None => clap_mangen::Man::new(command).render(terminal)?,
        }
        Ok(Status::Clean)
    }
}

fn write_pages(mut root: clap::Command, directory: &Path) -> Result<()> {
    root.build();
    let mut batch = super::output::batch_in(directory)?;
    for command in root.get_subcommands().chain([&root]) {
        let (page, mut text) = (clap_mangen::Man::new(command.clone()), Vec::new());
        page.render(&mut text)?;
        batch.add(&directory.join(page.get_filename()), text, None)?;
    }
    Ok(batch.commit()?)
}
