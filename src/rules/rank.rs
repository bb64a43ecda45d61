//! Which rules a person should look at first.

use super::registry::*;
use super::{Group, Rule};

/// How a broken rule fails. What fails rarely and silently comes first, since no test finds it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Debug)]
#[non_exhaustive]
pub enum Rank {
    /// A late load overwrites a newer value.
    OverwrittenLoad,
    /// A register is read too early, which latency usually hides.
    EarlyRead,
    /// A race on LDS, or code that disagrees with its descriptor.
    RaceOrResource,
    /// Any other missing wait.
    OtherWait,
    /// A fixed distance. If it matters, it tends to fail on every run.
    Distance,
    /// Nothing goes wrong without a page fault.
    PageFault,
}

/// The rules that their group does not rank.
const EXCEPTIONS: [(Rank, &[&Rule]); 3] = [
    (Rank::OverwrittenLoad, &[LOAD_WAW]),
    (Rank::EarlyRead, &[LOAD_RAW, FLAT_BOTH_COUNTERS, D16_PARTIAL_WRITE]),
    (Rank::PageFault, &[SMEM_SOFT_CLAUSE, VMEM_SOFT_CLAUSE, XCNT_SOURCE_WAR, XCNT_DRAIN]),
];

impl Rule {
    /// Where its findings stand among others of the same severity.
    pub fn rank(&self) -> Rank {
        match (EXCEPTIONS.iter().find(|(_, rules)| rules.contains(&self)), self.group) {
            (Some(&(rank, _)), _) => rank,
            (None, Group::Race | Group::Resource) => Rank::RaceOrResource,
            (None, Group::Counter) => Rank::OtherWait,
            (None, Group::Hazard) => Rank::Distance,
        }
    }
}
