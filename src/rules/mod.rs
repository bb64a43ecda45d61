//! The rules, and the two engines that check them: one for wait counters, one for hazards.

pub(crate) mod counters;
mod fault;
mod hazards;
mod known;
mod query;
mod registry;
mod rule;
mod severity;
mod targets;
mod wave_cases;

use std::sync::OnceLock;

use rustc_hash::{FxHashMap, FxHashSet};

pub use self::fault::Distance;
pub(crate) use self::fault::{Fault, Place, Remedy};
pub(crate) use self::hazards::BAD_BRANCH_OFFSET;
use self::hazards::Hazards;
pub(crate) use self::known::Known;
use self::query::Query;
pub(crate) use self::query::Stays;
pub use self::rule::{Group, Manual, Rule};
pub use self::severity::{Severity, UnknownSeverity};
use crate::code_object::Kernel;
use crate::lift::{Function, Program};

/// The rules that apply to one code object.
pub(crate) struct Rules<'a> {
    program: &'a Program<'a>,
    level: Severity,
    allowed: Vec<&'static Rule>,
    hazards: Hazards,
    /// Read from the metadata when first needed.
    kernels: OnceLock<Vec<Kernel>>,
}

impl<'a> Rules<'a> {
    /// Looks for faults of `level` and above, but for those of the rules that are `allowed`.
    pub(crate) fn new(
        program: &'a Program<'a>,
        level: Severity,
        allowed: &[&'static Rule],
    ) -> Self {
        let hazards = Hazards::new(&Query::new(program.object().target(), level, allowed));
        Self { program, level, allowed: allowed.to_vec(), hazards, kernels: OnceLock::new() }
    }

    /// Every fault, in the order of the steps.
    pub(crate) fn check(&self, function: &Function) -> Vec<Fault> {
        self.check_leaving(function, &|_| false)
    }

    pub(crate) fn check_leaving(&self, function: &Function, stays: Stays<'_>) -> Vec<Fault> {
        let mut faults = self.check_counters(function, stays);
        faults.extend(self.check_hazards(function, stays));
        faults.sort_by_key(|fault| fault.step);
        faults
    }

    /// The faults that the repairs of `reported` would cure too, and that `check` therefore leaves
    /// out: one for each further producer.
    pub(crate) fn masked_by(&self, function: &Function, reported: &[Fault]) -> Vec<Fault> {
        let cause = |fault: &Fault| match (fault.producer, fault.retirement) {
            (Some(producer), Some(_)) => (Some(producer), None),
            (None, _) if fault.is_inherited() => (None, None),
            (producer, _) => (producer.or(Some(fault.consumer())), Some(fault.rule.id())),
        };
        let mut gravest = FxHashMap::default();
        let mut is_new = |fault: &Fault| {
            let known = gravest.entry(cause(fault)).or_insert(None);
            std::mem::replace(known, Some(fault.severity).max(*known)) < Some(fault.severity)
        };
        reported.iter().for_each(|fault| _ = is_new(fault));
        let mut all = self.check_leaving(function, &|_| true);
        all.retain(is_new);
        all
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
        !self.check_counters(callee, &|_| false).iter().any(is_breach)
    }

    pub(crate) fn check_counters(&self, function: &Function, stays: Stays<'_>) -> Vec<Fault> {
        let query = self.query().leaving(stays);
        self.on_possible_paths(function, |function| counters::check(function, &query))
    }

    pub(crate) fn check_hazards(&self, function: &Function, stays: Stays<'_>) -> Vec<Fault> {
        let query = self.query().leaving(stays);
        self.on_possible_paths(function, |it| self.hazards.check(self.program, it, &query))
    }

    fn query(&self) -> Query<'_> {
        Query::new(self.program.object().target(), self.level, &self.allowed)
    }

    fn on_possible_paths(
        &self,
        function: &Function,
        check: impl Fn(&Function) -> Vec<Fault>,
    ) -> Vec<Fault> {
        let workgroup_size = || {
            let kernels = self.kernels.get_or_init(|| self.program.object().kernels());
            let address = self.program.extent_at(function.steps[0].address)?.symbol;
            // Kernels may share their code, and then the largest counts.
            let sizes =
                kernels.iter().filter(|it| it.address == address).map(|it| it.max_workgroup_size);
            sizes.reduce(|a, b| Some(a?.max(b?)))?
        };
        let mut faults = wave_cases::check(function, workgroup_size, &check);
        if function.may_be_wave64 {
            let identity = |it: &Fault| (it.consumer(), it.producer, it.rule.id(), it.severity);
            let in_wave32: FxHashSet<_> = faults.iter().map(identity).collect();
            let in_wave64 = check(&function.as_wave64()).into_iter();
            let more = in_wave64.filter(|fault| !in_wave32.contains(&identity(fault)));
            faults.extend(more.map(|fault| Fault { is_wave64_only: true, ..fault }));
        }
        faults.retain(|fault| fault.severity >= self.level);
        faults
    }
}
