//! Which operations a counter counts, and which of them finish in order.

use wavemend_decoder::{Class, Counter, Field, Processor, Property};

use crate::ir::{Function, Inst};

/// A kind of operation that a wait counter counts. Operations of different kinds finish in any
/// order, even on the same counter.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub(crate) enum WaitEvent {
    /// Up to gfx9, this includes stores.
    VectorLoad,
    VectorStore,
    Sample,
    Bvh,
    Lds,
    /// The LDS half of a flat access.
    FlatLds,
    Gds,
    Scalar,
    Message,
    LdsDirect,
    AsyncLoad,
    AsyncStore,
    Tensor,
    // The rest count reads of source registers, or ALU work.
    ColourExport,
    PositionExport,
    ParameterExport,
    GdsSource,
    StoreSource,
    VectorTranslation,
    ScalarTranslation,
    LdsSource,
    FlatSource,
    OtherSource,
    Valu,
    Trans,
    Double,
    Matrix,
}

/// The counters of the processor that a function runs on, in the mode that it runs in.
#[derive(Clone, Copy, Debug)]
pub(crate) struct WaitEvents {
    pub processor: Processor,
    /// Whether samples and ray intersections keep their order with loads.
    is_memory_ordered: bool,
    pub(super) may_have_flat: bool,
}

impl WaitEvents {
    pub(crate) fn of(function: &Function) -> Self {
        let processor = function.isa.processor();
        let is_unordered = function.descriptor().is_some_and(|kernel| !kernel.is_memory_ordered());
        let may_have_flat = function.classes.contains(Class::FLAT);
        Self { processor, is_memory_ordered: !is_unordered, may_have_flat }
    }

    #[inline(always)]
    pub(crate) fn has(self, property: Property) -> bool {
        self.processor.has(property)
    }

    pub(crate) fn counter(self, event: WaitEvent) -> Counter {
        use WaitEvent::*;
        let is_split = self.has(Property::ExtendedWaitCounts);
        match event {
            Sample if is_split => Counter::Sample,
            Bvh if is_split => Counter::Bvh,
            VectorLoad | Sample | Bvh => Counter::Vm,
            VectorStore => Counter::Store,
            Scalar | Message if is_split => Counter::Km,
            Lds | FlatLds | Gds | Scalar | Message => Counter::Lgkm,
            LdsDirect | ColourExport | PositionExport | ParameterExport | GdsSource
            | StoreSource => Counter::Exp,
            AsyncLoad | AsyncStore => Counter::Async,
            Tensor => Counter::Tensor,
            VectorTranslation | ScalarTranslation => Counter::X,
            LdsSource | FlatSource | OtherSource => Counter::VmVsrc,
            Valu | Trans | Double | Matrix => Counter::VaVdst,
        }
    }

    /// The event with whose operations those of `event` finish in order. `None` if they finish out
    /// of order, so that only a wait for 0 retires them.
    pub(crate) fn order(self, event: WaitEvent) -> Option<WaitEvent> {
        match event {
            WaitEvent::Scalar | WaitEvent::ScalarTranslation => None,
            WaitEvent::FlatLds => self.has(Property::FlatCountsInOrder).then_some(WaitEvent::Lds),
            _ => Some(event),
        }
    }

    /// A callee drains every other counter, by the calling convention.
    pub(crate) fn outlasts_call(self, event: WaitEvent) -> bool {
        matches!(self.counter(event), Counter::Store | Counter::Async | Counter::Tensor)
    }

    /// The counter's maximum. Issue stalls before the counter would exceed it.
    pub(crate) fn capacity(self, counter: Counter) -> u8 {
        self.processor.counter_max(counter).unwrap_or(u8::MAX)
    }

    /// The events that `inst` raises, starting with those of its memory access.
    pub(crate) fn joined_by(self, inst: &Inst) -> impl Iterator<Item = WaitEvent> {
        let accesses = inst.counters.iter().filter_map(move |counter| self.access(inst, counter));
        accesses.chain(self.translation(inst)).chain(expert(inst))
    }

