//! Finds the waits that are redundant because a later wait repeats them before any instruction can
//! observe the difference.

use index_vec::IndexVec;
use wavemend_decoder::{Class, Counter, Operation, Wait};

use super::bounds::Bounds;
use super::removable_wait;
use super::trial::Proposal;
use crate::analysis::dataflow::{self, Lattice};
use crate::ir::{BlockId, Exit, Function, Inst, InstId, union};
use crate::rules::counters::{ACROSS_CALLS, across_calls};

/// The instructions that can tell whether an operation is done.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Observers {
    /// Everything except ALU instructions and branches.
    All,
    /// The user vouches that no plain access is part of a fence.
    Synchronising,
}

impl Observers {
    fn include(self, inst: &Inst) -> bool {
        const SYNCHRONISING: Class = union(&[
            Class::BARRIER,
            Class::INVALIDATE,
            Class::WRITEBACK,
            Class::SCALAR_WRITEBACK,
            Class::TIMER,
            Class::MESSAGE,
            Class::TRACE,
            Class::GDS,
            Class::GETREG,
            Class::SETREG,
            Class::SYSTEM,
        ]);
        let is_access = inst.is(Class::SMEM
            | Class::VMEM
            | Class::DS
            | Class::EXPORT
            | Class::LDS_DIRECT
            | Class::TENSOR);
        let is_cache_operation = inst.is(Class::SMEM) && !inst.is(Class::LOAD | Class::STORE);
        match inst.operation {
            Operation::End => self == Self::All,
            Operation::SetVgprMsb | Operation::DelayAlu | Operation::Clause => false,
            Operation::Trap
            | Operation::ReturnFromTrap
            | Operation::SetPriority
            | Operation::SetHalt => true,
            _ => inst.is(SYNCHRONISING) || is_cache_operation || is_access && self == Self::All,
        }
    }
}

/// For each counter, a limit that every path enforces before its next observer.
#[derive(Clone, Copy, Default)]
struct Enforced(Wait);

impl Enforced {
    fn everything() -> Self {
        Self(Wait::draining(Counter::ALL))
    }
}

impl Lattice for Enforced {
    fn join(&mut self, other: &Self) -> bool {
        let on_both =
            |(counter, limit): (Counter, u8)| Some((counter, limit.max(other.0.limit(counter)?)));
        let joined = self
            .0
            .limits()
            .filter_map(on_both)
            .fold(Wait::NONE, |all, (counter, limit)| all.with(counter, limit));
        std::mem::replace(&mut self.0, joined) != joined
    }
}

/// Runs backward, from each wait to the observers before it.
struct LaterWaits<'a, Trusted> {
    function: &'a Function,
    observers: Observers,
    is_trusted: &'a Trusted,
    ranks: IndexVec<BlockId, usize>,
}

impl<'a, Trusted: Fn(Option<u64>) -> bool> LaterWaits<'a, Trusted> {
    fn new(function: &'a Function, observers: Observers, is_trusted: &'a Trusted) -> Self {
        Self { function, observers, is_trusted, ranks: function.cfg.ranks() }
    }

    /// Shows `visit` what is enforced just after each reachable wait, and returns what is enforced
    /// at the start of each block.
    fn solve(&self, mut visit: impl FnMut(InstId, Wait)) -> IndexVec<BlockId, Wait> {
        let cfg = &self.function.cfg;
        let at_ends = dataflow::backward(cfg, &Enforced::everything(), |block, enforced| {
            enforced.0 = self.run(block, enforced.0, |_, _| {});
        });
        let mut at_starts = cfg.table(Wait::NONE);
        for &block in cfg.order.iter().rev() {
            at_starts[block] = self.run(block, at_ends[block].unwrap_or_default().0, &mut visit);
        }
        at_starts
    }

    fn at_end(&self, block: BlockId, by_successors: Wait) -> Wait {
        let successors = self.function.cfg.successors(block);
        // A loop may spin for ever, and then a wait in or after it never comes.
        let may_spin = self.observers == Observers::All
            && successors.iter().any(|&next| self.ranks[next] <= self.ranks[block]);
        match self.function.cfg[block].exit {
            Exit::Local if self.function.last_in(block).operation == Operation::End => {
                Enforced::everything().0
            }
            Exit::Local if !successors.is_empty() && !may_spin => by_successors,
            Exit::Call(callee) | Exit::TailCall(callee) if (self.is_trusted)(callee) => {
                Wait::draining(ACROSS_CALLS.iter())
            }
            _ => Wait::NONE,
        }
    }

    fn run(
        &self,
        block: BlockId,
        by_successors: Wait,
        mut visit: impl FnMut(InstId, Wait),
    ) -> Wait {
        let mut enforced = self.at_end(block, by_successors);
        for (id, inst) in self.function.enumerate(self.function.cfg[block].insts).rev() {
            if let Some(wait) = inst.wait.filter(|_| inst.is(Class::WAIT)) {
                visit(id, enforced);
                enforced = enforced.and(wait);
            } else if self.observers.include(inst) {
                enforced = Wait::NONE;
            }
        }
        enforced
    }
}

/// Whether a callee retires what its caller left in flight before anything can observe it. The
/// functions that it calls are assumed to do the same.
pub(super) fn drains_unobserved(function: &Function) -> bool {
    let at_starts = LaterWaits::new(function, Observers::All, &|_| true).solve(|_, _| {});
    let mut counters = across_calls(function.isa.processor()).iter();
    counters
        .all(|it| function.cfg.entries.iter().all(|&entry| at_starts[entry].limit(it) == Some(0)))
}

/// `bounds` has an entry for each reachable wait, in order.
pub(super) fn unobserved(
    function: &Function,
    bounds: &[(InstId, Bounds)],
    observers: Observers,
    is_trusted: &impl Fn(Option<u64>) -> bool,
) -> Vec<Proposal> {
    let mut proposals = Vec::new();
    let propose = |index: InstId, enforced: Wait| {
        let Some(wait) = removable_wait(&function[index]) else { return };
        let Ok(position) = bounds.binary_search_by_key(&index, |entry| entry.0) else { return };
        let bounds = &bounds[position].1;
        let must_stay = |&(counter, limit): &(Counter, u8)| {
            enforced.limit(counter).is_none_or(|later| later > limit)
                || observers == Observers::Synchronising && bounds.sensitive.contains(counter)
        };
        let kept = wait
            .limits()
            .filter(must_stay)
            .fold(Wait::NONE, |kept, (counter, limit)| kept.with(counter, limit));
        proposals.push(Proposal { inst: index, kept, free: bounds.satisfied_part(wait) });
    };
    LaterWaits::new(function, observers, is_trusted).solve(propose);
    proposals
}
