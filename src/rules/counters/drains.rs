//! Instructions that need some counters at zero, whatever registers they use.

use wavemend_decoder::{Class, Counter, Counters, Family, Field, Operation, Processor};

use super::in_flight::{Entry, Hold};
use super::issue::{SCOPE_SYSTEM, has_wide_scope};
use super::queues::{Queue, Queues};
use crate::lift::{Exit, Step};
use crate::rules::Severity::{self, Error, Note, Warning};
use crate::rules::{Rule, registry::*};

pub(super) struct Drain {
    pub rule: &'static Rule,
    pub severity: Severity,
    /// The step has one of these, or leaves the function if there are none.
    pub classes: Class,
    applies: fn(&Step, Exit, Family) -> bool,
    counters: Counters,
    /// The one queue that matters, if the counters' other queues do not.
    only: Option<Queue>,
    /// The kind of operation that matters; `Newest` for all.
    hold: Hold,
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
    const fn only(self, queue: Queue) -> Self {
        Self { only: Some(queue), ..self }
    }

    const fn awaiting(self, hold: Hold) -> Self {
        Self { hold, ..self }
    }

    pub(super) fn awaits(&self, entry: &Entry, queues: Queues) -> bool {
        let hold = match entry.key.hold {
            Hold::IsFirst(_) => Hold::Newest,
            other => other,
        };
        hold == self.hold
            && self.counters.contains(queues.counter(entry.key.queue))
            && self.only.is_none_or(|only| only == entry.key.queue)
    }

    /// The exit is `Local` but for a block's last step.
    pub(super) fn is_before(&self, step: &Step, exit: Exit, family: Family) -> bool {
        (self.classes.is_empty() || step.is(self.classes)) && (self.applies)(step, exit, family)
    }
}

const MESSAGE_GS_DONE: u16 = 3;
const MESSAGE_DEALLOC_VGPRS: u16 = 3;

fn is_dealloc(step: &Step, _: Exit, _: Family) -> bool {
    step.is(Class::SOPP) && step.instruction.immediate() == Some(MESSAGE_DEALLOC_VGPRS)
}

fn is_first_level(step: &Step, _: Exit, _: Family) -> bool {
    step.operation != Operation::InvalidateL2
}

/// Whether a store is one that can release, or `None` if its encoding does not say.
fn releases(step: &Step, family: Family) -> Option<bool> {
    if step.is(Class::ATOMIC) { Some(true) } else { has_wide_scope(step, family) }
}

/// Whether another workgroup could see a store.
fn is_shared(step: &Step) -> bool {
    step.is(Class::VMEM | Class::SMEM) && !step.is(Class::SCRATCH)
}

const fn drain(
    rule: &'static Rule,
    severity: Severity,
    counters: Counters,
    classes: Class,
    applies: fn(&Step, Exit, Family) -> bool,
) -> Drain {
    Drain { rule, severity, classes, applies, counters, only: None, hold: Hold::Newest }
}

#[rustfmt::skip]
pub(super) static DRAINS: &[Drain] = {
    use Counter::{Bvh, Km, Lgkm, Sample, Store, Vm, X};
    const EXIT: Class = Class::empty();
    const WRITES: Counters = Counters::of(&[Vm, Store]);
    &[
        // These come first, so that they and not a general rule name a write-back's fault.
        drain(WRITEBACK_WAIT, Error, WRITES, Class::STORE,
            |step, _, family| is_shared(step) && releases(step, family) == Some(true)).awaiting(Hold::Writeback),
        drain(WRITEBACK_WAIT, Warning, WRITES, Class::STORE,
            |step, _, family| is_shared(step) && releases(step, family).is_none()).awaiting(Hold::Writeback),
        drain(WRITEBACK_WAIT, Note, WRITES, Class::STORE,
            |step, _, family| is_shared(step) && releases(step, family) == Some(false)).awaiting(Hold::Writeback),
        drain(WRITEBACK_WAIT, Error, WRITES, EXIT, |_, exit, _| exit == Exit::Return).awaiting(Hold::Writeback),
        // A callee starts with a wait for vmcnt, but with none for storecnt.
        drain(WRITEBACK_WAIT, Warning, Counters::of(&[Store]), EXIT,
            |_, exit, _| matches!(exit, Exit::Call(_) | Exit::TailCall(_) | Exit::ReturnOrTailCall))
            .awaiting(Hold::Writeback),
        drain(DEALLOC_SCRATCH_STORE, Error, WRITES, Class::MESSAGE, is_dealloc).awaiting(Hold::ScratchStore),
        drain(DEALLOC_SCRATCH_STORE, Note, WRITES, Class::MESSAGE, is_dealloc).awaiting(Hold::PossibleScratchStore),
        drain(RETURN_WAIT, Error, ACROSS_CALLS, EXIT, |_, exit, _| exit == Exit::Return),
        // A tail call through a pointer needs no wait, and looks the same.
        drain(RETURN_WAIT, Note, ACROSS_CALLS, EXIT, |_, exit, _| exit == Exit::ReturnOrTailCall),
        drain(BARRIER_DRAIN, Error, ACROSS_CALLS, Class::BARRIER,
            |step, _, _| step.operation == Operation::Barrier),
        drain(INVALIDATE_AFTER_LOADS, Warning, Counters::of(&[Vm]), Class::INVALIDATE, is_first_level)
            .awaiting(Hold::CoherentLoad),
        // The memory model needs only the acquire's own load. LLVM waits for all, and calls that a leftover.
        drain(INVALIDATE_AFTER_LOADS, Note, Counters::of(&[Vm]), Class::INVALIDATE, is_first_level),
        drain(INVALIDATE_AFTER_LOADS, Error, Counters::of(&[Vm]), Class::MESSAGE, |step, _, family| {
            family < Family::Gfx110 && step.instruction.immediate().is_some_and(|id| id & 0xf == MESSAGE_GS_DONE)
        }),
        drain(GDS_ORDERED, Error, Counters::of(&[Lgkm]), Class::GWS, |_, _, _| true).only(Queue::Gds),
        // An atomic store needs no drain, and looks the same.
        drain(SYSTEM_STORE_DRAIN, Note, Counters::of(&[Vm, Sample, Bvh, Km, Store]), Class::STORE,
            |step, _, _| !step.is(Class::ATOMIC) && step.instruction.field(Field::Scope) == Some(SCOPE_SYSTEM)),
        drain(XCNT_DRAIN, Warning, Counters::of(&[X]), Class::ATOMIC, |step, _, _| step.is(Class::VMEM))
            .only(Queue::VectorTranslation),
    ]
};
