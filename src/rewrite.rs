//! Drives the stages: edit, audit, repair and lay out until nothing changes, and then verify.

use std::borrow::Cow;

use rayon::prelude::*;

use crate::RewriteError;
use crate::audit::{Describer, Finding, Unanalysed};
use crate::code_object::CodeObject;
use crate::edits::Edits;
use crate::lift::{Extent, Function, Program, Step};
use crate::map::Map;
use crate::names::NameFilter;
use crate::repair::{self, CallGuard, Draft, OlderFaults, Recompute, Recomputer, Saved, registers};
use crate::revision::Revision;
use crate::rules::{Fault, Rule, Rules, Severity};
use crate::{sizes, verify};

/// A function is repaired in memory, so a second round is needed only where layout or a change to
/// a callee brings a new fault.
const MOST_ROUNDS: usize = 8;

/// What [`fix`] repairs, removes and adds.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct FixOptions {
    /// The least severity to repair. The default is [`Severity::Error`].
    pub level: Severity,
    /// The functions to change; by default, all.
    pub functions: NameFilter,
    /// Rules to leave unrepaired.
    pub allowed: Vec<&'static Rule>,
    /// What to remove.
    pub recompute: Recompute,
    /// Lets `recompute` take it that the code has no fences, volatile accesses or traffic between
    /// waves. That cannot be seen in a binary, and where it is untrue the result is wrong.
    pub assume_no_fences: bool,
    /// Waits for every memory operation directly after it.
    pub force_waits: bool,
    /// Puts this many wait states before every instruction.
    pub force_nops: u8,
    /// Corrects the sizes of function symbols that disagree with their code.
    pub repair_sizes: bool,
}

impl Default for FixOptions {
    fn default() -> Self {
        Self {
            level: Severity::Error,
            functions: NameFilter::default(),
            allowed: Vec::new(),
            recompute: Recompute::default(),
            assume_no_fences: false,
            force_waits: false,
            force_nops: 0,
            repair_sizes: false,
        }
    }
}

/// A verified rewrite.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Rewritten<'a> {
    /// The new code object; borrowed if nothing changed.
    pub bytes: Cow<'a, [u8]>,
    /// Old and new addresses, and the edits made.
    pub map: Map,
    /// The faults that were repaired, at their addresses before the repair.
    pub repaired: Vec<Finding>,
    /// Faults at or above the level that could not be repaired, at their new addresses.
    pub remaining: Vec<Finding>,
    /// Faults that were there before a patch, and were left alone.
    pub older: Vec<Finding>,
    /// Code that is not known to be clean.
    pub unanalysed: Vec<Unanalysed>,
    /// What recomputing removed.
    pub saved: Saved,
}

/// Repairs a code object. With nothing to do, the result is the input.
pub fn fix<'a>(
    object: &CodeObject<'a>,
    options: &FixOptions,
) -> Result<Rewritten<'a>, RewriteError> {
    let mut rewrite = Rewrite::new(object, options);
    if options.repair_sizes {
        rewrite.edit(|_, program| Ok(corrected_sizes(program, &options.functions)))?;
    }
    if options.recompute != Recompute::default() {
        // Only sound code can show that a wait is not needed.
        rewrite.settle()?;
        if let Some(recomputed) = rewrite.recomputed()? {
            (rewrite.revision, rewrite.saved) = recomputed;
        }
    }
    if options.force_waits {
        rewrite.force(repair::force_waits)?;
    }
    if options.force_nops > 0 {
        rewrite.force(|function| repair::force_nops(function, options.force_nops))?;
    }
    rewrite.finish()
}

