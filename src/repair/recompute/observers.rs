//! Finds the waits that a later one repeats before anything can tell the difference.

use wavemend_decoder::{Class, Counter, Operation, Wait};

use super::bounds::Bounds;
use super::removable_wait;
use super::trial::Proposal;
use crate::lift::{Exit, Function, Step, union};
use crate::rules::counters::{ACROSS_CALLS, across_calls};

/// The instructions that can tell whether an operation is done.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Observers {
    /// All but ALU work and branches.
    All,
    /// The user vouches that no plain access is part of a fence.
    Synchronising,
}

impl Observers {
    fn include(self, step: &Step) -> bool {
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
        let is_access = step.is(Class::SMEM
            | Class::VMEM
            | Class::DS
            | Class::EXPORT
            | Class::LDS_DIRECT
            | Class::TENSOR);
        let is_cache_operation = step.is(Class::SMEM) && !step.is(Class::LOAD | Class::STORE);
        match step.operation {
            Operation::End => self == Self::All,
            Operation::SetVgprMsb | Operation::DelayAlu | Operation::Clause => false,
            Operation::Trap
            | Operation::ReturnFromTrap
            | Operation::SetPriority
            | Operation::SetHalt => true,
            _ => step.is(SYNCHRONISING) || is_cache_operation || is_access && self == Self::All,
        }
    }
}

/// For each counter, a limit that every path enforces before its next observer.
type Promise = Wait;

fn everything() -> Promise {
    Wait::draining(Counter::ALL)
}

fn on_both(a: Promise, b: Promise) -> Promise {
    let shared =
        a.limits().filter_map(|(counter, limit)| Some((counter, limit.max(b.limit(counter)?))));
    shared.fold(Wait::NONE, |wait, (counter, limit)| wait.with(counter, limit))
}

struct Analysis<'a, Trusted> {
    function: &'a Function,
    observers: Observers,
    is_trusted: &'a Trusted,
    /// At the start of each block.
    promises: Vec<Promise>,
}

impl<Trusted: Fn(Option<u64>) -> bool> Analysis<'_, Trusted> {
    fn at_end(&self, block: usize) -> Promise {
        let last = &self.function.steps[self.function.blocks[block].steps.end - 1];
        let successors = self.function.successors(block).iter().map(|&next| self.promises[next]);
        match self.function.blocks[block].exit {
            Exit::Local if last.operation == Operation::End => everything(),
            Exit::Local => successors.reduce(on_both).unwrap_or(Wait::NONE),
            Exit::Call(callee) | Exit::TailCall(callee) if (self.is_trusted)(callee) => {
                Wait::draining(ACROSS_CALLS.iter())
            }
            _ => Wait::NONE,
        }
    }

    /// Shows `visit` the promise just after each wait. Returns whether the block's own changed.
    fn run(&mut self, block: usize, mut visit: impl FnMut(usize, Promise)) -> bool {
        let mut promise = self.at_end(block);
        for index in self.function.blocks[block].steps.clone().rev() {
            let step = &self.function.steps[index];
            if let Some(wait) = step.wait.filter(|_| step.is(Class::WAIT)) {
                visit(index, promise);
                promise = promise.and(wait);
            } else if self.observers.include(step) {
                promise = Wait::NONE;
            }
        }
        std::mem::replace(&mut self.promises[block], promise) != promise
    }
}

/// Whether a callee retires what its caller left in flight before anything can tell. Those that it
/// jumps to are taken to.
pub(super) fn drains_unobserved(function: &Function) -> bool {
    let promises = vec![Wait::NONE; function.blocks.len()];
    let mut analysis =
        Analysis { function, observers: Observers::All, is_trusted: &|_| true, promises };
    function.order.iter().rev().for_each(|&block| _ = analysis.run(block, |_, _| {}));
    let mut counters = across_calls(function.isa.processor()).iter();
    counters.all(|it| function.entries.iter().all(|&at| analysis.promises[at].limit(it) == Some(0)))
}

/// `bounds` has an entry for each wait that can run, in order.
pub(super) fn unobserved(
    function: &Function,
    bounds: &[(usize, Bounds)],
    observers: Observers,
    is_trusted: &impl Fn(Option<u64>) -> bool,
) -> Vec<Proposal> {
    // A loop may spin for ever, so with all observers nothing is promised around a back edge.
    let around_loops = if observers == Observers::All { Wait::NONE } else { everything() };
    let mut analysis = Analysis {
        function,
        observers,
        is_trusted,
        promises: vec![around_loops; function.blocks.len()],
    };
    let sweep = |analysis: &mut Analysis<'_, _>| {
        function
            .order
            .iter()
            .rev()
            .fold(false, |changed, &block| changed | analysis.run(block, |_, _| {}))
    };
    while observers == Observers::Synchronising && sweep(&mut analysis) {}

    let mut proposals = Vec::new();
    let mut propose = |index: usize, promise: Promise| {
        let Some(wait) = removable_wait(&function.steps[index]) else { return };
        let Ok(position) = bounds.binary_search_by_key(&index, |entry| entry.0) else { return };
        let bounds = &bounds[position].1;
        let must_stay = |&(counter, limit): &(Counter, u8)| {
            promise.limit(counter).is_none_or(|promised| promised > limit)
                || observers == Observers::Synchronising && bounds.sensitive.contains(counter)
        };
        let kept = wait
            .limits()
            .filter(must_stay)
            .fold(Wait::NONE, |kept, (counter, limit)| kept.with(counter, limit));
        proposals.push(Proposal { step: index, kept, free: bounds.satisfied_part(wait) });
    };
    for &block in function.order.iter().rev() {
        analysis.run(block, &mut propose);
    }
    proposals
}
