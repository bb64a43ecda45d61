//! The rules on wait counters. They check each instruction against the operations in flight.

mod conflicts;
mod drains;
mod memory;
pub(crate) mod shared_waits;
mod vccz;

use std::cell::OnceCell;
use std::cmp::Reverse;

use rustc_hash::FxHashMap;
use wavemend_decoder::{Access, Class, Counters, Operation, Property, Registers, Role, Wait};

pub(crate) use self::drains::{ACROSS_CALLS, across_calls};
use self::drains::{DRAINS, Drain};
use self::memory::Memory;
use super::registry::{CALLEE_ENTRY_WAIT, LOAD_RAW};
use super::violation::Trail;
use super::{Group, Query, Remedy, Rule, Severity, Violation};
use crate::analysis::in_flight::{self, Dependency, Pending, PendingSet, Retirement, WaitEvents};
use crate::analysis::values::constants;
use crate::analysis::{dataflow, subroutines};
use crate::code_object::CodeObject;
use crate::ir::{
    Block, BlockId, Exit, Function, FunctionKind, Inst, InstId, RegFilter, RegSet, union,
};

/// The rules that need an address of LDS have notes here too, and some on hazards need a drain.
pub(super) fn is_wanted(query: &Query<'_>) -> bool {
    let mut rules = Group::Counter.rules().chain(Group::Race.rules());
    rules.any(|rule| query.wants(rule, Severity::Error))
        || DRAINS.iter().any(|it| it.is_wanted(query))
}

pub(super) fn check(
    object: &CodeObject<'_>,
    function: &Function,
    query: &Query<'_>,
) -> Vec<Violation> {
    let events = WaitEvents::of(function);
    let mut entry = PendingSet::default();
    if matches!(function.kind, FunctionKind::Callee)
        && query.wants(CALLEE_ENTRY_WAIT, Severity::Error)
    {
        entry.inherited = across_calls(events.processor);
    }
    let drains: Vec<_> = DRAINS.iter().filter(|it| it.is_wanted(query)).collect();
    let mut checker = Checker {
        object,
        indexes: OnceCell::new(),
        function,
        query,
        events,
        watches_vccz: watches_vccz(function, events),
        flat_scratch: events.processor.flat_scratch().map(|registers| {
            let mut read = Access::default();
            (read.registers, read.role) = (registers, Role::Implicit);
            read
        }),
        drained_before: drains.iter().fold(Class::empty(), |all, drain| all | drain.classes),
        drains,
        memory: Memory::new(function, query),
        held: RegFilter::default(),
        unchecked: RegSet::EMPTY,
        needs: Vec::new(),
        violations: Vec::new(),
    };
    dataflow::collect(&function.cfg, &entry, |block, state, violations| {
        checker.run(block, state);
        violations.append(&mut checker.violations);
    })
}

/// The function with its subroutines folded into their calls, where those can only use registers.
/// If it breaks no counter rule when [values are hidden](Query::hides_values), neither does the
/// function.
pub(super) fn without_subroutines(function: &Function) -> Option<Function> {
    let events = WaitEvents::of(function);
    let folded = subroutines::folded(function, |inst| {
        inst.wait.is_none()
            && !in_flight::issues_event(inst)
            && !inst.is(Class::BARRIER)
            && !events.has(Property::TranslationCounter)
            && !(watches_vccz(function, events)
                && (inst.groups.may_write(Registers::VCC)
                    || vccz::BRANCHES.contains(&inst.operation)))
    })?;
    // Their severity rests on a value, which a subroutine may set.
    let needs_values =
        memory::may_load_aperture(function) || function.insts.iter().any(Inst::may_be_relative);
    (!needs_values).then_some(folded)
}

fn watches_vccz(function: &Function, events: WaitEvents) -> bool {
    !events.has(Property::PartialVccWritesUpdateVccz)
        && function.operations.has_any(&vccz::BRANCHES)
}

/// An operation that one instruction needs retired.
struct Need {
    rule: &'static Rule,
    severity: Severity,
    entry: Pending,
    registers: Option<Registers>,
}

impl Need {
    fn violation(&self, consumer: InstId, wait: Wait) -> Violation {
        let violation = Violation::new(self.rule, self.severity, consumer, Remedy::Wait(wait));
        Violation {
            registers: self.registers,
            trail: Trail::Counter(Retirement::of(&self.entry.key)),
            ..violation.after(self.entry.producer)
        }
    }
}

