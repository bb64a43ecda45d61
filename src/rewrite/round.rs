//! One pass over the functions of a revision, in parallel. It yields a plan for the next one.

use rayon::prelude::*;
use rustc_hash::FxHashMap;

use super::editor::Editor;
use super::edits::{Change, Edits};
use super::emit::{self, EditedFunction, Plan};
use super::options::FixOptions;
use super::repair::{
    CallGuard, Chosen, OlderFaults, Origins, Recomputer, Repairer, Saved, registers,
};
use super::undisturbed::Undisturbed;
use crate::audit::{Describer, Finding, Unanalysed};
use crate::code_object::RegisterCounts;
use crate::ir::{Function, FunctionId, Inst, Program};
use crate::rules::{Remedy, Rules, Severity, Violation};
use crate::verify::Map;

/// What a rewrite starts from, and what it was asked for.
pub(super) struct Input<'a> {
    pub program: &'a Program<'a>,
    pub rules: Rules<'a>,
    pub options: &'a FixOptions,
    /// The least severity to repair.
    pub level: Severity,
    pub keeps_older_faults: bool,
}

pub(super) struct Round<'a> {
    pub input: &'a Input<'a>,
    pub program: &'a Program<'a>,
    pub rules: &'a Rules<'a>,
    /// From the input to `program`, unless they are the same.
    pub map: Option<&'a Map>,
}

#[derive(Default)]
pub(super) struct Outcome<'a> {
    pub plan: Plan<'a>,
    pub report: Report,
}

#[derive(Default)]
pub(super) struct Report {
    pub repaired: Vec<Finding>,
    pub left: Left,
    pub saved: Saved,
    /// How many instructions forcing added.
    pub forced: u64,
    pub clean: CleanFunctions,
    /// Whether the editor could not follow the edits to some function.
    has_unfollowed_edits: bool,
}

/// What an audit found and did not repair.
#[derive(Default)]
pub(super) struct Left {
    pub remaining: Vec<Finding>,
    pub older: Vec<Finding>,
    pub unanalysed: Vec<Unanalysed>,
}

/// The functions that need no further audit: they had no finding, and nothing that they depend on
/// has changed since.
#[derive(Default)]
pub(super) struct CleanFunctions {
    /// The input address where each starts, its size, and whether it calls another.
    functions: Vec<(u64, u64, bool)>,
    has_changed_callee: bool,
}

