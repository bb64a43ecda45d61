//! The quick audit of a function that a rewrite has only moved, or given nops and waits for 0. That
//! can bring a hazard at most, and makes no path possible that was not.

use fixedbitset::FixedBitSet;
use wavemend_decoder::{Counter, Instruction, Wait};

use super::edits::is_wait_or_nop;
use super::repair::{OlderFaults, Origins};
use super::round::{Left, Round};
use crate::audit::Describer;
use crate::ir::{Exit, Function, FunctionId, Program};
use crate::rules::{Group, Rules, needs_run};
use crate::verify::Map;

pub(super) struct Undisturbed<'a> {
    origins: &'a Origins<'a>,
    disturbed: FixedBitSet,
    has_disturbed_callee: bool,
    /// The hazard rules on every path, for the input and for the revision.
    hazards: [Rules<'a>; 2],
    /// Those whose findings are listed. The race check would take longer than all the rewrite.
    listed: Rules<'a>,
}

impl<'a> Undisturbed<'a> {
    pub(super) fn new(round: &Round<'a>, origins: &'a Origins<'a>) -> Self {
        let Round { input, program, rules, map } = *round;
        let disturbed = disturbed_functions(input.program, program, map);
        let is_callee = |at| !program.extents[FunctionId::new(at)].is_kernel();
        let hazards = |rules: &Rules<'a>| {
            rules.narrowed(input.level, |rule| rule.group() == Group::Hazard).on_every_path(true)
        };
        Self {
            origins,
            has_disturbed_callee: disturbed.ones().any(is_callee),
            disturbed,
            hazards: [&input.rules, rules].map(hazards),
            listed: rules.narrowed(input.options.level, |rule| !needs_run(rule)),
        }
    }

    /// `None` if the rewrite may have brought the function a fault.
    pub(super) fn audit(&self, id: FunctionId, function: &Function) -> Option<Left> {
        let is_disturbed = self.disturbed[id.index()]
            || self.has_disturbed_callee && function.cfg.exits().any(Exit::may_call);
        if is_disturbed || self.may_have_new_hazard(function) {
            return None;
        }
        let describer = Describer::new(self.listed.program(), function);
        let older = self.listed.check(function).iter().map(|it| describer.finding(it)).collect();
        Some(Left { remaining: Vec::new(), older, unanalysed: describer.unanalysed() })
    }

    fn may_have_new_hazard(&self, function: &Function) -> bool {
        let [old_rules, rules] = &self.hazards;
        let mut hazards = rules.check_leaving(function, &|_| true);
        hazards.retain(|it| {
            !(it.fades_with_distance() && self.origins.are_old(rules.program(), function, it))
        });
        !hazards.is_empty()
            && self.origins.input_function(old_rules.program(), function).is_none_or(|before| {
                let older =
                    OlderFaults::on_any_path(old_rules, &before, rules.program(), self.origins);
                !hazards.iter().all(|it| older.contains(function, it))
            })
    }
}

/// Beside a flat access, a wait for more than 0 makes the rules distrust later counts.
fn is_harmless(new: Instruction) -> bool {
    let is_counted = |wait: Wait| Counter::ALL.iter().any(|&it| wait.limit(it) > Some(0));
    is_wait_or_nop(new) && !new.wait().is_some_and(is_counted)
}

/// `map` leads from the input to `program`, unless they are the same.
fn disturbed_functions(
    input: &Program<'_>,
    program: &Program<'_>,
    map: Option<&Map>,
) -> FixedBitSet {
    let mut functions = FixedBitSet::with_capacity(program.extents.len());
    let Some(map) = map else { return functions };
    let has_same_setup = input.extents.len() == program.extents.len()
        && map.target.is_none()
        && map.fields.is_empty()
        && map.registers.is_empty()
        && map.sized.is_empty();
    functions.set_range(.., !has_same_setup);
    let added = map.inserted.iter().filter(|it| !is_harmless(it.instruction));
    let added = added.map(|it| program.function_at(it.address));
    let deleted = map.deleted.iter().map(|&address| input.function_at(address));
    for function in added.chain(deleted) {
        match function {
            Some(function) => functions.insert(function.index()),
            None => functions.insert_range(..),
        }
    }
    functions
}
