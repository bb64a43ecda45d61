//! With XNACK, a run of adjacent memory instructions is replayed as a whole after a page fault.

use wavemend_decoder::{Access, Class, Registers, Role};

use super::register_set::RegisterSet;
use crate::lift::{Function, Step};
use crate::rules::registry::{SMEM_SOFT_CLAUSE, VMEM_SOFT_CLAUSE};
use crate::rules::{Fault, Query, Remedy, Rule, Severity};

pub(super) fn check(function: &Function, query: &Query<'_>, faults: &mut Vec<Fault>) {
    for (rule, class) in [(SMEM_SOFT_CLAUSE, Class::SMEM), (VMEM_SOFT_CLAUSE, Class::VMEM)] {
        if query.may_replay
            && query.wants(rule, Severity::Error)
            && function.classes.intersects(class)
        {
            check_runs(function, query, rule, class, faults);
        }
    }
}

fn check_runs(
    function: &Function,
    query: &Query<'_>,
    rule: &'static Rule,
    class: Class,
    faults: &mut Vec<Fault>,
) {
    let mut run = Run::default();
    let mut expected = 0;
    for block in function.live_blocks() {
        let steps = function.blocks[block].steps.clone();
        if steps.start != expected {
            run.clear();
        }
        expected = steps.end;
        for index in steps {
            let step = &function.steps[index];
            if !step.is(class) {
                if !run.steps.is_empty() && !step.is_removed() {
                    run.clear();
                }
                continue;
            }
            if let Some((producer, registers)) = run.add(function, index) {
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
