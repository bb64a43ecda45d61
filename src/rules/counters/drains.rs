//! Instructions that need some counters at zero, whatever registers they use.

use wavemend_decoder::{Class, Counter, Counters, Family, Field, Operation, Processor};

use super::queues::Queue;
use crate::lift::{Exit, Step};
use crate::rules::Severity::{self, Error, Note, Warning};
use crate::rules::{Rule, registry::*};

pub(super) struct Drain {
    pub rule: &'static Rule,
    pub severity: Severity,
    /// Whether the rule is about this step. The exit is `Local` but for a block's last step.
    pub applies: fn(&Step, Exit, Family) -> bool,
    pub counters: Counters,
    /// The one queue that matters, if the counters' other queues do not.
    pub only: Option<Queue>,
}

/// What the calling convention drains on entry to a function and before its return.
pub(crate) const ACROSS_CALLS: Counters = {
    use Counter::*;
    Counters::of(&[Vm, Lgkm, Exp, Sample, Bvh, Km])
};

pub(super) fn across_calls(processor: Processor) -> Counters {
    let present = ACROSS_CALLS.iter().filter(|&counter| processor.counter_max(counter).is_some());
    present.collect()
}

/// A quick test that every step with a row passes.
pub(super) fn may_apply(step: &Step, exit: Exit) -> bool {
    const CLASSES: Class = Class::BARRIER
        .union(Class::INVALIDATE)
        .union(Class::MESSAGE)
        .union(Class::GWS)
        .union(Class::STORE);
    step.is(CLASSES) || exit != Exit::Local
}

const MESSAGE_GS_DONE: u16 = 3;
const SCOPE_SYSTEM: u32 = 3;

const fn drain(
    rule: &'static Rule,
    severity: Severity,
    counters: Counters,
    applies: fn(&Step, Exit, Family) -> bool,
) -> Drain {
    Drain { rule, severity, applies, counters, only: None }
}

pub(super) static DRAINS: &[Drain] = {
    use Counter::*;
    &[
        drain(RETURN_WAIT, Error, ACROSS_CALLS, |_, exit, _| exit == Exit::Return),
        // A tail call through a pointer needs no wait, and looks the same.
        drain(RETURN_WAIT, Note, ACROSS_CALLS, |_, exit, _| exit == Exit::ReturnOrTailCall),
        drain(BARRIER_DRAIN, Error, ACROSS_CALLS, |step, _, _| {
            step.operation == Operation::Barrier
        }),
        drain(INVALIDATE_AFTER_LOADS, Error, Counters::of(&[Vm]), |step, _, _| {
            step.is(Class::INVALIDATE) && step.operation != Operation::InvalidateL2
        }),
        drain(INVALIDATE_AFTER_LOADS, Error, Counters::of(&[Vm]), |step, _, family| {
            step.is(Class::MESSAGE)
                && family < Family::Gfx110
                && step.instruction.immediate().is_some_and(|id| id & 0xf == MESSAGE_GS_DONE)
        }),
        Drain {
            only: Some(Queue::Gds),
            ..drain(GDS_ORDERED, Error, Counters::of(&[Lgkm]), |step, _, _| step.is(Class::GWS))
        },
        // An atomic store needs no drain, and looks the same.
        drain(
            SYSTEM_STORE_DRAIN,
            Note,
            Counters::of(&[Vm, Sample, Bvh, Km, Store]),
            |step, _, _| {
                step.is(Class::STORE)
                    && !step.is(Class::ATOMIC)
                    && step.instruction.field(Field::Scope) == Some(SCOPE_SYSTEM)
            },
        ),
        Drain {
            only: Some(Queue::VectorTranslation),
            ..drain(XCNT_DRAIN, Warning, Counters::of(&[X]), |step, _, _| {
                step.is(Class::ATOMIC) && step.is(Class::VMEM)
            })
        },
    ]
};
