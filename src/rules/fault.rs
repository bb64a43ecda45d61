//! What the engines find: a broken rule, in terms of one function's steps.

use wavemend_decoder::{Instruction, Registers, Wait};

use super::counters::Retirement;
use super::{Rule, Severity, registry};
use crate::lift::{Function, Program};

#[derive(Clone)]
pub(crate) struct Fault {
    pub rule: &'static Rule,
    pub severity: Severity,
    /// The step that the remedy applies to: nearly always the consumer.
    pub step: usize,
    /// The consumer, where it is not `step`.
    pub consumer: Option<Place>,
    pub producer: Option<Place>,
    pub registers: Option<Registers>,
    pub distance: Option<Distance>,
    /// For a missing wait, what would have retired the producer.
    pub retirement: Option<Retirement>,
    pub remedy: Remedy,
    /// Nothing shows the function's wave size, and in wave32 there is no fault.
    pub is_wave64_only: bool,
}

impl Fault {
    pub(crate) fn new(
        rule: &'static Rule,
        severity: Severity,
        step: usize,
        remedy: Remedy,
    ) -> Self {
        Self {
            rule,
            severity,
            step,
            consumer: None,
            producer: None,
            registers: None,
            distance: None,
            retirement: None,
            remedy,
            is_wave64_only: false,
        }
    }

    pub(crate) fn consumer(&self) -> Place {
        self.consumer.unwrap_or(Place::here(self.step))
    }

    /// Whether it is about what the function's caller left in flight.
    pub(crate) fn is_inherited(&self) -> bool {
        self.rule == registry::CALLEE_ENTRY_WAIT
    }

    /// Whether it is about how a kernel starts, whichever instruction comes first.
    pub(crate) fn is_about_entry(&self) -> bool {
        self.rule == registry::ENTRY_VMEM
    }

    pub(crate) fn after(self, producer: usize) -> Self {
        Self { producer: Some(Place::here(producer)), ..self }
    }

    pub(crate) fn through(self, registers: Registers) -> Self {
        Self { registers: Some(registers), ..self }
    }
}

/// A step of the function being checked, or of one that it calls.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Place {
    /// The address of the callee.
    pub callee: Option<u64>,
    pub step: usize,
}

impl Place {
    pub(crate) fn here(step: usize) -> Self {
        Self { callee: None, step }
    }

    /// The function that holds it, given the one being checked.
    pub(crate) fn function<'a>(
        self,
        program: &'a Program<'_>,
        checked: &'a Function,
    ) -> &'a Function {
        self.callee.and_then(|address| program.callee(address)).unwrap_or(checked)
    }
}

/// What lies between a producer and its consumer, on the worst path.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
#[non_exhaustive]
pub struct Distance {
    /// How many are needed. `None` where no distance is enough, as for a missing wait.
    pub needed: Option<u32>,
    /// How many there are.
    pub found: u32,
    /// What is counted, in the plural: wait states, VALUs or instructions.
    pub unit: &'static str,
}

/// The least change that satisfies the strictest source.
#[derive(Clone, PartialEq, Eq)]
pub(crate) enum Remedy {
    Wait(Wait),
    /// This many more wait states.
    Nops(u8),
    /// This many more `v_nop`.
    VectorNops(u8),
    /// The wait, which may be empty, and then these instructions, directly before the step.
    Insert(Wait, Vec<Instruction>),
    /// These instructions, directly after the step.
    Append(Vec<Instruction>),
    Replace(Instruction),
    /// Allocate at least this many VGPRs to the kernel.
    Allocate(u16),
    /// It takes a person to choose.
    None,
}
