//! The rules on wait counters: a forward dataflow over what may be in flight.

mod addresses;
mod conflicts;
mod drains;
mod in_flight;
mod issue;
mod memory;
mod queues;
mod translation;
mod valu_order;
mod vccz;

use std::cmp::Reverse;

use wavemend_decoder::{
    Access, Class, Counter, Counters, Family, Operation, Registers, Role, Wait,
};

pub(crate) use self::drains::{ACROSS_CALLS, across_calls};
use self::drains::{DRAINS, Drain};
use self::in_flight::{Doubt, Entry, Hold, InFlight};
use self::memory::Memory;
pub(crate) use self::queues::{Queues, Retirement};
use super::registry::{CALLEE_ENTRY_WAIT, LOAD_RAW};
use super::{Fault, Query, Remedy, Rule, Severity};
use crate::lift::{Block, Exit, Footprint, Function, Kind, Step, dataflow, union};

pub(super) fn check(function: &Function, query: &Query<'_>) -> Vec<Fault> {
    let queues = Queues::of(function);
    let mut entry = InFlight::default();
    if matches!(function.kind, Kind::Callee) && query.wants(CALLEE_ENTRY_WAIT, Severity::Error) {
        entry.inherited = across_calls(queues.processor);
    }
    let drains: Vec<_> = DRAINS.iter().filter(|it| query.wants(it.rule, it.severity)).collect();
    let mut checker = Checker {
        function,
        query,
        queues,
        watches_vccz: queues.family < Family::Gfx101
            && function.operations.has_any(&vccz::BRANCHES),
        flat_scratch: queues.processor.flat_scratch().map(|registers| {
            let mut read = Access::default();
            (read.registers, read.role) = (registers, Role::Implicit);
            read
        }),
        drained_before: drains.iter().fold(Class::empty(), |all, drain| all | drain.classes),
        drains,
        memory: Memory::new(function, query),
        held: Footprint::default(),
        needs: Vec::new(),
        faults: Vec::new(),
    };
    dataflow::collect(function, &entry, |block, state, faults| {
        checker.run(block, state);
        faults.append(&mut checker.faults);
    })
}

/// An operation that one instruction needs retired.
struct Need {
    rule: &'static Rule,
    severity: Severity,
    entry: Entry,
    registers: Option<Registers>,
}

