//! Instructions that need some counters at zero, whatever registers they use.

use wavemend_decoder::{Class, Counter, Counters, Field, Operation, Processor, Property};

use crate::analysis::in_flight::{Dependency, Pending, SCOPE_SYSTEM, WaitEvent, has_wide_scope};
use crate::ir::{Exit, Inst};
use crate::rules::Severity::{Error, Note, Warning};
use crate::rules::registry::*;
use crate::rules::{Query, Rule, Severity};

pub(super) struct Drain {
    pub rule: &'static Rule,
    pub severity: Severity,
    /// The instruction has one of these, or leaves the function if there are none.
    pub classes: Class,
    applies: fn(&Inst, Exit, Processor) -> bool,
    counters: Counters,
    /// The one queue that matters, if the counters' other queues do not.
    only: Option<WaitEvent>,
    /// The kind of operation that matters; `Latest` for all.
    dependency: Dependency,
    /// Whether it holds only for code that may run with XNACK on, or only for other code.
    replay: Option<bool>,
}

/// What the calling convention drains on entry to a function and before its return.
pub(crate) const ACROSS_CALLS: Counters = {
    use Counter::*;
    Counters::of(&[Vm, Lgkm, Exp, Sample, Bvh, Km])
};

pub(crate) fn across_calls(processor: Processor) -> Counters {
    let present = ACROSS_CALLS.iter().filter(|&counter| processor.counter_max(counter).is_some());
    present.collect()
}

impl Drain {
    const fn only(self, event: WaitEvent) -> Self {
        Self { only: Some(event), ..self }
    }

    const fn awaiting(self, dependency: Dependency) -> Self {
        Self { dependency, ..self }
    }

    const fn if_replay(self, may_replay: bool) -> Self {
        Self { replay: Some(may_replay), ..self }
    }

    pub(super) fn is_wanted(&self, query: &Query<'_>) -> bool {
        query.wants(self.rule, self.severity) && self.replay.is_none_or(|it| it == query.may_replay)
    }

    pub(super) fn awaits(&self, entry: &Pending) -> bool {
        let dependency = match entry.key.dependency {
            Dependency::IsFirst(_) => Dependency::Latest,
            other => other,
        };
        dependency == self.dependency
            && self.counters.contains(entry.counter)
            && self.only.is_none_or(|only| only == entry.key.event)
    }

    /// The exit is `Local` but for a block's last instruction.
    pub(super) fn is_before(&self, inst: &Inst, exit: Exit, processor: Processor) -> bool {
        (self.classes.is_empty() || inst.is(self.classes)) && (self.applies)(inst, exit, processor)
    }
}

const MESSAGE_GS_DONE: u16 = 3;

fn is_dealloc(inst: &Inst, _: Exit, _: Processor) -> bool {
    inst.deallocates_vgprs()
}

fn is_barrier(inst: &Inst, _: Exit, _: Processor) -> bool {
    inst.operation == Operation::Barrier
}

fn is_first_level(inst: &Inst, _: Exit, _: Processor) -> bool {
    inst.operation != Operation::InvalidateL2
}

/// Whether a store is one that can release, or `None` if its encoding does not say.
fn releases(inst: &Inst, processor: Processor) -> Option<bool> {
    if inst.is(Class::ATOMIC) { Some(true) } else { has_wide_scope(inst, processor) }
}

/// Whether another workgroup could see a store.
fn is_shared(inst: &Inst) -> bool {
    inst.is(Class::VMEM | Class::SMEM) && !inst.is(Class::SCRATCH)
}

const fn drain(
    rule: &'static Rule,
    severity: Severity,
    counters: Counters,
    classes: Class,
    applies: fn(&Inst, Exit, Processor) -> bool,
) -> Drain {
    let dependency = Dependency::Latest;
    Drain { rule, severity, classes, applies, counters, only: None, dependency, replay: None }
}