impl<'a> Round<'a> {
    /// Makes the user's edits in memory, repairs what they bring and counts registers.
    ///
    /// Some edits go straight to layout, and the audit of the result sees to them: those that the
    /// editor cannot follow, and those that only add waits and nops, which rarely need anything.
    pub(super) fn edit(&self, edits: &Edits) -> Outcome<'a> {
        let all_changes = edits.changes();
        let mut outcome = self.for_each(
            |_| true,
            |id| {
                let extent = &self.program.extents[id];
                let changes: Vec<Change<'_>> =
                    all_changes.within(extent.start..extent.end).collect();
                if changes.iter().all(|change| change.only_adds_waits_or_nops()) {
                    return Outcome::default();
                }
                let original = self.program.function(id);
                let Some(mut editor) = Editor::with_changes(&original, &changes) else {
                    let report = Report { has_unfollowed_edits: true, ..Report::default() };
                    return Outcome { plan: Plan::default(), report };
                };
                let origins = Origins::in_memory(editor.origins());
                let is_old = |inst: &Inst| origins.input_address(inst.address).is_some();
                let edited = EditedFunction::new(self.program, id, editor.function(), is_old);
                let mut report = Report::default();
                if self.is_selected(id) && !self.rules.check(editor.function()).is_empty() {
                    let older = OlderFaults::new(
                        &self.input.rules,
                        &original,
                        self.rules,
                        editor.function(),
                        &origins,
                    );
                    // Only layout shows whether the kernel has a register to spare, and what
                    // becomes of clauses and branch offsets.
                    let must_wait = |it: &Violation| {
                        matches!(it.remedy, Remedy::Allocate(_)) || it.depends_on_layout()
                    };
                    report.repaired = self.repair(&mut editor, Some(&older), &origins, must_wait);
                }
                let mut outcome = self.outcome_of(id, &original, editor, report);
                outcome.plan.edited.push(edited);
                outcome
            },
        );
        outcome.plan.edits.merge(edits.clone());
        if !outcome.report.has_unfollowed_edits {
            outcome
                .plan
                .edits
                .merge(registers::raises_in_memory(self.program, &outcome.plan.edited));
        }
        outcome
    }

    /// Audits the functions that are not known to be clean, and repairs them in memory. With
    /// `uncounted`, the edits that led here, it also raises register counts that still fall short.
    pub(super) fn audit(&self, clean: &CleanFunctions, uncounted: Option<&Edits>) -> Outcome<'a> {
        let known = clean.functions.iter().filter(|it| !(it.2 && clean.has_changed_callee));
        let known: FxHashMap<u64, (u64, bool)> = known.map(|it| (it.0, (it.1, it.2))).collect();
        let origins = Origins::after(self.map);
        let undisturbed = self.input.keeps_older_faults.then(|| Undisturbed::new(self, &origins));
        let mut outcome = self.for_each(
            |id| self.is_selected(id),
            |id| {
                let extent = &self.program.extents[id];
                let (start, size) =
                    (origins.input_address(extent.start), extent.end - extent.start);
                // Layout changes a function's size whenever it changes more than a distance.
                let known = start.and_then(|start| known.get(&start)).filter(|it| it.0 == size);
                let (mut outcome, has_calls) = match known {
                    Some(&(_, has_calls)) => (Outcome::default(), has_calls),
                    None => {
                        let function = self.program.kept_or_lifted(id);
                        let has_calls = function.cfg.exits().any(|exit| exit.may_call());
                        let quick = undisturbed.as_ref().and_then(|it| it.audit(id, &function));
                        let in_full = || self.audit_function(id, &function, &origins);
                        (quick.map_or_else(in_full, Outcome::from), has_calls)
                    }
                };
                let Outcome { plan, report: Report { left, clean, .. } } = &mut outcome;
                clean.has_changed_callee = !plan.is_empty() && !extent.is_kernel();
                if plan.is_empty() && left.is_empty() {
                    clean.functions.extend(start.map(|start| (start, size, has_calls)));
                }
                outcome
            },
        );
        if let Some((edits, map)) = uncounted.zip(self.map) {
            let raises =
                registers::raises_after_layout(self.input.program, edits, self.program, map);
            if !raises.is_empty() {
                outcome.report.clean = CleanFunctions::default();
                outcome.plan.edits.merge(raises);
            }
        }
        outcome
    }

    pub(super) fn force(
        &self,
        edits: &(impl Fn(&Function, Chosen<'_>) -> Edits + Sync),
    ) -> Outcome<'a> {
        self.change_each(|id, function| {
            let edits = edits(function, &|address| self.is_in_range(address));
            let report = Report { forced: edits.insertion_count(), ..Report::default() };
            Outcome { plan: Plan::of_function(self.program, id, function, &edits), report }
        })
    }

    pub(super) fn recompute(
        &self,
        recomputer: &Recomputer<'_>,
        guard: &CallGuard<'_>,
    ) -> Outcome<'a> {
        self.change_each(|id, function| {
            if guard.skips(&self.program.extents[id]) {
                return Outcome::default();
            }
            let mut editor = Editor::new(function);
            let saved = recomputer.recompute(editor.function_mut());
            self.outcome_of(id, function, editor, Report { saved, ..Report::default() })
        })
    }

    fn audit_function(
        &self,
        id: FunctionId,
        function: &Function,
        origins: &Origins<'_>,
    ) -> Outcome<'a> {
        let describer = Describer::new(self.program, function);
        let mut report = Report::default();
        report.left.unanalysed = describer.unanalysed();
        let mut violations = self.rules.check(function);
        if violations.is_empty() {
            return Outcome { plan: Plan::default(), report };
        }

        let older = self.older_faults(function, origins);
        let is_older =
            |it: &Violation| older.as_ref().is_some_and(|all| all.contains(function, it));
        if violations.iter().any(is_older) {
            let listed = violations.iter().filter(|it| it.severity >= self.input.options.level);
            report.left.older =
                listed.filter(|it| is_older(it)).map(|it| describer.finding(it)).collect();
            violations = self.rules.check_leaving(function, &is_older);
            violations.retain(|violation| !is_older(violation));
        }

        let mut outcome = if violations.is_empty() || !function.can_be_resized() {
            Outcome { plan: Plan::default(), report }
        } else {
            let lacks_registers = |it: &Violation| match it.remedy {
                Remedy::Allocate(counts) => {
                    !emit::has_registers_for(self.program, function, counts, self.map)
                }
                _ => false,
            };
            let mut editor = Editor::new(function);
            report.repaired = self.repair(&mut editor, older.as_ref(), origins, lacks_registers);
            self.outcome_of(id, function, editor, report)
        };
        if outcome.plan.is_empty() {
            let unrepaired = |violation| describer.finding(violation).without_repair();
            outcome.report.left.remaining = violations.iter().map(unrepaired).collect();
        }
        outcome
    }

    fn older_faults<'f>(
        &'f self,
        function: &Function,
        origins: &'f Origins<'f>,
    ) -> Option<OlderFaults<'f>> {
        if !self.input.keeps_older_faults {
            return None;
        }
        let before = origins.input_function(self.input.program, function)?;
        Some(OlderFaults::new(&self.input.rules, &before, self.rules, function, origins))
    }

    /// Leaves the violations that are `older` or `is_skipped`. Returns the findings that were
    /// repaired, by address.
    fn repair(
        &self,
        editor: &mut Editor<'_>,
        older: Option<&OlderFaults<'_>>,
        origins: &Origins<'_>,
        is_skipped: impl Fn(&Violation) -> bool,
    ) -> Vec<Finding> {
        let repairer = Repairer {
            rules: self.rules,
            leaves: &|function, violation| {
                is_skipped(violation)
                    || older.is_some_and(|older| older.contains(function, violation))
            },
            is_frozen: &|inst| {
                self.input.keeps_older_faults && origins.input_address(inst.address).is_none()
            },
        };
        let mut repaired = Vec::new();
        repairer.repair(editor, &mut |function, violation, header| {
            let mut finding = Describer::new(self.program, function).finding(violation);
            if let Some(header) = header {
                finding.repair_before_loop(function[header].address);
            }
            if violation.consumer().callee.is_none() {
                finding.source = self.program.object().source_line(origins.anchor(finding.address));
            }
            if violation.producer.is_some_and(|it| it.callee.is_none()) {
                let address = finding.producer.as_ref().map(|it| origins.anchor(it.address));
                finding.producer_source =
                    address.and_then(|it| self.program.object().source_line(it));
            }
            repaired.push(finding);
        });
        repaired.sort_by_key(|finding| finding.address);
        repaired
    }

    fn outcome_of(
        &self,
        id: FunctionId,
        original: &Function,
        editor: Editor<'_>,
        report: Report,
    ) -> Outcome<'a> {
        let allocation = editor.allocation();
        let mut plan = Plan::of_function(self.program, id, original, &editor.into_edits());
        if allocation != RegisterCounts::default() {
            plan.edits.raise_registers(original.name(), allocation);
        }
        Outcome { plan, report }
    }

    /// Changes each selected function that can be resized, whatever its faults.
    fn change_each(
        &self,
        change: impl Fn(FunctionId, &Function) -> Outcome<'a> + Sync + Send,
    ) -> Outcome<'a> {
        self.for_each(
            |id| self.is_selected(id),
            |id| {
                let function = self.program.function(id);
                if function.can_be_resized() { change(id, &function) } else { Outcome::default() }
            },
        )
    }

    /// Whether forcing applies to the instruction, going by its offset in the input.
    fn is_in_range(&self, address: u64) -> bool {
        self.input.options.force_range.as_ref().is_none_or(|range| {
            Origins::after(self.map).input_address(address).is_some_and(|old| {
                let extent = self.input.program.extent_at(old);
                extent.is_some_and(|extent| range.contains(&(old - extent.symbol)))
            })
        })
    }

    fn is_selected(&self, id: FunctionId) -> bool {
        self.program.is_selected(&self.program.extents[id], &self.input.options.functions)
    }

    fn for_each(
        &self,
        is_wanted: impl Fn(FunctionId) -> bool + Sync + Send,
        work: impl Fn(FunctionId) -> Outcome<'a> + Sync + Send,
    ) -> Outcome<'a> {
        let ids = (0..self.program.extents.len()).into_par_iter().map(FunctionId::new);
        ids.filter(|&id| is_wanted(id)).map(work).reduce(Outcome::default, Outcome::followed_by)
    }
}

impl Left {
    fn is_empty(&self) -> bool {
        self.remaining.is_empty() && self.older.is_empty() && self.unanalysed.is_empty()
    }
}

impl Outcome<'_> {
    fn followed_by(mut self, next: Self) -> Self {
        self.plan.merge(next.plan);
        let (all, more) = (&mut self.report, next.report);
        all.repaired.extend(more.repaired);
        all.left.remaining.extend(more.left.remaining);
        all.left.older.extend(more.left.older);
        all.left.unanalysed.extend(more.left.unanalysed);
        all.saved += more.saved;
        all.forced += more.forced;
        all.clean.functions.extend(more.clean.functions);
        all.clean.has_changed_callee |= more.clean.has_changed_callee;
        all.has_unfollowed_edits |= more.has_unfollowed_edits;
        self
    }
}

impl From<Left> for Outcome<'_> {
    fn from(left: Left) -> Self {
        Self { plan: Plan::default(), report: Report { left, ..Report::default() } }
    }
}

impl From<Edits> for Outcome<'_> {
    fn from(edits: Edits) -> Self {
        let mut outcome = Self::default();
        outcome.plan.edits = edits;
        outcome
    }
}
