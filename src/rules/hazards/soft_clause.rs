//! With XNACK, a run of adjacent memory instructions is replayed as a whole after a page fault.

use wavemend_decoder::{Access, Class, Registers, Role};

use crate::ir::{Function, Inst, InstId, RegSet};
use crate::rules::registry::{SMEM_SOFT_CLAUSE, VMEM_SOFT_CLAUSE};
use crate::rules::{Query, Remedy, Rule, Severity, Violation};

const KINDS: [(&Rule, Class); 2] =
    [(SMEM_SOFT_CLAUSE, Class::SMEM), (VMEM_SOFT_CLAUSE, Class::VMEM)];

pub(super) fn check(function: &Function, query: &Query<'_>, violations: &mut Vec<Violation>) {
    let wanted =
        KINDS.iter().filter(|kind| query.may_replay && query.wants(kind.0, Severity::Error));
    let classes = wanted.fold(Class::empty(), |all, kind| all | kind.1);
    if !function.classes.intersects(classes) {
        return;
    }
    let mut run = Run::default();
    let mut expected = InstId::new(0);
    for block in function.cfg.reachable_blocks() {
        let insts = function.cfg[block].insts;
        if insts.start != std::mem::replace(&mut expected, insts.end) {
            run.clear();
        }
        for (index, inst) in function.enumerate(insts) {
            let (rule, class) = KINDS[usize::from(inst.is(Class::VMEM))];
            let is_member = inst.is(classes);
            let is_other =
                |&first: &InstId| !(is_member && function[first].is(class) || inst.is_removed());
            if run.insts.first().is_some_and(is_other) {
                run.clear();
            }
            if is_member && let Some((producer, registers)) = run.add(function, index) {
                let violation = Violation::new(rule, Severity::Error, index, Remedy::Nops(1));
                let violation = Violation { registers, ..violation.after(producer) };
                if !(query.is_unrepaired)(&violation) {
                    run.clear();
                    run.add(function, index);
                }
                violations.push(violation);
            }
        }
    }
}

#[derive(Default)]
struct Run {
    insts: Vec<InstId>,
    /// The registers read, and those written, by the first `noted` instructions.
    used: [RegSet; 2],
    noted: usize,
    last_load: Option<InstId>,
}

/// A replayed load preserves the same part of its destination again, so that part does not count as
/// a source.
fn operands<'a>(function: &'a Function, inst: &'a Inst) -> impl Iterator<Item = &'a Access> {
    function.accesses(inst).iter().filter(|access| access.role != Role::Kept)
}

impl Run {
    fn clear(&mut self) {
        if self.noted > 0 {
            self.used = Default::default();
        }
        self.insts.clear();
        (self.noted, self.last_load) = (0, None);
    }

    /// If the instruction makes the run unsafe, returns the earlier instruction to blame and the
    /// registers.
    fn add(&mut self, function: &Function, index: InstId) -> Option<(InstId, Option<Registers>)> {
        let inst = &function[index];
        self.insts.push(index);
        let last_load = self.last_load;
        if function.writes(inst).next().is_some() {
            self.last_load = Some(index);
        }
        let last_load = last_load?;
        if inst.is(Class::STORE) {
            return Some((last_load, None));
        }

        let mut clash = None;
        for &member in &self.insts[std::mem::replace(&mut self.noted, self.insts.len())..] {
            for access in operands(function, &function[member]) {
                self.used[usize::from(access.is_write)].insert(access.registers);
                if self.used[usize::from(!access.is_write)].overlaps(access.registers) {
                    clash = Some(access);
                }
            }
        }
        let clash = clash?;
        let shared = |member: InstId| {
            let mut others =
                operands(function, &function[member]).filter(|it| it.is_write != clash.is_write);
            others.find_map(|other| other.registers.intersection(clash.registers))
        };
        let (member, registers) =
            self.insts.iter().find_map(|&member| Some((member, shared(member)?)))?;
        Some((if member == index { last_load } else { member }, Some(registers)))
    }
}
