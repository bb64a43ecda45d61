//! Keeps a removal in a callee from opening a hazard across a call or a return.
//!
//! Only the caller's check sees such a hazard, and functions are recomputed apart. So the result is
//! checked as a whole, and a callee that made things worse is left as it was.

use std::collections::{BTreeMap, HashSet};

use rayon::prelude::*;

use crate::lift::{Extent, Kind, Program};
use crate::rules::{Fault, Rules, Severity};

/// By a callee's position, the distance that is missing on the way into it and out of it.
type Shortfalls = BTreeMap<usize, u32>;

pub(crate) struct CallGuard<'a> {
    program: &'a Program<'a>,
    before: Shortfalls,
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

    /// If it does not, it spares more callees from then on.
    pub(crate) fn accepts(&mut self, recomputed: &Program<'_>) -> bool {
        let count = self.spared.len();
        let is_worse =
            |(callee, now): &(usize, u32)| self.before.get(callee).is_none_or(|it| it < now);
        let worse = shortfalls(recomputed).into_iter().filter(is_worse);
        let extents = self.program.extents();
        self.spared.extend(worse.filter_map(|(callee, _)| Some(extents.get(callee)?.start)));
        self.spared.len() == count
    }
}

fn shortfalls(program: &Program<'_>) -> Shortfalls {
    let mut totals = Shortfalls::new();
    if !program.extents().iter().any(|extent| matches!(extent.kind, Kind::Callee)) {
        return totals;
    }
    let rules = Rules::new(program, Severity::Note, &[]);
    let shortfall = |fault: Fault| {
        let callee = fault.consumer().callee.or(fault.producer?.callee)?;
        let missing = fault.distance.and_then(|it| it.needed?.checked_sub(it.found));
        Some((program.position_of(callee)?, missing.unwrap_or(1)))
    };
    let of_caller = |extent| rules.check_hazards(&program.lift(extent), &|_| true);
    let all: Vec<_> =
        program.extents().par_iter().flat_map_iter(of_caller).filter_map(shortfall).collect();
    all.into_iter().for_each(|(callee, missing)| *totals.entry(callee).or_default() += missing);
    totals
}
