//! What drains `xcnt` on gfx12.5 besides a wait on it.

use wavemend_decoder::{Class, Counter, Operation, Wait};

use super::events::{WaitEvent, WaitEvents};
use super::state::{Dependency, PendingSet, Uncertainty};
use crate::ir::{Function, Inst};

/// LLVM began to rely on these after release 22.
fn is_newer_drain(inst: &Inst) -> bool {
    use Operation::*;
    inst.is(Class::BRANCH | Class::GETREG | Class::SETREG | Class::MESSAGE)
        || matches!(
            inst.operation,
            Trap | BarrierSignal | BarrierSignalIsFirst | BarrierWait | SetVgprMsb
        )
}

pub(crate) fn drain_before(
    state: &mut PendingSet,
    function: &Function,
    inst: &Inst,
    events: WaitEvents,
) {
    if is_newer_drain(inst) {
        state.mark_uncertain(Counter::X, Uncertainty::Unenforced);
        return;
    }
    // A vector cache operation has no address to translate.
    if !(inst.is(Class::SMEM) || inst.is(Class::VMEM) && inst.is(Class::LOAD | Class::STORE)) {
        return;
    }
    // Going from one kind of memory instruction to the other drains the first.
    let other = if inst.is(Class::SMEM) {
        WaitEvent::VectorTranslation
    } else {
        WaitEvent::ScalarTranslation
    };
    state.entries.retain(|entry| entry.key.event != other);

    // Vector accesses are translated in order, so one may overwrite the source of another.
    let overwritten = state.entries.iter().filter(|entry| {
        (entry.key.event, entry.key.dependency)
            == (WaitEvent::VectorTranslation, Dependency::Source)
            && function.overwrites(inst, entry.key.registers)
    });
    if let Some(later) = overwritten.map(|entry| entry.later).min() {
        state.wait(&Wait::NONE.with(Counter::X, later), events);
    }
}

/// An access that has finished has been translated, and so have those before it.
pub(crate) fn drain_implied(state: &mut PendingSet, wait: &Wait) {
    // These are translated in order with the others, but raise neither counter.
    if state.has(WaitEvent::AsyncLoad) || state.has(WaitEvent::AsyncStore) {
        return;
    }
    let unless = |counter, other| wait.limit(counter).filter(|_| !state.has(other));
    let limits = [
        unless(Counter::Vm, WaitEvent::VectorStore),
        unless(Counter::Store, WaitEvent::VectorLoad),
    ];
    if let Some(limit) = limits.into_iter().flatten().min() {
        state
            .entries
            .retain(|entry| entry.key.event != WaitEvent::VectorTranslation || entry.later < limit);
    }
}
