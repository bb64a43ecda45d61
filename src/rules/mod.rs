//! The rules, and the two engines that check them: one for wait counters, one for hazards.

pub(crate) mod counters;
mod fault;
mod hazards;
mod registry;
mod rule;
mod scope;
mod severity;
mod targets;

pub use self::fault::Distance;
pub(crate) use self::fault::{Fault, Place, Remedy};
use self::hazards::Hazards;
pub use self::rule::{Manual, Rule};
use self::scope::Scope;
pub use self::severity::{Severity, UnknownSeverity};
use crate::lift::{Function, Program};

/// The rules that apply to one code object.
pub(crate) struct Rules<'a> {
    program: &'a Program<'a>,
    scope: Scope,
    hazards: Hazards,
}

impl<'a> Rules<'a> {
    /// Looks for faults of `level` and above, but for those of the rules that are `allowed`.
    pub(crate) fn new(
        program: &'a Program<'a>,
        level: Severity,
        allowed: &[&'static Rule],
    ) -> Self {
        let scope = Scope::new(program.object().target(), level, allowed);
        Self { program, hazards: Hazards::new(&scope), scope }
    }

    /// Every fault, in the order of the steps.
    pub(crate) fn check(&self, function: &Function) -> Vec<Fault> {
        let mut faults = self.check_counters(function);
        faults.extend(self.check_hazards(function));
        faults.sort_by_key(|fault| fault.step);
        faults
    }

    /// The most wait states that any hazard of the target needs.
    pub(crate) fn longest_hazard(&self) -> usize {
        self.hazards.reach()
    }

    /// Whether a callee drains the counters on entry and before it returns.
    pub(crate) fn keeps_convention(&self, callee: &Function) -> bool {
        let is_breach = |fault: &Fault| {
            [registry::CALLEE_ENTRY_WAIT, registry::RETURN_WAIT].contains(&fault.rule)
        };
        !self.check_counters(callee).iter().any(is_breach)
    }

    pub(crate) fn check_counters(&self, function: &Function) -> Vec<Fault> {
        let mut faults = Vec::new();
        counters::check(function, &self.scope, &mut faults);
        faults
    }

    pub(crate) fn check_hazards(&self, function: &Function) -> Vec<Fault> {
        self.hazards.check(self.program, function, &self.scope)
    }
}
