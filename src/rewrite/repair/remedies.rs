//! Applies remedies until a function has no violation left.

use rustc_hash::FxHashSet;
use wavemend_decoder::{Class, Instruction, Wait};

use crate::ir::{self, Function, Inst, InstId};
use crate::rewrite::editor::Editor;
use crate::rules::{Remedy, Rules, Violation};

/// Each round repairs every violation that it sees, so real code takes three or four.
const MAX_ROUNDS: usize = 64;

/// What the repair of one function may do.
pub(crate) struct Repairer<'a> {
    pub rules: &'a Rules<'a>,
    /// Picks the violations to leave as they are.
    pub leaves: &'a dyn Fn(&Function, &Violation) -> bool,
    /// Picks the instructions that are not to be tightened or lengthened.
    pub is_frozen: &'a dyn Fn(&Inst) -> bool,
}

impl Repairer<'_> {
    /// Calls `on_repair` for each violation that it repairs, but not for one that the repair of
    /// another cures.
    pub(crate) fn repair(
        &self,
        editor: &mut Editor<'_>,
        mut on_repair: impl FnMut(&Function, &Violation),
    ) {
        for _ in 0..MAX_ROUNDS {
            let violations = self.next_violations(editor);
            if violations.is_empty() {
                return;
            }
            violations.iter().for_each(|violation| on_repair(editor.function(), violation));
            for at_inst in violations.chunk_by(|a, b| a.inst == b.inst) {
                RepairPoint { editor, inst: at_inst[0].inst, is_frozen: self.is_frozen }
                    .apply(at_inst);
            }
            editor.commit();
        }
    }

    /// The violations to repair in one round, in order. No remedy among them makes another
    /// needless.
    fn next_violations(&self, editor: &Editor<'_>) -> Vec<Violation> {
        let is_left = |violation: &Violation| (self.leaves)(editor.function(), violation);
        let is_open = |violation: &Violation| !is_left(violation) && can_apply(editor, violation);
        let mut violations = self.rules.check_counters(editor.function(), &is_left);
        violations.retain(is_open);
        if violations.is_empty() {
            violations = self.rules.check_hazards(editor.function(), &is_left);
            violations.retain(is_open);
        }
        let first_turn = violations.iter().map(turn).min();
        violations.retain(|violation| Some(turn(violation)) == first_turn);
        // The engines assume that graver violations get repaired, but not lesser ones. So the least
        // severe need their repairs in any case, and those may cure the others.
        let least = violations.iter().map(|violation| violation.severity).min();
        let insts: FxHashSet<InstId> =
            violations.iter().filter(|it| Some(it.severity) == least).map(|it| it.inst).collect();
        violations.retain(|violation| insts.contains(&violation.inst));
        violations.sort_by_key(|violation| violation.inst);
        violations
    }
}

fn can_apply(editor: &Editor<'_>, violation: &Violation) -> bool {
    match violation.remedy {
        Remedy::Manual => false,
        Remedy::Allocate(vgprs) => Some(vgprs) > editor.allocated_vgprs(),
        Remedy::Append(_) => editor.has_inst_after(violation.inst),
        _ => true,
    }
}

/// A wait is also a wait state, and so is a `v_nop`: plain padding goes last.
fn turn(violation: &Violation) -> u8 {
    match violation.remedy {
        Remedy::Nops(_) => 2,
        Remedy::VectorNops(_) => 1,
        _ => 0,
    }
}

/// The place just before one instruction.
struct RepairPoint<'a, 'd> {
    editor: &'a mut Editor<'d>,
    inst: InstId,
    is_frozen: &'a dyn Fn(&Inst) -> bool,
}

impl RepairPoint<'_, '_> {
    fn apply(mut self, violations: &[Violation]) {
        let isa = self.editor.function().isa;
        let (mut wait, mut code, mut states) = (Wait::NONE, Vec::new(), 0);
        for violation in violations {
            match &violation.remedy {
                Remedy::Wait(needed) => wait = wait.and(*needed),
                Remedy::Insert(needed, more) => {
                    wait = wait.and(*needed);
                    code.extend(more);
                }
                Remedy::Nops(more) => states += usize::from(*more),
                Remedy::VectorNops(count) => code.extend((0..*count).map(|_| isa.vector_nop())),
                Remedy::Append(more) => {
                    self.editor.insert_before(self.inst + 1, more.iter().copied())
                }
                Remedy::Replace(instruction) => {
                    self.editor.function_mut().replace(self.inst, *instruction)
                }
                Remedy::Allocate(vgprs) => self.editor.allocate_vgprs(*vgprs),
                Remedy::Manual => {}
            }
        }
        let wait = self.tighten(wait, code.is_empty());
        let states = self.lengthen(states);
        self.editor
            .insert_before(self.inst, isa.waits(wait).chain(code).chain(ir::nops(isa, states)));
    }

    /// The waits and nops directly before the instruction that may be changed, the nearest first.
    fn idle_insts(&self) -> Vec<InstId> {
        let function = self.editor.function();
        let run = function
            .earlier_in_block(self.inst)
            .iter()
            .rev()
            .take_while(|&index| function[index].is_idle());
        run.filter(|&index| function[index].is_inserted() || !(self.is_frozen)(&function[index]))
            .collect()
    }

    /// Adds what it can of `wait` to the waits that are there, and returns the rest. The
    /// instruction's own wait field will do if nothing is to be inserted behind the wait.
    fn tighten(&mut self, mut wait: Wait, may_use_own: bool) -> Wait {
        let may_use_own = may_use_own && !(self.is_frozen)(&self.editor.function()[self.inst]);
        let holders: Vec<InstId> =
            may_use_own.then_some(self.inst).into_iter().chain(self.idle_insts()).collect();
        for (counter, limit) in wait.limits() {
            let insts = &self.editor.function().insts;
            let tightened = |&index: &InstId| {
                let held = insts[index].wait?;
                let instruction = with_wait(&insts[index], held.with(counter, limit))?;
                Some((held.limit(counter).is_none(), index, instruction))
            };
            if let Some((_, index, instruction)) =
                holders.iter().filter_map(tightened).min_by_key(|found| found.0)
            {
                self.editor.function_mut().replace(index, instruction);
                wait = wait.without(counter);
            }
        }
        wait
    }

    /// Adds what it can of `states` to a nop that is there, and returns the rest.
    fn lengthen(&mut self, states: usize) -> usize {
        let function = self.editor.function();
        let room = |index: InstId| {
            function.isa.processor().longest_nop().saturating_sub(function[index].wait_states)
        };
        let is_nop = |&index: &InstId| function[index].is(Class::NOP) && room(index) > 0;
        let Some(index) = self
            .idle_insts()
            .into_iter()
            .take(1)
            .find(is_nop)
            .filter(|&index| states > 0 && index + 1 == self.inst)
        else {
            return states;
        };
        let added = states.min(room(index).into());
        let longer = function.isa.nop(function[index].wait_states + added as u8);
        self.editor.function_mut().replace(index, longer);
        states - added
    }
}

/// One instruction that does what `inst` does but has exactly these limits. On gfx12 that may take
/// another opcode, as two counters share one.
pub(super) fn with_wait(inst: &Inst, wait: Wait) -> Option<Instruction> {
    inst.instruction.with_wait(wait).or_else(|| {
        let mut instructions = inst.isa().waits(wait);
        let is_plain = inst.is(Class::SOPP) && inst.is(Class::WAIT);
        instructions.next().filter(|_| is_plain && instructions.next().is_none())
    })
}
