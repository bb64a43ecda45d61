//! Tells the faults that an edit brings from those that were there before it.

use rustc_hash::FxHashSet;

use super::weakened::PathComparison;
use crate::ir::{Function, Program};
use crate::rewrite::editor::InstOrigin;
use crate::rules::{InstRef, KnownViolations, Rules, Violation};
use crate::verify::Map;

/// Where the instructions of an edited program were in the input.
pub(crate) struct Origins<'a> {
    /// The edits that have been laid out.
    map: Option<&'a Map>,
    /// By address, for a function that is being edited in memory. Its callees are as they were.
    in_memory: Option<Vec<(u64, InstOrigin)>>,
}

impl<'a> Origins<'a> {
    pub(crate) fn after(map: Option<&'a Map>) -> Self {
        Self { map, in_memory: None }
    }

    pub(crate) fn in_memory(origins: Vec<(u64, InstOrigin)>) -> Self {
        Self { map: None, in_memory: Some(origins) }
    }

    fn of(&self, address: u64) -> Option<InstOrigin> {
        let Some(origins) = &self.in_memory else { return self.laid_out(address) };
        Some(origins[origins.binary_search_by_key(&address, |it| it.0).ok()?].1)
    }

    fn laid_out(&self, address: u64) -> Option<InstOrigin> {
        let Some(map) = self.map else { return Some(InstOrigin::Kept(address)) };
        Some(match map.inserted_at(address) {
            Some(new) => new.moved_from().map_or(InstOrigin::New(new.anchor), InstOrigin::Moved),
            None => InstOrigin::Kept(map.old_address(address)?),
        })
    }

    /// `None` for new code.
    pub(crate) fn input_address(&self, address: u64) -> Option<u64> {
        input_address(self.of(address)?)
    }

    /// What `function` was in the `input`, unless it is all new.
    pub(crate) fn input_function(
        &self,
        input: &Program<'_>,
        function: &Function,
    ) -> Option<Function> {
        let kept = function.insts.iter().find_map(|inst| self.input_address(inst.address))?;
        Some(input.function(input.function_at(kept)?))
    }

    /// Whether no new instruction of `function` has a part in the violation.
    pub(crate) fn are_old(
        &self,
        program: &Program<'_>,
        function: &Function,
        violation: &Violation,
    ) -> bool {
        ends(program, function, violation, self).is_some()
    }

    /// The address under which the debug data of the program knows an instruction.
    pub(crate) fn anchor(&self, address: u64) -> u64 {
        match self.in_memory.as_ref().and_then(|_| self.of(address)) {
            Some(InstOrigin::Kept(old) | InstOrigin::Moved(old) | InstOrigin::New(old)) => old,
            None => address,
        }
    }
}

fn input_address(origin: InstOrigin) -> Option<u64> {
    match origin {
        InstOrigin::Kept(address) | InstOrigin::Moved(address) => Some(address),
        InstOrigin::New(_) => None,
    }
}

/// The input addresses of a violation's consumer and producer.
type Ends = (Option<u64>, Option<u64>);

/// The faults of one function that an edit did not bring.
pub(crate) struct OlderFaults<'a> {
    program: &'a Program<'a>,
    origins: &'a Origins<'a>,
    known: KnownViolations<Ends>,
    /// The violations, by rule, that the edit has made worse on some path.
    weakened: FxHashSet<(&'static str, Ends)>,
}

impl<'a> OlderFaults<'a> {
    /// Each version of the function comes with the rules of its program.
    pub(crate) fn new(
        old_rules: &Rules<'_>,
        before: &Function,
        rules: &Rules<'a>,
        edited: &Function,
        origins: &'a Origins<'a>,
    ) -> Self {
        let mut older = Self::on_any_path(old_rules, before, rules.program(), origins);
        let kept_address = |address| match origins.of(address)? {
            InstOrigin::Kept(address) => Some(address),
            _ => None,
        };
        if !older.known.is_empty()
            && let Some(mut paths) = PathComparison::new(before, edited, kept_address)
        {
            let violations = rules.check_leaving(edited, &|_| true);
            let worse = violations.iter().filter(|violation| paths.has_weakened(violation));
            let named =
                |it: &Violation| Some((it.rule.id(), ends(older.program, edited, it, origins)?));
            older.weakened = worse.filter_map(named).collect();
        }
        older
    }

    /// For an edit that can make no path worse.
    pub(crate) fn on_any_path(
        old_rules: &Rules<'_>,
        before: &Function,
        program: &'a Program<'a>,
        origins: &'a Origins<'a>,
    ) -> Self {
        let (violations, unedited) =
            (old_rules.check_leaving(before, &|_| true), Origins::after(None));
        let named = |it| Some((ends(old_rules.program(), before, it, &unedited)?, it));
        let known = KnownViolations::new(violations.iter().filter_map(named));
        Self { program, origins, known, weakened: FxHashSet::default() }
    }

    /// `function` is the edited one, with or without repairs.
    pub(crate) fn contains(&self, function: &Function, violation: &Violation) -> bool {
        ends(self.program, function, violation, self.origins).is_some_and(|ends| {
            self.known.covers(ends, violation)
                && !self.weakened.contains(&(violation.rule.id(), ends))
        })
    }
}

/// `None` if the violation involves new code.
fn ends(
    program: &Program<'_>,
    function: &Function,
    violation: &Violation,
    origins: &Origins<'_>,
) -> Option<Ends> {
    if violation.is_about_kernel() {
        return Some((None, None));
    }
    let before = |end: InstRef| {
        let address = end.function(program, function)[end.inst].address;
        input_address(if end.callee.is_some() {
            origins.laid_out(address)
        } else {
            origins.of(address)
        }?)
    };
    let producer = match violation.producer {
        Some(producer) => Some(before(producer)?),
        None => None,
    };
    Some((Some(before(violation.consumer())?), producer))
}
