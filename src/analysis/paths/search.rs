//! Follows every path that the facts allow, from some starting points.

use std::cmp::Reverse;
use std::collections::{BTreeSet, BinaryHeap};

use index_vec::IndexVec;
use rustc_hash::FxHashMap;

use super::Clock;
use super::edges::{Context, Edges};
use super::facts::Facts;
use crate::analysis::values::intervals::Intervals;
use crate::ir::{BlockId, Function, InstId, InstRange};

/// The sets of facts that one visit keeps apart. Past this, the two most alike are merged.
const MAX_CASES: usize = 4;
/// After this many trips round a loop, the bounds that still move are given up.
const MAX_EXACT_TRIPS: u8 = 4;

index_vec::define_index_type! {
    pub(super) struct VisitId = u32;
}

/// The paths that run part of a block with one clock and one context.
pub(super) struct Visit {
    pub block: BlockId,
    /// What they reach before the clock stops.
    pub reached: InstRange,
    /// The clock at the end of the block, if it is still running.
    clock_at_end: Option<u8>,
    pub context: Context,
    /// Each path fits one of these. The flag says whether its successors have yet to hear of it.
    pub cases: Vec<(Facts, bool)>,
    trips: u8,
    successors: Vec<VisitId>,
}

pub(super) struct Search<'s> {
    function: &'s Function,
    edges: &'s Edges<'s>,
    ranks: &'s IndexVec<BlockId, usize>,
    clock: &'s dyn Clock,
    visits: IndexVec<VisitId, Visit>,
    ids: FxHashMap<(BlockId, InstId, u8, Context), VisitId>,
    /// By rank, so that the arms of a branch meet before what follows them is looked at.
    pending: BTreeSet<(usize, VisitId)>,
}

impl<'s> Search<'s> {
    pub(super) fn new(
        function: &'s Function,
        edges: &'s Edges<'s>,
        ranks: &'s IndexVec<BlockId, usize>,
        clock: &'s dyn Clock,
    ) -> Self {
        let (visits, ids, pending) = Default::default();
        Self { function, edges, ranks, clock, visits, ids, pending }
    }

    /// Adds paths that begin at `first`, which may be just past the end of `block`.
    pub(super) fn start(
        &mut self,
        block: BlockId,
        first: InstId,
        context: Context,
        facts: Facts,
    ) -> VisitId {
        self.arrive(block, first, 0, context, facts, false)
    }

    /// Each step takes one from `budget`. `None` if that runs out.
    pub(super) fn finish(mut self, budget: &mut usize) -> Option<IndexVec<VisitId, Visit>> {
        while let Some((rank, id)) = self.pending.pop_first() {
            let visit = &mut self.visits[id];
            let Some(clock) = visit.clock_at_end else { continue };
            let is_new =
                |case: &mut (Facts, bool)| std::mem::take(&mut case.1).then(|| case.0.clone());
            let cases: Vec<Facts> = visit.cases.iter_mut().filter_map(is_new).collect();
            *budget = budget.checked_sub(cases.len())?;
            let (block, context, edges) = (visit.block, visit.context.clone(), self.edges);
            for facts in &cases {
                edges.leave(block, &context, facts, |next, context, facts| {
                    let first = self.function.cfg[next].insts.start;
                    let next =
                        self.arrive(next, first, clock, context, facts, self.ranks[next] <= rank);
                    if !self.visits[id].successors.contains(&next) {
                        self.visits[id].successors.push(next);
                    }
                });
            }
        }
        Some(self.visits)
    }

    fn arrive(
        &mut self,
        block: BlockId,
        first: InstId,
        clock: u8,
        context: Context,
        facts: Facts,
        is_back_edge: bool,
    ) -> VisitId {
        let id = *self.ids.entry((block, first, clock, context)).or_insert_with_key(|key| {
            let mut reached = InstRange::new(first, self.function.cfg[block].insts.end);
            let clock_at_end = reached.iter().try_fold(clock, |clock, inst| {
                let next = self.clock.advance(clock, inst);
                reached.end = if next.is_none() { inst + 1 } else { reached.end };
                next
            });
            let (context, cases, successors) = (key.3.clone(), Vec::new(), Vec::new());
            self.visits.push(Visit {
                block,
                reached,
                clock_at_end,
                context,
                cases,
                trips: 0,
                successors,
            })
        });
        if self.visits[id].add(facts, is_back_edge) {
            self.pending.insert((self.ranks[block], id));
        }
        id
    }
}

impl Visit {
    /// Returns whether the facts describe any new path.
    fn add(&mut self, mut facts: Facts, is_back_edge: bool) -> bool {
        if self.cases.iter().any(|case| case.0.includes(&facts)) {
            return false;
        }
        self.trips = self.trips.saturating_add(is_back_edge.into());
        if self.trips > MAX_EXACT_TRIPS {
            let cases = self.cases.drain(..).map(|case| case.0);
            let known = cases.reduce(|all, case| all.merged(&case, Intervals::union));
            facts = known.map_or(facts.clone(), |known| known.merged(&facts, Intervals::widened));
        }
        loop {
            self.cases.retain(|case| !facts.includes(&case.0));
            let distances = self.cases.iter().map(|case| case.0.distance(&facts));
            match distances.zip(0..).min() {
                Some((distance, nearest)) if distance <= 1 || self.cases.len() >= MAX_CASES => {
                    facts = facts.merged(&self.cases.remove(nearest).0, Intervals::union);
                }
                _ => break,
            }
        }
        self.cases.push((facts, true));
        true
    }
}

/// For each visit, the fewest instructions from one of `starts` to it, and the visit before it.
pub(super) fn shortest_paths(
    visits: &IndexVec<VisitId, Visit>,
    starts: impl Iterator<Item = VisitId>,
) -> IndexVec<VisitId, Option<(u32, Option<VisitId>)>> {
    let mut best: IndexVec<VisitId, _> = visits.iter().map(|_| None).collect();
    let mut queue: BinaryHeap<_> = starts.map(|start| Reverse((0, start, None))).collect();
    while let Some(Reverse((length, id, previous))) = queue.pop() {
        if best[id].is_none() {
            best[id] = Some((length, previous));
            let length = length + visits[id].reached.iter().len() as u32;
            queue.extend(
                visits[id].successors.iter().map(|&next| Reverse((length, next, Some(id)))),
            );
        }
    }
    best
}
