//! The memory operations that may not have finished: a forward dataflow over the wait counters.
//!
//! The counter rules run the same transfer functions, and check each instruction on the way.

mod events;
mod issue;
mod retirement;
mod state;
mod translation;
mod valu_order;

use wavemend_decoder::{Counter, Operation, Property, Registers, Wait};

pub(crate) use self::events::{WaitEvent, WaitEvents};
pub(crate) use self::issue::{
    CLUSTER_BARRIER, MemoryAccess, SCOPE_SYSTEM, WORKGROUP_BARRIER, barrier_of, has_wide_scope,
    issue, load_type,
};
pub(crate) use self::retirement::Retirement;
pub(crate) use self::state::{Dependency, LoadType, Pending, PendingSet, StaleVccz, Uncertainty};
use super::dataflow::{Analysis, Direction, Solution};
use crate::ir::{BlockId, Exit, Function, Inst, InstId, RegSet};

/// The operations in flight at each instruction of a function.
#[derive(Clone, Debug)]
pub struct InFlight<'a> {
    function: &'a Function,
    events: WaitEvents,
    solution: Solution<'a, WaitEvents>,
}

/// Registers that an operation in flight has yet to write or to read, on some path.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
#[non_exhaustive]
pub struct Outstanding {
    /// The operation. Where several paths leave the same registers pending, it is the most recent.
    pub producer: InstId,
    /// The registers.
    pub registers: Registers,
    /// Whether it has yet to write them. Otherwise it has yet to read them.
    pub is_write: bool,
    /// The counter that it is on.
    pub counter: Counter,
    /// The weakest wait that retires it on every path.
    pub wait: Wait,
}

impl<'a> InFlight<'a> {
    pub(super) fn new(function: &'a Function) -> Self {
        let events = WaitEvents::of(function);
        Self { function, events, solution: Solution::new(function, events) }
    }

    /// What is pending just before an instruction runs. If that is a wait, it has not taken effect
    /// yet.
    pub fn before(&self, inst: InstId) -> Vec<Outstanding> {
        let state = self.solution.before(inst).unwrap_or_default();
        let describe = |entry: &Pending| Outstanding {
            producer: entry.producer,
            registers: entry.key.registers,
            is_write: entry.key.dependency != Dependency::Source,
            counter: entry.counter,
            wait: state.wait_for(entry, self.events),
        };
        with_registers(&state).map(describe).collect()
    }

    pub(super) fn registers_before(&self, inst: InstId) -> RegSet {
        registers(&self.solution.before(inst).unwrap_or_default())
    }

    pub(super) fn registers_after(&self, inst: InstId) -> RegSet {
        registers(&self.solution.after(inst).unwrap_or_default())
    }

    pub(super) fn registers_in_block(&self, block: BlockId) -> Vec<(InstId, RegSet)> {
        let insts = self.function.cfg[block].insts;
        let mut all: Vec<_> = insts.iter().map(|inst| (inst, RegSet::EMPTY)).collect();
        self.solution.visit(block, |inst, state| {
            all[inst.index() - insts.start.index()].1 = registers(state)
        });
        all
    }
}

/// Leaves out operations that only a full counter has retired, since the hardware did wait for
/// those.
fn with_registers(state: &PendingSet) -> impl Iterator<Item = &Pending> {
    let entries = state.entries.iter().filter(|entry| entry.key.registers.count() > 0);
    entries.filter(|entry| entry.key.uncertainty != Some(Uncertainty::FullCounter))
}

fn registers(state: &PendingSet) -> RegSet {
    with_registers(state).map(|entry| entry.key.registers).collect()
}

impl Analysis for WaitEvents {
    type State = PendingSet;
    const DIRECTION: Direction = Direction::Forward;

    fn transfer(&self, function: &Function, id: InstId, state: &mut PendingSet) {
        retire_before(state, function, &function[id], *self);
        if issues_event(&function[id]) {
            issue(state, function, id, *self, MemoryAccess::default(), |_| {});
        }
    }

    fn transfer_exit(&self, function: &Function, block: BlockId, state: &mut PendingSet) {
        leave_block(state, function, block, *self);
    }
}

#[inline]
pub(crate) fn issues_event(inst: &Inst) -> bool {
    !inst.counters.is_empty() || inst.mode.is_expert
}

/// Retires what the hardware waits for before `inst` starts.
#[inline]
pub(crate) fn retire_before(
    state: &mut PendingSet,
    function: &Function,
    inst: &Inst,
    events: WaitEvents,
) {
    if let Some(wait) = &inst.wait {
        state.wait(wait, events);
        retire_implied(state, wait, events);
    }
    if events.has(Property::TranslationCounter) {
        translation::drain_before(state, function, inst, events);
    }
    if inst.operation == Operation::BarrierWait {
        // Once a barrier is complete, the signal to it has delivered SCC. LLVM does not trust that
        // where M0 names the barrier.
        let is_delivered = |id: Option<u16>| id.is_some() && id == issue::barrier_of(inst);
        state
            .entries
            .retain(|it| !matches!(it.key.dependency, Dependency::IsFirst(id) if is_delivered(id)));
    }
}

/// Retires what a wait implies for the counters that it does not name.
pub(crate) fn retire_implied(state: &mut PendingSet, wait: &Wait, events: WaitEvents) {
    if events.has(Property::TranslationCounter) {
        translation::drain_implied(state, wait);
    }
}

/// A callee drains most counters, by the calling convention.
#[inline]
pub(crate) fn leave_block(
    state: &mut PendingSet,
    function: &Function,
    block: BlockId,
    events: WaitEvents,
) {
    if matches!(function.cfg[block].exit, Exit::Call(_)) {
        state.entries.retain(|entry| events.outlasts_call(entry.key.event));
        state.stale_vccz = None;
        issue::return_from_call(state, function, function.cfg[block].insts.last(), events);
    }
}
