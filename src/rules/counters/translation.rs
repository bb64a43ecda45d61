//! What drains `xcnt` on gfx12.5 besides a wait on it.

use wavemend_decoder::{Class, Counter, Operation, Wait};

use super::in_flight::{Doubt, Hold, InFlight};
use super::queues::{Queue, Queues};
use crate::lift::{Function, Step};

/// LLVM began to count on these after release 22.
fn is_newer_drain(step: &Step) -> bool {
    use Operation::*;
    step.is(Class::BRANCH | Class::GETREG | Class::SETREG | Class::MESSAGE)
        || matches!(
            step.operation,
            Trap | BarrierSignal | BarrierSignalIsFirst | BarrierWait | SetVgprMsb
        )
}

pub(super) fn drain_before(state: &mut InFlight, function: &Function, step: &Step, queues: Queues) {
    if is_newer_drain(step) {
        state.doubt(Counter::X, Doubt::Unenforced, queues);
        return;
    }
    // A vector cache operation has no address to translate.
    if !(step.is(Class::SMEM) || step.is(Class::VMEM) && step.is(Class::LOAD | Class::STORE)) {
        return;
    }
    // Going from one kind of memory instruction to the other drains the first.
    let other =
        if step.is(Class::SMEM) { Queue::VectorTranslation } else { Queue::ScalarTranslation };
    state.entries.retain(|entry| entry.key.queue != other);

    // Vector accesses are translated in order, so one may overwrite the source of another.
    let overwritten = state.entries.iter().filter(|entry| {
        (entry.key.queue, entry.key.hold) == (Queue::VectorTranslation, Hold::Source)
            && function.overwrites(step, entry.key.registers)
    });
    if let Some(later) = overwritten.map(|entry| entry.later).min() {
        state.wait(&Wait::NONE.with(Counter::X, later), queues);
    }
}

/// An access that is done was translated, and so were those before it.
pub(super) fn drain_implied(state: &mut InFlight, wait: &Wait) {
    // These are translated in line with the others, but on neither counter.
    if state.has(Queue::AsyncLoad) || state.has(Queue::AsyncStore) {
        return;
    }
    let unless = |counter, other| wait.limit(counter).filter(|_| !state.has(other));
    let limits =
        [unless(Counter::Vm, Queue::VectorStore), unless(Counter::Store, Queue::VectorLoad)];
    if let Some(limit) = limits.into_iter().flatten().min() {
        state
            .entries
            .retain(|entry| entry.key.queue != Queue::VectorTranslation || entry.later < limit);
    }
}
