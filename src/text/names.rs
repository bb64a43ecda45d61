//! Names of symbols and members: globs, demangling, and safe display.

use std::borrow::Cow;

use cpp_demangle::Symbol;
use wildmatch::WildMatch;

/// A set of globs. A glob matches the whole text, and only `*` and `?` are special.
///
/// The default filter has no globs and matches everything.
#[derive(Clone, Debug, Default)]
pub struct NameFilter {
    globs: Vec<WildMatch>,
}

impl NameFilter {
    /// A filter that matches what any of `globs` matches.
    pub fn new(globs: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        Self { globs: globs.into_iter().map(|glob| WildMatch::new(glob.as_ref())).collect() }
    }

    /// Whether a glob matches `name` as stored, demangled, or demangled without return type and
    /// parameters.
    pub fn matches(&self, name: &str) -> bool {
        self.matches_text(name) || demangled_forms(name).any(|form| self.matches_text(&form))
    }

    /// Whether a glob matches `text` as it stands.
    pub(crate) fn matches_text(&self, text: &str) -> bool {
        self.is_unrestricted() || self.globs.iter().any(|glob| glob.matches(text))
    }

    /// Whether a glob might match a text that starts with `prefix`.
    pub(crate) fn may_match_text_starting(&self, prefix: &str) -> bool {
        let may_match = |glob: &WildMatch| {
            let mut pattern = glob.pattern_chars().iter().copied();
            let verdict = prefix.chars().find_map(|character| match pattern.next() {
                Some('*') => Some(true),
                Some(wanted) if wanted == '?' || wanted == character => None,
                _ => Some(false),
            });
            verdict.unwrap_or(true)
        };
        self.is_unrestricted() || self.globs.iter().any(may_match)
    }

    pub(crate) fn globs(&self) -> impl Iterator<Item = String> {
        self.globs.iter().map(WildMatch::pattern)
    }

    pub(crate) fn is_unrestricted(&self) -> bool {
        self.globs.is_empty()
    }
}

/// The C++ spelling of a symbol's name, or the name itself if it is not mangled.
pub fn demangle(name: &str) -> Cow<'_, str> {
    demangled_forms(name).next().map_or(Cow::Borrowed(name), Cow::Owned)
}

/// The full signature, then the qualified name alone. Nothing for a name that is not mangled.
pub(super) fn demangled_forms(name: &str) -> impl Iterator<Item = String> {
    let full = cpp_demangle::DemangleOptions::new();
    let symbol = name.starts_with("_Z").then(|| Symbol::new(name).ok()).flatten();
    [full, full.no_params().no_return_type()].into_iter().filter_map(move |options| {
        let mut text = CappedString::default();
        symbol.as_ref()?.structured_demangle(&mut text, &options).ok()?;
        Some(text.0)
    })
}

/// A string of limited length. Substitutions let a short mangled name expand exponentially.
#[derive(Default)]
struct CappedString(String);

impl std::fmt::Write for CappedString {
    fn write_str(&mut self, text: &str) -> std::fmt::Result {
        const MAX_LENGTH: usize = 1 << 16;
        if self.0.len() + text.len() > MAX_LENGTH {
            return Err(std::fmt::Error);
        }
        self.0.push_str(text);
        Ok(())
    }
}

/// `text` with control and direction-changing characters escaped, so that a file cannot forge
/// lines of a report or drive the terminal.
pub(crate) fn printable(text: &str) -> Cow<'_, str> {
    if !text.chars().any(needs_escape) {
        return Cow::Borrowed(text);
    }
    let mut escaped = String::with_capacity(text.len() + 8);
    for character in text.chars() {
        if needs_escape(character) {
            escaped.extend(character.escape_default());
        } else {
            escaped.push(character);
        }
    }
    Cow::Owned(escaped)
}

pub(crate) fn needs_escape(character: char) -> bool {
    character.is_control() || matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn globs_match_every_spelling_of_a_name() {
        let name = "_ZN2ns6reduceIfEEvPT_";
        assert_eq!(demangle(name), "void ns::reduce<float>(float*)");
        for glob in [name, "_ZN2ns*", "void ns::reduce<*", "ns::reduce<float>", "*reduce<f????>"] {
            assert!(NameFilter::new([glob]).matches(name), "{glob}");
        }
        assert!(!NameFilter::new(["reduce"]).matches(name));
        assert!(NameFilter::default().matches(name));
    }

    #[test]
    fn brackets_are_literal() {
        assert!(NameFilter::new(["v[0:3]"]).matches_text("v[0:3]"));
        assert!(!NameFilter::new(["v[0:3]"]).matches_text("v0"));
    }

    #[test]
    fn plain_names_are_not_read_as_types() {
        assert_eq!(demangle("f"), "f");
        assert_eq!(demangle("_Z"), "_Z");
    }

    #[test]
    fn control_characters_are_escaped() {
        assert_eq!(printable("a\x1b[31m\nb\u{202e}é"), "a\\u{1b}[31m\\nb\\u{202e}é");
    }
}
