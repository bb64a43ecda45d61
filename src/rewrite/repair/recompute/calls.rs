//! Keeps a removal in a callee from opening a hazard across a call or a return.
//!
//! Only the caller's check sees such a hazard, and functions are recomputed apart. So the result is
//! checked as a whole. If a caller got worse, every function that it can reach is left as it was.

use std::collections::HashSet;

use rayon::prelude::*;

use crate::ir::{Exit, Extent, Function, FunctionKind, Program};
use crate::rules::{Rules, Severity, Violation};

pub(crate) struct CallGuard<'a> {
    program: &'a Program<'a>,
    before: Vec<u64>,
    /// By address.
    skipped: HashSet<u64>,
}

impl<'a> CallGuard<'a> {
    pub(crate) fn new(program: &'a Program<'a>) -> Self {
        Self { program, before: shortfalls(program), skipped: HashSet::new() }
    }

    pub(crate) fn skips(&self, extent: &Extent<'_>) -> bool {
        self.skipped.contains(&extent.start)
    }

    /// If a caller got worse, its callees are skipped from then on. If they already were, all
    /// functions are.
    pub(crate) fn accepts(&mut self, recomputed: &Program<'_>) -> bool {
        let (program, after) = (self.program, shortfalls(recomputed));
        let totals = program.extents().iter().zip(self.before.iter().zip(&after));
        let worse: Vec<_> = totals.filter(|(_, (before, after))| after > before).collect();
        let roots = worse.iter().flat_map(|(extent, _)| callees(&program.lift(extent)));
        let count = self.skipped.len();
        self.skipped.extend(program.callees_from(roots, Exit::callee).map(|(address, _)| address));
        if !worse.is_empty() && self.skipped.len() == count {
            self.skipped.extend(program.extents().iter().map(|extent| extent.start));
        }
        worse.is_empty()
    }
}

fn callees(function: &Function) -> Vec<u64> {
    function.cfg.exits().filter_map(Exit::callee).collect()
}

/// For each function that calls another, the total distance by which its hazards fall short.
fn shortfalls(program: &Program<'_>) -> Vec<u64> {
    if !program.extents().iter().any(|extent| matches!(extent.kind, FunctionKind::Callee)) {
        return Vec::new();
    }
    let rules = Rules::new(program, Severity::Note, &[]).on_every_path(true);
    let missing =
        |violation: &Violation| violation.distance.and_then(|it| it.needed?.checked_sub(it.found));
    let total = |extent| {
        let caller = Some(program.lift(extent)).filter(|it| !callees(it).is_empty());
        let violations = caller.map(|it| rules.check_hazards(&it, &|_| true)).unwrap_or_default();
        violations.iter().map(|violation| u64::from(missing(violation).unwrap_or(1))).sum()
    };
    program.extents().par_iter().map(total).collect()
}
