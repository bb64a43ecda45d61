//! What the rules find in one function, before anything is described.

use std::borrow::Cow;

use super::coverage::Tally;
use crate::ir::Function;
use crate::rules::{Rules, Violation};

pub(super) struct Checked {
    /// Where the function lay.
    address: u64,
    pub instructions: usize,
    pub is_clean: bool,
    pub coverage: Tally,
    violations: Vec<Violation>,
    /// Those that the repairs of the others would cure.
    masked: Vec<Violation>,
}

impl Checked {
    pub(super) fn new(rules: &Rules<'_>, function: &Function, lists_masked: bool) -> Self {
        let (violations, outcomes) = rules.check_with_coverage(function);
        let has_masked = lists_masked && !violations.is_empty();
        Self {
            address: function.address(),
            instructions: function.insts.len(),
            is_clean: violations.is_empty() && function.obstacles.is_empty(),
            coverage: outcomes.map(|it| Tally::of(function, it)).unwrap_or_default(),
            masked: if has_masked { rules.masked_by(function, &violations) } else { Vec::new() },
            violations,
        }
    }

    /// The violations and the masked ones, as they are in `function`. That may be a copy of the
    /// function that was checked, with another name and address.
    pub(super) fn violations_in(&self, function: &Function) -> [Cow<'_, [Violation]>; 2] {
        let distance = function.address().wrapping_sub(self.address);
        [&self.violations, &self.masked].map(|violations| {
            let mut violations = Cow::from(violations);
            for at in 0..violations.len() {
                if let Some(witness) = &violations[at].witness
                    && (distance != 0 || witness.kernel != function.name())
                {
                    let moved = witness.in_copy(function.name(), distance);
                    violations.to_mut()[at].witness = Some(moved.into());
                }
            }
            violations
        })
    }

    /// About how much memory it takes.
    pub(super) fn bytes(&self) -> usize {
        /// Of a route or a witness, apart from the route's blocks.
        const DETAIL_BYTES: usize = 1024;
        let detail = |it: &Violation| {
            let blocks = it.route.as_ref().map_or(0, |route| 64 + size_of_val(&*route.blocks));
            blocks + DETAIL_BYTES * usize::from(it.witness.is_some())
        };
        size_of::<Self>()
            + self.coverage.bytes()
            + size_of::<Violation>() * (self.violations.capacity() + self.masked.capacity())
            + self.violations.iter().chain(&self.masked).map(detail).sum::<usize>()
    }
}
