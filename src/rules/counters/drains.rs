//! Instructions that need some counters at zero, whatever registers they use.

use wavemend_decoder::{Class, Counter, Counters, Family, Field, Operation, Processor};

use super::queues::Queue;
use crate::lift::{Exit, Step};
use crate::rules::Severity::{self, Error, Note, Warning};
use crate::rules::{Rule, registry::*};

pub(super) struct Drain {
    pub rule: &'static Rule,
    pub severity: Severity,
    /// The step has one of these, or leaves the function if there are none.
    pub classes: Class,
    applies: fn(&Step, Exit, Family) -> bool,
    pub counters: Counters,
    /// The one queue that matters, if the counters' other queues do not.
    pub only: Option<Queue>,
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

    /// The exit is `Local` but for a block's last step.
    pub(super) fn is_before(&self, step: &Step, exit: Exit, family: Family) -> bool {
        (self.classes.is_empty() || step.is(self.classes)) && (self.applies)(step, exit, family)
    }
}

const MESSAGE_GS_DONE: u16 = 3;
const SCOPE_SYSTEM: u32 = 3;

const fn drain(
    rule: &'static Rule,
    severity: Severity,
    counters: Counters,
    classes: Class,
    applies: fn(&Step, Exit, Family) -> bool,
) -> Drain {
    Drain { rule, severity, classes, applies, counters, only: None }
}

#[rustfmt::skip]
pub(super) static DRAINS: &[Drain] = {
    use Counter::*;
    const EXIT: Class = Class::empty();
    &[
        drain(RETURN_WAIT, Error, ACROSS_CALLS, EXIT, |_, exit, _| exit == Exit::Return),
        // A tail call through a pointer needs no wait, and looks the same.
        drain(RETURN_WAIT, Note, ACROSS_CALLS, EXIT, |_, exit, _| exit == Exit::ReturnOrTailCall),
        drain(BARRIER_DRAIN, Error, ACROSS_CALLS, Class::BARRIER,
            |step, _, _| step.operation == Operation::Barrier),
        drain(INVALIDATE_AFTER_LOADS, Error, Counters::of(&[Vm]), Class::INVALIDATE,
            |step, _, _| step.operation != Operation::InvalidateL2),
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
