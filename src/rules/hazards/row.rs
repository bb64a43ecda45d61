//! The vocabulary of the hazard tables.
//!
//! A row reads: after this producer, that consumer needs so much distance. Where sources differ, a
//! rule has a row for each reading, with its own severity.

use wavemend_decoder::{Access, Class, Counter, Registers, Role, Wait};

use crate::ir::{Inst, RegGroups, union};
use crate::rules::targets::{EVERY, Targets};
use crate::rules::{Remedy, Rule, Severity};

/// The VGPRs and the AGPRs.
pub(super) const VECTORS: Registers =
    Registers::new(Registers::VGPRS.first(), Registers::VGPRS.count() + Registers::AGPRS.count());

/// These leave some lanes of their destination as they are, and so read it.
pub(super) const KEEPING_LANES: Class = union(&[Class::WRITELANE, Class::PERMLANE, Class::DPP]);

/// One end of a hazard: a kind of instruction, and perhaps some of its operands.
#[derive(Clone, Copy)]
pub(super) struct Side {
    pub any: Class,
    pub none: Class,
    pub when: Option<fn(&Inst) -> bool>,
    pub operands: Option<Operands>,
}

#[derive(Clone, Copy)]
pub(super) struct Operands {
    reads: bool,
    writes: bool,
    within: Registers,
    /// One bit for each [`Role`].
    roles: u32,
}

/// Every [`Role`] is numbered below this.
pub(super) const ROLES: usize = Role::Implicit as usize + 1;

impl Operands {
    pub(super) fn includes(&self, access: &Access) -> bool {
        self.has_role(access.role as usize, access.is_write)
            && access.registers.overlaps(self.within)
    }

    pub(super) fn has_role(&self, role: usize, is_write: bool) -> bool {
        (if is_write { self.writes } else { self.reads }) && self.roles >> role & 1 != 0
    }

    pub(super) fn are_results(&self) -> bool {
        !self.reads
    }

    pub(super) fn may_be_in(&self, touches: RegGroups) -> bool {
        self.reads && touches.may_read(self.within) || self.writes && touches.may_write(self.within)
    }
}

/// Instructions with any of these flags.
pub(super) const fn any(class: Class) -> Side {
    Side { any: class, none: Class::empty(), when: None, operands: None }
}

pub(super) const fn any_of(classes: &[Class]) -> Side {
    any(union(classes))
}

const fn role_bits(roles: &[Role]) -> u32 {
    match roles {
        [] => 0,
        [first, rest @ ..] => 1 << *first as u8 | role_bits(rest),
    }
}

impl Side {
    pub(super) const fn but_not(self, class: Class) -> Self {
        Self { none: self.none.union(class), ..self }
    }

    pub(super) const fn when(self, test: fn(&Inst) -> bool) -> Self {
        Self { when: Some(test), ..self }
    }

    const fn with_operands(self, reads: bool, writes: bool, within: Registers) -> Self {
        Self { operands: Some(Operands { reads, writes, within, roles: u32::MAX }), ..self }
    }

    pub(super) const fn reading(self, within: Registers) -> Self {
        self.with_operands(true, false, within)
    }

    pub(super) const fn writing(self, within: Registers) -> Self {
        self.with_operands(false, true, within)
    }

    /// Reading or writing.
    pub(super) const fn using(self, within: Registers) -> Self {
        self.with_operands(true, true, within)
    }

    const fn with_roles(self, roles: u32) -> Self {
        let operands = self.operands.expect("roles narrow a side's operands");
        Self { operands: Some(Operands { roles, ..operands }), ..self }
    }

    pub(super) const fn as_one_of(self, roles: &[Role]) -> Self {
        self.with_roles(role_bits(roles))
    }

    /// Only operands that the instruction's text names.
    pub(super) const fn explicitly(self) -> Self {
        self.with_roles(!role_bits(&[Role::Implicit]))
    }
}

