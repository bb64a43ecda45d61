//! Which faults are being looked for.

use wavemend_decoder::{Feature, Target};

use super::targets::Targets;
use super::{Fault, Rule, Severity};

/// Picks the faults that will not be repaired.
///
/// After any other fault the engines go on as if its remedy were there, so that one missing wait is
/// one finding. One that stays must hide nothing, so each of its consumers is a fault.
pub(crate) type Stays<'a> = &'a dyn Fn(&Fault) -> bool;

#[derive(Clone, Copy)]
pub(super) struct Query<'a> {
    pub targets: Targets,
    /// Whether the code may run with XNACK on.
    pub may_replay: bool,
    pub level: Severity,
    pub stays: Stays<'a>,
    allowed: &'a [&'static Rule],
}

impl<'a> Query<'a> {
    pub(super) fn new(target: Target, level: Severity, allowed: &'a [&'static Rule]) -> Self {
        let may_replay = matches!(target.xnack, Feature::On | Feature::Any);
        let targets = Targets::of(target.processor);
        Self { targets, may_replay, level, stays: &|_| false, allowed }
    }

    pub(super) fn leaving(self, stays: Stays<'a>) -> Self {
        Self { stays, ..self }
    }

    pub(super) fn wants(&self, rule: &Rule, severity: Severity) -> bool {
        severity >= self.level
            && rule.targets.meets(self.targets)
            && !self.allowed.iter().any(|allowed| allowed.id == rule.id)
    }
}
