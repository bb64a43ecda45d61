//! Keeps a removal in a callee from opening a hazard across a call or a return.
//!
//! Only the caller's check sees such a hazard, and functions are recomputed apart. So the result is
//! checked as a whole, and what a caller that got worse can reach is left as it was.

use std::collections::HashSet;

use rayon::prelude::*;

use crate::lift::{Exit, Extent, Function, Kind, Program};
use crate::rules::{Fault, Rules, Severity};

pub(crate) struct CallGuard<'a> {
    program: &'a Program<'a>,
    before: Vec<u64>,
    /// By address.
    spared: HashSet<u64>,
}

impl<'a> CallGuard<'a> {
    pub(crate) fn new(program: &'a Program<'a>) -> Self {
        Self { program, before: shortfalls(program), spared: HashSet::new() }
    }

    pub(crate) fn spares(&self, extent: &Extent<'_>) -> bool {
        self.spared.contains(&extent.start)
    }

    /// If it does not, it spares more functions from then on, and in the end all.
    pub(crate) fn accepts(&mut self, recomputed: &Program<'_>) -> bool {
        let (program, after) = (self.program, shortfalls(recomputed));
        let totals = program.extents().iter().zip(self.before.iter().zip(&after));
        let worse: Vec<_> = totals.filter(|(_, (before, after))| after > before).collect();
        let roots = worse.iter().flat_map(|(extent, _)| callees(&program.lift(extent)));
        let count = self.spared.len();
        self.spared.extend(program.callees_from(roots, Exit::callee).map(|(address, _)| address));
        if !worse.is_empty() && self.spared.len() == count {
            self.spared.extend(program.extents().iter().map(|extent| extent.start));
        }
        worse.is_empty()
    }
}

fn callees(function: &Function) -> Vec<u64> {
    function.blocks.iter().filter_map(|block| block.exit.callee()).collect()
}

/// For each function that calls another, the distance that its hazards lack in all.
fn shortfalls(program: &Program<'_>) -> Vec<u64> {
    if !program.extents().iter().any(|extent| matches!(extent.kind, Kind::Callee)) {
        return Vec::new();
    }
    let rules = Rules::new(program, Severity::Note, &[]);
    let missing = |fault: &Fault| fault.distance.and_then(|it| it.needed?.checked_sub(it.found));
    let total = |extent| {
        let caller = Some(program.lift(extent)).filter(|it| !callees(it).is_empty());
        let faults = caller.map(|it| rules.check_hazards(&it, &|_| true)).unwrap_or_default();
        faults.iter().map(|fault| u64::from(missing(fault).unwrap_or(1))).sum()
    };
    program.extents().par_iter().map(total).collect()
}