/// A producer and a consumer that are tested for a hazard.
pub(super) struct Pair<'a> {
    pub producer: &'a Inst,
    pub consumer: &'a Inst,
    /// The operands that overlap, if the hazard depends on an overlap.
    pub operands: Option<(Access, Access)>,
    /// Whether the hazard's marker instruction lies between them.
    pub is_marked: bool,
    /// The distance between them.
    pub found: u8,
    pub targets: Targets,
}

impl Pair<'_> {
    pub(super) fn has_one_opcode(&self) -> bool {
        self.producer.instruction.mnemonic() == self.consumer.instruction.mnemonic()
    }

    pub(super) fn has_identical_operands(&self) -> bool {
        self.operands.is_some_and(|(first, second)| first.registers == second.registers)
    }

    pub(super) fn consumer_role(&self) -> Option<Role> {
        self.operands.map(|(_, consumed)| consumed.role)
    }
}

/// The distance that the most lenient source asks for, and the one that the strictest does. Between
/// the two, a finding is a warning at most.
#[derive(Clone, Copy)]
pub(super) struct Needed {
    pub least: u8,
    pub most: u8,
}

pub(super) const fn exactly(distance: u8) -> Needed {
    Needed { least: distance, most: distance }
}

/// `distance` if `condition` holds, and otherwise no hazard.
pub(super) const fn only_if(condition: bool, distance: u8) -> Needed {
    exactly(if condition { distance } else { 0 })
}

/// The unit in which distance is measured.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Clock {
    WaitStates,
    Valus,
    /// ALU instructions that write an SGPR.
    ScalarWrites,
    /// No distance is enough.
    Stopped,
}

impl Clock {
    pub(super) fn ticks(self, inst: &Inst) -> u8 {
        match self {
            Self::WaitStates => inst.wait_states,
            Self::Valus => inst.is(Class::VALU).into(),
            Self::ScalarWrites => (inst.is(Class::VALU | Class::SALU)
                && inst.groups.may_write(Registers::SCALARS))
            .into(),
            Self::Stopped => 0,
        }
    }

    pub(super) fn unit(self) -> &'static str {
        match self {
            Self::WaitStates => "wait states",
            Self::Valus => "VALUs",
            Self::ScalarWrites => "SGPR writes",
            Self::Stopped => "instructions",
        }
    }
}

