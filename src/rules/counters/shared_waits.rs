//! Finds the violations that one missing wait explains.
//!
//! The engine assumes the weakest wait at each consumer, which makes the fastest repair. But four
//! loads and their four uses then give four violations, where the author forgot one wait.

use std::borrow::Cow;

use rustc_hash::FxHashMap;
use wavemend_decoder::{Class, Counter, Wait};

use crate::analysis::in_flight::WaitEvents;
use crate::ir::{Exit, Function, InstId, InstRange};
use crate::rules::{Remedy, Violation};

/// Consumers further apart than this many instructions are reported apart.
const MAX_INSTS: usize = 4096;

/// A violation, and the later ones that its remedy cures too.
pub(crate) struct SharedWait<'a> {
    /// Its wait is strict enough for all.
    pub first: Cow<'a, Violation>,
    pub later: Vec<&'a Violation>,
}

/// `violations` are in the order of their instructions. Each is in exactly one group, and only
/// with others of its rule and severity.
pub(crate) fn group<'a>(function: &Function, violations: &'a [Violation]) -> Vec<SharedWait<'a>> {
    let mut groups: Vec<SharedWait<'a>> = Vec::new();
    let mut latest: FxHashMap<_, usize> = FxHashMap::default();
    for violation in violations {
        let is_in_one_wave = violation.witness.is_some() && violation.consumer.is_none();
        if let Remedy::Wait(wait) = &violation.remedy
            && (violation.retirement().is_some() || is_in_one_wave)
        {
            let kind = |(counter, _): (Counter, u8)| {
                (violation.rule.id(), violation.severity, violation.is_wave64_only, counter)
            };
            let candidate = wait.limits().next().and_then(|limit| latest.get(&kind(limit)));
            if candidate.is_some_and(|&at| groups[at].absorb(function, violation, *wait)) {
                continue;
            }
            latest.extend(wait.limits().map(|limit| (kind(limit), groups.len())));
        }
        groups.push(SharedWait { first: Cow::Borrowed(violation), later: Vec::new() });
    }
    groups
}

impl<'a> SharedWait<'a> {
    /// Takes in `violation`, which needs `wait`, if a stricter wait at the first consumer cures it.
    fn absorb(&mut self, function: &Function, violation: &'a Violation, wait: Wait) -> bool {
        let Remedy::Wait(mut shared) = self.first.remedy else { return false };
        for (counter, limit) in wait.limits() {
            let earlier = shared.limit(counter).and_then(|_| {
                earlier_limit(function, self.first.inst, violation.inst, counter, limit)
            });
            let Some(earlier) = earlier else { return false };
            shared = shared.with(counter, earlier);
        }
        self.first.to_mut().remedy = Remedy::Wait(shared);
        self.later.push(violation);
        true
    }
}

/// The limit before `first` that keeps `counter` within `limit` at `later`, on every path.
///
/// `None` if a path to `later` avoids `first`, or between the two has a call, a wait on the counter,
/// or more than `limit` operations. In the last case the producer is among them.
fn earlier_limit(
    function: &Function,
    first: InstId,
    later: InstId,
    counter: Counter,
    limit: u8,
) -> Option<u8> {
    let (cfg, events) = (&function.cfg, WaitEvents::of(function));
    let waits = |id: InstId| function[id].wait.is_some_and(|wait| wait.limit(counter).is_some());
    if first == later || waits(later) {
        return None;
    }
    let mut pending = vec![(cfg.block_of(later), later, limit)];
    let (mut least_at_end, mut least, mut budget) = (FxHashMap::default(), None, MAX_INSTS);
    'paths: while let Some((block, end, mut limit)) = pending.pop() {
        for id in InstRange::new(cfg[block].insts.start, end).iter().rev() {
            budget = budget.checked_sub(1)?;
            let inst = &function[id];
            if events.joined_by(inst).any(|event| events.counter(event) == counter) {
                // A scaled WMMA issues as two instructions.
                limit = limit.checked_sub(1 + u8::from(inst.is(Class::SCALED)))?;
            }
            if id == first {
                least = Some(limit.min(least.unwrap_or(limit)));
                continue 'paths;
            }
            if waits(id) {
                return None;
            }
        }
        if cfg.entries.contains(&block) || cfg.stranded.contains(&block) {
            return None;
        }
        for &from in cfg.predecessors(block) {
            if cfg[from].exit != Exit::Local {
                return None;
            }
            if least_at_end.get(&from).is_none_or(|&known| limit < known) {
                least_at_end.insert(from, limit);
                pending.push((from, cfg[from].insts.end, limit));
            }
        }
    }
    least
}
