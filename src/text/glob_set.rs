//! Finds which of many globs match a text, without trying each.

use std::collections::HashMap;

use aho_corasick::AhoCorasick;
use wildmatch::WildMatch;

use super::names::demangled_forms;

const WILDCARDS: [char; 2] = ['*', '?'];

/// Globs as in a [`NameFilter`](super::NameFilter), each with a number of the caller's.
#[derive(Clone, Debug)]
pub(crate) struct GlobSet {
    /// Those without a wildcard.
    exact: HashMap<String, Vec<usize>>,
    has_unmangled_exact: bool,
    globs: Vec<(usize, WildMatch)>,
    /// For each glob, the stretch between its wildcards that the fewest others have.
    stretches: AhoCorasick,
    /// Positions in `globs`, by stretch. The last list has those that are all wildcards.
    by_stretch: Vec<Vec<usize>>,
}

impl GlobSet {
    pub(crate) fn new<'p>(patterns: impl IntoIterator<Item = (usize, &'p str)>) -> Self {
        let (wild, plain): (Vec<_>, Vec<_>) =
            patterns.into_iter().partition(|(_, pattern)| pattern.contains(WILDCARDS));
        let mut exact = HashMap::<_, Vec<_>>::new();
        plain.iter().for_each(|&(number, it)| exact.entry(it.to_owned()).or_default().push(number));

        let stretches_of = |pattern: &'p str| pattern.split(WILDCARDS).filter(|it| !it.is_empty());
        let mut uses = HashMap::<_, usize>::new();
        wild.iter()
            .flat_map(|it| stretches_of(it.1))
            .for_each(|it| *uses.entry(it).or_default() += 1);
        let mut chosen = HashMap::<_, Vec<_>>::new();
        for (position, &(_, pattern)) in wild.iter().enumerate() {
            let rarest = stretches_of(pattern).min_by_key(|it| (uses[it], usize::MAX - it.len()));
            chosen.entry(rarest).or_default().push(position);
        }
        let all_wildcards = chosen.remove(&None).unwrap_or_default();
        let (stretches, mut by_stretch): (Vec<_>, Vec<_>) = chosen.into_iter().unzip();
        by_stretch.push(all_wildcards);
        Self {
            exact,
            has_unmangled_exact: plain.iter().any(|it| !it.1.starts_with("_Z")),
            globs: wild.iter().map(|&(number, it)| (number, WildMatch::new(it))).collect(),
            stretches: AhoCorasick::new(stretches.into_iter().flatten())
                .expect("a text file is too small to overflow the automaton"),
            by_stretch,
        }
    }

    /// The numbers of those that match `text` as it stands, in order.
    pub(crate) fn matching_text(&self, text: &str) -> Vec<usize> {
        let mut found = self.wild_matches(text);
        found.extend(self.exact.get(text).into_iter().flatten());
        sorted(found)
    }

    /// The same for any spelling of a symbol's name.
    pub(crate) fn matching_name(&self, name: &str) -> Vec<usize> {
        let mut found = self.wild_matches(name);
        // Demangling is most of the cost.
        if found.len() < self.globs.len() || self.has_unmangled_exact {
            demangled_forms(name).for_each(|form| found.extend(self.matching_text(&form)));
        }
        found.extend(self.exact.get(name).into_iter().flatten());
        sorted(found)
    }

    fn wild_matches(&self, text: &str) -> Vec<usize> {
        let present = self.stretches.find_overlapping_iter(text).map(|it| it.pattern().as_usize());
        let lists = sorted(present.chain([self.by_stretch.len() - 1]).collect());
        let candidates =
            lists.iter().flat_map(|&it| &self.by_stretch[it]).map(|&it| &self.globs[it]);
        candidates.filter(|(_, glob)| glob.matches(text)).map(|&(number, _)| number).collect()
    }
}

fn sorted(mut numbers: Vec<usize>) -> Vec<usize> {
    numbers.sort_unstable();
    numbers.dedup();
    numbers
}

#[cfg(test)]
mod tests {
    use super::super::NameFilter;
    use super::*;

    #[test]
    fn it_agrees_with_trying_each_glob() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut text = |letters: &[char]| -> String {
            (0..random.usize(..6)).map(|_| letters[random.usize(..letters.len())]).collect()
        };
        let mut patterns: Vec<_> = (0..300).map(|_| text(&['a', 'b', 'é', '*', '?'])).collect();
        patterns.extend(
            ["ns::reduce<float>", "void ns::*", "_ZN2ns6reduceIfEEvPT_"].map(str::to_owned),
        );
        let set = GlobSet::new(patterns.iter().map(String::as_str).enumerate());
        let names = (0..300).map(|_| text(&['a', 'b', 'é']));
        for name in names.chain(["_ZN2ns6reduceIfEEvPT_".to_owned()]) {
            let matches = |&at: &usize| NameFilter::new([&patterns[at]]).matches(&name);
            let expected: Vec<_> = (0..patterns.len()).filter(matches).collect();
            assert_eq!(set.matching_name(&name), expected, "{name}");
        }
    }
}
