//! What an instruction puts in flight.

use wavemend_decoder::{
    Access, Class, Counter, Field, Half, Operation, Processor, Property, Registers, Role,
};

use super::events::{WaitEvent, WaitEvents};
use super::state::{
    Dependency, LoadType, NO_REGISTERS, Pending, PendingKey, PendingSet, Uncertainty,
};
use super::valu_order;
use crate::ir::{Function, Inst, InstId, union};

const SCOPE_DEVICE: u32 = 2;
pub(crate) const SCOPE_SYSTEM: u32 = 3;

/// The samples that may be carried out as plain loads.
const POINT_SAMPLES: [&str; 3] = ["image_sample", "image_sample_l", "image_sample_lz"];

pub(crate) fn load_type(inst: &Inst, events: WaitEvents) -> LoadType {
    if inst.is(Class::FLAT) {
        LoadType::Flat
    } else if inst.is(Class::SAMPLER) {
        let may_turn_plain = events.has(Property::PointSampleAcceleration)
            && POINT_SAMPLES.contains(&inst.instruction.mnemonic());
        if may_turn_plain { LoadType::PointSample } else { LoadType::Sampler }
    } else if inst.is(Class::BVH) {
        LoadType::Bvh
    } else {
        LoadType::Plain
    }
}

/// How an operation of kind `event` depends on one of its operands.
pub(super) fn dependency(event: WaitEvent, inst: &Inst, access: &Access) -> Option<Dependency> {
    use WaitEvent::*;
    let is_vector = access.registers.first() >= Registers::VGPRS.first();
    let is_source = !access.is_write && access.role != Role::Kept;
    let is_held_source = match event {
        Valu | Trans | Double | Matrix if access.is_write => {
            return is_vector.then_some(Dependency::Destination);
        }
        Valu | Trans | Double | Matrix | LdsSource | FlatSource | OtherSource => is_vector,
        ColourExport | PositionExport | ParameterExport | GdsSource => {
            is_vector || access.registers.overlaps(Registers::EXEC)
        }
        StoreSource => access.role == Role::Data,
        VectorTranslation | ScalarTranslation => true,
        _ if inst.operation == Operation::BarrierSignalIsFirst => {
            return access.is_write.then(|| Dependency::IsFirst(barrier_of(inst)));
        }
        _ => return access.is_write.then_some(Dependency::Destination),
    };
    (is_source && is_held_source).then_some(Dependency::Source)
}

pub(crate) const WORKGROUP_BARRIER: u16 = -1i16 as u16;
pub(crate) const CLUSTER_BARRIER: u16 = -3i16 as u16;

/// The barrier that a signal or a wait names. `None` if M0 selects it.
pub(crate) fn barrier_of(inst: &Inst) -> Option<u16> {
    inst.constant(Role::Src0).map(|id| id as u16)
}

/// Whether the rules that need a counter at zero must wait for this operation. The exceptions: a
/// lone `global_inv` may outlast a return, only the first of a run of atomics waits for
/// translations, and a barrier's signal is done once it has delivered SCC.
pub(super) fn stands_for_its_event(event: WaitEvent, inst: &Inst) -> bool {
    match event {
        WaitEvent::VectorLoad => !inst.is(Class::INVALIDATE),
        WaitEvent::VectorTranslation => !inst.is(Class::ATOMIC),
        _ => inst.operation != Operation::BarrierSignalIsFirst,
    }
}

/// Whether an access or a cache operation reaches past the workgroup's caches. `None` on gfx90a
/// and before, where the encoding does not say.
pub(crate) fn has_wide_scope(inst: &Inst, processor: Processor) -> Option<bool> {
    let (field, agent) = if processor.has(Property::ScopeField) {
        (Field::Scope, SCOPE_DEVICE)
    } else {
        (Field::Scc, 1)
    };
    (!processor.has(Property::ImplicitScope)).then(|| inst.instruction.field(field) >= Some(agent))
}

/// Whether a write-back has any cache to write back. On gfx12.0 the whole device shares one cache.
fn writes_back(inst: &Inst, processor: Processor) -> bool {
    if processor.has(Property::DeviceWideL2) {
        inst.instruction.field(Field::Scope) == Some(SCOPE_SYSTEM)
    } else {
        has_wide_scope(inst, processor) != Some(false)
    }
}

/// Without one of these, a function has no use for an [`awaited_kind`].
const AWAITING: Class = union(&[Class::WRITEBACK, Class::INVALIDATE, Class::MESSAGE]);

/// The kinds of operation that some instructions must wait for, whatever else is in flight.
pub(super) fn awaited_kind(inst: &Inst, processor: Processor) -> Option<Dependency> {
    if inst.is(Class::WRITEBACK) {
        writes_back(inst, processor).then_some(Dependency::Writeback)
    } else if inst.is(Class::LOAD) && inst.is(Class::VMEM) && !processor.has(Property::ScopeField) {
        // With `slc` too, a load only streams its data past the caches.
        let has = |field| inst.instruction.field(field) == Some(1);
        (inst.is(Class::ATOMIC) || has(Field::Glc) && !has(Field::Slc))
            .then_some(Dependency::CoherentLoad)
    } else if !processor.has(Property::DeallocVgprsMessage)
        || !inst.counters.contains(Counter::Store)
    {
        None
    } else if inst.is(Class::SCRATCH) {
        Some(Dependency::ScratchStore)
    } else {
        inst.is(Class::FLAT).then_some(Dependency::PossibleScratchStore)
    }
}