/// With none of these flags and no counter, an instruction can only use a register that is held.
const EVENTFUL: Class = union(&[
    Class::WAIT,
    Class::DEPCTR,
    Class::INTERP,
    Class::MOVREL,
    Class::BRANCH,
    Class::BARRIER,
    Class::GETREG,
    Class::SETREG,
    Class::SYSTEM,
    Class::SMEM,
    Class::VMEM,
]);

/// These need the caller's operations done even if they name no register.
const ORDERED_WITH_MEMORY: Class = union(&[
    Class::LOAD,
    Class::STORE,
    Class::BARRIER,
    Class::MESSAGE,
    Class::INVALIDATE,
    Class::WRITEBACK,
    Class::SCALAR_WRITEBACK,
]);

struct Checker<'a> {
    object: &'a CodeObject<'a>,
    /// What M0 adds to relative operands, where that is known.
    indexes: OnceCell<FxHashMap<InstId, u32>>,
    function: &'a Function,
    query: &'a Query<'a>,
    events: WaitEvents,
    watches_vccz: bool,
    /// The read that effects leave out of a flat or scratch access.
    flat_scratch: Option<Access>,
    drains: Vec<&'static Drain>,
    /// The classes of all of `drains`.
    drained_before: Class,
    memory: Memory<'a>,
    /// The registers that the entries hold, and perhaps some that they no longer do.
    held: RegFilter,
    /// The same without folding. A register leaves it only once a search has found no entry.
    unchecked: RegSet,
    needs: Vec<Need>,
    violations: Vec<Violation>,
}

