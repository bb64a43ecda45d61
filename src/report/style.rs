//! Colour and width, for the streams that have them.

use std::fmt;

use anstyle::{AnsiColor, Style};

use crate::rules::Severity;

/// Paints text, or leaves it plain.
#[derive(Clone, Copy, Debug)]
pub struct Palette {
    /// Whether text is painted with ANSI escapes.
    pub has_colour: bool,
    /// The width of the terminal, if there is one.
    pub columns: Option<usize>,
}

impl Palette {
    pub(super) const PLAIN: Self = Self { has_colour: false, columns: None };

    pub(crate) fn severity(self, severity: Severity, text: impl fmt::Display) -> impl fmt::Display {
        let colour = match severity {
            Severity::Error => AnsiColor::Red,
            Severity::Warning => AnsiColor::Yellow,
            Severity::Note => AnsiColor::Cyan,
        };
        self.paint(colour.on_default().bold(), text)
    }

    pub(crate) fn good(self, text: impl fmt::Display) -> impl fmt::Display {
        self.paint(AnsiColor::Green.on_default().bold(), text)
    }

    pub(crate) fn strong(self, text: impl fmt::Display) -> impl fmt::Display {
        self.paint(Style::new().bold(), text)
    }

    pub(crate) fn faint(self, text: impl fmt::Display) -> impl fmt::Display {
        self.paint(Style::new().dimmed(), text)
    }

    fn paint<T: fmt::Display>(self, style: Style, text: T) -> Painted<T> {
        Painted(if self.has_colour { style } else { Style::new() }, text)
    }
}

struct Painted<T>(Style, T);

impl<T: fmt::Display> fmt::Display for Painted<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self(style, text) = self;
        write!(f, "{style}")?;
        text.fmt(f)?;
        write!(f, "{style:#}")
    }
}
