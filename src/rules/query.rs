//! Which violations are being looked for.

use wavemend_decoder::{Feature, Target};

use super::targets::Targets;
use super::{Rule, Severity, Violation};

/// Picks the violations that will not be repaired.
///
/// After any other violation the engines go on as if its remedy were there, so that one missing wait is
/// one finding. One that stays must hide nothing, so each of its consumers is a violation.
pub(crate) type Unrepaired<'a> = &'a dyn Fn(&Violation) -> bool;

#[derive(Clone, Copy)]
pub(super) struct Query<'a> {
    pub targets: Targets,
    /// Whether the code may run with XNACK on.
    pub may_replay: bool,
    pub level: Severity,
    /// Whether to note operations in flight that only a change to the code would make matter.
    pub guards_waits: bool,
    /// Whether a value that is not known may be known in the code that this stands for.
    pub hides_values: bool,
    pub is_unrepaired: Unrepaired<'a>,
    allowed: &'a [&'static Rule],
}

impl<'a> Query<'a> {
    pub(super) fn new(target: Target, level: Severity, allowed: &'a [&'static Rule]) -> Self {
        let may_replay = matches!(target.xnack, Feature::On | Feature::Any);
        let targets = Targets::of(target.processor);
        Self {
            targets,
            may_replay,
            level,
            guards_waits: false,
            hides_values: false,
            is_unrepaired: &|_| false,
            allowed,
        }
    }

    pub(super) fn guarding_waits(self, guards_waits: bool) -> Self {
        Self { guards_waits, ..self }
    }

    pub(super) fn hiding_values(self, hides_values: bool) -> Self {
        Self { hides_values, ..self }
    }

    pub(super) fn leaving(self, is_unrepaired: Unrepaired<'a>) -> Self {
        Self { is_unrepaired, ..self }
    }

    pub(super) fn wants(&self, rule: &Rule, severity: Severity) -> bool {
        severity >= self.level
            && rule.targets.meets(self.targets)
            && !self.allowed.iter().any(|allowed| allowed.id == rule.id)
    }
}