#[rustfmt::skip]
pub(super) static DRAINS: &[Drain] = {
    use Counter::{Bvh, Km, Lgkm, Sample, Store, Vm, X};
    const EXIT: Class = Class::empty();
    const WRITES: Counters = Counters::of(&[Vm, Store]);
    &[
        // These come first, so that they and not a general rule name a write-back's violation.
        drain(WRITEBACK_WAIT, Error, WRITES, Class::STORE,
            |inst, _, processor| is_shared(inst) && releases(inst, processor) == Some(true)).awaiting(Dependency::Writeback),
        drain(WRITEBACK_WAIT, Warning, WRITES, Class::STORE,
            |inst, _, processor| is_shared(inst) && releases(inst, processor).is_none()).awaiting(Dependency::Writeback),
        drain(WRITEBACK_WAIT, Note, WRITES, Class::STORE,
            |inst, _, processor| is_shared(inst) && releases(inst, processor) == Some(false)).awaiting(Dependency::Writeback),
        drain(WRITEBACK_WAIT, Error, WRITES, EXIT, |_, exit, _| exit == Exit::Return).awaiting(Dependency::Writeback),
        // A callee starts with a wait for vmcnt, but with none for storecnt.
        drain(WRITEBACK_WAIT, Warning, Counters::of(&[Store]), EXIT,
            |_, exit, _| matches!(exit, Exit::Call(_) | Exit::TailCall(_) | Exit::ReturnOrTailCall))
            .awaiting(Dependency::Writeback),
        drain(DEALLOC_SCRATCH_STORE, Error, WRITES, Class::MESSAGE, is_dealloc).awaiting(Dependency::ScratchStore),
        drain(DEALLOC_SCRATCH_STORE, Note, WRITES, Class::MESSAGE, is_dealloc).awaiting(Dependency::PossibleScratchStore),
        drain(RETURN_WAIT, Error, ACROSS_CALLS, EXIT, |_, exit, _| exit == Exit::Return),
        // A tail call through a pointer needs no wait, and looks the same.
        drain(RETURN_WAIT, Note, ACROSS_CALLS, EXIT, |_, exit, _| exit == Exit::ReturnOrTailCall),
        drain(BARRIER_DRAIN, Error, ACROSS_CALLS, Class::BARRIER, is_barrier).if_replay(true),
        drain(BARRIER_DRAIN, Error, ACROSS_CALLS, Class::BARRIER, is_barrier).if_replay(false).awaiting(Dependency::SideEffect),
        // LLVM drains loads too. With no fault to replay, MIOpen and Tensile prefetch across barriers.
        drain(BARRIER_DRAIN, Note, ACROSS_CALLS, Class::BARRIER, is_barrier).if_replay(false),
        drain(INVALIDATE_AFTER_LOADS, Warning, Counters::of(&[Vm]), Class::INVALIDATE, is_first_level)
            .awaiting(Dependency::CoherentLoad),
        // The memory model needs only the acquire's own load. LLVM waits for all, and calls that a leftover.
        drain(INVALIDATE_AFTER_LOADS, Note, Counters::of(&[Vm]), Class::INVALIDATE, is_first_level),
        drain(INVALIDATE_AFTER_LOADS, Error, Counters::of(&[Vm]), Class::MESSAGE, |inst, _, processor| {
            processor.has(Property::GsDoneMessage) && inst.instruction.immediate().is_some_and(|id| id & 0xf == MESSAGE_GS_DONE)
        }),
        drain(GDS_ORDERED, Error, Counters::of(&[Lgkm]), Class::GWS, |_, _, _| true).only(WaitEvent::Gds),
        // An atomic store needs no drain, and looks the same.
        drain(SYSTEM_STORE_DRAIN, Note, Counters::of(&[Vm, Sample, Bvh, Km, Store]), Class::STORE,
            |inst, _, _| !inst.is(Class::ATOMIC) && inst.instruction.field(Field::Scope) == Some(SCOPE_SYSTEM)),
        drain(XCNT_DRAIN, Warning, Counters::of(&[X]), Class::ATOMIC, |inst, _, _| inst.is(Class::VMEM))
            .only(WaitEvent::VectorTranslation),
    ]
};
