//! Keeps the best few findings of each pattern, and only counts the others. Generated code can have
//! millions, and describing one takes longer than finding it.

use std::sync::{Mutex, MutexGuard, PoisonError};

use rustc_hash::FxHashMap;

use super::triage::{Key, PathLength};
use super::{Describer, Finding, Triage};
use crate::rules::counters::shared_waits::SharedWait;

/// The examples of one code object. Its functions may be added in any order.
#[derive(Default)]
pub(super) struct Examples(Mutex<FxHashMap<Key<&'static str>, Shortlist>>);

/// The function's address, and the finding's position among those of the function.
type Position = (u64, usize);

/// The less, the better the example.
type Standing = (PathLength, Position);

#[derive(Default)]
struct Shortlist {
    count: usize,
    /// The best first. A finding is missing while it is being described.
    best: Vec<(Standing, Option<Box<Finding>>)>,
}

impl Examples {
    fn lists(&self) -> MutexGuard<'_, FxHashMap<Key<&'static str>, Shortlist>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn add(&self, function: u64, describer: &Describer<'_>, groups: &[SharedWait<'_>]) {
        let candidate = |(at, group): (usize, &SharedWait<'_>)| {
            (describer.pattern(&group.first), (describer.path_length(&group.first), (function, at)))
        };
        let mut candidates: Vec<_> = groups.iter().enumerate().map(candidate).collect();

        let mut lists = self.lists();
        candidates.retain(|&(key, standing)| {
            let Shortlist { count, best } = lists.entry(key).or_default();
            let rank = best.partition_point(|it| it.0 < standing);
            *count += 1;
            if rank < Triage::MAX_EXAMPLES {
                best.truncate(Triage::MAX_EXAMPLES - 1);
                best.insert(rank, (standing, None));
            }
            rank < Triage::MAX_EXAMPLES
        });
        candidates.retain(|(key, standing)| lists[key].best.iter().any(|it| it.0 == *standing));
        drop(lists);

        for (key, standing @ (_, (_, at))) in candidates {
            let finding = describer.shared_finding(&groups[at]);
            let mut lists = self.lists();
            let best = &mut lists.entry(key).or_default().best;
            if let Some((_, place)) = best.iter_mut().find(|it| it.0 == standing) {
                *place = Some(finding.into());
            }
        }
    }

    /// In the order in which an audit lists findings.
    pub(super) fn finish(self) -> Vec<Finding> {
        let mut examples = Vec::new();
        for (_, Shortlist { count, best }) in self.lists().drain() {
            let mut omitted = count - best.len();
            for ((_, position), finding) in best {
                let mut finding = finding.expect("every function has been added");
                finding.omitted = std::mem::take(&mut omitted);
                examples.push((position, finding));
            }
        }
        examples.sort_unstable_by_key(|it| it.0);
        examples.into_iter().map(|it| *it.1).collect()
    }
}
