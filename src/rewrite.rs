//! Drives the stages: edit, audit, repair and lay out until nothing changes, and then verify.

use std::borrow::Cow;

use rayon::prelude::*;

use crate::RewriteError;
use crate::audit::{Describer, Finding, Unanalysed};
use crate::code_object::CodeObject;
use crate::edits::{Edits, RegisterCounts};
use crate::lift::{Extent, Function, Program, Step};
use crate::map::Map;
use crate::names::NameFilter;
use crate::repair::{
    self, CallGuard, Draft, Forced, OlderFaults, Recompute, Recomputer, Repairer, Saved, registers,
};
use crate::revision::Revision;
use crate::rules::{Fault, Remedy, Rule, Rules, Severity};
use crate::{emit, sizes, verify};

/// A function is repaired in memory, so a second round is needed only where layout or a change to
/// a callee brings a new fault.
const MOST_ROUNDS: usize = 8;

/// What [`fix`] repairs, removes and adds.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct FixOptions {
    /// The least severity to repair. The default is [`Severity::Warning`]. After an edit, the faults
    /// that were there before it are only listed, from this severity up.
    pub level: Severity,
    /// Faults that the edits of [`apply_and_repair`] bring are repaired down to this severity too.
    /// The default is [`Severity::Note`].
    pub edit_level: Severity,
    /// The functions to change; by default, all.
    pub functions: NameFilter,
    /// Rules to leave unrepaired.
    pub allowed: Vec<&'static Rule>,
    /// What to remove.
    pub recompute: Recompute,
    /// Lets `recompute` take it that the code has no fences, volatile accesses or traffic between
    /// waves. That cannot be seen in a binary, and where it is untrue the result is wrong.
    pub assume_no_fences: bool,
    /// Waits for every memory operation directly after it. Forcing is an experiment, so the faults
    /// that the code has are then listed as [`older`](Rewritten::older), and not repaired.
    pub force_waits: bool,
    /// Puts this many wait states before every instruction, and likewise repairs nothing else.
    pub force_nops: u8,
    /// Corrects the sizes of function symbols that disagree with their code.
    pub repair_sizes: bool,
}

impl Default for FixOptions {
    fn default() -> Self {
        Self {
            level: Severity::Warning,
            edit_level: Severity::Note,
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
    /// Faults that were there before a patch or before forcing, and were left alone.
    pub older: Vec<Finding>,
    /// Code that is not known to be clean.
    pub unanalysed: Vec<Unanalysed>,
    /// What recomputing removed.
    pub saved: Saved,
    /// What forcing added.
    pub forced: Forced,
}

/// Repairs a code object. With nothing to do, the result is the input.
pub fn fix<'a>(
    object: &CodeObject<'a>,
    options: &FixOptions,
) -> Result<Rewritten<'a>, RewriteError> {
    if !options.force_waits && options.force_nops == 0 {
        return Rewrite::new(object, options).finish();
    }
    let original = Program::new(object);
    let older = OlderFaults::new(&original, options.level, &options.allowed);
    Rewrite { older: Some(&older), ..Rewrite::new(object, options) }.finish()
}

/// Makes `edits`, and repairs the faults that they bring. Each kernel that reaches an edit is given
/// the registers that the edit needs. What the edits insert is kept as it is, unless `options` ask
/// to recompute.
pub fn apply_and_repair<'a>(
    object: &CodeObject<'a>,
    edits: &Edits,
    options: &FixOptions,
) -> Result<Rewritten<'a>, RewriteError> {
    let original = Program::new(object);
    let level = options.level.min(options.edit_level);
    let older = OlderFaults::new(&original, level, &options.allowed);
    let mut rewrite = Rewrite { level, older: Some(&older), ..Rewrite::new(object, options) };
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
    /// The least severity to repair.
    level: Severity,
    revision: Revision<'a>,
    /// For a patch or forcing, the faults that are not its doing.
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
            level: options.level,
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

    /// Returns how many instructions were added.
    fn force(&mut self, edits: impl Fn(&Function) -> Edits + Sync) -> Result<u64, RewriteError> {
        let force =
            |_: &Extent<'_>, it: &Function| Survey { edits: edits(it), ..Survey::default() };
        let mut count = 0;
        self.edit(|this, program| {
            let edits = this.change_all(program, force).edits;
            count = edits.insertion_count();
            Ok(edits)
        })?;
        Ok(count)
    }

    /// Repairs until a round has nothing to do, and returns what that round found.
    fn settle(&mut self) -> Result<Survey, RewriteError> {
        for _ in 0..MOST_ROUNDS {
            let mut survey = Survey::default();
            let has_changed = self.edit(|this, program| {
                let rules = Rules::new(program, this.level, &this.options.allowed);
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
        if faults.is_empty() {
            return survey;
        }
        let older = self.older.map(|all| all.of(program, rules, function, self.revision.map()));
        let is_older =
            |it: &Function, fault: &Fault| older.as_ref().is_some_and(|of| of(it, fault));
        let was_there = |fault: &Fault| is_older(function, fault);
        if faults.iter().any(was_there) {
            let listed = faults.iter().filter(|it| it.severity >= self.options.level);
            survey.older =
                listed.filter(|it| was_there(it)).map(|it| describer.finding(it)).collect();
            faults = rules.check_leaving(function, &was_there);
            faults.retain(|fault| !was_there(fault));
        }

        let lacks_registers = |fault: &Fault| {
            let Remedy::Allocate(vgprs) = fault.remedy else { return false };
            let mut edits = Edits::default();
            edits.raise_registers(&extent.name, RegisterCounts::new(vgprs, 0, 0));
            !emit::has_registers_for(program, &edits, self.revision.map())
        };
        if !faults.is_empty() && function.can_be_resized() {
            let mut draft = Draft::new(function);
            let repairer = Repairer {
                rules,
                stays: &|it, fault| is_older(it, fault) || lacks_registers(fault),
                is_frozen: &|step: &Step| {
                    self.older.is_some() && self.revision.original_address(step.address).is_none()
                },
            };
            repairer.repair(&mut draft, |function, fault| {
                survey.repaired.push(Describer::new(program, extent, function).finding(fault));
            });
            survey.repaired.sort_by_key(|finding| finding.address);
            survey.edits = draft.into_edits(extent);
        }
        if survey.edits.is_empty() {
            let unrepaired = |fault| Finding { repair: None, ..describer.finding(fault) };
            survey.remaining = faults.iter().map(unrepaired).collect();
        }
        survey
    }

    fn finish(mut self) -> Result<Rewritten<'a>, RewriteError> {
        let options = self.options;
        if options.repair_sizes {
            self.edit(|_, program| Ok(corrected_sizes(program, &options.functions)))?;
        }
        if options.recompute != Recompute::default() {
            // Only sound code can show that a wait is not needed.
            self.settle()?;
            if let Some(recomputed) = self.recomputed()? {
                (self.revision, self.saved) = recomputed;
            }
        }
        let mut forced = Forced::default();
        if options.force_waits {
            forced.waits = self.force(repair::force_waits)?;
        }
        if options.force_nops > 0 {
            forced.nops =
                self.force(|function| repair::force_nops(function, options.force_nops))?;
        }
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
            forced,
        })
    }
}
