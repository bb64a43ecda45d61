//! What became of each LDS instruction in some runs.

use fixedbitset::FixedBitSet;
use rustc_hash::FxHashMap;

use super::Place;

/// What became of an LDS instruction, from worst to best.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Debug)]
pub(crate) enum Outcome {
    /// Its address or EXEC depends on data.
    Unchecked,
    Checked,
}

impl Outcome {
    /// Keeps the best outcome for each place.
    pub(crate) fn add_to(self, outcomes: &mut FxHashMap<Place, Self>, place: Place) {
        let best = outcomes.entry(place).or_insert(self);
        *best = self.max(*best);
    }
}

/// The best outcome of each instruction that was reached, by its number in the workgroup.
#[derive(Clone, Default, Debug)]
pub(crate) struct Outcomes {
    reached: FixedBitSet,
    checked: FixedBitSet,
}

impl Outcomes {
    pub(super) fn with_capacity(insts: usize) -> Self {
        let none = FixedBitSet::with_capacity(insts);
        Self { reached: none.clone(), checked: none }
    }

    #[inline]
    pub(super) fn add(&mut self, number: usize, outcome: Outcome) {
        self.reached.insert(number);
        if outcome == Outcome::Checked {
            self.checked.insert(number);
        }
    }

    pub(crate) fn include(&mut self, other: &Self) {
        self.reached.union_with(&other.reached);
        self.checked.union_with(&other.checked);
    }

    pub(super) fn reached(&self) -> &FixedBitSet {
        &self.reached
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = (usize, Outcome)> {
        let outcome = |it| if self.checked[it] { Outcome::Checked } else { Outcome::Unchecked };
        self.reached.ones().map(move |number| (number, outcome(number)))
    }
}
