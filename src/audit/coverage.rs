//! Counts the LDS accesses that the race check could and could not look at.

use std::ops::AddAssign;

use rustc_hash::FxHashMap;

use crate::analysis::workgroup::{Outcome, Place, count_lds_accesses};
use crate::ir::Function;

/// How many LDS instructions the race check looked at. It samples, so it proves nothing even of
/// those. The others do not make a function unanalysed.
#[derive(Clone, Copy, Default, PartialEq, Eq, Debug, serde::Serialize)]
#[non_exhaustive]
pub struct LdsCoverage {
    /// Those that ran with known addresses.
    pub checked: usize,
    /// Those whose address or EXEC depends on loaded data, or on an opcode that is not modelled.
    pub data_dependent: usize,
    /// Those that no sample led to.
    pub not_reached: usize,
}

impl LdsCoverage {
    /// All the LDS instructions.
    pub fn total(&self) -> usize {
        self.checked + self.data_dependent + self.not_reached
    }

    fn count(&mut self, outcome: Outcome) {
        self.not_reached = self.not_reached.saturating_sub(1);
        match outcome {
            Outcome::Checked => self.checked += 1,
            Outcome::Unchecked => self.data_dependent += 1,
        }
    }
}

impl AddAssign for LdsCoverage {
    fn add_assign(&mut self, other: Self) {
        self.checked += other.checked;
        self.data_dependent += other.data_dependent;
        self.not_reached += other.not_reached;
    }
}

/// The count for one code object. Several kernels may reach one access of a callee.
#[derive(Clone, Default)]
pub(super) struct Tally {
    counted: LdsCoverage,
    in_callees: FxHashMap<Place, Outcome>,
}

impl Tally {
    pub(super) fn of(function: &Function, outcomes: FxHashMap<Place, Outcome>) -> Self {
        let mut tally = Self::default();
        tally.counted.not_reached = count_lds_accesses(function);
        for (place, outcome) in outcomes {
            match place.callee {
                Some(_) => _ = tally.in_callees.insert(place, outcome),
                None => tally.counted.count(outcome),
            }
        }
        tally
    }

    pub(super) fn bytes(&self) -> usize {
        self.in_callees.capacity() * size_of::<(Place, Outcome)>()
    }

    pub(super) fn followed_by(mut self, next: Self) -> Self {
        self.counted += next.counted;
        for (place, outcome) in next.in_callees {
            outcome.add_to(&mut self.in_callees, place);
        }
        self
    }

    pub(super) fn finish(mut self) -> LdsCoverage {
        self.in_callees.into_values().for_each(|outcome| self.counted.count(outcome));
        self.counted
    }
}
