//! What an instruction puts in flight.

use wavemend_decoder::{Access, Class, Counter, Family, Half, Operation, Registers, Role};

use super::conflicts::load_type;
use super::in_flight::{Doubt, Entry, Hold, InFlight, Key, LoadType, NO_REGISTERS};
use super::memory::Memory;
use super::queues::{Queue, Queues};
use crate::lift::{Footprint, Function, Step};

/// What an operation in `queue` holds of one of its operands.
fn hold(queue: Queue, step: &Step, access: &Access) -> Option<Hold> {
    use Queue::*;
    let is_vector = access.registers.first() >= Registers::VGPRS.first();
    let is_source = !access.is_write && access.role != Role::Kept;
    let is_held_source = match queue {
        Valu | Trans | Double | Matrix if access.is_write => {
            return is_vector.then_some(Hold::Result);
        }
        Valu | Trans | Double | Matrix | LdsSource | FlatSource | OtherSource => is_vector,
        ColourExport | PositionExport | ParameterExport | GdsSource => {
            is_vector || access.registers.overlaps(Registers::EXEC)
        }
        StoreSource => access.role == Role::Data,
        VectorTranslation | ScalarTranslation => true,
        _ if step.operation == Operation::BarrierSignalIsFirst => {
            return access.is_write.then(|| Hold::IsFirst(barrier_of(step)));
        }
        _ => return access.is_write.then_some(Hold::Result),
    };
    (is_source && is_held_source).then_some(Hold::Source)
}

/// The barrier that a signal or a wait names, unless M0 does.
pub(super) fn barrier_of(step: &Step) -> Option<u16> {
    step.constant(Role::Src0).map(|id| id as u16)
}

/// Whether a rule that drains its counter cares about it. A lone `global_inv` may outlast a
/// return, and only the first of a run of atomics waits for translations.
fn stands_for_its_queue(queue: Queue, step: &Step) -> bool {
    match queue {
        Queue::VectorLoad => !step.is(Class::INVALIDATE),
        Queue::VectorTranslation => !step.is(Class::ATOMIC),
        _ => true,
    }
}

fn doubt(queue: Queue, step: &Step, family: Family, flat: Doubt) -> Option<Doubt> {
    match queue {
        Queue::FlatLds if family < Family::Gfx9 => Some(flat),
        Queue::VectorTranslation if step.is(Class::ASYNC) => Some(Doubt::Unenforced),
        _ => None,
    }
}

/// Adds step `index` to the state, and the registers that it holds to `held`.
pub(super) fn issue(
    state: &mut InFlight,
    function: &Function,
    index: usize,
    queues: Queues,
    memory: &mut Memory<'_>,
    held: &mut Footprint,
) {
    let step = &function.steps[index];
    let holds_memory = memory.is_followed(step, state);
    let flat = if memory.uses_lds_aperture(index) { Doubt::Aperture } else { Doubt::Flat };
    // The LDS half of a flat access may be done before the other has even been translated.
    let own_queue = queues.joined_by(step).find(|&queue| queue != Queue::FlatLds);
    for queue in queues.joined_by(step) {
        let counter = queues.counter(queue);
        let is_sure = queues.keeps_its_place(step) || counter == Counter::Exp;
        let cause = if step.mode.may_skip { Doubt::Skipped } else { flat };
        // A scaled WMMA issues as two instructions.
        for _ in 0..=u8::from(step.is(Class::SCALED)) {
            state.count(queue, (!is_sure).then_some(cause), queues);
        }

        let is_access = matches!(
            counter,
            Counter::Vm | Counter::Lgkm | Counter::Store | Counter::Sample | Counter::Bvh
        );
        let newest = Key {
            registers: NO_REGISTERS,
            half: Half::Whole,
            hold: Hold::Newest,
            queue,
            load_type: if is_access { load_type(step) } else { LoadType::Plain },
            doubt: doubt(queue, step, queues.family, flat),
            owner: own_queue.filter(|&own| own != queue && !is_access),
        };
        if stands_for_its_queue(queue, step) {
            state.add(Entry::new(newest, index));
        }
        if holds_memory && own_queue == Some(queue) {
            state.add(Entry::new(Key { hold: Hold::Memory(index as u32), ..newest }, index));
        }
        for access in function.accesses(step) {
            if let Some(hold) = hold(queue, step, access) {
                let key = Key { registers: access.registers, half: access.half, hold, ..newest };
                state.add(Entry::new(key, index));
                held.add(access.registers);
            }
        }
    }
}
