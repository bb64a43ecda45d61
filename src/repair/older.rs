//! Tells the faults that a patch brings from those that were there before it.

use crate::lift::{Function, Program};
use crate::rules::{Fault, Known, Place, Rule, Rules, Severity};

/// The addresses of a fault's consumer and producer before the patch.
type Site = (u64, Option<u64>);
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

    /// Tells the faults that `patched`, a function of `program`, had before the patch. It may be
    /// asked about a draft of that function too.
    pub(crate) fn of<'t>(
        &self,
        program: &'t Program<'t>,
        patched: &Function,
        old_address: OldAddress<'t>,
    ) -> impl Fn(&Function, &Fault) -> bool + use<'t> {
        let kept = patched.steps.iter().find_map(|step| old_address(step.address));
        let extent = kept.and_then(|address| self.original.extent_at(address));
        let known = extent.map(|extent| {
            let function = self.original.lift(extent);
            let faults = self.rules.check_leaving(&function, &|_| true);
            let site = |fault| Some((site(self.original, &function, fault, &Some)?, fault));
            Known::new(faults.iter().filter_map(site))
        });
        move |function: &Function, fault: &Fault| {
            let site = site(program, function, fault, old_address);
            known.as_ref().zip(site).is_some_and(|(known, site)| known.covers(site, fault))
        }
    }
}

/// `None` if the fault involves new code.
fn site(
    program: &Program<'_>,
    function: &Function,
    fault: &Fault,
    old_address: OldAddress<'_>,
) -> Option<Site> {
    let before =
        |place: Place| old_address(place.function(program, function).steps[place.step].address);
    let producer = match fault.producer {
        Some(place) => Some(before(place)?),
        None => None,
    };
    Some((before(fault.consumer())?, producer))
}
