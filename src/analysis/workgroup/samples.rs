//! Chooses samples of the arguments that lead to the LDS accesses which have not yet run, or around
//! a wait or barrier.

use fixedbitset::FixedBitSet;
use rustc_hash::{FxHashMap, FxHashSet};

use super::launch::Sample;
use super::{Taint, Trace, Workgroup};
use crate::ir::BlockId;

/// The first samples give every number one value: a multiple of every tile size, a size that leaves
/// a remainder, and the least.
pub(crate) const FILLS: [u32; 3] = [8192, 200, 1];
/// Later ones pick from these for each number that a branch tests.
const VALUES: [u32; 11] = [0, 1, 2, 3, 4, 64, 128, 200, 384, 1000, 8192];
const MAX_TRIES_FOR_A_FORK: u32 = 8;
const MAX_TRIES: u32 = 64;
/// Samples that reach nothing new may take so many steps, and so many more for each instruction.
const MAX_IDLE_STEPS: (usize, usize) = (5_000, 6);

/// An edge of the kernel, or of the callee at an address.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Debug)]
pub(super) struct Edge {
    pub callee: Option<u64>,
    pub from: BlockId,
    pub to: BlockId,
}

/// How a wave came to pass an edge by, which another sample may make it take.
#[derive(Clone, Copy, Debug)]
pub(super) struct Fork {
    pub wave: u32,
    /// What the condition rests on.
    pub taint: Taint,
    /// The constant of the last scalar comparison.
    pub compared: u32,
    /// The edge that the wave took instead, if all that lay on it was a wait or a barrier.
    pub ordering_edge: Option<Edge>,
}

struct Lead {
    edge: Edge,
    fork: Fork,
    sample: Sample,
    tries: u32,
}

/// Yields a trace for each sample that reaches a new access, or skips another wait or barrier.
pub(crate) struct Samples<'w, 'a> {
    workgroup: &'w Workgroup<'a>,
    shape: [u32; 3],
    reached: FixedBitSet,
    leads: Vec<Lead>,
    known_edges: FxHashSet<Edge>,
    tries: u32,
    idle_steps_left: usize,
}

impl<'w, 'a> Samples<'w, 'a> {
    pub(crate) fn new(workgroup: &'w Workgroup<'a>, shape: [u32; 3]) -> Self {
        workgroup.entered_routines().for_each(|routine| routine.visited.borrow_mut().clear());
        let idle_steps_left = MAX_IDLE_STEPS.0 + MAX_IDLE_STEPS.1 * workgroup.size;
        let (reached, leads, known_edges) = Default::default();
        Self { workgroup, shape, reached, leads, known_edges, tries: 0, idle_steps_left }
    }

    /// The next sample to try, and the wave that shows whether it is of use.
    fn candidate(&mut self) -> Option<(Sample, u32)> {
        let mut wanted = FxHashMap::default();
        self.leads.retain(|Lead { edge, tries, fork, .. }| {
            let routine = self.workgroup.routine(edge.callee);
            let blocks =
                wanted.entry(edge.callee).or_insert_with(|| routine.leading_to_new_accesses());
            *tries < MAX_TRIES_FOR_A_FORK && (blocks[edge.to] || fork.ordering_edge.is_some())
        });
        // EXEC may hide an access with no branch, and a flag may hide what a branch rests on.
        if let Some(&fill) = FILLS.get(self.tries as usize) {
            return Some((Sample::filled(fill), 0));
        }
        let lead = self.leads.iter_mut().min_by_key(|lead| lead.tries)?;
        lead.tries += 1;
        Some((lead.next_sample(), lead.fork.wave))
    }

    fn is_complete(&self) -> bool {
        // Flat accesses are not counted, so even a total of 0 needs one run.
        self.tries > 0
            && !self.workgroup.has_more_accesses_than(self.reached.count_ones(..))
            && self.leads.iter().all(|lead| lead.fork.ordering_edge.is_none())
    }

    fn is_new(&self, trace: &Trace) -> bool {
        !trace.outcomes.reached().is_subset(&self.reached)
            || self.leads.iter().any(|lead| lead.is_skipped_in(trace))
    }

    fn add_leads(&mut self, trace: &Trace) {
        let new = trace.forks.iter().filter(|it| self.known_edges.insert(*it.0));
        let mut new: Vec<_> = new.collect();
        new.sort_unstable_by_key(|it| it.0);
        let sample = &trace.launch.sample;
        let lead = |(&edge, &fork)| Lead { edge, fork, sample: sample.clone(), tries: 0 };
        self.leads.extend(new.into_iter().map(lead));
    }
}

impl Lead {
    fn is_skipped_in(&self, trace: &Trace) -> bool {
        self.fork.ordering_edge.is_some_and(|edge| trace.forks.contains_key(&edge))
    }

    /// The first try only steers. The others change what the condition rests on, too.
    fn next_sample(&mut self) -> Sample {
        let mut sample = Sample { goal: Some(self.edge), ..self.sample.clone() };
        let Fork { taint, compared, .. } = self.fork;
        let mut random =
            fastrand::Rng::with_seed(self.edge.from.index() as u64 + u64::from(self.tries << 24));
        let inputs: Vec<Taint> = taint.known().parts().collect();
        match self.tries {
            _ if inputs.is_empty() => self.tries = MAX_TRIES_FOR_A_FORK,
            1 => {}
            2 => sample.changes.extend(random.choice(inputs).map(|it| (it, compared))),
            tries => {
                let changed = random.choice(&inputs).copied();
                for input in inputs.into_iter().filter(|&it| tries % 2 == 0 || Some(it) == changed)
                {
                    sample.changes.extend(random.choice(VALUES).map(|value| (input, value)));
                }
            }
        }
        sample
    }
}

impl Iterator for Samples<'_, '_> {
    type Item = Trace;

    fn next(&mut self) -> Option<Trace> {
        let workgroup = self.workgroup;
        while !self.is_complete() && self.tries < MAX_TRIES && self.idle_steps_left > 0 {
            let (sample, wave) = self.candidate()?;
            let launch = workgroup.launch(self.shape, sample);
            self.tries += 1;
            if self.tries > 1 {
                let steps_left = workgroup.steps_left.get();
                let trial = workgroup.try_wave(&launch, wave);
                self.add_leads(&trial);
                if !self.is_new(&trial) {
                    let steps = steps_left - workgroup.steps_left.get();
                    self.idle_steps_left = self.idle_steps_left.saturating_sub(steps);
                    continue;
                }
            }
            let trace = workgroup.run_waves(&launch);
            self.add_leads(&trace);
            self.reached.union_with(trace.outcomes.reached());
            self.leads.retain(|lead| !lead.is_skipped_in(&trace));
            return Some(trace);
        }
        None
    }
}
