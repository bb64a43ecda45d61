//! The rules on memory that an operation in flight has yet to read or write.
//!
//! For scalar memory, provably disjoint is silent, evidence of overlap is a warning, and the rest is
//! a note. LDS addresses are left to the race check. Here they give notes, for what it cannot see.

use std::cell::LazyCell;

use index_vec::IndexVec;
use rustc_hash::FxHashMap;
use wavemend_decoder::{Class, Operation, Property, Registers, Role};

use super::{Need, conflicts};
use crate::analysis::in_flight::{
    Dependency, MemoryAccess, Pending, PendingSet, WaitEvents, has_wide_scope,
};
use crate::analysis::values::ranges::{Evaluator, Origin, Value};
use crate::code_object::InitialValue;
use crate::ir::{BlockId, Function, Inst, InstId};
use crate::rules::registry::*;
use crate::rules::{Query, Rule, Severity};

/// Following every access by itself would make the state grow with the function. So past this many,
/// the code is cut into as many stretches, and one entry stands for all the accesses of a stretch.
const MAX_FOLLOWED: usize = 128;

/// Instructions with one of `any`, all of `all` and none of `none`.
#[derive(Clone, Copy)]
struct InstKind {
    any: Class,
    all: Class,
    none: Class,
}

impl InstKind {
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
const DMA_LOAD: InstKind = InstKind::new(Class::LDS_DMA, Class::LOAD, COPIES);
const COPY_TO_LDS: InstKind = InstKind::new(COPIES, Class::LOAD, Class::DS);
const COPY_FROM_LDS: InstKind = InstKind::new(COPIES, Class::STORE, Class::DS);
const LDS_ACCESS: InstKind = InstKind::new(Class::DS, NONE, NOT_LDS.union(Class::ASYNC));
const LDS_READ: InstKind = InstKind::new(Class::DS, Class::LOAD, NOT_LDS);
const LDS_WRITE: InstKind = InstKind::new(Class::DS, Class::STORE, NOT_LDS.union(Class::ASYNC));
const BARRIER: InstKind = InstKind::new(Class::BARRIER, NONE, NONE);
const NOT_SHARED: Class = COPIES.union(Class::LDS_DMA).union(Class::SCRATCH);
const SHARED_LOAD: InstKind = InstKind::new(Class::VMEM, Class::LOAD, NOT_SHARED);
const SHARED_STORE: InstKind = InstKind::new(Class::VMEM, Class::STORE, NOT_SHARED);
const SCALAR_LOAD: InstKind = InstKind::new(Class::SMEM, Class::LOAD, Class::TIMER);
const SCALAR_STORE: InstKind = InstKind::new(Class::SMEM, Class::STORE, NONE);
const VECTOR_STORE: InstKind =
    InstKind::new(Class::VMEM, Class::STORE, Class::SCRATCH.union(COPIES));

/// What decides whether two accesses conflict.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Judge {
    Addresses,
    /// The scope of the store, and whether an acquire follows the barrier.
    Scopes,
    /// Nothing does, so it is a note.
    Nothing,
    /// The same, but sound code does this all the time. It matters only if a change brings it.
    Change,
}

