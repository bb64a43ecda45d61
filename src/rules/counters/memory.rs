//! The rules that depend on whether two accesses are to the same memory.
//!
//! Provably disjoint is silent, evidence of overlap is a warning, and the rest is a note.

use rustc_hash::FxHashMap;
use wavemend_decoder::{Class, Family, Registers, Role, WaveSize};

use super::Need;
use super::addresses::{Evaluator, Origin, Value};
use super::in_flight::{Entry, Hold, InFlight};
use super::queues::Queues;
use crate::lift::{Function, Step};
use crate::rules::{Query, Rule, Severity, registry::*};

/// Following every access by itself would make the state grow with the function. So past this many,
/// the code is cut into as many stretches, and one entry stands for all the accesses of a stretch.
const MAX_FOLLOWED: usize = 128;

/// Instructions with one of `any`, all of `all` and none of `none`.
#[derive(Clone, Copy)]
struct Kind {
    any: Class,
    all: Class,
    none: Class,
}

impl Kind {
    const fn new(any: Class, all: Class, none: Class) -> Self {
        Self { any, all, none }
    }

    fn includes(self, class: Class) -> bool {
        class.intersects(self.any) && class.contains(self.all) && !class.intersects(self.none)
    }

    fn may_be_among(self, classes: Class) -> bool {
        classes.intersects(self.any) && classes.contains(self.all)
    }
}

const NONE: Class = Class::empty();
const NOT_LDS: Class = Class::GDS.union(Class::LANE_PERMUTE);
const COPIES: Class = Class::ASYNC.union(Class::TENSOR);
const DMA_LOAD: Kind = Kind::new(Class::LDS_DMA, Class::LOAD, COPIES);
const COPY_TO_LDS: Kind = Kind::new(COPIES, Class::LOAD, Class::DS);
const COPY_FROM_LDS: Kind = Kind::new(COPIES, Class::STORE, Class::DS);
const LDS_ACCESS: Kind = Kind::new(Class::DS, NONE, NOT_LDS.union(Class::ASYNC));
const LDS_READ: Kind = Kind::new(Class::DS, Class::LOAD, NOT_LDS);
const LDS_WRITE: Kind = Kind::new(Class::DS, Class::STORE, NOT_LDS.union(Class::ASYNC));
const BARRIER: Kind = Kind::new(Class::BARRIER, NONE, NONE);
const SCALAR_LOAD: Kind = Kind::new(Class::SMEM, Class::LOAD, Class::TIMER);
const SCALAR_STORE: Kind = Kind::new(Class::SMEM, Class::STORE, NONE);
const VECTOR_STORE: Kind = Kind::new(Class::VMEM, Class::STORE, Class::SCRATCH.union(COPIES));

/// The rule, the access in flight, and the one that must wait for it.
type Row = (&'static Rule, Kind, Kind);

static ROWS: &[Row] = &[
    (LDS_DMA_USE, DMA_LOAD, LDS_ACCESS),
    (LDS_DMA_USE, DMA_LOAD, BARRIER),
    (LDS_DMA_WAR, LDS_READ, DMA_LOAD),
    (ASYNC_LDS_USE, COPY_TO_LDS, LDS_ACCESS),
    (ASYNC_LDS_USE, COPY_TO_LDS, BARRIER),
    (ASYNC_LDS_USE, COPY_FROM_LDS, LDS_WRITE),
    (SMEM_LOAD_VMEM_STORE, SCALAR_LOAD, VECTOR_STORE),
    (SCALAR_STORE_LOAD, SCALAR_STORE, SCALAR_LOAD),
];

/// Where a queue holds the aperture, and where a callee is given the queue.
const APERTURE_IN_QUEUE: i32 = 0x40;
const CALLEE_QUEUE_POINTER: u16 = 6;

fn aperture_loads(function: &Function, evaluator: &mut Evaluator<'_>) -> Vec<usize> {
    let queue =
        function.descriptor().map_or(Some(CALLEE_QUEUE_POINTER), |kernel| kernel.queue_pointer());
    let is_needed =
        function.isa.processor().family() < Family::Gfx9 && function.classes.contains(Class::FLAT);
    let Some(queue) = queue.filter(|_| is_needed) else { return Vec::new() };
    let loads_it = |&(index, step): &(usize, &Step)| {
        SCALAR_LOAD.includes(step.class)
            && step.instruction.memory_offset() == Some(APERTURE_IN_QUEUE)
            && evaluator
                .operand(index, Role::Base)
                .root
                .is_some_and(|root| (root.origin, root.register) == (Origin::Entry, queue))
    };
    function.live_steps().filter(loads_it).map(|(index, _)| index).collect()
}

/// The bytes that an access touches.
#[derive(Clone, Copy)]
struct Span {
    start: Value,
    least_bytes: i64,
    most_bytes: i64,
}

pub(super) struct Memory<'a> {
    function: &'a Function,
    rows: Vec<&'static Row>,
    /// The classes of which every consumer has one.
    consumers: Class,
    evaluator: Evaluator<'a>,
    /// On gfx7 and gfx8, the steps that load the high word of flat addresses in LDS.
    aperture_loads: Vec<usize>,
    spans: FxHashMap<usize, Option<Span>>,
}

