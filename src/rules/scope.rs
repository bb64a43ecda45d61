//! Which faults are being looked for.

use wavemend_decoder::Processor;

use super::targets::Targets;
use super::{Rule, Severity};

#[derive(Clone)]
pub(crate) struct Scope {
    pub(super) targets: Targets,
    pub(super) level: Severity,
    allowed: Vec<&'static Rule>,
}

impl Scope {
    pub(crate) fn new(processor: Processor, level: Severity, allowed: &[&'static Rule]) -> Self {
        Self { targets: Targets::of(processor), level, allowed: allowed.to_vec() }
    }

    pub(super) fn wants(&self, rule: &Rule, severity: Severity) -> bool {
        severity >= self.level
            && rule.targets.meets(self.targets)
            && !self.allowed.iter().any(|allowed| allowed.id == rule.id)
    }
}