/// The rule, the access in flight, and the one that must wait for it.
type AliasRule = (&'static Rule, InstKind, InstKind, Judge);

type RowMask = u16;
const _: () = assert!(ALIAS_RULES.len() <= RowMask::BITS as usize);

const ALIAS_RULES: &[AliasRule] = &[
    (LDS_DMA_USE, DMA_LOAD, LDS_ACCESS, Judge::Nothing),
    (LDS_DMA_USE, DMA_LOAD, BARRIER, Judge::Nothing),
    (LDS_DMA_WAR, LDS_READ, DMA_LOAD, Judge::Nothing),
    (LDS_DMA_WAR, LDS_READ, COPY_TO_LDS, Judge::Nothing),
    (ASYNC_LDS_USE, COPY_TO_LDS, LDS_ACCESS, Judge::Nothing),
    (ASYNC_LDS_USE, COPY_TO_LDS, BARRIER, Judge::Nothing),
    (ASYNC_LDS_USE, COPY_FROM_LDS, LDS_WRITE, Judge::Nothing),
    (ASYNC_LDS_USE, COPY_FROM_LDS, BARRIER, Judge::Nothing),
    (LDS_BARRIER_WAIT, LDS_ACCESS, BARRIER, Judge::Nothing),
    (BARRIER_MEMORY_WAIT, SHARED_STORE, BARRIER, Judge::Scopes),
    (BARRIER_MEMORY_WAIT, SHARED_LOAD, BARRIER, Judge::Change),
    (SMEM_LOAD_VMEM_STORE, SCALAR_LOAD, VECTOR_STORE, Judge::Addresses),
    (SCALAR_STORE_LOAD, SCALAR_STORE, SCALAR_LOAD, Judge::Addresses),
];

/// Where a queue holds the aperture, and where a callee is given the queue.
const APERTURE_IN_QUEUE: i32 = 0x40;
const CALLEE_QUEUE_POINTER: u16 = 6;

pub(super) fn may_load_aperture(function: &Function) -> bool {
    !function.isa.processor().has(Property::ApertureRegisters)
        && function.classes.contains(Class::FLAT)
}

fn aperture_loads(function: &Function, evaluator: &mut Evaluator<'_>) -> Vec<InstId> {
    let queue = function.descriptor().map_or(Some(CALLEE_QUEUE_POINTER), |kernel| {
        kernel.initial_sgprs_of(InitialValue::QueuePointer).map(|it| it.first())
    });
    let Some(queue) = queue.filter(|_| may_load_aperture(function)) else { return Vec::new() };
    let loads_it = |&(index, inst): &(InstId, &Inst)| {
        SCALAR_LOAD.includes(inst.class)
            && inst.instruction.memory_offset() == Some(APERTURE_IN_QUEUE)
            && evaluator
                .operand(index, Role::Base)
                .root
                .is_some_and(|root| (root.origin, root.register) == (Origin::Entry, queue))
    };
    function.reachable_insts().filter(loads_it).map(|(index, _)| index).collect()
}

/// Empty if there are no rows. An epilogue's stores, which no barrier follows, then cost nothing.
fn rows_ahead(
    function: &Function,
    rows: &[&AliasRule],
    consumers: Class,
    lists_notes: bool,
) -> IndexVec<BlockId, RowMask> {
    let cfg = &function.cfg;
    if rows.is_empty() {
        return IndexVec::new();
    }
    let has_wide_store = LazyCell::new(|| function.insts.iter().any(is_for_device));
    let may_warn = |barrier| lists_notes || acquires(function, barrier) || *has_wide_store;
    let mut ahead = cfg.table(0);
    for &block in &cfg.order {
        for (id, inst) in function.enumerate(cfg[block].insts).filter(|it| it.1.is(consumers)) {
            let matters = |row: &AliasRule| {
                row.2.includes(inst.class) && (row.3 != Judge::Scopes || may_warn(id))
            };
            ahead[block] |=
                rows.iter().rev().fold(0, |all, row| all << 1 | RowMask::from(matters(row)));
        }
    }
    let mut pending = cfg.order.clone();
    while let Some(block) = pending.pop() {
        for &earlier in cfg.predecessors(block) {
            if ahead[block] & !ahead[earlier] != 0 {
                ahead[earlier] |= ahead[block];
                pending.push(earlier);
            }
        }
    }
    ahead
}

/// Whether the waves invalidate their cache just after a barrier, and then load.
fn acquires(function: &Function, barrier: InstId) -> bool {
    let after = || function.below(barrier).iter();
    let next = || after().find(|it| !it.is_idle() && it.operation != Operation::BarrierWait);
    let is_access = |it: &&Inst| it.is(Class::VMEM | Class::DS) && !it.is(Class::INVALIDATE);
    function.descriptor().is_some_and(|it| it.spans_two_compute_units())
        && next().is_some_and(|it| it.is(Class::INVALIDATE))
        && after().find(is_access).is_some_and(|it| SHARED_LOAD.includes(it.class))
}

/// Whether it is a plain store with the device's scope.
fn is_for_device(inst: &Inst) -> bool {
    SHARED_STORE.includes(inst.class)
        && !inst.is(Class::ATOMIC)
        && inst.isa().processor().has(Property::ScopeField)
        && has_wide_scope(inst, inst.isa().processor()) == Some(true)
}

/// The bytes that an access touches.
#[derive(Clone, Copy)]
struct Span {
    start: Value,
    bytes: i64,
}

pub(super) struct Memory<'a> {
    function: &'a Function,
    rows: Vec<&'static AliasRule>,
    /// The classes of which every consumer has one.
    consumers: Class,
    /// For each block, a bit for each of `rows` that has a consumer there or on a path from there.
    ahead: IndexVec<BlockId, RowMask>,
    /// That of the current block.
    open_rows: RowMask,
    evaluator: Evaluator<'a>,
    /// On gfx7 and gfx8, the instructions that load the high word of flat addresses in LDS.
    aperture_loads: Vec<InstId>,
    spans: FxHashMap<InstId, Option<Span>>,
    /// The least severity of accesses that may overlap.
    least_overlap: Severity,
}

