//! What a user says about which rules apply.

use wavemend_decoder::{Feature, Target};

use super::Rule;
use super::registry::{BARRIER_DRAIN, SMEM_SOFT_CLAUSE, VMEM_SOFT_CLAUSE};

/// Whether the machine replays memory accesses after a page fault. It matters only for code that
/// was built for either setting.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug, Default)]
#[non_exhaustive]
pub enum Xnack {
    /// It may.
    #[default]
    On,
    /// It does not.
    Off,
}

impl Xnack {
    pub(super) fn applied_to(self, target: Target) -> Target {
        match (self, target.xnack) {
            (Self::Off, Feature::Any) => {
                Target::new(target.processor, target.sramecc, Feature::Off)
            }
            _ => target,
        }
    }

    /// The rules of which this setting may leave findings out.
    pub fn relaxed_rules(self) -> &'static [&'static Rule] {
        match self {
            Self::On => &[],
            Self::Off => &[SMEM_SOFT_CLAUSE, VMEM_SOFT_CLAUSE, BARRIER_DRAIN],
        }
    }
}

/// The rules that are `allowed`, and those that are not among the `chosen`.
pub(crate) fn left_out(chosen: Option<&[&Rule]>, allowed: &[&Rule]) -> Vec<&'static Rule> {
    let is_left_out =
        |rule: &&Rule| allowed.contains(rule) || chosen.is_some_and(|all| !all.contains(rule));
    Rule::all().iter().copied().filter(is_left_out).collect()
}
