//! Quotes the line of a user's file that an error is about.

use std::ops::Range;

use annotate_snippets::{AnnotationKind, Group, Level, Renderer, Snippet};

use crate::report::Palette;
use crate::text::printable;

const CONTEXT_LINES: usize = 2;
/// A line with a mangled name can run to kilobytes, and a map is all on one line.
const MAX_LINE_CHARS: usize = 120;

/// A line and its neighbours, with control characters escaped.
#[derive(Debug)]
pub(super) struct Excerpt {
    text: String,
    first_line: usize,
    /// The bytes of `text` to underline.
    marked: Range<usize>,
}

impl Excerpt {
    /// `line` counts from 1. `None` if the file ends before it.
    pub(super) fn around(file: &str, line: usize) -> Option<Self> {
        let first_line = line.saturating_sub(CONTEXT_LINES).max(1);
        let (mut text, mut marked) = (String::new(), None);
        for (number, content) in
            (first_line..=line + CONTEXT_LINES).zip(file.lines().skip(first_line - 1))
        {
            let content = displayed(content);
            if number == line {
                let end = text.len() + content.len();
                marked = Some(end - content.trim_start().len()..end);
            }
            text.extend([&content, "\n"]);
        }
        text.pop();
        Some(Self { text, first_line, marked: marked? })
    }

    pub(super) fn render(&self, palette: Palette) -> String {
        let snippet = Snippet::source(&self.text)
            .line_start(self.first_line)
            .fold(false)
            .annotation(AnnotationKind::Primary.span(self.marked.clone()));
        let renderer = if palette.has_colour { Renderer::styled() } else { Renderer::plain() };
        renderer.render(&[Group::with_level(Level::ERROR).element(snippet)])
    }
}

fn displayed(line: &str) -> String {
    let mut characters = line.trim_end().chars();
    let start: String = characters.by_ref().take(MAX_LINE_CHARS).collect();
    let ellipsis = if characters.next().is_some() { "..." } else { "" };
    format!("{}{ellipsis}", printable(&start.replace('\t', "    ")))
}
