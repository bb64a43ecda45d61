//! What an instruction puts in flight.

use wavemend_decoder::{Access, Class, Counter, Family, Field, Half, Operation, Registers, Role};

use super::conflicts::load_type;
use super::in_flight::{Doubt, Entry, Hold, InFlight, Key, LoadType, NO_REGISTERS};
use super::memory::Memory;
use super::queues::{Queue, Queues};
use super::valu_order;
use crate::lift::{Footprint, Function, Step};

const SCOPE_DEVICE: u32 = 2;
pub(super) const SCOPE_SYSTEM: u32 = 3;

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
/// return, only the first of a run of atomics waits for translations, and a barrier's signal is
/// done once it has delivered SCC.
fn stands_for_its_queue(queue: Queue, step: &Step) -> bool {
    match queue {
        Queue::VectorLoad => !step.is(Class::INVALIDATE),
        Queue::VectorTranslation => !step.is(Class::ATOMIC),
        _ => step.operation != Operation::BarrierSignalIsFirst,
    }
}

/// Whether an access or a cache operation reaches past the workgroup's caches. `None` on gfx90a
/// and before, where the encoding does not say.
pub(super) fn has_wide_scope(step: &Step, family: Family) -> Option<bool> {
    let (field, agent) =
        if family >= Family::Gfx120 { (Field::Scope, SCOPE_DEVICE) } else { (Field::Scc, 1) };
    (family > Family::Gfx90a).then(|| step.instruction.field(field) >= Some(agent))
}

/// Whether a write-back has a cache to write. On gfx12.0 the whole device shares it.
fn writes_back(step: &Step, family: Family) -> bool {
    match family {
        Family::Gfx120 => step.instruction.field(Field::Scope) == Some(SCOPE_SYSTEM),
        _ => has_wide_scope(step, family) != Some(false),
    }
}

/// The kinds of operation that some instructions must wait for, whatever else is in flight.
fn awaited_kind(step: &Step, family: Family) -> Option<Hold> {
    if step.is(Class::WRITEBACK) {
        writes_back(step, family).then_some(Hold::Writeback)
    } else if step.is(Class::LOAD) && step.is(Class::VMEM) && family < Family::Gfx120 {
        // With `slc` too, a load only streams its data past the caches.
        let has = |field| step.instruction.field(field) == Some(1);
        (step.is(Class::ATOMIC) || has(Field::Glc) && !has(Field::Slc))
            .then_some(Hold::CoherentLoad)
    } else if family < Family::Gfx110 || !step.counters.contains(Counter::Store) {
        None
    } else if step.is(Class::SCRATCH) {
        Some(Hold::ScratchStore)
    } else {
        step.is(Class::FLAT).then_some(Hold::PossibleScratchStore)
    }
}

fn doubt(queue: Queue, step: &Step, family: Family, flat: Doubt) -> Option<Doubt> {
    match queue {
        Queue::FlatLds if family < Family::Gfx9 => Some(flat),
        Queue::VectorTranslation if step.is(Class::ASYNC) => Some(Doubt::Unenforced),
        _ => None,
    }
}

/// The callee of step `index` may leave scratch stores in flight. Only a message cares.
pub(super) fn return_from_call(
    state: &mut InFlight,
    function: &Function,
    index: usize,
    queues: Queues,
) {
    if queues.family >= Family::Gfx110 && function.classes.contains(Class::MESSAGE) {
        let key = Key {
            registers: NO_REGISTERS,
            half: Half::Whole,
            hold: Hold::PossibleScratchStore,
            queue: Queue::VectorStore,
            load_type: LoadType::Plain,
            doubt: None,
            owner: None,
        };
        state.add(Entry::new(key, index));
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
    let other_holds = [memory.hold(index, state), awaited_kind(step, queues.family)];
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
        if counter == Counter::VaVdst {
            valu_order::follow_earlier(state, function, step, queue, queues);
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
            load_type: if is_access { load_type(step, queues) } else { LoadType::Plain },
            doubt: doubt(queue, step, queues.family, flat),
            owner: own_queue.filter(|&own| own != queue && !is_access),
        };
        if stands_for_its_queue(queue, step) {
            state.add(Entry::new(newest, index));
        }
        for hold in other_holds.into_iter().flatten().filter(|_| own_queue == Some(queue)) {
            state.add(Entry::new(Key { hold, ..newest }, index));
        }
        for access in function.accesses(step) {
            // Of a register that a VALU reads and writes, the result says all.
            let is_rewritten =
                |write: &Access| (write.registers, write.half) == (access.registers, access.half);
            if counter == Counter::VaVdst
                && !access.is_write
                && function.writes(step).any(is_rewritten)
            {
                continue;
            }
            if let Some(hold) = hold(queue, step, access) {
                let key = Key { registers: access.registers, half: access.half, hold, ..newest };
                state.add(Entry::new(key, index));
                held.add(access.registers);
            }
        }
    }
}
