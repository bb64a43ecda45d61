//! The violations that code had before a change, to tell them from those that the change brings.

use std::hash::Hash;

use rustc_hash::FxHashMap;

use super::{Severity, Violation};

/// `Ends` names a violation's consumer and producer in a way that the change leaves alone.
pub(crate) struct KnownViolations<Ends>(FxHashMap<(&'static str, Ends), (Severity, u32)>);

fn found(violation: &Violation) -> u32 {
    violation.distance.map_or(0, |distance| distance.found)
}

impl<Ends: Eq + Hash> KnownViolations<Ends> {
    pub(crate) fn new<'f>(violations: impl IntoIterator<Item = (Ends, &'f Violation)>) -> Self {
        let mut worst = FxHashMap::default();
        for (ends, violation) in violations {
            let (severity, least) =
                worst.entry((violation.rule.id(), ends)).or_insert((violation.severity, u32::MAX));
            (*severity, *least) = (violation.severity.max(*severity), found(violation).min(*least));
        }
        Self(worst)
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether the violation was there, and is no graver and no shorter of distance than it was.
    pub(crate) fn covers(&self, ends: Ends, violation: &Violation) -> bool {
        let known = self.0.get(&(violation.rule.id(), ends));
        known.is_some_and(|&(severity, least)| {
            violation.severity <= severity && found(violation) >= least
        })
    }
}
