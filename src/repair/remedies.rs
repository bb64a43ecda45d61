//! Applies remedies until a function has no fault left.

use rustc_hash::FxHashSet;
use wavemend_decoder::{Class, Instruction, Wait};

use super::Draft;
use crate::lift::{self, Function, Step};
use crate::rules::{Fault, Remedy, Rules};

/// Each round mends every fault that it sees, so real code takes three or four.
const MOST_ROUNDS: usize = 64;

/// What the repair of one function may do.
pub(crate) struct Repairer<'a> {
    pub rules: &'a Rules<'a>,
    /// Picks the faults to leave as they are.
    pub stays: &'a dyn Fn(&Function, &Fault) -> bool,
    /// Picks the steps that are not to be tightened or lengthened.
    pub is_frozen: &'a dyn Fn(&Step) -> bool,
}

impl Repairer<'_> {
    /// Shows `on_repair` each fault that it mends. One that another's remedy cures is not shown.
    pub(crate) fn repair(
        &self,
        draft: &mut Draft<'_>,
        mut on_repair: impl FnMut(&Function, &Fault),
    ) {
        for _ in 0..MOST_ROUNDS {
            let faults = self.next_faults(draft);
            if faults.is_empty() {
                return;
            }
            faults.iter().for_each(|fault| on_repair(&draft.function, fault));
            for at_step in faults.chunk_by(|a, b| a.step == b.step) {
                Site { draft, step: at_step[0].step, is_frozen: self.is_frozen }.apply(at_step);
            }
            draft.end_round();
        }
    }

    /// The faults to mend in one round, by step. None of their remedies makes another needless.
    fn next_faults(&self, draft: &Draft<'_>) -> Vec<Fault> {
        let stays = |fault: &Fault| (self.stays)(&draft.function, fault);
        let is_open = |fault: &Fault| !stays(fault) && can_apply(draft, fault);
        let mut faults = self.rules.check_counters(&draft.function, &stays);
        faults.retain(is_open);
        if faults.is_empty() {
            faults = self.rules.check_hazards(&draft.function, &stays);
            faults.retain(is_open);
        }
        let first_turn = faults.iter().map(turn).min();
        faults.retain(|fault| Some(turn(fault)) == first_turn);
        // The engines count on the repair of graver faults, but not on that of lesser ones. So the
        // least are needed whatever else is done, and may cure others.
        let least = faults.iter().map(|fault| fault.severity).min();
        let steps: FxHashSet<usize> =
            faults.iter().filter(|it| Some(it.severity) == least).map(|it| it.step).collect();
        faults.retain(|fault| steps.contains(&fault.step));
        faults.sort_by_key(|fault| fault.step);
        faults
    }
}

fn can_apply(draft: &Draft<'_>, fault: &Fault) -> bool {
    match fault.remedy {
        Remedy::None => false,
        Remedy::Allocate(vgprs) => vgprs > draft.vgprs,
        Remedy::Append(_) => draft.has_step_after(fault.step),
        _ => true,
    }
}

/// A wait is also a wait state, and so is a `v_nop`: plain padding goes last.
fn turn(fault: &Fault) -> u8 {
    match fault.remedy {
        Remedy::Nops(_) => 2,
        Remedy::VectorNops(_) => 1,
        _ => 0,
    }
}

/// The place just before one step.
struct Site<'a, 'd> {
    draft: &'a mut Draft<'d>,
    step: usize,
    is_frozen: &'a dyn Fn(&Step) -> bool,
}

impl Site<'_, '_> {
    fn apply(mut self, faults: &[Fault]) {
        let isa = self.draft.function.isa;
        let (mut wait, mut code, mut states) = (Wait::NONE, Vec::new(), 0);
        for fault in faults {
            match &fault.remedy {
                Remedy::Wait(needed) => wait = wait.and(*needed),
                Remedy::Insert(needed, more) => {
                    wait = wait.and(*needed);
                    code.extend(more);
                }
                Remedy::Nops(more) => states += usize::from(*more),
                Remedy::VectorNops(count) => code.extend((0..*count).map(|_| isa.vector_nop())),
                Remedy::Append(more) => {
                    self.draft.insert_before(self.step + 1, more.iter().copied())
                }
                Remedy::Replace(instruction) => {
                    self.draft.function.replace(self.step, Some(*instruction))
                }
                Remedy::Allocate(vgprs) => self.draft.vgprs = *vgprs,
                Remedy::None => {}
            }
        }
        let wait = self.tighten(wait, code.is_empty());
        let states = self.lengthen(states);
        self.draft
            .insert_before(self.step, isa.waits(wait).chain(code).chain(lift::nops(isa, states)));
    }

    /// The waits and nops directly before the step that may be changed, the nearest first.
    fn idle_steps(&self) -> Vec<usize> {
        let function = &self.draft.function;
        let first = function.blocks[function.block_of(self.step)].steps.start;
        let run = (first..self.step).rev().take_while(|&index| function.steps[index].is_idle());
        run.filter(|&index| {
            function.is_inserted(index) || !(self.is_frozen)(&function.steps[index])
        })
        .collect()
    }

    /// Adds what it can of `wait` to the waits that are there, and returns the rest. The step's
    /// own wait field will do if nothing is to be inserted behind the wait.
    fn tighten(&mut self, mut wait: Wait, may_use_own: bool) -> Wait {
        let may_use_own = may_use_own && !(self.is_frozen)(&self.draft.function.steps[self.step]);
        let holders: Vec<usize> =
            may_use_own.then_some(self.step).into_iter().chain(self.idle_steps()).collect();
        for (counter, limit) in wait.limits() {
            let steps = &self.draft.function.steps;
            let tightened = |&index: &usize| {
                let held = steps[index].wait?;
                let instruction = with_wait(&steps[index], held.with(counter, limit))?;
                Some((held.limit(counter).is_none(), index, instruction))
            };
            if let Some((_, index, instruction)) =
                holders.iter().filter_map(tightened).min_by_key(|found| found.0)
            {
                self.draft.function.replace(index, Some(instruction));
                wait = wait.without(counter);
            }
        }
        wait
    }

    /// Adds what it can of `states` to a nop that is there, and returns the rest.
    fn lengthen(&mut self, states: usize) -> usize {
        let function = &self.draft.function;
        let room = |index: usize| {
            function.isa.processor().longest_nop().saturating_sub(function.steps[index].wait_states)
        };
        let is_nop = |&index: &usize| function.steps[index].is(Class::NOP) && room(index) > 0;
        let Some(index) = self
            .idle_steps()
            .into_iter()
            .take(1)
            .find(is_nop)
            .filter(|&index| states > 0 && index + 1 == self.step)
        else {
            return states;
        };
        let added = states.min(room(index).into());
        let longer = function.isa.nop(function.steps[index].wait_states + added as u8);
        self.draft.function.replace(index, Some(longer));
        states - added
    }
}

/// One instruction that does what `step` does but has exactly these limits. On gfx12 that may take
/// another opcode, as two counters share one.
pub(super) fn with_wait(step: &Step, wait: Wait) -> Option<Instruction> {
    step.instruction.with_wait(wait).or_else(|| {
        let mut instructions = step.isa().waits(wait);
        let is_plain = step.is(Class::SOPP) && step.is(Class::WAIT);
        instructions.next().filter(|_| is_plain && instructions.next().is_none())
    })
}
