//! A report goes to stdout, unless a rewritten file does. Progress and errors go to stderr.

use std::env;
use std::fmt;
use std::io::{self, BufWriter, IsTerminal, Write};
use std::sync::Arc;

use anstream::stream::RawStream;
use anstream::{AutoStream, ColorChoice};

use super::excerpt::Excerpt;
use super::progress::Progress;
use crate::report::{Format, Palette, Reporter};
use crate::rules::Severity;
use crate::text::printable;

/// Standard output, buffered. The progress bar is hidden while it is written to.
pub(super) struct Terminal {
    out: BufWriter<Screen>,
    /// For standard output.
    pub palette: Palette,
}

struct Screen {
    stream: Box<dyn Write + Send>,
    progress: Arc<Progress>,
    is_closed: bool,
}

impl Terminal {
    pub(super) fn new() -> Self {
        let screen =
            Screen { stream: Box::new(io::stdout()), progress: Arc::default(), is_closed: false };
        let palette = Palette { columns: columns(), ..palette_for(io::stdout()) };
        Self { palette, out: BufWriter::with_capacity(1 << 16, screen) }
    }

    /// Sends the report to stderr, so that stdout can take a rewritten file.
    pub(super) fn leave_stdout(&mut self) -> anyhow::Result<()> {
        anyhow::ensure!(
            !io::stdout().is_terminal(),
            "-: standard output is a terminal; redirect it"
        );
        self.out.get_mut().stream = Box::new(io::stderr());
        self.palette = palette_for(io::stderr());
        Ok(())
    }

    /// Whether stdout is a pipe that its reader has closed.
    pub(super) fn is_closed(&self) -> bool {
        self.out.get_ref().is_closed
    }

    pub(super) fn progress(&self) -> Arc<Progress> {
        self.out.get_ref().progress.clone()
    }

    pub(super) fn reporter(&mut self, format: impl Into<Format>, shows_all: bool) -> Reporter<'_> {
        Reporter { palette: self.palette, out: self, format: format.into(), shows_all }
    }

    /// One line on stderr.
    pub(super) fn print_message(&mut self, severity: Severity, message: impl fmt::Display) {
        // Keeps the two streams in order. A failure shows again at the last flush.
        _ = self.flush();
        print_message(&self.progress(), severity, message);
    }

    /// Shown on a terminal only, so that a program that reads stderr gets one line for each error.
    pub(super) fn show_excerpt(&mut self, excerpt: &Excerpt) {
        if io::stderr().is_terminal() {
            _ = writeln!(io::stderr(), "{}", excerpt.render(palette_for(io::stderr())));
        }
    }
}

/// As [`Terminal::print_message`], while a report has the terminal.
pub(super) fn print_message(progress: &Progress, severity: Severity, message: impl fmt::Display) {
    let label = palette_for(io::stderr()).severity(severity, severity);
    let line = format!("{label}: {}\n", printable(&message.to_string()));
    progress.suspend(|| _ = io::stderr().write_all(line.as_bytes()));
}

impl Write for Screen {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let written = self.progress.suspend(|| self.stream.write(bytes));
        written.inspect_err(|error| self.is_closed |= error.kind() == io::ErrorKind::BrokenPipe)
    }

    fn flush(&mut self) -> io::Result<()> {
        // An unfinished line waits in stdout's own buffer, so that the bar cannot draw over it.
        if self.progress.is_running() {
            return Ok(());
        }
        let flushed = self.stream.flush();
        flushed.inspect_err(|error| self.is_closed |= error.kind() == io::ErrorKind::BrokenPipe)
    }
}

impl Write for Terminal {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.out.write(bytes)
    }

    fn write_all(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.out.write_all(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.out.flush()
    }
}

/// The width of standard output. `COLUMNS` overrides it.
fn columns() -> Option<usize> {
    let stated = env::var("COLUMNS").ok().and_then(|it| it.parse().ok()).filter(|&it| it > 0);
    stated
        .or_else(|| terminal_size::terminal_size_of(io::stdout()).map(|(width, _)| width.0.into()))
}

/// anstream decides, but the output does not pass through it: it would scan every byte of a large
/// listing for escapes to strip.
fn palette_for(stream: impl RawStream) -> Palette {
    Palette {
        has_colour: AutoStream::auto(stream).current_choice() == ColorChoice::AlwaysAnsi,
        columns: None,
    }
}