impl<'a> Memory<'a> {
    pub(super) fn new(function: &'a Function, query: &Query<'_>) -> Self {
        let applies = |(rule, first, second): &&Row| {
            first.may_be_among(function.classes)
                && second.may_be_among(function.classes)
                && query.wants(rule, Severity::Warning)
        };
        let rows: Vec<&Row> = ROWS.iter().filter(applies).collect();
        let mut evaluator = Evaluator::new(function);
        let aperture_loads = aperture_loads(function, &mut evaluator);
        let consumers = rows.iter().fold(NONE, |all, row| all | row.2.any);
        Self { function, rows, consumers, evaluator, aperture_loads, spans: FxHashMap::default() }
    }

    /// Whether step `index` is a flat access whose address is visibly made from the LDS aperture.
    pub(super) fn uses_lds_aperture(&mut self, index: usize) -> bool {
        let step = &self.function.steps[index];
        let is_flat = !self.aperture_loads.is_empty() && step.is(Class::FLAT);
        let address = is_flat.then(|| self.function.registers(step, Role::Address)).flatten();
        address.is_some_and(|pair| {
            self.evaluator.may_come_from(index, pair.first() + 1, &self.aperture_loads)
        })
    }

    fn is_producer(&self, step: &Step) -> bool {
        self.rows.iter().any(|row| row.1.includes(step.class))
    }

    fn stretch_length(&self) -> usize {
        self.function.steps.len().div_ceil(MAX_FOLLOWED)
    }

    /// What step `index` holds, if a later access may have to wait for it.
    pub(super) fn hold(&self, index: usize, state: &InFlight) -> Option<Hold> {
        if !self.is_producer(&self.function.steps[index]) {
            return None;
        }
        let followed = state.entries.iter().filter(|it| matches!(it.key.hold, Hold::Memory(_)));
        Some(if followed.count() < MAX_FOLLOWED {
            Hold::Memory(index as u32)
        } else {
            Hold::MemoryOfStretch((index - index % self.stretch_length()) as u32)
        })
    }

    pub(super) fn check(&mut self, index: usize, state: &InFlight, needs: &mut Vec<Need>) {
        if !self.function.steps[index].is(self.consumers) {
            return;
        }
        for entry in &state.entries {
            needs.extend(match entry.key.hold {
                Hold::Memory(producer) => self.need(entry, producer as usize, index),
                Hold::MemoryOfStretch(first) => self.gravest_need(entry, first as usize, index),
                _ => None,
            });
        }
    }

    /// Takes any access in the stretch from step `first` to be the one that is in flight.
    fn gravest_need(&mut self, entry: &Entry, first: usize, consumer: usize) -> Option<Need> {
        let (function, queues) = (self.function, Queues::of(self.function));
        let stretch = function.steps.iter().enumerate().skip(first).take(self.stretch_length());
        let joins = |step| queues.joined_by(step).any(|queue| queue == entry.key.queue);
        stretch
            .filter(|(_, step)| !step.counters.is_empty() && joins(step))
            .filter_map(|(producer, _)| self.need(entry, producer, consumer))
            .max_by_key(|need| need.severity)
    }