impl<'a> Memory<'a> {
    pub(super) fn new(function: &'a Function, query: &Query<'_>) -> Self {
        let counts_stores = function.isa.processor().has(Property::StoreCounter);
        let applies = |&&(rule, first, second, judge): &&AliasRule| {
            let most = if matches!(judge, Judge::Addresses | Judge::Scopes) {
                Severity::Warning
            } else {
                Severity::Note
            };
            first.may_be_among(function.classes)
                && second.may_be_among(function.classes)
                && query.wants(rule, most)
                && (judge != Judge::Scopes || query.level == Severity::Note || counts_stores)
                && (judge != Judge::Change || query.guards_waits)
        };
        let rows: Vec<&AliasRule> = ALIAS_RULES.iter().filter(applies).collect();
        let mut evaluator = Evaluator::new(function);
        let aperture_loads = aperture_loads(function, &mut evaluator);
        let consumers = rows.iter().fold(NONE, |all, row| all | row.2.any);
        let lists_notes = query.level == Severity::Note;
        let (ahead, spans) =
            (rows_ahead(function, &rows, consumers, lists_notes), FxHashMap::default());
        let least_overlap = if query.hides_values { Severity::Warning } else { Severity::Note };
        Self {
            function,
            rows,
            consumers,
            ahead,
            open_rows: 0,
            evaluator,
            aperture_loads,
            spans,
            least_overlap,
        }
    }

    pub(super) fn enter(&mut self, block: BlockId) {
        self.open_rows = self.ahead.get(block).copied().unwrap_or(0);
    }

    pub(super) fn access(&mut self, index: InstId, state: &PendingSet) -> MemoryAccess {
        let dependency = self.dependency(index, state);
        MemoryAccess { dependency, uses_lds_aperture: self.uses_lds_aperture(index) }
    }

    fn uses_lds_aperture(&mut self, index: InstId) -> bool {
        let inst = &self.function[index];
        let is_flat = !self.aperture_loads.is_empty() && inst.is(Class::FLAT);
        let address = is_flat.then(|| self.function.registers(inst, Role::Address)).flatten();
        address.is_some_and(|pair| {
            self.evaluator.may_come_from(index, pair.first() + 1, &self.aperture_loads)
        })
    }

    fn is_producer(&self, inst: &Inst) -> bool {
        let mut rows = self.rows.iter().enumerate();
        rows.any(|(at, row)| self.open_rows >> at & 1 != 0 && row.1.includes(inst.class))
    }

    fn stretch_length(&self) -> usize {
        self.function.insts.len().div_ceil(MAX_FOLLOWED)
    }

    fn dependency(&self, index: InstId, state: &PendingSet) -> Option<Dependency> {
        if !self.is_producer(&self.function[index]) {
            return None;
        }
        let followed =
            state.entries.iter().filter(|it| matches!(it.key.dependency, Dependency::Memory(_)));
        Some(if followed.count() < MAX_FOLLOWED {
            Dependency::Memory(index)
        } else {
            Dependency::MemoryOfStretch(index - index.index() % self.stretch_length())
        })
    }

    pub(super) fn check(&mut self, index: InstId, state: &PendingSet, needs: &mut Vec<Need>) {
        let inst = &self.function[index];
        // Of a split barrier, it is the signal that publishes.
        if !inst.is(self.consumers) || inst.operation == Operation::BarrierWait {
            return;
        }
        for entry in &state.entries {
            needs.extend(match entry.key.dependency {
                Dependency::Memory(producer) => self.need(entry, producer, index),
                Dependency::MemoryOfStretch(first) => self.gravest_need(entry, first, index),
                _ => None,
            });
        }
    }

