//! Makes a set of removals, and undoes those that break a rule.

use std::collections::{BTreeMap, HashSet};

use wavemend_decoder::{Class, Counter, Instruction, Wait};

use crate::ir::{Function, Inst, InstId};
use crate::rewrite::repair::point::with_wait;
use crate::rules::{InstRef, KnownViolations, Remedy, Rules, Severity, Violation};

/// After this many rounds of undoing removals, the whole attempt is undone.
const MAX_ROUNDS: usize = 48;
/// The search for a change to undo goes at most this far from a violation.
const MAX_INSTS: usize = 4096;

/// A wait or nop that may be removed, provided that no rule needs it.
pub(super) struct Proposal {
    pub inst: InstId,
    /// The limits that must stay.
    pub kept: Wait,
    /// Limits that never block. They stay if the instruction does, since dropping them gains
    /// nothing.
    pub free: Wait,
}

impl Proposal {
    pub(super) fn removal(inst: InstId) -> Self {
        Self { inst, kept: Wait::NONE, free: Wait::NONE }
    }
}

/// An instruction that differs from what it was before the attempt.
struct Change {
    before: Inst,
    free: Wait,
}

pub(super) struct Trial<'a> {
    function: &'a mut Function,
    rules: &'a Rules<'a>,
    /// The function's own warnings and notes.
    accepted: KnownViolations<(InstRef, Option<InstRef>)>,
}

fn ends(violation: &Violation) -> (InstRef, Option<InstRef>) {
    (violation.consumer(), violation.producer)
}

impl<'a> Trial<'a> {
    /// `None` if the function has errors or unanalysed code, behind which a new violation could
    /// hide.
    pub(super) fn new(function: &'a mut Function, rules: &'a Rules<'a>) -> Option<Self> {
        let violations = rules.check_leaving(function, &|_| true);
        let is_sound = function.obstacles.is_empty()
            && violations.iter().all(|violation| violation.severity < Severity::Error);
        let accepted =
            KnownViolations::new(violations.iter().map(|violation| (ends(violation), violation)));
        is_sound.then_some(Self { function, rules, accepted })
    }

    pub(super) fn function(&self) -> &Function {
        self.function
    }

    /// Returns whether any removal was kept.
    pub(super) fn attempt(&mut self, proposals: Vec<Proposal>) -> bool {
        let mut changes = BTreeMap::new();
        for Proposal { inst, kept, free } in proposals {
            let before = self.function[inst];
            let instruction = (!kept.is_empty()).then(|| weakened(&before, kept.and(free)));
            if instruction != Some(before.instruction) {
                match instruction {
                    Some(weaker) => self.function.replace(inst, weaker),
                    None => self.function.remove(inst),
                }
                changes.insert(inst, Change { before, free });
            }
        }
        for _ in 0..MAX_ROUNDS {
            if changes.is_empty() {
                return false;
            }
            let violations = self.new_violations();
            if violations.is_empty() {
                return true;
            }
            let mut touched = HashSet::new();
            for violation in &violations {
                // A wait on one counter can imply another, as `loadcnt` does `xcnt`.
                if !self.take_back(violation, &violation.remedy, &changes, &mut touched) {
                    self.take_back(violation, &Remedy::Manual, &changes, &mut touched);
                }
            }
            if touched.is_empty() {
                break;
            }
            changes.retain(|&inst, change| {
                let now = &self.function[inst];
                now.is_removed() || now.instruction != change.before.instruction
            });
        }
        for (inst, change) in changes {
            self.function.replace(inst, change.before.instruction);
        }
        false
    }

    /// Hazards are checked only after the waits are restored, since a wait is also a wait state.
    fn new_violations(&self) -> Vec<Violation> {
        let is_known = |violation: &Violation| self.accepted.covers(ends(violation), violation);
        let new = |mut violations: Vec<Violation>| {
            violations.retain(|violation| !is_known(violation));
            violations
        };
        let violations = new(self.rules.check_counters(self.function, &is_known));
        if violations.is_empty() {
            new(self.rules.check_hazards(self.function, &is_known))
        } else {
            violations
        }
    }

    /// Undoes the nearest change that helps with `remedy`, on each path from the producer to the
    /// violation. Returns whether this round has undone any such change.
    fn take_back(
        &mut self,
        violation: &Violation,
        remedy: &Remedy,
        changes: &BTreeMap<InstId, Change>,
        touched: &mut HashSet<InstId>,
    ) -> bool {
        let producer =
            violation.producer.filter(|place| place.callee.is_none()).map(|place| place.inst);
        let mut pending: Vec<InstId> = match violation.remedy {
            Remedy::Append(_) => vec![violation.inst + 1],
            _ => self.function.cfg.insts_before(violation.inst).collect(),
        };
        let mut seen = HashSet::new();
        let mut is_helped = false;
        while let Some(index) = pending.pop().filter(|_| seen.len() < MAX_INSTS) {
            if Some(index) == producer || index >= self.function.insts.len() || !seen.insert(index)
            {
                continue;
            }
            let inst = &self.function[index];
            if let Some(instruction) =
                changes.get(&index).and_then(|change| restored(inst, change, remedy))
            {
                self.function.replace(index, instruction);
                touched.insert(index);
                is_helped = true;
            } else if touched.contains(&index) && has_counters_of(inst, remedy) {
                is_helped = true;
            } else if !drains_counters_of(inst, remedy) {
                pending.extend(self.function.cfg.insts_before(index));
            }
        }
        is_helped
    }
}

fn has_counters_of(inst: &Inst, remedy: &Remedy) -> bool {
    let Remedy::Wait(needed) = remedy else { return true };
    needed.limits().all(|(counter, _)| inst.wait.is_some_and(|held| held.limit(counter).is_some()))
}

fn drains_counters_of(inst: &Inst, remedy: &Remedy) -> bool {
    matches!(remedy, Remedy::Wait(needed) if needed.limits().all(|(counter, _)| inst.drains(counter)))
}

fn weakened(inst: &Inst, wait: Wait) -> Instruction {
    with_wait(inst, wait).filter(|_| inst.wait != Some(wait)).unwrap_or(inst.instruction)
}

/// What the changed instruction should be to help with `remedy`, if it can help.
fn restored(now: &Inst, change: &Change, remedy: &Remedy) -> Option<Instruction> {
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
