//! Makes a set of removals, and takes back those that a rule misses.

use std::collections::{BTreeMap, HashSet};

use wavemend_decoder::{Class, Instruction, Wait};

use crate::lift::{Function, Step};
use crate::repair::remedies::with_wait;
use crate::rules::{Fault, Remedy, Rules, Severity};

/// After this many rounds of taking back, the whole attempt is.
const MOST_ROUNDS: usize = 48;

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
    accepted: HashSet<(&'static str, Severity, usize)>,
}

fn identity(fault: &Fault) -> (&'static str, Severity, usize) {
    (fault.rule.id(), fault.severity, fault.step)
}

impl<'a> Trial<'a> {
    /// `None` if the function has errors or gaps, behind which a new fault could hide.
    pub(super) fn new(function: &'a mut Function, rules: &'a Rules<'a>) -> Option<Self> {
        let faults = rules.check(function);
        let is_sound = function.unanalysed.is_empty()
            && faults.iter().all(|fault| fault.severity < Severity::Error);
        is_sound.then(|| Self { function, rules, accepted: faults.iter().map(identity).collect() })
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
                self.take_back(fault, &changes, &mut touched);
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
        let new = |mut faults: Vec<Fault>| {
            faults.retain(|fault| !self.accepted.contains(&identity(fault)));
            faults
        };
        let faults = new(self.rules.check_counters(self.function));
        if faults.is_empty() { new(self.rules.check_hazards(self.function)) } else { faults }
    }

    /// Gives back the nearest change that helps, on each path from the producer to the fault.
    fn take_back(
        &mut self,
        fault: &Fault,
        changes: &BTreeMap<usize, Change>,
        touched: &mut HashSet<usize>,
    ) {
        let producer =
            fault.producer.filter(|place| place.callee.is_none()).map(|place| place.step);
        let mut pending: Vec<usize> = match fault.remedy {
            Remedy::Append(_) => vec![fault.step + 1],
            _ => self.function.steps_before(fault.step).collect(),
        };
        let mut seen = HashSet::new();
        while let Some(index) = pending.pop() {
            if Some(index) == producer || index >= self.function.steps.len() || !seen.insert(index)
            {
                continue;
            }
            let step = &self.function.steps[index];
            match changes.get(&index).and_then(|change| restored(step, change, &fault.remedy)) {
                Some(instruction) => {
                    self.function.replace(index, Some(instruction));
                    touched.insert(index);
                }
                None if is_beyond_help(step, fault, touched.contains(&index), seen.len()) => {}
                None => pending.extend(self.function.steps_before(index)),
            }
        }
    }
}

/// Whether no change before `step` can be to blame for the fault.
fn is_beyond_help(step: &Step, fault: &Fault, was_touched: bool, steps_seen: usize) -> bool {
    /// More than all the paths of the longest hazard hold.
    const MOST_STEPS: usize = 512;
    match &fault.remedy {
        Remedy::Wait(needed) if !step.is_removed() => {
            let held = step.wait().unwrap_or_default();
            needed.limits().all(|(counter, _)| {
                held.limit(counter).is_some_and(|limit| limit == 0 || was_touched)
            })
        }
        Remedy::Nops(_) => was_touched || steps_seen > MOST_STEPS,
        _ => false,
    }
}

fn weakened(step: &Step, wait: Wait) -> Instruction {
    with_wait(step, wait).filter(|_| step.wait() != Some(wait)).unwrap_or(step.instruction)
}

/// What the changed step should be to help with `remedy`, if it can help.
fn restored(now: &Step, change: &Change, remedy: &Remedy) -> Option<Instruction> {
    let before = &change.before;
    let instruction = match remedy {
        Remedy::Wait(needed)
            if needed.limits().any(|(counter, _)| counter < wavemend_decoder::Counter::VaVdst) =>
        {
            let (held, original) = (now.wait().unwrap_or_default(), before.wait()?);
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
