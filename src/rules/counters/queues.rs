//! Which operations a counter counts, and which of them finish in order.

use wavemend_decoder::{Class, Counter, Family, Field, Processor};

use crate::lift::{Function, Step};

/// One kind of event. Operations of different kinds finish in any order, on one counter too.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub(crate) enum Queue {
    /// Up to gfx9, stores too.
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
#[derive(Clone, Copy)]
pub(crate) struct Queues {
    pub processor: Processor,
    pub family: Family,
    /// Whether samples and ray intersections keep their order with loads.
    is_memory_ordered: bool,
}

impl Queues {
    pub(crate) fn of(function: &Function) -> Self {
        let processor = function.isa.processor();
        let family = processor.family();
        let is_unordered = family >= Family::Gfx101
            && function.descriptor().is_some_and(|kernel| !kernel.is_memory_ordered());
        Self { processor, family, is_memory_ordered: !is_unordered }
    }

    pub(crate) fn counter(self, queue: Queue) -> Counter {
        use Queue::*;
        let is_split = self.family >= Family::Gfx120;
        match queue {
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

    /// The queue whose order this one keeps. With none, only a wait for 0 retires anything.
    pub(crate) fn order(self, queue: Queue) -> Option<Queue> {
        match queue {
            Queue::Scalar | Queue::ScalarTranslation => None,
            Queue::FlatLds => (self.family >= Family::Gfx101).then_some(Queue::Lds),
            _ => Some(queue),
        }
    }

    /// Issue stalls before a counter would pass this.
    pub(crate) fn capacity(self, counter: Counter) -> u8 {
        self.processor.counter_max(counter).unwrap_or(u8::MAX)
    }

    /// The queues that `step` joins, those of its memory access first.
    pub(crate) fn joined_by(self, step: &Step) -> impl Iterator<Item = Queue> {
        let accesses = step.counters.iter().filter_map(move |counter| self.access(step, counter));
        accesses.chain(self.translation(step)).chain(expert(step))
    }

    /// Whether the step's access is sure to keep its place in line.
    pub(crate) fn keeps_its_place(self, step: &Step) -> bool {
        let may_finish_early = step.is(Class::FLAT) && self.family < Family::Gfx101;
        !(may_finish_early || step.mode.may_skip && !step.is(Class::SALU | Class::SMEM))
    }

    fn access(self, step: &Step, counter: Counter) -> Option<Queue> {
        Some(match counter {
            // Whether these raise the counter is not documented.
            Counter::Vm if step.is(Class::INVALIDATE) && self.family < Family::Gfx120 => {
                return None;
            }
            Counter::Vm if step.is(Class::SAMPLER) && !self.is_memory_ordered => Queue::Sample,
            Counter::Vm if step.is(Class::BVH) && !self.is_memory_ordered => Queue::Bvh,
            Counter::Vm => Queue::VectorLoad,
            Counter::Store => Queue::VectorStore,
            Counter::Sample => Queue::Sample,
            Counter::Bvh => Queue::Bvh,
            Counter::Lgkm if step.is(Class::GDS) => Queue::Gds,
            Counter::Lgkm if step.is(Class::DS) => Queue::Lds,
            Counter::Lgkm if step.is(Class::FLAT) => Queue::FlatLds,
            Counter::Lgkm | Counter::Km if step.is(Class::MESSAGE) => Queue::Message,
            Counter::Lgkm | Counter::Km => Queue::Scalar,
            Counter::Exp if step.is(Class::EXPORT) => export(step),
            Counter::Exp if step.is(Class::LDS_DIRECT) => Queue::LdsDirect,
            Counter::Exp if step.is(Class::GDS) => Queue::GdsSource,
            Counter::Exp => Queue::StoreSource,
            Counter::Async if step.is(Class::LOAD) => Queue::AsyncLoad,
            Counter::Async => Queue::AsyncStore,
            Counter::Tensor => Queue::Tensor,
            _ => return None,
        })
    }

    fn translation(self, step: &Step) -> Option<Queue> {
        let is_translated = self.family == Family::Gfx125
            && step.is(Class::LOAD | Class::STORE)
            && !step.is(Class::TENSOR | Class::PREFETCH);
        match is_translated {
            true if step.is(Class::SMEM) => Some(Queue::ScalarTranslation),
            true if step.is(Class::VMEM) => Some(Queue::VectorTranslation),
            _ => None,
        }
    }
}

fn export(step: &Step) -> Queue {
    match step.instruction.field(Field::ExportTarget) {
        Some(12..=16) => Queue::PositionExport,
        Some(32..=63) => Queue::ParameterExport,
        _ => Queue::ColourExport,
    }
}

/// Whether a VALU runs on the matrix unit. A WMMA on 32-bit floats does not.
fn is_xdl(step: &Step) -> bool {
    step.is(Class::DOT) || step.is(Class::WMMA) && !step.instruction.mnemonic().ends_with("x4_f32")
}

/// The first row that matches.
const EXPERT_QUEUES: [(Class, Queue); 6] = [
    (Class::TRANS, Queue::Trans),
    (Class::DOUBLE, Queue::Double),
    (Class::VALU, Queue::Valu),
    (Class::DS, Queue::LdsSource),
    (Class::FLAT.union(Class::GLOBAL).union(Class::SCRATCH), Queue::FlatSource),
    (Class::VMEM, Queue::OtherSource),
];

fn expert(step: &Step) -> Option<Queue> {
    if !step.mode.is_expert {
        return None;
    }
    if is_xdl(step) {
        return Some(Queue::Matrix);
    }
    EXPERT_QUEUES.iter().find(|(class, _)| step.is(*class)).map(|&(_, queue)| queue)
}

/// What it takes to retire one operation: enough to retrace the path that fails to.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Retirement {
    pub queue: Queue,
    /// Whether the path is one on which the counter fills up.
    pub(super) is_past_capacity: bool,
}

impl Retirement {
    /// The number of later operations in its queue after `step`, or `None` if `step` retires it.
    pub(crate) fn advance(self, queues: Queues, later: u8, step: &Step) -> Option<u8> {
        let counter = queues.counter(self.queue);
        if step.wait.and_then(|wait| wait.limit(counter)).is_some_and(|limit| limit <= later) {
            return None;
        }
        let order = queues.order(self.queue);
        let follows = order.is_some()
            && queues.keeps_its_place(step)
            && queues.joined_by(step).any(|queue| queues.order(queue) == order);
        let (later, most) = (later + u8::from(follows), queues.capacity(counter) - 1);
        (later <= most || self.is_past_capacity).then_some(later.min(most))
    }
}