    /// Takes any access in the stretch from instruction `first` to be the one that is in flight.
    fn gravest_need(&mut self, entry: &Pending, first: InstId, consumer: InstId) -> Option<Need> {
        let (function, events) = (self.function, WaitEvents::of(self.function));
        let stretch =
            function.insts.iter_enumerated().skip(first.index()).take(self.stretch_length());
        let joins = |inst| events.joined_by(inst).any(|event| event == entry.key.event);
        stretch
            .filter(|(_, inst)| !inst.counters.is_empty() && joins(inst))
            .filter_map(|(producer, _)| self.need(entry, producer, consumer))
            .max_by_key(|need| need.severity)
    }

    fn need(&mut self, entry: &Pending, producer: InstId, consumer: InstId) -> Option<Need> {
        let [first, second] = [producer, consumer].map(|index| self.function[index].class);
        let row = self.rows.iter().find(|row| row.1.includes(first) && row.2.includes(second))?;
        let (rule, most) = (row.0, conflicts::max_severity(entry, self.function.isa.processor()));
        let severity = match row.3 {
            Judge::Addresses => self.overlap(producer, consumer)?.max(self.least_overlap).min(most),
            Judge::Scopes if self.is_meant_for_others(producer, consumer) => {
                Severity::Warning.min(most)
            }
            _ => Severity::Note,
        };
        let entry = Pending { producer, ..*entry };
        Some(Need { rule, severity, entry, registers: None })
    }

    /// From gfx10 a workgroup may span two caches. There a store is visibly meant for other waves
    /// if they invalidate theirs after the barrier and then load, or if it has the device's scope.
    fn is_meant_for_others(&self, store: InstId, barrier: InstId) -> bool {
        // LLVM drops this wait at the head of every loop, whatever the store is for.
        let is_acquired = store < barrier && acquires(self.function, barrier);
        let store = &self.function[store];
        is_acquired && !store.is(Class::ATOMIC) || is_for_device(store)
    }

    fn overlap(&mut self, producer: InstId, consumer: InstId) -> Option<Severity> {
        let Some(first) = self.span(producer) else { return Some(Severity::Note) };
        if self.reads_arguments(producer, first) {
            return None;
        }
        let Some(second) = self.span(consumer) else { return Some(Severity::Note) };
        if first.start.root != second.start.root {
            return Some(Severity::Note);
        }
        let ends_before = |a: Span, b: Span| a.start.high.saturating_add(a.bytes) <= b.start.low;
        let starts_in =
            |a: Span, b: Span| (0..b.bytes).contains(&a.start.low.saturating_sub(b.start.low));
        // Around a loop, one definition has two values.
        let is_redefined =
            first.start.root.is_some_and(|it| self.evaluator.may_redefine(it, producer, consumer));
        if ends_before(first, second) || ends_before(second, first) {
            is_redefined.then_some(Severity::Note)
        } else if (starts_in(first, second) || starts_in(second, first))
            && (producer < consumer || !is_redefined)
        {
            Some(Severity::Warning)
        } else {
            Some(Severity::Note)
        }
    }

    /// The pointers that a kernel starts with lead to its arguments, which nothing writes.
    fn reads_arguments(&self, index: InstId, span: Span) -> bool {
        let (Some(kernel), Some(root)) = (self.function.descriptor(), span.start.root) else {
            return false;
        };
        SCALAR_LOAD.includes(self.function[index].class)
            && root.origin == Origin::Entry
            && kernel.first_preloaded_sgpr().is_none_or(|first| root.register < first)
    }

    fn span(&mut self, index: InstId) -> Option<Span> {
        if let Some(&known) = self.spans.get(&index) {
            return known;
        }
        let span = self.measure(index);
        self.spans.insert(index, span);
        span
    }

    fn measure(&mut self, index: InstId) -> Option<Span> {
        let inst = &self.function[index];
        if inst.is(Class::IMAGE | Class::ADDTID) {
            return None;
        }
        let offset = inst.instruction.memory_offset().unwrap_or(0).into();
        let mut start = Value::constant(offset);
        for role in [Role::Base, Role::Offset, Role::Address] {
            start = start.plus(self.evaluator.operand(index, role))?;
        }
        let moved = [Role::Dst, Role::Data]
            .into_iter()
            .find_map(|role| self.function.registers(inst, role));
        let bytes = 4 * i64::from(moved.map_or(1, Registers::count));
        Some(Span { start, bytes })
    }
}
