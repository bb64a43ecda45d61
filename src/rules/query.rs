//! Which faults are being looked for.

use wavemend_decoder::{Feature, Target};

use super::targets::Targets;
use super::{Rule, Severity};

#[derive(Clone)]
pub(crate) struct Scope {
    pub(super) targets: Targets,
    /// Whether the code may run with XNACK on.
    pub(super) may_replay: bool,
    pub(super) level: Severity,
    allowed: Vec<&'static Rule>,
}

impl Scope {
    pub(crate) fn new(target: Target, level: Severity, allowed: &[&'static Rule]) -> Self {
        let may_replay = matches!(target.xnack, Feature::On | Feature::Any);
        Self {
            targets: Targets::of(target.processor),
            may_replay,
            level,
            allowed: allowed.to_vec(),
        }
    }

    pub(super) fn wants(&self, rule: &Rule, severity: Severity) -> bool {
        severity >= self.level
            && rule.targets.meets(self.targets)
            && !self.allowed.iter().any(|allowed| allowed.id == rule.id)
    }
}
