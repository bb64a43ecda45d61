//! With XNACK, a run of adjacent memory instructions is replayed as a whole after a page fault.

use wavemend_decoder::{Access, Class, Registers, Role};

use super::register_set::RegisterSet;
use crate::lift::{Function, Step};
use crate::rules::registry::{SMEM_SOFT_CLAUSE, VMEM_SOFT_CLAUSE};
use crate::rules::{Fault, Query, Remedy, Rule, Severity};

const KINDS: [(&Rule, Class); 2] =
    [(SMEM_SOFT_CLAUSE, Class::SMEM), (VMEM_SOFT_CLAUSE, Class::VMEM)];

pub(super) fn check(function: &Function, query: &Query<'_>, faults: &mut Vec<Fault>) {
    let wanted =
        KINDS.iter().filter(|kind| query.may_replay && query.wants(kind.0, Severity::Error));
    let classes = wanted.fold(Class::empty(), |all, kind| all | kind.1);
    if !function.classes.intersects(classes) {
        return;
    }
    let mut run = Run::default();
    let mut expected = 0;
    for block in function.live_blocks() {
        let steps = function.blocks[block].steps.clone();
        if steps.start != std::mem::replace(&mut expected, steps.end) {
            run.clear();
        }
        for (step, index) in function.steps[steps.clone()].iter().zip(steps) {
            let (rule, class) = KINDS[usize::from(step.is(Class::VMEM))];
            let is_member = step.is(classes);
            let is_other = |&first: &usize| {
                !(is_member && function.steps[first].is(class) || step.is_removed())
            };
            if run.steps.first().is_some_and(is_other) {
                run.clear();
            }
            if is_member && let Some((producer, registers)) = run.add(function, index) {
                let fault = Fault::new(rule, Severity::Error, index, Remedy::Nops(1));
                let fault = Fault { registers, ..fault.after(producer) };
                if !(query.stays)(&fault) {
                    run.clear();
                    run.add(function, index);
                }
                faults.push(fault);
            }
        }
    }
}

#[derive(Default)]
struct Run {
    steps: Vec<usize>,
    /// The registers read, and those written, by the first `noted` steps.
    used: [RegisterSet; 2],
    noted: usize,
    last_load: Option<usize>,
}

/// Replaying a load keeps the same part of its destination again, so that is no source.
fn operands<'a>(function: &'a Function, step: &'a Step) -> impl Iterator<Item = &'a Access> {
    function.accesses(step).iter().filter(|access| access.role != Role::Kept)
}

impl Run {
    fn clear(&mut self) {
        if self.noted > 0 {
            self.used = Default::default();
        }
        self.steps.clear();
        (self.noted, self.last_load) = (0, None);
    }

    /// If the step makes the run unsafe, returns the earlier step to blame and the registers.
    fn add(&mut self, function: &Function, index: usize) -> Option<(usize, Option<Registers>)> {
        let step = &function.steps[index];
        self.steps.push(index);
        let last_load = self.last_load;
        if function.writes(step).next().is_some() {
            self.last_load = Some(index);
        }
        let last_load = last_load?;
        if step.is(Class::STORE) {
            return Some((last_load, None));
        }

        let mut clash = None;
        for &member in &self.steps[std::mem::replace(&mut self.noted, self.steps.len())..] {
            for access in operands(function, &function.steps[member]) {
                self.used[usize::from(access.is_write)].insert(access.registers);
                if self.used[usize::from(!access.is_write)].overlaps(access.registers) {
                    clash = Some(access);
                }
            }
        }
        let clash = clash?;
        let shared = |member: usize| {
            let mut others = operands(function, &function.steps[member])
                .filter(|it| it.is_write != clash.is_write);
            others.find_map(|other| other.registers.intersection(clash.registers))
        };
        let (member, registers) =
            self.steps.iter().find_map(|&member| Some((member, shared(member)?)))?;
        Some((if member == index { last_load } else { member }, Some(registers)))
    }
}
