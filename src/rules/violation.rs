//! What the engines find: a broken rule, in terms of one function's instructions.

use std::borrow::Cow;
use std::sync::Arc;

use wavemend_decoder::{Instruction, Registers, Wait};

use super::{Rule, Severity, Witness, registry};
use crate::analysis::in_flight::Retirement;
use crate::analysis::paths::Route;
use crate::code_object::RegisterCounts;
use crate::ir::{Function, InstId, Program};

#[derive(Clone, Debug)]
pub(crate) struct Violation {
    pub rule: &'static Rule,
    pub severity: Severity,
    /// The instruction that the remedy applies to: nearly always the consumer.
    pub inst: InstId,
    /// The consumer, where it is not `inst`.
    pub consumer: Option<InstRef>,
    pub producer: Option<InstRef>,
    pub registers: Option<Registers>,
    pub distance: Option<Distance>,
    pub trail: Trail,
    /// A path from the producer that no branch condition rules out, if the paths were looked at.
    pub route: Option<Box<Route>>,
    pub remedy: Remedy,
    /// For a violation that a run of the workgroup showed.
    pub witness: Option<Arc<Witness>>,
    /// What the message adds to the rule's summary.
    pub remark: Option<Cow<'static, str>>,
    /// Nothing shows the function's wave size, and in wave32 there is no violation.
    pub is_wave64_only: bool,
}

/// How to follow a violation from its producer along one path.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Trail {
    /// Until a wait retires the producer.
    Counter(Retirement),
    /// For this many wait states, or with `None` for ever.
    Hazard { wait_states: Option<u8> },
    /// Until a wait for this barrier.
    Signal(u16),
    /// The violation involves more than a producer and a consumer, or names only one of its producers.
    Untraced,
}

impl Violation {
    pub(crate) fn new(
        rule: &'static Rule,
        severity: Severity,
        inst: InstId,
        remedy: Remedy,
    ) -> Self {
        Self {
            rule,
            severity,
            inst,
            consumer: None,
            producer: None,
            registers: None,
            distance: None,
            trail: Trail::Untraced,
            route: None,
            remedy,
            witness: None,
            remark: None,
            is_wave64_only: false,
        }
    }

    pub(crate) fn consumer(&self) -> InstRef {
        self.consumer.unwrap_or(InstRef::here(self.inst))
    }

    /// For a missing wait, what would have retired the producer.
    pub(crate) fn retirement(&self) -> Option<Retirement> {
        match self.trail {
            Trail::Counter(retirement) => Some(retirement),
            _ => None,
        }
    }

    /// Whether it is about what the function's caller left in flight.
    pub(crate) fn is_inherited(&self) -> bool {
        self.rule == registry::CALLEE_ENTRY_WAIT
    }

    /// Whether it is about the kernel as a whole, whichever instruction shows it first.
    pub(crate) fn is_about_kernel(&self) -> bool {
        use registry::*;
        [
            ENTRY_VMEM,
            VGPR_AGPR_OVERLAP,
            UNALLOCATED_SCRATCH,
            WAVE_SIZE,
            DESCRIPTOR_MISMATCH,
            MISSING_ENDPGM,
        ]
        .contains(&self.rule)
    }

    /// Whether it is about a field that layout sets: the length of a clause, or a branch's offset.
    pub(crate) fn depends_on_layout(&self) -> bool {
        self.rule == registry::NSA_CLAUSE || self.rule == registry::BRANCH_OFFSET_3F
    }

    /// Whether more waits or nops between its two instructions can only help.
    pub(crate) fn fades_with_distance(&self) -> bool {
        matches!(self.trail, Trail::Hazard { .. }) && !self.depends_on_layout()
    }

    pub(crate) fn after(self, producer: InstId) -> Self {
        Self { producer: Some(InstRef::here(producer)), ..self }
    }

    pub(crate) fn remarking(self, remark: String) -> Self {
        Self { remark: Some(remark.into()), ..self }
    }

    pub(crate) fn through(self, registers: Registers) -> Self {
        Self { registers: Some(registers), ..self }
    }
}

/// An instruction of the function being checked, or of one that it calls.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Debug)]
pub(crate) struct InstRef {
    /// The address of the callee.
    pub callee: Option<u64>,
    pub inst: InstId,
}

impl InstRef {
    pub(crate) fn here(inst: InstId) -> Self {
        Self { callee: None, inst }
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
#[derive(Clone, PartialEq, Eq, Debug)]
#[non_exhaustive]
pub enum Remedy {
    /// This wait, directly before the instruction.
    Wait(Wait),
    /// This many more wait states before the instruction.
    Nops(u8),
    /// This many more `v_nop` before the instruction.
    VectorNops(u8),
    /// The wait, which may be empty, and then these instructions, directly before the instruction.
    Insert(Wait, Vec<Instruction>),
    /// These instructions, directly after the instruction.
    Append(Vec<Instruction>),
    /// This in the place of the instruction.
    Replace(Instruction),
    /// At least these many registers for the kernel.
    Allocate(RegisterCounts),
    /// No wait or nop cures it: a person must change the code.
    Manual,
}