impl Checker<'_> {
    fn run(&mut self, block: BlockId, state: &mut PendingSet) {
        self.held = state.filter();
        state.entries.iter().for_each(|entry| self.unchecked.insert(entry.key.registers));
        self.memory.enter(block);
        let Block { insts, exit, .. } = self.function.cfg[block];
        for (index, inst) in self.function.enumerate(insts) {
            if self.matters(inst, state) {
                self.check_inst(
                    index,
                    if index == insts.last() { exit } else { Exit::Local },
                    state,
                );
            } else if self.watches_vccz && inst.groups.may_write(Registers::VCC) {
                vccz::write(state, self.function, index, self.events);
            }
        }
        in_flight::leave_block(state, self.function, block, self.events);
        if self.query.level > Severity::Note {
            let matters = |entry: &Pending| {
                conflicts::max_severity(entry, self.events.processor) >= self.query.level
            };
            state
                .entries
                .retain(|entry| entry.key.dependency == Dependency::Latest || matters(entry));
        }
    }

    /// Most instructions are ALU work on registers that nothing holds.
    fn matters(&self, inst: &Inst, state: &PendingSet) -> bool {
        inst.is(EVENTFUL)
            | !inst.counters.is_empty()
            | inst.filter.meets(self.held)
            | (inst.operation == Operation::SetVgprMsb)
            | inst.mode.changes_operands_or_waits()
            | !state.inherited.is_empty()
    }

    #[inline(never)]
    fn check_inst(&mut self, index: InstId, exit: Exit, state: &mut PendingSet) {
        let inst = &self.function[index];
        in_flight::retire_before(state, self.function, inst, self.events);
        if inst.wait.is_some() {
            self.held = state.filter();
        }
        if !state.inherited.is_empty() {
            self.check_entry(index, state);
        }

        self.check_registers(index, state);
        if inst.is(self.drained_before) || exit != Exit::Local {
            self.check_drains(inst, exit, state);
        }
        self.memory.check(index, state, &mut self.needs);
        if !self.needs.is_empty() {
            self.report(index, state);
        }
        if self.watches_vccz
            && let Some(violation) =
                vccz::advance(state, self.function, index, self.events, self.query)
        {
            self.violations.push(violation);
        }

        if in_flight::issues_event(inst) {
            let memory = self.memory.access(index, state);
            in_flight::issue(state, self.function, index, self.events, memory, |registers| {
                self.held.add(registers);
                self.unchecked.insert(registers);
            });
        }
    }

    fn check_entry(&mut self, index: InstId, state: &mut PendingSet) {
        let inst = &self.function[index];
        if self.function.accesses(inst).is_empty() && !inst.is(ORDERED_WITH_MEMORY) {
            return;
        }
        let remedy = Remedy::Wait(Wait::draining(state.inherited.iter()));
        let violation = Violation::new(CALLEE_ENTRY_WAIT, Severity::Error, index, remedy);
        if !(self.query.is_unrepaired)(&violation) {
            state.inherited = Counters::EMPTY;
        }
        self.violations.push(violation);
    }

    fn check_registers(&mut self, id: InstId, state: &PendingSet) {
        let inst = &self.function[id];
        let may_be_relative = inst.may_be_relative();
        let unlisted = self.flat_scratch.filter(|_| inst.is(Class::FLAT | Class::SCRATCH));
        if !may_be_relative && !inst.filter.meets(self.held) && unlisted.is_none() {
            return;
        }
        for access in self.function.accesses(inst).iter().chain(&unlisted) {
            let is_relative = may_be_relative && inst.is_relative(access.role, access.registers);
            let resolved = (is_relative && !state.entries.is_empty())
                .then(|| self.resolve(id, access))
                .flatten();
            let (access, is_relative) =
                (resolved.as_ref().unwrap_or(access), is_relative && resolved.is_none());
            if !is_relative && !self.is_held(access.registers, state) {
                continue;
            }
            for entry in &state.entries {
                let shared = entry.key.registers.intersection(access.registers);
                let verdict = match shared {
                    _ if is_relative => conflicts::judge_relative(entry, inst, access, self.events),
                    Some(_) => conflicts::judge(entry, inst, access, self.events),
                    None => None,
                };
                if let Some((rule, severity)) = verdict {
                    let registers = shared.or(Some(entry.key.registers));
                    self.needs.push(Need { rule, severity, entry: *entry, registers });
                }
            }
        }
    }

    #[inline]
    fn is_held(&mut self, registers: Registers, state: &PendingSet) -> bool {
        if !self.unchecked.overlaps(registers) {
            return false;
        }
        let is_held = state.entries.iter().any(|entry| entry.key.registers.overlaps(registers));
        if !is_held {
            self.unchecked.remove(registers);
        }
        is_held
    }

    /// A relative access with its index added, if that is known and stays inside the register file.
    fn resolve(&self, id: InstId, access: &Access) -> Option<Access> {
        let indexes =
            self.indexes.get_or_init(|| constants::register_indexes(self.object, self.function));
        let index = u8::try_from(*indexes.get(&id)?).ok()?;
        let mut moved = *access;
        moved.registers =
            Registers::new(access.registers.first() + u16::from(index), access.registers.count());
        let holds =
            |file: Registers, it: &Access| file.intersection(it.registers) == Some(it.registers);
        [Registers::SCALARS, Registers::VGPRS]
            .into_iter()
            .any(|file| holds(file, access) && holds(file, &moved))
            .then_some(moved)
    }

    fn check_drains(&mut self, inst: &Inst, exit: Exit, state: &PendingSet) {
        for drain in self.drains.iter().filter(|it| it.is_before(inst, exit, self.events.processor))
        {
            for entry in state.entries.iter().filter(|entry| drain.awaits(entry)) {
                let (rule, severity) =
                    conflicts::if_uncertain(drain.rule, drain.severity, entry, self.events);
                self.needs.push(Need { rule, severity, entry: *entry, registers: None });
            }
        }
    }

    /// Turns an instruction's needs into one violation for each severity that asks for more.
    fn report(&mut self, index: InstId, state: &mut PendingSet) {
        let mut needs = std::mem::take(&mut self.needs);
        needs.retain(|need| {
            Some(need.severity as u8) > need.entry.reported
                && self.query.wants(need.rule, need.severity)
        });
        needs.retain(|need| {
            let violation = need.violation(index, state.wait_for(&need.entry, self.events));
            let is_unrepaired = (self.query.is_unrepaired)(&violation);
            self.violations.extend(is_unrepaired.then_some(violation));
            !is_unrepaired
        });
        // The youngest operation is the one that sets the wait, and a read says more than a write.
        needs.sort_by_key(|need| {
            (Reverse(need.severity), need.entry.sure_later, need.rule != LOAD_RAW)
        });
        let mut assumed = Wait::NONE;
        for needs in needs.chunk_by(|a, b| a.severity == b.severity) {
            let is_open = |need: &&Need| !need.entry.is_retired_by(&assumed, self.events);
            let Some(first) = needs.iter().find(is_open) else { continue };
            let waits =
                needs.iter().filter(is_open).map(|need| state.wait_for(&need.entry, self.events));
            let wait = waits.fold(Wait::NONE, Wait::and);
            self.violations.push(first.violation(index, wait));
            match first.severity {
                Severity::Error => {
                    state.assume(&wait, self.events);
                    in_flight::retire_implied(state, &wait, self.events);
                    self.held = state.filter();
                }
                lesser => state.mark_reported(&wait, lesser as u8, self.events),
            }
            assumed = assumed.and(wait);
        }
        needs.clear();
        self.needs = needs;
    }
}