/// Makes `edits`, and repairs the faults that they bring. What they insert is kept as it is.
/// Each kernel that reaches an edit is given the registers that the edit needs.
pub fn apply_and_repair<'a>(
    object: &CodeObject<'a>,
    edits: &Edits,
    options: &FixOptions,
) -> Result<Rewritten<'a>, RewriteError> {
    let original = Program::new(object);
    let older = OlderFaults::new(&original, options.level, &options.allowed);
    let mut rewrite = Rewrite { older: Some(&older), ..Rewrite::new(object, options) };
    if !edits.is_empty() {
        rewrite.revision = rewrite.revision.apply(&original, edits)?;
        rewrite.edit(|this, edited| {
            let old_address = |address| this.revision.original_address(address);
            Ok(registers::raises(&original, edits, edited, &old_address))
        })?;
    }
    rewrite.finish()
}

fn corrected_sizes(program: &Program<'_>, functions: &NameFilter) -> Edits {
    let mut edits = Edits::default();
    for (name, address, size) in sizes::corrections(program) {
        if functions.matches(name) {
            edits.set_size(name, address, size);
        }
    }
    edits
}

/// What one pass over the functions found.
#[derive(Default)]
struct Survey {
    edits: Edits,
    repaired: Vec<Finding>,
    remaining: Vec<Finding>,
    older: Vec<Finding>,
    unanalysed: Vec<Unanalysed>,
    saved: Saved,
}

impl Survey {
    fn followed_by(mut self, next: Self) -> Self {
        self.edits.merge(next.edits);
        self.repaired.extend(next.repaired);
        self.remaining.extend(next.remaining);
        self.older.extend(next.older);
        self.unanalysed.extend(next.unanalysed);
        self.saved += next.saved;
        self
    }
}

struct Rewrite<'a, 'o> {
    original: &'a [u8],
    options: &'o FixOptions,
    revision: Revision<'a>,
    /// For a patch, the faults that are not its doing.
    older: Option<&'o OlderFaults<'o>>,
    repaired: Vec<Finding>,
    saved: Saved,
}

impl<'a, 'o> Rewrite<'a, 'o> {
    fn new(object: &CodeObject<'a>, options: &'o FixOptions) -> Self {
        let original = object.bytes();
        Self {
            original,
            options,
            revision: Revision::new(original),
            older: None,
            repaired: Vec::new(),
            saved: Saved::default(),
        }
    }