    /// Whether this event of the instruction is sure to be counted, and to finish in issue order.
    pub(crate) fn keeps_its_place(self, inst: &Inst, event: WaitEvent) -> bool {
        let may_finish_early = inst.is(Class::FLAT) && !self.has(Property::FlatCountsInOrder);
        // Without VSKIP, a flat access is skipped only while its vector counter is 0 anyway.
        let is_skippable = if self.has(Property::Vskip) {
            !inst.is(Class::SALU | Class::SMEM)
        } else {
            event == WaitEvent::FlatLds
        };
        !(may_finish_early || inst.mode.may_skip && is_skippable)
    }

    fn access(self, inst: &Inst, counter: Counter) -> Option<WaitEvent> {
        Some(match counter {
            // Whether these raise the counter is not documented.
            Counter::Vm
                if inst.is(Class::INVALIDATE) && !self.has(Property::CountedCacheControl) =>
            {
                return None;
            }
            Counter::Vm if inst.is(Class::SAMPLER) && !self.is_memory_ordered => WaitEvent::Sample,
            Counter::Vm if inst.is(Class::BVH) && !self.is_memory_ordered => WaitEvent::Bvh,
            Counter::Vm => WaitEvent::VectorLoad,
            Counter::Store => WaitEvent::VectorStore,
            Counter::Sample => WaitEvent::Sample,
            Counter::Bvh => WaitEvent::Bvh,
            Counter::Lgkm if inst.is(Class::GDS) => WaitEvent::Gds,
            Counter::Lgkm if inst.is(Class::DS) => WaitEvent::Lds,
            Counter::Lgkm if inst.is(Class::FLAT) => WaitEvent::FlatLds,
            Counter::Lgkm | Counter::Km if inst.is(Class::MESSAGE) => WaitEvent::Message,
            Counter::Lgkm | Counter::Km => WaitEvent::Scalar,
            Counter::Exp if inst.is(Class::EXPORT) => export(inst),
            Counter::Exp if inst.is(Class::LDS_DIRECT) => WaitEvent::LdsDirect,
            Counter::Exp if inst.is(Class::GDS) => WaitEvent::GdsSource,
            Counter::Exp => WaitEvent::StoreSource,
            Counter::Async if inst.is(Class::LOAD) => WaitEvent::AsyncLoad,
            Counter::Async => WaitEvent::AsyncStore,
            Counter::Tensor => WaitEvent::Tensor,
            _ => return None,
        })
    }

    fn translation(self, inst: &Inst) -> Option<WaitEvent> {
        let is_translated = self.has(Property::TranslationCounter)
            && inst.is(Class::LOAD | Class::STORE)
            && !inst.is(Class::TENSOR | Class::PREFETCH);
        match is_translated {
            true if inst.is(Class::SMEM) => Some(WaitEvent::ScalarTranslation),
            true if inst.is(Class::VMEM) => Some(WaitEvent::VectorTranslation),
            _ => None,
        }
    }
}

fn export(inst: &Inst) -> WaitEvent {
    match inst.instruction.field(Field::ExportTarget) {
        Some(12..=16) => WaitEvent::PositionExport,
        Some(32..=63) => WaitEvent::ParameterExport,
        _ => WaitEvent::ColourExport,
    }
}

/// Whether a VALU runs on the matrix unit. A WMMA on 32-bit floats does not.
fn is_xdl(inst: &Inst) -> bool {
    inst.is(Class::DOT) || inst.is(Class::WMMA) && !inst.instruction.mnemonic().ends_with("x4_f32")
}

/// The first entry that matches applies.
const EXPERT_EVENTS: [(Class, WaitEvent); 6] = [
    (Class::TRANS, WaitEvent::Trans),
    (Class::DOUBLE, WaitEvent::Double),
    (Class::VALU, WaitEvent::Valu),
    (Class::DS, WaitEvent::LdsSource),
    (Class::FLAT.union(Class::GLOBAL).union(Class::SCRATCH), WaitEvent::FlatSource),
    (Class::VMEM, WaitEvent::OtherSource),
];

fn expert(inst: &Inst) -> Option<WaitEvent> {
    if !inst.mode.is_expert {
        return None;
    }
    if is_xdl(inst) {
        return Some(WaitEvent::Matrix);
    }
    EXPERT_EVENTS.iter().find(|(class, _)| inst.is(*class)).map(|&(_, event)| event)
}