pub(super) struct Hazard {
    pub rule: &'static Rule,
    /// Narrows the rule's targets.
    pub targets: Targets,
    pub severity: Severity,
    pub producer: Side,
    pub consumer: Side,
    /// Whether the two sides' operands must overlap.
    pub is_linked: bool,
    pub clock: Clock,
    /// The distance needed, or the most that `needed` returns.
    pub reach: u8,
    pub needed: Option<fn(&Pair<'_>) -> Needed>,
    /// Instructions whose presence between the two matters to `needed` or `ended_by`.
    pub marker: Option<fn(&Inst) -> bool>,
    /// If not empty, the hazard needs an instruction with one of these flags between the two.
    pub between: Class,
    /// Called for each instruction after the producer, with that as the pair's consumer.
    pub ended_by: Option<fn(&Pair<'_>) -> bool>,
    /// Without one, the repair pads the distance.
    pub remedy: Option<fn(&Pair<'_>) -> Remedy>,
    pub outlasts_calls: bool,
    /// The highest severity of a finding when a call or return lies between the two.
    pub across_calls: Severity,
    /// The highest severity of a finding once an SALU has rewritten the producer's registers.
    pub after_salu_write: Option<Severity>,
    /// Whether an instruction between the two must wait for the matrix unit that the producer runs
    /// on. If the time that this takes covers the distance, a finding is a warning at most.
    pub stalls: Option<fn(&Pair<'_>) -> bool>,
    /// What a finding's message adds to the rule's summary.
    pub remark: Option<fn(&Pair<'_>) -> Option<&'static str>>,
}

/// `consumer` needs `wait_states` after `producer`. If both name operands, these must overlap.
pub(super) const fn row(
    rule: &'static Rule,
    producer: Side,
    consumer: Side,
    wait_states: u8,
) -> Hazard {
    Hazard {
        rule,
        targets: EVERY,
        severity: Severity::Error,
        producer,
        consumer,
        is_linked: producer.operands.is_some() && consumer.operands.is_some(),
        clock: Clock::WaitStates,
        reach: wait_states,
        needed: None,
        marker: None,
        between: Class::empty(),
        ended_by: None,
        remedy: None,
        outlasts_calls: false,
        across_calls: Severity::Warning,
        after_salu_write: None,
        stalls: None,
        remark: None,
    }
}

/// `consumer` may not follow `producer` at any distance, until something ends the hazard.
pub(super) const fn until(
    rule: &'static Rule,
    producer: Side,
    consumer: Side,
    ended_by: fn(&Pair<'_>) -> bool,
) -> Hazard {
    row(rule, producer, consumer, 1).counting(Clock::Stopped).ended_by(ended_by)
}

impl Hazard {
    pub(super) const fn on(self, targets: Targets) -> Self {
        Self { targets, ..self }
    }

    pub(super) const fn warning(self) -> Self {
        Self { severity: Severity::Warning, ..self }
    }

    pub(super) const fn note(self) -> Self {
        Self { severity: Severity::Note, ..self }
    }

    pub(super) const fn note_across_calls(self) -> Self {
        Self { across_calls: Severity::Note, ..self }
    }

    /// The consumer then reads what the SALU wrote, as ACO has it. LLVM pads all the same.
    pub(super) const fn note_once_rewritten(self) -> Self {
        Self { after_salu_write: Some(Severity::Note), ..self }
    }

    /// For the EXEC that an instruction runs under, only shipped code shows that exemption.
    pub(super) const fn warning_once_rewritten(self) -> Self {
        Self { after_salu_write: Some(Severity::Warning), ..self }
    }

    pub(super) const fn stalling(self, stalls: fn(&Pair<'_>) -> bool) -> Self {
        Self { stalls: Some(stalls), ..self }
    }

    pub(super) const fn remarking(self, remark: fn(&Pair<'_>) -> Option<&'static str>) -> Self {
        Self { remark: Some(remark), ..self }
    }

    pub(super) const fn unlinked(self) -> Self {
        Self { is_linked: false, ..self }
    }

    pub(super) const fn counting(self, clock: Clock) -> Self {
        Self { clock, ..self }
    }

    pub(super) const fn needing(self, needed: fn(&Pair<'_>) -> Needed) -> Self {
        Self { needed: Some(needed), ..self }
    }

    pub(super) const fn marked_by(self, marker: fn(&Inst) -> bool) -> Self {
        Self { marker: Some(marker), ..self }
    }

    pub(super) const fn only_across(self, between: Class) -> Self {
        Self { between, ..self }
    }

    pub(super) fn has_marker(&self) -> bool {
        self.marker.is_some() || !self.between.is_empty()
    }

    pub(super) fn is_marked_by(&self, inst: &Inst) -> bool {
        inst.is(self.between) || self.marker.is_some_and(|marker| marker(inst))
    }

    pub(super) const fn ended_by(self, test: fn(&Pair<'_>) -> bool) -> Self {
        Self { ended_by: Some(test), ..self }
    }

    pub(super) const fn repaired_by(self, remedy: fn(&Pair<'_>) -> Remedy) -> Self {
        Self { remedy: Some(remedy), ..self }
    }

    pub(super) const fn outlasting_calls(self) -> Self {
        Self { outlasts_calls: true, ..self }
    }
}

/// The remedy of a wait for 0 on one counter.
pub(super) const fn drain(counter: Counter) -> Remedy {
    Remedy::Wait(Wait::NONE.with(counter, 0))
}
