//! Makes a set of removals, and takes back those that a rule misses.

use std::collections::{BTreeMap, HashSet};

use wavemend_decoder::{Class, Counter, Instruction, Wait};

use crate::lift::{Function, Step};
use crate::repair::remedies::with_wait;
use crate::rules::{Fault, Known, Place, Remedy, Rules, Severity};

/// After this many rounds of taking back, the whole attempt is.
const MOST_ROUNDS: usize = 48;
/// No change is looked for further from a fault than this.
const MOST_STEPS: usize = 4096;

/// A wait or nop that may go, as far as anything but the rules is concerned.
pub(super) struct Proposal {
    pub step: usize,
    /// The limits that must stay.
    pub kept: Wait,
    /// Limits that never block. They stay if the instruction does, since dropping them gains nothing.
    pub free: Wait,
}

impl Proposal {
    pub(super) fn removal(step: usize) -> Self {
        Self { step, kept: Wait::NONE, free: Wait::NONE }
    }
}

/// A step that differs from what it was before the attempt.
struct Change {
    before: Step,
    free: Wait,
}

pub(super) struct Trial<'a> {
    function: &'a mut Function,
    rules: &'a Rules<'a>,
    /// The function's own warnings and notes.
    accepted: Known<(Place, Option<Place>)>,
}

fn site(fault: &Fault) -> (Place, Option<Place>) {
    (fault.consumer(), fault.producer)
}

impl<'a> Trial<'a> {
    /// `None` if the function has errors or gaps, behind which a new fault could hide.
    pub(super) fn new(function: &'a mut Function, rules: &'a Rules<'a>) -> Option<Self> {
        let faults = rules.check_leaving(function, &|_| true);
        let is_sound = function.unanalysed.is_empty()
            && faults.iter().all(|fault| fault.severity < Severity::Error);
        let accepted = Known::new(faults.iter().map(|fault| (site(fault), fault)));
        is_sound.then_some(Self { function, rules, accepted })
    }

    pub(super) fn function(&self) -> &Function {
        self.function
    }

    /// Returns whether any removal stands.
    pub(super) fn attempt(&mut self, proposals: Vec<Proposal>) -> bool {
        let mut changes = BTreeMap::new();
        for Proposal { step, kept, free } in proposals {
            let before = self.function.steps[step];
            let instruction = (!kept.is_empty()).then(|| weakened(&before, kept.and(free)));
            if instruction != Some(before.instruction) {
                self.function.replace(step, instruction);
                changes.insert(step, Change { before, free });
            }
        }
        for _ in 0..MOST_ROUNDS {
            if changes.is_empty() {
                return false;
            }
            let faults = self.new_faults();
            if faults.is_empty() {
                return true;
            }
            let mut touched = HashSet::new();
            for fault in &faults {
                // A wait on one counter can imply another, as `loadcnt` does `xcnt`.
                if !self.take_back(fault, &fault.remedy, &changes, &mut touched) {
                    self.take_back(fault, &Remedy::None, &changes, &mut touched);
                }
            }
            if touched.is_empty() {
                break;
            }
            changes.retain(|&step, change| {
                let now = &self.function.steps[step];
                now.is_removed() || now.instruction != change.before.instruction
            });
        }
        for (step, change) in changes {
            self.function.replace(step, Some(change.before.instruction));
        }
        false
    }

    /// Hazards are left until the waits are back, which are wait states too.
    fn new_faults(&self) -> Vec<Fault> {
        let stays = |fault: &Fault| self.accepted.covers(site(fault), fault);
        let new = |mut faults: Vec<Fault>| {
            faults.retain(|fault| !stays(fault));
            faults
        };
        let faults = new(self.rules.check_counters(self.function, &stays));
        if faults.is_empty() {
            new(self.rules.check_hazards(self.function, &stays))
        } else {
            faults
        }
    }

    /// Gives back the nearest change that helps with `remedy`, on each path from the producer to
    /// the fault. Returns whether this round has given back any that does.
    fn take_back(
        &mut self,
        fault: &Fault,
        remedy: &Remedy,
        changes: &BTreeMap<usize, Change>,
        touched: &mut HashSet<usize>,
    ) -> bool {
        let producer =
            fault.producer.filter(|place| place.callee.is_none()).map(|place| place.step);
        let mut pending: Vec<usize> = match fault.remedy {
            Remedy::Append(_) => vec![fault.step + 1],
            _ => self.function.steps_before(fault.step).collect(),
        };
        let mut seen = HashSet::new();
        let mut is_helped = false;
        while let Some(index) = pending.pop().filter(|_| seen.len() < MOST_STEPS) {
            if Some(index) == producer || index >= self.function.steps.len() || !seen.insert(index)
            {
                continue;
            }
            let step = &self.function.steps[index];
            if let Some(instruction) =
                changes.get(&index).and_then(|change| restored(step, change, remedy))
            {
                self.function.replace(index, Some(instruction));
                touched.insert(index);
                is_helped = true;
            } else if touched.contains(&index) && has_counters_of(step, remedy) {
                is_helped = true;
            } else if !drains_counters_of(step, remedy) {
                pending.extend(self.function.steps_before(index));
            }
        }
        is_helped
    }
}

fn has_counters_of(step: &Step, remedy: &Remedy) -> bool {
    let Remedy::Wait(needed) = remedy else { return true };
    needed.limits().all(|(counter, _)| step.wait.is_some_and(|held| held.limit(counter).is_some()))
}

fn drains_counters_of(step: &Step, remedy: &Remedy) -> bool {
    matches!(remedy, Remedy::Wait(needed) if needed.limits().all(|(counter, _)| step.drains(counter)))
}

fn weakened(step: &Step, wait: Wait) -> Instruction {
    with_wait(step, wait).filter(|_| step.wait != Some(wait)).unwrap_or(step.instruction)
}

/// What the changed step should be to help with `remedy`, if it can help.
fn restored(now: &Step, change: &Change, remedy: &Remedy) -> Option<Instruction> {
    let before = &change.before;
    let instruction = match remedy {
        Remedy::Wait(needed) if needed.limits().any(|(counter, _)| counter < Counter::VaVdst) => {
            let (held, original) = (now.wait.unwrap_or_default(), before.wait?);
            let wanted = original.limits().filter(|&(counter, _)| needed.limit(counter).is_some());
            let wait = wanted.fold(held, |wait, (counter, limit)| wait.with(counter, limit));
            (wait != held).then(|| weakened(before, wait.and(change.free)))?
        }
        &Remedy::Nops(states) if before.is(Class::NOP) => {
            let states = now.wait_states.saturating_add(states);
            if states < before.wait_states { before.isa().nop(states) } else { before.instruction }
        }
        Remedy::Nops(_) if !now.is_removed() => return None,
        _ => before.instruction,
    };
    (now.is_removed() || instruction != now.instruction).then_some(instruction)
}