/// Only a barrier that cannot back off tells a load into registers from other operations.
pub(super) fn side_effect(
    function: &Function,
    inst: &Inst,
    events: WaitEvents,
) -> Option<Dependency> {
    if events.has(Property::BackOffBarrier) || !function.classes.contains(Class::BARRIER) {
        return None;
    }
    let only_loads = !inst.is(Class::STORE | Class::ATOMIC | Class::LDS_DMA)
        && function.writes(inst).next().is_some();
    (!only_loads).then_some(Dependency::SideEffect)
}

fn uncertainty(
    event: WaitEvent,
    inst: &Inst,
    processor: Processor,
    flat: Uncertainty,
) -> Option<Uncertainty> {
    match event {
        WaitEvent::FlatLds if !processor.has(Property::GlobalInstructions) => Some(flat),
        WaitEvent::VectorTranslation if inst.is(Class::ASYNC) => Some(Uncertainty::Unenforced),
        _ => None,
    }
}

/// Records that the callee of instruction `index` may leave scratch stores in flight. This matters
/// only to a later message instruction.
pub(super) fn return_from_call(
    state: &mut PendingSet,
    function: &Function,
    index: InstId,
    events: WaitEvents,
) {
    if events.has(Property::DeallocVgprsMessage) && function.classes.contains(Class::MESSAGE) {
        let key = PendingKey {
            registers: NO_REGISTERS,
            half: Half::Whole,
            dependency: Dependency::PossibleScratchStore,
            event: WaitEvent::VectorStore,
            load_type: LoadType::Plain,
            uncertainty: None,
            owner: None,
        };
        state.add(Pending::new(key, index, events));
    }
}

/// What the address-based rules know about an instruction.
#[derive(Clone, Copy, Default)]
pub(crate) struct MemoryAccess {
    /// The dependency on the memory that it accesses, if a later access may have to wait for it.
    pub dependency: Option<Dependency>,
    /// Whether it is a flat access whose address is visibly made from the LDS aperture.
    pub uses_lds_aperture: bool,
}

/// Adds instruction `index` to the state, and shows `hold` the registers that it leaves pending.
pub(crate) fn issue(
    state: &mut PendingSet,
    function: &Function,
    index: InstId,
    events: WaitEvents,
    memory: MemoryAccess,
    mut hold: impl FnMut(Registers),
) {
    let inst = &function[index];
    let other_dependencies = [
        memory.dependency,
        function
            .classes
            .intersects(AWAITING)
            .then(|| awaited_kind(inst, events.processor))
            .flatten(),
        side_effect(function, inst, events),
    ];
    let flat = if memory.uses_lds_aperture { Uncertainty::Aperture } else { Uncertainty::Flat };
    // The LDS half of a flat access may be done before the other has even been translated.
    let own_event = events.joined_by(inst).find(|&event| event != WaitEvent::FlatLds);
    for event in events.joined_by(inst) {
        let counter = events.counter(event);
        let is_sure = events.keeps_its_place(inst, event) || counter == Counter::Exp;
        let cause = if inst.mode.may_skip { Uncertainty::Skipped } else { flat };
        // A scaled WMMA issues as two instructions.
        for _ in 0..=u8::from(inst.is(Class::SCALED)) {
            state.count(event, (!is_sure).then_some(cause), events);
        }
        if counter == Counter::VaVdst {
            valu_order::follow_earlier(state, function, inst, event, events);
        }

        let is_access = matches!(
            counter,
            Counter::Vm | Counter::Lgkm | Counter::Store | Counter::Sample | Counter::Bvh
        );
        let latest = PendingKey {
            registers: NO_REGISTERS,
            half: Half::Whole,
            dependency: Dependency::Latest,
            event,
            load_type: if is_access { load_type(inst, events) } else { LoadType::Plain },
            uncertainty: uncertainty(event, inst, events.processor, flat),
            owner: own_event.filter(|&own| own != event && !is_access),
        };
        if stands_for_its_event(event, inst) {
            state.add(Pending::new(latest, index, events));
        }
        for dependency in
            other_dependencies.into_iter().flatten().filter(|_| own_event == Some(event))
        {
            state.add(Pending::new(PendingKey { dependency, ..latest }, index, events));
        }
        for access in function.accesses(inst) {
            // If a VALU both reads and writes a register, the pending write also covers the read.
            let is_rewritten =
                |write: &Access| (write.registers, write.half) == (access.registers, access.half);
            if counter == Counter::VaVdst
                && !access.is_write
                && function.writes(inst).any(is_rewritten)
            {
                continue;
            }
            if let Some(dependency) = dependency(event, inst, access) {
                let key = PendingKey {
                    registers: access.registers,
                    half: access.half,
                    dependency,
                    ..latest
                };
                state.add(Pending::new(key, index, events));
                hold(access.registers);
            }
        }
    }
}
