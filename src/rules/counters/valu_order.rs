//! What orders VALUs of different kinds in expert mode, where each kind has its own queue.

use wavemend_decoder::{Access, Class, Counter, Family, Half, Registers, Role};

use super::in_flight::{Doubt, Entry, Hold, InFlight, Key};
use super::queues::{Queue, Queues};
use crate::lift::{Function, Step};

/// A matrix instruction with at least so many results is wide.
const WIDE: u16 = 8;

/// Accounts for the VALU `step`, which has been counted in `queue` but holds nothing yet.
pub(super) fn follow_earlier(
    state: &mut InFlight,
    function: &Function,
    step: &Step,
    queue: Queue,
    queues: Queues,
) {
    let is_wide = || function.registers(step, Role::Dst).is_some_and(|it| it.count() >= WIDE);
    if queues.family == Family::Gfx125 && queue == Queue::Matrix && is_wide() {
        count_behind_all(state, step, queues);
    }
    if !step.may_be_relative() {
        for access in function.accesses(step) {
            follow_dependencies(state, access, queue, queues);
        }
    }
}

/// Triton's LLVM takes a wide WMMA to finish after every earlier VALU. LLVM 23 does not.
fn count_behind_all(state: &mut InFlight, step: &Step, queues: Queues) {
    let most = queues.capacity(Counter::VaVdst) - 1;
    for entry in &mut state.entries {
        if matches!(entry.key.queue, Queue::Valu | Queue::Trans | Queue::Double) {
            entry.later = most.min(entry.later + 1 + u8::from(step.is(Class::SCALED)));
            entry.gap = entry.gap.max(Doubt::Unenforced);
        }
    }
}

/// The hardware still keeps dependent VALUs in order. So once the VALU in `queue` is done, so are
/// the earlier reads and writes that its `access` depends on.
fn follow_dependencies(state: &mut InFlight, access: &Access, queue: Queue, queues: Queues) {
    let Access { registers, half, is_write, .. } = *access;
    let is_awaited = |Entry { key, .. }: &mut Entry| {
        key.registers.overlaps(registers)
            && (key.hold == Hold::Result || is_write)
            && key.owner.is_none()
            && key.queue != queue
            && queues.counter(key.queue) == Counter::VaVdst
            && (half == key.half || half == Half::Whole || key.half == Half::Whole)
    };
    let awaited: Vec<Entry> = state.entries.extract_if(.., is_awaited).collect();
    for entry in awaited {
        let (held, used) = (entry.key.registers.indices(), registers.indices());
        let (from, to) = (held.start.max(used.start), held.end.min(used.end));
        let parts = [(held.start..from, None), (from..to, Some(queue)), (to..held.end, None)];
        for (part, owner) in parts.into_iter().filter(|(part, _)| !part.is_empty()) {
            let registers = Registers::new(part.start as u16, part.len() as u16);
            state.merge(Entry { key: Key { registers, owner, ..entry.key }, ..entry });
        }
    }
}
