//! The rules, and the two engines that check them: one for wait counters, one for hazards.

pub(crate) mod counters;
mod hazards;
mod known;
mod query;
mod rank;
mod registry;
mod rule;
mod settings;
mod severity;
mod targets;
mod violation;
mod wave_cases;

use std::sync::OnceLock;

use rustc_hash::{FxHashMap, FxHashSet};

pub(crate) use self::hazards::BAD_BRANCH_OFFSET;
use self::hazards::Hazards;
pub(crate) use self::known::KnownViolations;
use self::query::Query;
pub(crate) use self::query::Unrepaired;
pub use self::rank::Rank;
pub use self::rule::{Group, Manual, Rule};
pub use self::settings::Xnack;
pub(crate) use self::settings::left_out;
pub use self::severity::{Severity, UnknownSeverity};
pub use self::violation::{Distance, Remedy};
pub(crate) use self::violation::{InstRef, Violation};
use crate::code_object::Kernel;
use crate::ir::{Function, Program};

/// The rules that apply to one code object.
pub(crate) struct Rules<'a> {
    program: &'a Program<'a>,
    level: Severity,
    allowed: Vec<&'static Rule>,
    xnack: Xnack,
    hazards: Hazards,
    /// Read from the metadata when first needed.
    kernels: OnceLock<Vec<Kernel>>,
}

impl<'a> Rules<'a> {
    /// Looks for violations of `level` and above, but for those of the rules that are `allowed`.
    pub(crate) fn new(
        program: &'a Program<'a>,
        level: Severity,
        allowed: &[&'static Rule],
    ) -> Self {
        let hazards = Hazards::new(&Query::new(program.object().target(), level, allowed));
        Self {
            program,
            level,
            allowed: allowed.to_vec(),
            xnack: Xnack::On,
            hazards,
            kernels: OnceLock::new(),
        }
    }

    pub(crate) fn with_xnack(self, xnack: Xnack) -> Self {
        Self { xnack, ..self }
    }

    pub(crate) fn program(&self) -> &'a Program<'a> {
        self.program
    }

    /// Every violation, in the order of the instructions.
    pub(crate) fn check(&self, function: &Function) -> Vec<Violation> {
        self.check_leaving(function, &|_| false)
    }

    pub(crate) fn check_leaving(
        &self,
        function: &Function,
        is_unrepaired: Unrepaired<'_>,
    ) -> Vec<Violation> {
        let mut violations = self.check_counters(function, is_unrepaired);
        violations.extend(self.check_hazards(function, is_unrepaired));
        violations.sort_by_key(|violation| violation.inst);
        violations
    }

    /// The violations that the repairs of `reported` would cure too, and that `check` therefore leaves
    /// out: one for each further producer.
    pub(crate) fn masked_by(&self, function: &Function, reported: &[Violation]) -> Vec<Violation> {
        let cause = |violation: &Violation| match (violation.producer, violation.retirement) {
            (Some(producer), Some(_)) => (Some(producer), None),
            (None, _) if violation.is_inherited() => (None, None),
            (producer, _) => (producer.or(Some(violation.consumer())), Some(violation.rule.id())),
        };
        let mut gravest = FxHashMap::default();
        let mut is_new = |violation: &Violation| {
            let known = gravest.entry(cause(violation)).or_insert(None);
            std::mem::replace(known, Some(violation.severity).max(*known))
                < Some(violation.severity)
        };
        reported.iter().for_each(|violation| _ = is_new(violation));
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
        let is_breach = |violation: &Violation| {
            [registry::CALLEE_ENTRY_WAIT, registry::RETURN_WAIT].contains(&violation.rule)
        };
        !self.check_counters(callee, &|_| false).iter().any(is_breach)
    }

    pub(crate) fn check_counters(
        &self,
        function: &Function,
        is_unrepaired: Unrepaired<'_>,
    ) -> Vec<Violation> {
        let query = self.query().leaving(is_unrepaired);
        self.on_possible_paths(function, |function| counters::check(function, &query))
    }

    pub(crate) fn check_hazards(
        &self,
        function: &Function,
        is_unrepaired: Unrepaired<'_>,
    ) -> Vec<Violation> {
        let query = self.query().leaving(is_unrepaired);
        self.on_possible_paths(function, |it| self.hazards.check(self.program, it, &query))
    }

    fn query(&self) -> Query<'_> {
        Query::new(self.xnack.applied_to(self.program.object().target()), self.level, &self.allowed)
    }

    fn on_possible_paths(
        &self,
        function: &Function,
        check: impl Fn(&Function) -> Vec<Violation>,
    ) -> Vec<Violation> {
        let workgroup_size = || {
            let kernels = self.kernels.get_or_init(|| self.program.object().kernels());
            let address = function.address();
            // Kernels may share their code, and then the largest counts.
            let sizes =
                kernels.iter().filter(|it| it.address == address).map(|it| it.max_workgroup_size);
            sizes.reduce(|a, b| Some(a?.max(b?)))?
        };
        let mut violations = wave_cases::check(function, workgroup_size, &check);
        if function.may_be_wave64 {
            let identity = |it: &Violation| (it.consumer(), it.producer, it.rule.id(), it.severity);
            let in_wave32: FxHashSet<_> = violations.iter().map(identity).collect();
            let in_wave64 = check(&function.as_wave64()).into_iter();
            let more = in_wave64.filter(|violation| !in_wave32.contains(&identity(violation)));
            violations
                .extend(more.map(|violation| Violation { is_wave64_only: true, ..violation }));
        }
        violations.retain(|violation| violation.severity >= self.level);
        violations
    }
}
