//! Decides which limits of a manifest bind each symbol.
//!
//! An exact name overrides globs, and among exact names a narrower target or member overrides a
//! wider one. Both go key by key, so that a recorded size switches off no budget.

use std::collections::{HashMap, HashSet};

use rayon::prelude::*;
use wavemend_decoder::Feature;
use wildmatch::WildMatch;

use super::manifest::{Limit, Manifest, ManifestEntry};
use super::{ObjectSizes, Quantity, Symbol};
use crate::text::demangled_forms;

pub(super) struct Matcher<'a> {
    entries: &'a [ManifestEntry],
    /// By entry.
    members: Vec<Option<WildMatch>>,
    /// By entry.
    is_glob: Vec<bool>,
    /// For each symbol's name, the entries whose `name` matches it.
    by_name: HashMap<&'a str, Vec<usize>>,
}

impl<'a> Matcher<'a> {
    pub(super) fn new(manifest: &'a Manifest, objects: &'a [ObjectSizes]) -> Self {
        let entries = &manifest.entries[..];
        let symbols = objects.iter().flat_map(|object| &object.symbols);
        let mut by_name: HashMap<&str, Vec<usize>> =
            symbols.map(|symbol| (symbol.name.as_str(), Vec::new())).collect();

        // A name that some symbol is stored under means that symbol alone, whatever is in it.
        let mut globs = Vec::new();
        let mut demangled: HashMap<&str, Vec<usize>> = HashMap::new();
        let mut is_glob = vec![false; entries.len()];
        for (index, entry) in entries.iter().enumerate() {
            if let Some(found) = by_name.get_mut(entry.name.as_str()) {
                found.push(index);
            } else if entry.name.contains(['*', '?']) {
                globs.push((index, WildMatch::new(&entry.name)));
                is_glob[index] = true;
            } else if !entry.name.starts_with("_Z") {
                demangled.entry(&entry.name).or_default().push(index);
            }
        }

        // Demangling is most of the cost, so it is left until a pattern needs it.
        by_name.par_iter_mut().for_each(|(name, found)| {
            let forms = std::cell::LazyCell::new(|| demangled_forms(name).collect::<HashSet<_>>());
            let matches = |glob: &WildMatch| {
                glob.matches(name) || forms.iter().any(|form| glob.matches(form))
            };
            found.extend(globs.iter().filter(|(_, glob)| matches(glob)).map(|(index, _)| index));
            if !demangled.is_empty() {
                found.extend(forms.iter().filter_map(|it| demangled.get(it.as_str())).flatten());
            }
            found.sort_unstable();
        });

        let members = entries.iter().map(|it| it.member.as_deref().map(WildMatch::new)).collect();
        Self { entries, members, is_glob, by_name }
    }

    pub(super) fn is_glob(&self, entry: usize) -> bool {
        self.is_glob[entry]
    }

    /// The entries that match the symbol, overridden ones included.
    pub(super) fn entries(&self, object: &ObjectSizes, symbol: &Symbol) -> Vec<usize> {
        let matches = |&index: &usize| {
            let is_member =
                |glob: &WildMatch| object.member.as_ref().is_some_and(|it| glob.matches(it));
            self.entries[index].target.is_none_or(|target| target.selects(object.target))
                && self.members[index].as_ref().is_none_or(is_member)
        };
        self.by_name[symbol.name.as_str()].iter().copied().filter(matches).collect()
    }

    /// The limits of `matching` entries that no other overrides, each with its entry.
    pub(super) fn binding_limits(&self, matching: &[usize]) -> Vec<(usize, &'a Limit)> {
        let entries = self.entries;
        let all = matching.iter().flat_map(|&at| entries[at].limits.iter().map(move |it| (at, it)));
        let overrides = |(entry, limit): (usize, &Limit), (loser, lost): (usize, &Limit)| match (
            self.is_glob[entry],
            self.is_glob[loser],
        ) {
            (true, _) => false,
            (false, true) => {
                // An exact `max` also frees a symbol from a glob's `size`, but not the reverse.
                limit.is_like(lost)
                    || matches!(lost, Limit::Size(..)) && limit.quantity() == Quantity::Size
            }
            (false, false) => {
                limit.is_like(lost) && narrowness(&entries[entry]) > narrowness(&entries[loser])
            }
        };
        all.clone().filter(|&limit| !all.clone().any(|other| overrides(other, limit))).collect()
    }
}

pub(super) fn limits_size(limits: &[(usize, &Limit)]) -> bool {
    limits.iter().any(|(_, limit)| limit.quantity() == Quantity::Size)
}

pub(super) fn narrowness(entry: &ManifestEntry) -> (bool, Option<usize>) {
    (entry.member.is_some(), entry.target.map(named_features))
}

pub(super) fn named_features(target: wavemend_decoder::Target) -> usize {
    let features = [target.xnack, target.sramecc];
    features.iter().filter(|feature| matches!(feature, Feature::On | Feature::Off)).count()
}
