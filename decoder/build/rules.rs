//! `meanings.txt` and `overrides.txt`: rules that pick instructions by mnemonic and add facts to them.

use std::cell::Cell;

use wildmatch::WildMatch;

use crate::source::{Families, lines};

pub(crate) struct Rule {
    pub(crate) line: String,
    /// Whether it has picked an instruction.
    pub(crate) is_used: Cell<bool>,
    names: Vec<WildMatch>,
    excluded: Vec<WildMatch>,
    formats: Vec<WildMatch>,
    pub(crate) facts: Vec<String>,
}

impl Rule {
    pub(crate) fn picks_name(&self, name: &str) -> bool {
        admits(&self.names, name) && !self.excluded.iter().any(|pattern| pattern.matches(name))
    }

    pub(crate) fn picks_format(&self, format: &str) -> bool {
        admits(&self.formats, format)
    }
}

fn admits(patterns: &[WildMatch], text: &str) -> bool {
    patterns.is_empty() || patterns.iter().any(|pattern| pattern.matches(text))
}

/// The rules that hold for one family.
pub(crate) fn parse(text: &str, families: &Families, family: &str) -> Vec<Rule> {
    let rule = |line: &str| {
        let (picks, facts) =
            line.split_once(" : ").unwrap_or_else(|| panic!("`{line}` needs ` : `"));
        let mut picks = picks.split_whitespace().collect();
        if !families.take_range(&mut picks, family) {
            return None;
        }
        let facts = facts.split_whitespace().map(str::to_owned).collect();
        let (names, excluded, formats, is_used) = Default::default();
        let mut rule = Rule { line: line.to_owned(), is_used, names, excluded, formats, facts };
        for pick in picks {
            let (list, pattern) = match (pick.strip_prefix('!'), pick.strip_prefix("in=")) {
                (Some(pattern), _) => (&mut rule.excluded, pattern),
                (_, Some(pattern)) => (&mut rule.formats, pattern),
                _ => (&mut rule.names, pick),
            };
            list.extend(expand(pattern).iter().map(|pattern| WildMatch::new(pattern)));
        }
        Some(rule)
    };
    lines(text).filter_map(rule).collect()
}

/// Expands `{a,b}` as a shell does.
fn expand(pattern: &str) -> Vec<String> {
    let Some((before, rest)) = pattern.split_once('{') else { return vec![pattern.to_owned()] };
    let (choices, after) =
        rest.split_once('}').unwrap_or_else(|| panic!("`{pattern}` lacks a brace"));
    choices.split(',').flat_map(|choice| expand(&format!("{before}{choice}{after}"))).collect()
}
