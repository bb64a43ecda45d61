//! Runs a workgroup of one shape with sample after sample, while that reaches new accesses.

use std::collections::hash_map::Entry;

use rustc_hash::FxHashMap;

use super::conflicts;
use super::hulls::LikeWrites;
use super::race::{Conflict, Key, Race};
use crate::analysis::workgroup::{
    FILLS, Launch, LdsAccess, Outcomes, Samples, Taint, Trace, Workgroup,
};
use crate::rules::Severity;

/// A kernel with more pairs of racing instructions has the first so many reported.
const MAX_RACES: usize = 2000;

#[derive(Default)]
pub(super) struct Survey {
    pub races: FxHashMap<Key, Race>,
    pub outcomes: Outcomes,
    pub overrun: Option<Overrun>,
    /// Whether the copies of two waves fill the same bytes at once.
    pub has_twin_copies: bool,
}

/// An access that goes past the LDS that the kernel has.
pub(super) struct Overrun {
    pub access: LdsAccess,
    pub launch: Launch,
}

#[derive(Clone, Copy)]
pub(super) struct Plan {
    pub shape: [u32; 3],
    pub is_shape_known: bool,
    pub level: Severity,
    pub seeks_twin_copies: bool,
    /// The size against which to look for an overrun.
    pub lds_bytes: Option<u32>,
    /// The processor's LDS.
    pub max_lds_bytes: u32,
}

impl Survey {
    /// Stops early once it `is_enough`.
    pub(super) fn new(
        workgroup: &Workgroup<'_>,
        plan: Plan,
        is_enough: &dyn Fn(&Self) -> bool,
    ) -> Self {
        let mut survey = Self::default();
        for trace in Samples::new(workgroup, plan.shape) {
            survey.add(&trace, plan);
            if is_enough(&survey) {
                return survey;
            }
        }
        // Smaller arguments may show the same race with no forcing.
        for value in &FILLS[1..] {
            let may_become_graver = |it: &Race| {
                it.conflict().is_forced() && (plan.is_shape_known || it.has_sampled_address())
            };
            if !is_enough(&survey) && survey.races.values().any(may_become_graver) {
                survey.add(&workgroup.run(plan.shape, *value), plan);
            }
        }
        survey
    }

    fn add(&mut self, trace: &Trace, plan: Plan) {
        self.outcomes.include(&trace.outcomes);
        // Compilers move reads out of the tests that guard them, so a read rules out no guess.
        let overruns = |it: &&LdsAccess| {
            plan.lds_bytes.is_some_and(|bytes| it.hull.end > bytes)
                && (it.is_write || plan.is_shape_known)
                && !it.taint.has(Taint::ARGUMENTS)
        };
        let overrun =
            trace.accesses().iter().filter(overruns).min_by_key(|it| (!it.is_write, it.is_forced));
        if let Some(access) = overrun.filter(|_| self.overrun.is_none()) {
            self.overrun = Some(Overrun { access: access.clone(), launch: trace.launch.clone() });
        }

        let mut add = |conflict: Conflict<'_>| {
            let Conflict { first, second, .. } = conflict;
            self.has_twin_copies |=
                first.is_copy && first.wave != second.wave && conflict.is_of_two_writes();
            if plan.level == Severity::Note || !conflict.is_of_two_writes() {
                self.add_conflict(trace, conflict);
            }
        };
        conflicts::within_waves(trace, &mut add);
        let lists_notes = plan.level == Severity::Note;
        let like_writes =
            LikeWrites { stores: lists_notes, copies: lists_notes || plan.seeks_twin_copies };
        conflicts::between_waves(trace, plan.max_lds_bytes, like_writes, add);
    }

    /// Of several witnesses for one pair, the first that was not forced is kept.
    fn add_conflict(&mut self, trace: &Trace, conflict: Conflict<'_>) {
        let race = || {
            let bytes = conflicts::shared_bytes(trace, conflict.first, conflict.second);
            Race::new(trace, conflict, bytes.unwrap_or_default())
        };
        let has_room = self.races.len() < MAX_RACES;
        match self.races.entry(conflict.key()) {
            Entry::Vacant(entry) if has_room => _ = entry.insert(race()),
            Entry::Vacant(_) => {}
            Entry::Occupied(entry) => {
                let known = entry.into_mut();
                let wait = known.wait.zip(conflict.wait()).map(|(a, b)| a.and(b));
                if known.conflict().is_forced() && !conflict.is_forced() {
                    *known = race();
                }
                known.wait = wait.or(known.wait);
            }
        }
    }
}