    fn need(&mut self, entry: &Entry, producer: usize, consumer: usize) -> Option<Need> {
        let [first, second] = [producer, consumer].map(|index| self.function.steps[index].class);
        let row = self.rows.iter().find(|row| row.1.includes(first) && row.2.includes(second))?;
        let (rule, most) = (row.0, entry.severity(self.function.isa.processor().family()));
        let severity = self.overlap(producer, consumer)?.min(most);
        let entry = Entry { producer: producer as u32, ..*entry };
        Some(Need { rule, severity, entry, registers: None })
    }

    fn overlap(&mut self, producer: usize, consumer: usize) -> Option<Severity> {
        let Some(first) = self.span(producer) else { return Some(Severity::Note) };
        let origin = first.start.root.map(|root| root.origin);
        if self.reads_arguments(producer, first) {
            return None;
        }
        let Some(second) = self.span(consumer) else { return Some(Severity::Note) };
        // Around a loop, one definition has two values.
        let is_same_value = producer < consumer || matches!(origin, None | Some(Origin::Entry));
        if first.start.root != second.start.root || !is_same_value {
            return Some(Severity::Note);
        }
        let ends_before =
            |a: Span, b: Span| a.start.high.saturating_add(a.most_bytes) <= b.start.low;
        let starts_in = |a: Span, b: Span| {
            (0..b.least_bytes).contains(&a.start.low.saturating_sub(b.start.low))
        };
        if ends_before(first, second) || ends_before(second, first) {
            None
        } else if starts_in(first, second) || starts_in(second, first) {
            Some(Severity::Warning)
        } else {
            Some(Severity::Note)
        }
    }

    /// The pointers that a kernel starts with lead to its arguments, which nothing writes.
    fn reads_arguments(&self, index: usize, span: Span) -> bool {
        let (Some(kernel), Some(root)) = (self.function.descriptor(), span.start.root) else {
            return false;
        };
        SCALAR_LOAD.includes(self.function.steps[index].class)
            && root.origin == Origin::Entry
            && kernel.first_preloaded_sgpr().is_none_or(|first| root.register < first)
    }

    fn span(&mut self, index: usize) -> Option<Span> {
        if let Some(&known) = self.spans.get(&index) {
            return known;
        }
        let span = self.measure(index);
        self.spans.insert(index, span);
        span
    }

    fn measure(&mut self, index: usize) -> Option<Span> {
        let step = &self.function.steps[index];
        if step.is(Class::BARRIER | Class::TENSOR | Class::IMAGE | Class::ADDTID) {
            return None;
        }
        let offset = step.instruction.memory_offset().unwrap_or(0).into();
        let mut start = Value::constant(offset);
        if step.is(Class::ASYNC) {
            // The LDS address comes first in a load, and stands for the data in a store.
            let role = if step.is(Class::LOAD) { Role::Address } else { Role::Data };
            start = start.plus(self.evaluator.operand(index, role))?;
            return Some(Span { start, least_bytes: 1, most_bytes: 16 });
        }
        if step.is(Class::LDS_DMA) {
            let isa = self.function.isa;
            let lanes = if isa.wave_size() == WaveSize::Wave32 { 32 } else { 64 };
            let widest = if isa.processor().family() == Family::Gfx950 { 16 } else { 4 };
            start = start.plus(self.evaluator.register(index, Registers::M0))?;
            return Some(Span { start, least_bytes: 4 * lanes, most_bytes: widest * lanes });
        }
        for role in [Role::Base, Role::Offset, Role::Address] {
            start = start.plus(self.evaluator.operand(index, role))?;
        }
        let moved = [Role::Dst, Role::Data]
            .into_iter()
            .find_map(|role| self.function.registers(step, role));
        let bytes = 4 * i64::from(moved.map_or(1, Registers::count));
        let second =
            step.instruction.second_memory_offset().map_or(0, |second| i64::from(second) - offset);
        start.low += second.min(0);
        let least_bytes = if second == 0 { bytes } else { 4 };
        Some(Span { start, least_bytes, most_bytes: bytes + second.abs() })
    }
}
