//! The faults that code had before a change, to tell them from those that the change brings.

use std::hash::Hash;

use rustc_hash::FxHashMap;

use super::{Fault, Severity};

/// `Site` names a fault's consumer and producer in a way that the change leaves alone.
pub(crate) struct Known<Site>(FxHashMap<(&'static str, Site), (Severity, u32)>);

fn found(fault: &Fault) -> u32 {
    fault.distance.map_or(0, |distance| distance.found)
}

impl<Site: Eq + Hash> Known<Site> {
    pub(crate) fn new<'f>(faults: impl IntoIterator<Item = (Site, &'f Fault)>) -> Self {
        let mut worst = FxHashMap::default();
        for (site, fault) in faults {
            let (severity, least) =
                worst.entry((fault.rule.id(), site)).or_insert((fault.severity, u32::MAX));
            (*severity, *least) = (fault.severity.max(*severity), found(fault).min(*least));
        }
        Self(worst)
    }

    /// Whether the fault was there, and is no graver and no shorter of distance than it was.
    pub(crate) fn covers(&self, site: Site, fault: &Fault) -> bool {
        let known = self.0.get(&(fault.rule.id(), site));
        known.is_some_and(|&(severity, least)| fault.severity <= severity && found(fault) >= least)
    }
}
