//! Tells the faults that an edit brings from those that were there before it.

use rustc_hash::FxHashSet;

use super::weakened::Comparison;
use crate::lift::{Function, Program};
use crate::map::Map;
use crate::rules::{Fault, Known, Place, Rule, Rules, Severity};

/// The addresses of a fault's consumer and producer before the edit.
type Site = (u64, Option<u64>);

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

    /// Tells the faults that `patched`, a function of `program`, had before the edits that `map`
    /// records. It may be asked about a draft of that function too.
    pub(crate) fn of<'t>(
        &self,
        program: &'t Program<'t>,
        rules: &Rules<'_>,
        patched: &Function,
        map: Option<&'t Map>,
    ) -> impl Fn(&Function, &Fault) -> bool + use<'t> {
        let kept = patched.steps.iter().find_map(|step| old_address(map, step.address));
        let extent = kept.and_then(|address| self.original.extent_at(address));
        let mut weakened = FxHashSet::default();
        let known = extent.map(|extent| {
            let original = self.original.lift(extent);
            let is_moved = |address| map.is_some_and(|map| map.inserted_at(address).is_some());
            let kept_address = |address| old_address(map, address).filter(|_| !is_moved(address));
            if let Some(mut comparison) = Comparison::new(&original, patched, kept_address) {
                let faults = rules.check_leaving(patched, &|_| true);
                let worse = faults.iter().filter(|fault| comparison.has_weakened(fault));
                let name = |it: &Fault| Some((it.rule.id(), site(program, patched, it, map)?));
                weakened.extend(worse.filter_map(name));
            }
            let faults = self.rules.check_leaving(&original, &|_| true);
            let site = |fault| Some((site(self.original, &original, fault, None)?, fault));
            Known::new(faults.iter().filter_map(site))
        });
        move |function: &Function, fault: &Fault| {
            known.as_ref().zip(site(program, function, fault, map)).is_some_and(|(known, site)| {
                known.covers(site, fault) && !weakened.contains(&(fault.rule.id(), site))
            })
        }
    }
}

/// `None` for new code.
fn old_address(map: Option<&Map>, address: u64) -> Option<u64> {
    map.map_or(Some(address), |map| map.old_address(address))
}

/// `None` if the fault involves new code.
fn site(
    program: &Program<'_>,
    function: &Function,
    fault: &Fault,
    map: Option<&Map>,
) -> Option<Site> {
    if fault.is_about_entry() {
        return Some((0, None));
    }
    let before = |place: Place| {
        old_address(map, place.function(program, function).steps[place.step].address)
    };
    let producer = match fault.producer {
        Some(place) => Some(before(place)?),
        None => None,
    };
    Some((before(fault.consumer())?, producer))
}
