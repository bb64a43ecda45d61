//! Tells the faults that a patch brings from those that were there before it.

use std::collections::HashSet;

use crate::lift::{Function, Program};
use crate::rules::{Fault, Place, Rule, Rules, Severity};

/// A fault's rule, and the addresses of its consumer and producer before the patch.
type Identity = (&'static str, u64, Option<u64>);
/// Gives `None` for new code.
type OldAddress<'a> = &'a dyn Fn(u64) -> Option<u64>;

pub(crate) struct OlderFaults<'a> {
    original: &'a Program<'a>,
    rules: Rules<'a>,
}

impl<'a> OlderFaults<'a> {
    pub(crate) fn new(
        original: &'a Program<'a>,
        level: Severity,
        allowed: &[&'static Rule],
    ) -> Self {
        Self { original, rules: Rules::new(original, level, allowed) }
    }

    /// The faults that `patched` had before the patch.
    pub(crate) fn of(&self, patched: &Function, old_address: OldAddress<'_>) -> HashSet<Identity> {
        let kept = patched.steps.iter().find_map(|step| old_address(step.address));
        let Some(extent) = kept.and_then(|address| self.original.extent_at(address)) else {
            return HashSet::new();
        };
        let function = self.original.lift(extent);
        let faults = self.rules.check(&function);
        faults.iter().filter_map(|fault| identify(self.original, &function, fault, &Some)).collect()
    }
}

/// `None` if the fault involves new code.
pub(crate) fn identify(
    program: &Program<'_>,
    function: &Function,
    fault: &Fault,
    old_address: OldAddress<'_>,
) -> Option<Identity> {
    let before =
        |place: Place| old_address(place.function(program, function).steps[place.step].address);
    let producer = match fault.producer {
        Some(place) => Some(before(place)?),
        None => None,
    };
    Some((fault.rule.id(), before(fault.consumer())?, producer))
}