impl Need {
    fn fault(&self, consumer: usize, wait: Wait) -> Fault {
        let fault = Fault::new(self.rule, self.severity, consumer, Remedy::Wait(wait));
        Fault {
            registers: self.registers,
            retirement: Some(Retirement {
                queue: self.entry.key.queue,
                is_past_capacity: self.entry.key.doubt == Some(Doubt::FullCounter),
            }),
            ..fault.after(self.entry.producer as usize)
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
    function: &'a Function,
    query: &'a Query<'a>,
    queues: Queues,
    watches_vccz: bool,
    /// The read that effects leave out of a flat or scratch access.
    flat_scratch: Option<Access>,
    drains: Vec<&'static Drain>,
    /// The classes of all of `drains`.
    drained_before: Class,
    memory: Memory<'a>,
    /// The registers that the entries hold, and perhaps some that they no longer do.
    held: Footprint,
    needs: Vec<Need>,
    faults: Vec<Fault>,
}

impl Checker<'_> {
    fn run(&mut self, block: usize, state: &mut InFlight) {
        self.held = state.footprint();
        let Block { steps, exit, .. } = &self.function.blocks[block];
        for (step, index) in self.function.steps[steps.clone()].iter().zip(steps.start..) {
            if self.matters(step, state) {
                self.step(index, if index + 1 == steps.end { *exit } else { Exit::Local }, state);
            } else if self.watches_vccz && step.touches.may_write(Registers::VCC) {
                vccz::write(state, self.function, index, self.queues);
            }
        }
        if matches!(exit, Exit::Call(_)) {
            let outlasts_call = |queue| {
                matches!(
                    self.queues.counter(queue),
                    Counter::Store | Counter::Async | Counter::Tensor
                )
            };
            state.entries.retain(|entry| outlasts_call(entry.key.queue));
            state.stale_vccz = None;
            issue::return_from_call(state, self.function, steps.end - 1, self.queues);
        }
        if self.query.level > Severity::Note {
            let matters = |entry: &Entry| entry.severity(self.queues.family) >= self.query.level;
            state.entries.retain(|entry| entry.key.hold == Hold::Newest || matters(entry));
        }
    }

    /// Most instructions are ALU work on registers that nothing holds.
    fn matters(&self, step: &Step, state: &InFlight) -> bool {
        step.is(EVENTFUL)
            | !step.counters.is_empty()
            | step.footprint.meets(self.held)
            | (step.operation == Operation::SetVgprMsb)
            | step.mode.changes_operands_or_waits()
            | !state.inherited.is_empty()
    }

    #[inline(never)]
    fn step(&mut self, index: usize, exit: Exit, state: &mut InFlight) {
        let step = &self.function.steps[index];
        if let Some(wait) = &step.wait {
            state.wait(wait, self.queues);
            self.after_wait(wait, state);
        }
        if self.queues.family == Family::Gfx125 {
            translation::drain_before(state, self.function, step, self.queues);
        }
        if step.operation == Operation::BarrierWait {
            self.deliver_scc(step, state);
        }
        if !state.inherited.is_empty() {
            self.check_entry(index, state);
        }

        self.check_registers(step, state);
        if step.is(self.drained_before) || exit != Exit::Local {
            self.check_drains(step, exit, state);
        }
        self.memory.check(index, state, &mut self.needs);
        if !self.needs.is_empty() {
            self.report(index, state);
        }
        if self.watches_vccz
            && let Some(fault) = vccz::advance(state, self.function, index, self.queues, self.query)
        {
            self.faults.push(fault);
        }

        if !step.counters.is_empty() || step.mode.is_expert {
            issue::issue(
                state,
                self.function,
                index,
                self.queues,
                &mut self.memory,
                &mut self.held,
            );
        }
    }

    /// What follows from a wait, once `state` has retired what it names.
    fn after_wait(&mut self, wait: &Wait, state: &mut InFlight) {
        if self.queues.family == Family::Gfx125 {
            translation::drain_implied(state, wait);
        }
        self.held = state.footprint();
    }

    /// Once a barrier is complete, the signal to it has delivered SCC. LLVM does not trust that
    /// where M0 names the barrier.
    fn deliver_scc(&mut self, wait: &Step, state: &mut InFlight) {
        let is_delivered = |id: Option<u16>| id.is_some() && id == issue::barrier_of(wait);
        state.entries.retain(|it| !matches!(it.key.hold, Hold::IsFirst(id) if is_delivered(id)));
    }

    fn check_entry(&mut self, index: usize, state: &mut InFlight) {
        let step = &self.function.steps[index];
        if self.function.accesses(step).is_empty() && !step.is(ORDERED_WITH_MEMORY) {
            return;
        }
        let remedy = Remedy::Wait(Wait::draining(state.inherited.iter()));
        let fault = Fault::new(CALLEE_ENTRY_WAIT, Severity::Error, index, remedy);
        if !(self.query.stays)(&fault) {
            state.inherited = Counters::EMPTY;
        }
        self.faults.push(fault);
    }

    fn check_registers(&mut self, step: &Step, state: &InFlight) {
        let may_be_relative = step.may_be_relative();
        let unlisted = self.flat_scratch.as_ref().filter(|_| step.is(Class::FLAT | Class::SCRATCH));
        if !may_be_relative && !step.footprint.meets(self.held) && unlisted.is_none() {
            return;
        }
        for access in self.function.accesses(step).iter().chain(unlisted) {
            let is_relative = may_be_relative && step.is_relative(access.role, access.registers);
            if !is_relative && !self.held.meets(Footprint::from_iter([access.registers])) {
                continue;
            }
            for entry in &state.entries {
                let shared = entry.key.registers.intersection(access.registers);
                let verdict = match shared {
                    _ if is_relative => conflicts::judge_relative(entry, step, access, self.queues),
                    Some(_) => conflicts::judge(entry, step, access, self.queues),
                    None => None,
                };
                if let Some((rule, severity)) = verdict {
                    let registers = shared.or(Some(entry.key.registers));
                    self.needs.push(Need { rule, severity, entry: *entry, registers });
                }
            }
        }
    }

    fn check_drains(&mut self, step: &Step, exit: Exit, state: &InFlight) {
        for drain in self.drains.iter().filter(|it| it.is_before(step, exit, self.queues.family)) {
            for entry in state.entries.iter().filter(|entry| drain.awaits(entry, self.queues)) {
                let (rule, severity) =
                    conflicts::in_doubt(drain.rule, drain.severity, entry, self.queues);
                self.needs.push(Need { rule, severity, entry: *entry, registers: None });
            }
        }
    }

    /// Turns an instruction's needs into one fault for each severity that asks for more.
    fn report(&mut self, index: usize, state: &mut InFlight) {
        let mut needs = std::mem::take(&mut self.needs);
        needs.retain(|need| {
            Some(need.severity) > need.entry.reported && self.query.wants(need.rule, need.severity)
        });
        needs.retain(|need| {
            let fault = need.fault(index, state.wait_for(&need.entry, self.queues));
            let stays = (self.query.stays)(&fault);
            self.faults.extend(stays.then_some(fault));
            !stays
        });
        // The youngest operation is the one that sets the wait, and a read says more than a write.
        needs.sort_by_key(|need| {
            (Reverse(need.severity), need.entry.sure_later, need.rule != LOAD_RAW)
        });
        let mut assumed = Wait::NONE;
        for needs in needs.chunk_by(|a, b| a.severity == b.severity) {
            let is_open = |need: &&Need| !need.entry.is_retired_by(&assumed, self.queues);
            let Some(first) = needs.iter().find(is_open) else { continue };
            let waits =
                needs.iter().filter(is_open).map(|need| state.wait_for(&need.entry, self.queues));
            let wait = waits.fold(Wait::NONE, Wait::and);
            self.faults.push(first.fault(index, wait));
            match first.severity {
                Severity::Error => {
                    state.assume(&wait, self.queues);
                    self.after_wait(&wait, state);
                }
                lesser => state.mark_reported(&wait, lesser, self.queues),
            }
            assumed = assumed.and(wait);
        }
        needs.clear();
        self.needs = needs;
    }
}
