//! Reads the text in `tables/`. The build script and the table generator share this module.
//!
//! A malformed table is a fault in this repository, so the readers panic with its cause.

pub(crate) mod bits;
pub(crate) mod formats;
pub(crate) mod processors;
pub(crate) mod table;

use processors::Processor;

/// The lines of a table that hold something, without their comments.
pub(crate) fn lines(text: &str) -> impl Iterator<Item = &str> {
    text.lines()
        .filter_map(|line| line.split('#').next())
        .map(str::trim_end)
        .filter(|line| !line.is_empty())
}

/// A decimal or `0x` number.
pub(crate) fn number(text: &str) -> u128 {
    let parsed = match text.strip_prefix("0x") {
        Some(digits) => u128::from_str_radix(digits, 16),
        None => text.parse(),
    };
    parsed.unwrap_or_else(|_| panic!("`{text}` is not a number"))
}

/// The names of the families, oldest first.
pub(crate) struct Families(pub(crate) Vec<String>);

impl Families {
    pub(crate) fn of(processors: &[Processor]) -> Families {
        let mut names = Vec::new();
        for processor in processors {
            if !names.contains(&processor.family) {
                names.push(processor.family.clone());
            }
        }
        Families(names)
    }

    fn position(&self, short_name: &str) -> usize {
        let position = self.0.iter().position(|name| name[3..] == *short_name);
        position.unwrap_or_else(|| panic!("there is no family gfx{short_name}"))
    }

    /// Removes ranges such as `@9-950`, `@101-` or `@120,13` from a line, and says whether the line is for `family`.
    pub(crate) fn take_range(&self, words: &mut Vec<&str>, family: &str) -> bool {
        let Some(at) = words.iter().position(|word| word.starts_with('@')) else { return true };
        words.remove(at)[1..].split(',').any(|range| {
            let (first, last) = range.split_once('-').unwrap_or((range, range));
            let last = if last.is_empty() { usize::MAX } else { self.position(last) };
            (self.position(first)..=last).contains(&self.position(&family[3..]))
        })
    }
}