    /// Lifts the current revision and makes the edits that `plan` returns. Returns whether there
    /// were any.
    fn edit(
        &mut self,
        plan: impl FnOnce(&Self, &Program<'_>) -> Result<Edits, RewriteError>,
    ) -> Result<bool, RewriteError> {
        let object = CodeObject::parse(self.revision.bytes())?;
        let program = Program::new(&object);
        let edits = plan(self, &program)?;
        if edits.is_empty() {
            return Ok(false);
        }
        let next = self.revision.apply(&program, &edits)?;
        drop(program);
        drop(object);
        self.revision = next;
        Ok(true)
    }

    fn survey(
        &self,
        program: &Program<'_>,
        each: impl Fn(&Extent<'_>, &Function) -> Survey + Sync,
    ) -> Survey {
        let selected = program
            .extents()
            .par_iter()
            .filter(|it| program.is_selected(it, &self.options.functions));
        let survey = |extent| {
            let function = program.lift(extent);
            let survey = each(extent, &function);
            if !survey.edits.is_empty() {
                program.keep_outline(extent, &function);
            }
            survey
        };
        selected.map(survey).reduce(Survey::default, Survey::followed_by)
    }

    /// Changes each function that can be resized, whatever its faults.
    fn change_all(
        &self,
        program: &Program<'_>,
        change: impl Fn(&Extent<'_>, &Function) -> Survey + Sync,
    ) -> Survey {
        self.survey(program, |extent, function| match function.can_be_resized() {
            true => change(extent, function),
            false => Survey::default(),
        })
    }

    /// `None` if nothing can be removed.
    fn recomputed(&self) -> Result<Option<(Revision<'a>, Saved)>, RewriteError> {
        let object = CodeObject::parse(self.revision.bytes())?;
        let program = Program::new(&object);
        let recomputer =
            Recomputer::new(&program, self.options.recompute, self.options.assume_no_fences);
        let mut guard = CallGuard::new(&program);
        loop {
            let Survey { edits, saved, .. } = self.change_all(&program, |extent, function| {
                let mut draft = Draft::new(function);
                let saved = (!guard.spares(extent)).then(|| recomputer.recompute(&mut draft));
                let (edits, saved) = (draft.into_edits(extent), saved.unwrap_or_default());
                Survey { edits, saved, ..Survey::default() }
            });
            if edits.is_empty() {
                return Ok(None);
            }
            let next = self.revision.apply(&program, &edits)?;
            if guard.accepts(&Program::new(&CodeObject::parse(next.bytes())?)) {
                return Ok(Some((next, saved)));
            }
        }
    }

    fn force(&mut self, edits: impl Fn(&Function) -> Edits + Sync) -> Result<bool, RewriteError> {
        let force =
            |_: &Extent<'_>, it: &Function| Survey { edits: edits(it), ..Survey::default() };
        self.edit(|this, program| Ok(this.change_all(program, force).edits))
    }

    /// Repairs until a round has nothing to do, and returns what that round found.
    fn settle(&mut self) -> Result<Survey, RewriteError> {
        for _ in 0..MOST_ROUNDS {
            let mut survey = Survey::default();
            let has_changed = self.edit(|this, program| {
                let rules = Rules::new(program, this.options.level, &this.options.allowed);
                survey = this.survey(program, |extent, function| {
                    this.repair(program, &rules, extent, function)
                });
                Ok(std::mem::take(&mut survey.edits))
            })?;
            if !has_changed {
                return Ok(survey);
            }
            self.repaired.append(&mut survey.repaired);
        }
        Err(RewriteError::Unsettled)
    }

    fn repair(
        &self,
        program: &Program<'_>,
        rules: &Rules<'_>,
        extent: &Extent<'_>,
        function: &Function,
    ) -> Survey {
        let describer = Describer::new(program, extent, function);
        let mut survey = Survey { unanalysed: describer.unanalysed(), ..Survey::default() };
        let mut faults = rules.check(function);
        let old_address = |address| self.revision.original_address(address);
        let older = self.older.filter(|_| !faults.is_empty());
        let older = older.map(|all| all.of(program, function, &old_address));
        let is_older =
            |it: &Function, fault: &Fault| older.as_ref().is_some_and(|of| of(it, fault));
        let stays = |fault: &Fault| is_older(function, fault);
        survey.older =
            faults.iter().filter(|it| stays(it)).map(|it| describer.finding(it)).collect();
        if !survey.older.is_empty() {
            faults = rules.check_leaving(function, &stays);
        }
        for fault in faults.iter().filter(|it| !stays(it)) {
            let list = match fault.is_repairable() && function.can_be_resized() {
                true => &mut survey.repaired,
                false => &mut survey.remaining,
            };
            list.push(describer.finding(fault));
        }
        if !survey.repaired.is_empty() {
            let mut draft = Draft::new(function);
            let is_users =
                |step: &Step| self.older.is_some() && old_address(step.address).is_none();
            repair::repair(&mut draft, rules, is_older, is_users);
            survey.edits = draft.into_edits(extent);
        }
        if survey.edits.is_empty() {
            survey.remaining.append(&mut survey.repaired);
        }
        survey
    }

    fn finish(mut self) -> Result<Rewritten<'a>, RewriteError> {
        let Survey { remaining, older, unanalysed, .. } = self.settle()?;
        let (bytes, map) = self.revision.into_parts();
        if let Cow::Owned(new) = &bytes {
            verify(self.original, new, Some(&map))?;
        }
        Ok(Rewritten {
            bytes,
            map,
            repaired: self.repaired,
            remaining,
            older,
            unanalysed,
            saved: self.saved,
        })
    }
}
