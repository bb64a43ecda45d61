//! Ordering between VALUs of different kinds in expert mode, where each kind is its own wait event.

use wavemend_decoder::{Access, Class, Counter, Half, Property, Registers, Role};

use super::events::{WaitEvent, WaitEvents};
use super::state::{Dependency, Pending, PendingKey, PendingSet, Uncertainty};
use crate::ir::{Function, Inst};

/// A matrix instruction with at least this many result registers is wide.
const WIDE: u16 = 8;

/// Orders earlier VALUs against `inst`. It has been counted as an `event`, but its registers are
/// not pending yet.
pub(crate) fn follow_earlier(
    state: &mut PendingSet,
    function: &Function,
    inst: &Inst,
    event: WaitEvent,
    events: WaitEvents,
) {
    let is_wide = || function.registers(inst, Role::Dst).is_some_and(|it| it.count() >= WIDE);
    if events.has(Property::OrderedWideWmma) && event == WaitEvent::Matrix && is_wide() {
        count_behind_all(state, inst, events);
    }
    if !inst.may_be_relative() {
        for access in function.accesses(inst) {
            follow_dependencies(state, access, event, events);
        }
    }
}

/// Triton's LLVM assumes that a wide WMMA finishes after every earlier VALU. LLVM 23 does not.
fn count_behind_all(state: &mut PendingSet, inst: &Inst, events: WaitEvents) {
    let most = events.capacity(Counter::VaVdst) - 1;
    for entry in &mut state.entries {
        if matches!(entry.key.event, WaitEvent::Valu | WaitEvent::Trans | WaitEvent::Double) {
            entry.later = most.min(entry.later + 1 + u8::from(inst.is(Class::SCALED)));
            entry.gap = entry.gap.max(Uncertainty::Unenforced);
        }
    }
}

/// The hardware still keeps dependent VALUs in order. So once the VALU counted as `event` is done,
/// so are the earlier reads and writes that its `access` depends on.
fn follow_dependencies(
    state: &mut PendingSet,
    access: &Access,
    event: WaitEvent,
    events: WaitEvents,
) {
    let Access { registers, half, is_write, .. } = *access;
    let is_awaited = |Pending { key, .. }: &mut Pending| {
        key.registers.overlaps(registers)
            && (key.dependency == Dependency::Destination || is_write)
            && key.owner.is_none()
            && key.event != event
            && events.counter(key.event) == Counter::VaVdst
            && (half == key.half || half == Half::Whole || key.half == Half::Whole)
    };
    let awaited: Vec<Pending> = state.entries.extract_if(.., is_awaited).collect();
    for entry in awaited {
        let (held, used) = (entry.key.registers.indices(), registers.indices());
        let (from, to) = (held.start.max(used.start), held.end.min(used.end));
        let parts = [(held.start..from, None), (from..to, Some(event)), (to..held.end, None)];
        for (part, owner) in parts.into_iter().filter(|(part, _)| !part.is_empty()) {
            let registers = Registers::new(part.start as u16, part.len() as u16);
            state.merge(Pending { key: PendingKey { registers, owner, ..entry.key }, ..entry });
        }
    }
}
