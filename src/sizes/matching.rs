//! Decides which limits of a manifest bind each symbol.
//!
//! An exact name overrides globs, and among exact names a narrower target or member overrides a
//! wider one. Both go key by key, so that a recorded size switches off no budget.

use std::collections::HashMap;

use rayon::prelude::*;
use wavemend_decoder::Feature;

use super::manifest::{Limit, Manifest, ManifestEntry};
use super::{ObjectSizes, Quantity, Symbol};
use crate::text::GlobSet;

pub(super) struct Matcher<'a> {
    entries: &'a [ManifestEntry],
    /// By entry.
    is_glob: Vec<bool>,
    /// For each symbol's name, the entries whose `name` matches it: those without a `member`, and
    /// those with one.
    by_name: HashMap<&'a str, [Vec<usize>; 2]>,
    /// For each object's member, the entries whose `member` matches it.
    by_member: HashMap<&'a str, Vec<usize>>,
}

impl<'a> Matcher<'a> {
    pub(super) fn new(manifest: &'a Manifest, objects: &'a [ObjectSizes]) -> Self {
        let entries = &manifest.entries[..];
        let symbols = objects.iter().flat_map(|object| &object.symbols);
        let mut by_name: HashMap<&str, [Vec<usize>; 2]> =
            symbols.map(|symbol| (symbol.name.as_str(), Default::default())).collect();
        let side = |entry: usize| usize::from(entries[entry].member.is_some());

        // A name that some symbol is stored under means that symbol alone, whatever is in it.
        let (mut patterns, mut is_glob) = (Vec::new(), vec![false; entries.len()]);
        for (index, entry) in entries.iter().enumerate() {
            if let Some(found) = by_name.get_mut(entry.name.as_str()) {
                found[side(index)].push(index);
            } else {
                is_glob[index] = entry.name.contains(['*', '?']);
                patterns.push((index, entry.name.as_str()));
            }
        }
        let names = GlobSet::new(patterns);
        by_name.par_iter_mut().for_each(|(name, found)| {
            names.matching_name(name).into_iter().for_each(|index| found[side(index)].push(index));
            found[1].sort_unstable();
        });

        let members =
            entries.iter().enumerate().filter_map(|(at, it)| Some((at, it.member.as_deref()?)));
        let members = GlobSet::new(members);
        let by_member = objects.iter().filter_map(|object| object.member.as_deref());
        let by_member = by_member.map(|member| (member, members.matching_text(member))).collect();
        Self { entries, is_glob, by_name, by_member }
    }

    pub(super) fn is_glob(&self, entry: usize) -> bool {
        self.is_glob[entry]
    }

    /// The entries that match the symbol, overridden ones included.
    pub(super) fn entries(&self, object: &ObjectSizes, symbol: &Symbol) -> Vec<usize> {
        let [anywhere, in_members] = &self.by_name[symbol.name.as_str()];
        let mut lists =
            [&in_members[..], object.member.as_deref().map_or(&[][..], |it| &self.by_member[it])];
        lists.sort_by_key(|list| list.len());
        let here = lists[0].iter().filter(|index| lists[1].binary_search(index).is_ok());
        let is_for_target =
            |&index: &usize| self.entries[index].target.is_none_or(|it| it.selects(object.target));
        let mut matching: Vec<_> =
            anywhere.iter().chain(here).copied().filter(is_for_target).collect();
        matching.sort_unstable();
        matching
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
