//! The queues behind the wait counters.

use std::collections::VecDeque;

use wavemend_decoder::{Class, Counter, Family, Field, Processor};

use super::code::Step;

/// Operations of one kind on one counter finish in the order of their issue, but for `Unordered`.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub(super) enum Kind {
    Unordered,
    Vector,
    FlatEncoded,
    Lds,
    Gds,
    Message,
    Colour,
    Position,
    Parameter,
    LdsDirect,
    Load,
    Store,
    Valu,
    Trans,
    Double,
    Matrix,
}

pub(super) type Line = (Counter, Kind);

/// The queues that an operation leaves when it is finished.
pub(super) fn completion(step: &Step) -> Vec<Line> {
    let is_split = step.family >= Family::Gfx120;
    let scalar = if is_split { Counter::Km } else { Counter::Lgkm };
    let store = if step.family >= Family::Gfx101 { Counter::Store } else { Counter::Vm };
    let is = |class| step.is(class);
    let line = match () {
        _ if is(Class::TENSOR) => (Counter::Tensor, Kind::Vector),
        _ if is(Class::ASYNC) => {
            (Counter::Async, if is(Class::STORE) { Kind::Store } else { Kind::Load })
        }
        _ if is(Class::SMEM | Class::TIMER) => (scalar, Kind::Unordered),
        _ if is(Class::MESSAGE) => (scalar, Kind::Message),
        _ if is(Class::GDS) => (Counter::Lgkm, Kind::Gds),
        _ if is(Class::DS) => (Counter::Lgkm, Kind::Lds),
        _ if is(Class::LDS_DIRECT) => (Counter::Exp, Kind::LdsDirect),
        _ if is(Class::EXPORT) => match step.instruction.field(Field::ExportTarget).unwrap() {
            32.. => (Counter::Exp, Kind::Parameter),
            12..=16 => (Counter::Exp, Kind::Position),
            _ => (Counter::Exp, Kind::Colour),
        },
        _ if !is(Class::VMEM) || is(Class::PREFETCH) => return vec![],
        _ if is(Class::WRITEBACK) => (store, Kind::Vector),
        _ if is(Class::INVALIDATE) && !is_split => return vec![],
        _ if is(Class::SAMPLER) && is_split => (Counter::Sample, Kind::Vector),
        _ if is(Class::BVH) && is_split => (Counter::Bvh, Kind::Vector),
        _ if is(Class::LOAD | Class::INVALIDATE) => (Counter::Vm, Kind::Vector),
        _ => (store, Kind::Vector),
    };
    let may_be_lds = is(Class::FLAT) && step.family >= Family::Gfx9;
    [line].into_iter().chain(may_be_lds.then_some((Counter::Lgkm, Kind::Lds))).collect()
}

/// The queue that an operation leaves when it has read its VGPRs, where expcnt counts that.
pub(super) fn source_lock(step: &Step) -> Option<Line> {
    match () {
        _ if step.is(Class::EXPORT) => completion(step).pop(),
        _ if step.is(Class::GDS) => Some((Counter::Exp, Kind::Gds)),
        _ if step.is(Class::VMEM) && step.is(Class::STORE) && step.family == Family::Gfx6 => {
            Some((Counter::Exp, Kind::Store))
        }
        _ => None,
    }
}

/// The queue that an operation leaves when its address is translated.
pub(super) fn translation(step: &Step) -> Option<Line> {
    match () {
        _ if step.family != Family::Gfx125 || step.is(Class::INVALIDATE | Class::WRITEBACK) => None,
        _ if step.is(Class::SMEM) => Some((Counter::X, Kind::Unordered)),
        _ => step.is(Class::VMEM).then_some((Counter::X, Kind::Vector)),
    }
}

/// The dependency queue that an operation joins in expert mode.
pub(super) fn dependency(step: &Step) -> Option<Line> {
    Some(match () {
        _ if !step.in_expert_mode => return None,
        _ if step.instruction.mnemonic() == "v_wmma_f32_16x16x4_f32" => {
            (Counter::VaVdst, Kind::Valu)
        }
        _ if step.is(Class::WMMA | Class::DOT) => (Counter::VaVdst, Kind::Matrix),
        _ if step.is(Class::TRANS) => (Counter::VaVdst, Kind::Trans),
        _ if step.is(Class::DOUBLE) => (Counter::VaVdst, Kind::Double),
        _ if step.is(Class::VALU) => (Counter::VaVdst, Kind::Valu),
        _ if step.is(Class::DS) => (Counter::VmVsrc, Kind::Lds),
        _ if step.is(Class::FLAT | Class::GLOBAL | Class::SCRATCH) => {
            (Counter::VmVsrc, Kind::FlatEncoded)
        }
        _ if step.is(Class::VMEM) => (Counter::VmVsrc, Kind::Vector),
        _ => return None,
    })
}

pub(super) fn joined_by(step: &Step) -> impl Iterator<Item = Line> {
    let others = [source_lock(step), translation(step), dependency(step)];
    completion(step).into_iter().chain(others.into_iter().flatten())
}

/// One watched operation, and behind it those of its kind that were issued later. The hardware is
/// as slow as it may be: nothing leaves until a wait, or a full counter, forces it to.
#[derive(Clone, PartialEq, Eq, Hash, Debug)]
pub(super) struct Queue {
    line: Line,
    capacity: usize,
    /// Oldest first: whether each is the watched one.
    entries: VecDeque<bool>,
}

impl Queue {
    pub(super) fn new(line: Line, processor: Processor) -> Self {
        let capacity = processor.counter_max(line.0).map_or(0, usize::from);
        Self { line, capacity, entries: [true].into() }
    }

    pub(super) fn counter(&self) -> Counter {
        self.line.0
    }

    pub(super) fn is_pending(&self) -> bool {
        self.entries.contains(&true)
    }

    fn shorten_to(&mut self, length: usize) {
        while self.entries.len() > length {
            self.entries.pop_front();
        }
        if !self.is_pending() {
            self.entries.clear();
        }
    }

    /// What happens before `step` runs.
    pub(super) fn wait(&mut self, step: &Step) {
        if let Some(limit) = step.limit(self.counter()) {
            self.shorten_to(limit.into());
        }
    }

    /// What `step` adds, and what a call drains.
    pub(super) fn issue(&mut self, step: &Step) {
        if step.is_call() && !crosses_calls(self.counter()) {
            self.shorten_to(0);
        }
        let joins = joined_by(step).any(|line| line == self.line);
        // Before gfx10, a flat access that is not in LDS gives that count back early.
        let is_early =
            step.is(Class::FLAT) && step.family < Family::Gfx101 && self.line.1 == Kind::Lds;
        if joins && !is_early && self.line.1 != Kind::Unordered {
            self.entries.push_back(false);
            self.shorten_to(self.capacity);
        }
    }
}

/// Whether neither the entry of a function nor its return waits for this counter.
pub(super) fn crosses_calls(counter: Counter) -> bool {
    matches!(counter, Counter::Store | Counter::Async | Counter::Tensor)
}

/// The memory counters of a processor.
pub(super) fn memory_counters(processor: Processor) -> impl Iterator<Item = Counter> {
    let is_there =
        move |&it: &Counter| it <= Counter::Tensor && processor.counter_max(it).is_some();
    Counter::ALL.into_iter().filter(is_there)
}
