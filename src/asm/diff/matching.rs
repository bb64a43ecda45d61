//! Pairs the items of an old list with those of a new one, by one criterion after another.

use std::collections::HashMap;
use std::hash::Hash;

/// Side 0 is the old list, and side 1 the new. Items go by their position.
pub(crate) struct Matching {
    partners: [Vec<Option<usize>>; 2],
}

impl Matching {
    pub(crate) fn new(lengths: [usize; 2]) -> Self {
        Self { partners: lengths.map(|length| vec![None; length]) }
    }

    pub(crate) fn unpaired(&self, side: usize) -> Vec<usize> {
        (0..self.partners[side].len()).filter(|&at| self.partners[side][at].is_none()).collect()
    }

    /// Does nothing if either has a partner.
    pub(crate) fn join(&mut self, old: usize, new: usize) {
        if self.partners[0][old].is_none() && self.partners[1][new].is_none() {
            (self.partners[0][old], self.partners[1][new]) = (Some(new), Some(old));
        }
    }

    /// Joins unpaired items with equal keys, in order. `key` takes a side and a position.
    pub(crate) fn join_equal<Key: Hash + Eq>(&mut self, key: impl Fn(usize, usize) -> Key) {
        let mut waiting: HashMap<Key, Vec<usize>> = HashMap::new();
        for old in self.unpaired(0).into_iter().rev() {
            waiting.entry(key(0, old)).or_default().push(old);
        }
        for new in self.unpaired(1) {
            if let Some(old) = waiting.get_mut(&key(1, new)).and_then(Vec::pop) {
                self.join(old, new);
            }
        }
    }

    /// Old and new positions in the order of the new list, followed by what only the old one has.
    pub(crate) fn pairs(&self) -> impl Iterator<Item = [Option<usize>; 2]> {
        let kept = self.partners[1].iter().enumerate().map(|(new, &old)| [old, Some(new)]);
        kept.chain(self.unpaired(0).into_iter().map(|old| [Some(old), None]))
    }
}
