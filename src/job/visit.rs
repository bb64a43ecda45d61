//! Hands a job's work its code objects.

use super::error::unreadable;
use super::{Job, JobError, Monitor};
use crate::audit::Unanalysed;
use crate::code_object::CodeObject;
use crate::container::{self, ContainerError, Found, Location, Member, Tally};
use crate::ir::Program;
use crate::report::counted;
use crate::report::skipped::Skipped;
use crate::text::NameFilter;

/// One pass over the inputs, which ends when this is dropped.
pub(super) struct Pass<'a>(&'a dyn Monitor);

impl Pass<'_> {
    pub(super) fn reach(&self, member: &Member<'_>) -> Result<(), JobError> {
        self.0.reach(member);
        if self.0.is_cancelled() { Err(JobError::Cancelled) } else { Ok(()) }
    }
}

impl Drop for Pass<'_> {
    fn drop(&mut self) {
        self.0.finish();
    }
}

impl Job {
    pub(super) fn start_pass(&self) -> Pass<'_> {
        self.monitor.start(&self.inputs);
        Pass(&*self.monitor)
    }

    /// Runs `work` on the objects in parallel, and `consume` on the results in the objects' order.
    /// A member that cannot be opened reaches `consume` as the reason. An input that cannot is an
    /// error, which is returned once the others have been visited.
    pub(super) fn visit<T: Send>(
        &self,
        skipped: &mut Skipped,
        work: impl Fn(&Member<'_>, &CodeObject<'_>) -> T + Sync,
        mut consume: impl FnMut(Location, Result<T, String>) -> Result<(), JobError>,
    ) -> Result<(), JobError> {
        let mut errors = self.unopened.clone();
        skipped.names = self.lists_skipped.then(Vec::new);
        let work =
            |it: &Member<'_>| (it.location.clone(), open(it).map(|object| work(it, &object)));
        let tallies = self.walk(work, |found| {
            match found {
                Found::Skipped(location) => {
                    skipped.names.iter_mut().for_each(|it| it.push(location.clone()))
                }
                Found::Member((location, Err(reason))) if location.member.is_none() => {
                    errors.push(unreadable(location, reason))
                }
                Found::Member((location, result)) => consume(location, result)?,
            }
            Ok::<_, JobError>(())
        })?;

        let mut total = Tally::default();
        for tally in tallies {
            match tally {
                Ok(tally) => total += tally,
                Err(error) => errors.push(error),
            }
        }
        skipped.count = total.skipped_files;
        if errors.is_empty() { self.require_objects(total) } else { Err(JobError::Files(errors)) }
    }

    /// Like [`visit`](Self::visit), for one input, whose members are not opened.
    pub(crate) fn visit_members<T: Send, E: From<JobError>>(
        &self,
        work: impl Fn(&Member<'_>) -> T + Sync,
        mut consume: impl FnMut(T) -> Result<(), E>,
    ) -> Result<Tally, E> {
        self.only_input()?;
        let mut tallies = self.walk(work, |found| match found {
            Found::Member(result) => consume(result),
            Found::Skipped(_) => Ok(()),
        })?;
        let tally = tallies.remove(0).map_err(JobError::from)?;
        self.require_objects(tally)?;
        Ok(tally)
    }

    fn walk<T: Send, E: From<JobError>>(
        &self,
        work: impl Fn(&Member<'_>) -> T + Sync,
        mut consume: impl FnMut(Found<T>) -> Result<(), E>,
    ) -> Result<Vec<Result<Tally, ContainerError>>, E> {
        let pass = self.start_pass();
        let work = |member: &Member<'_>| pass.reach(member).map(|()| work(member));
        container::visit_all(&self.inputs, &self.selection, work, |found| match found {
            Found::Member(result) => consume(Found::Member(result?)),
            Found::Skipped(location) => consume(Found::Skipped(location)),
        })
    }

    /// A misspelt target or member must not look like a clean result.
    pub(super) fn require_objects(&self, tally: Tally) -> Result<(), JobError> {
        if tally.objects + tally.unreadable > 0 {
            return Ok(());
        }
        let place = match &self.inputs[..] {
            [only] => only.path().display().to_string(),
            several => counted(several.len(), "path"),
        };
        let targets = self.selection.targets.iter().map(|target| format!(" --target {target}"));
        let members = self.selection.members.globs().map(|glob| format!(" --member {glob}"));
        let filters: String = targets.chain(members).collect();
        Err(JobError::NoMatch(format!(
            "{place}: no code object matches{filters}; `wavemend info` lists them"
        )))
    }

    /// Nor must a misspelt function.
    pub(super) fn require_functions(&self, has_matched: bool) -> Result<(), JobError> {
        let globs: Vec<String> = self.selection.functions.globs().collect();
        if has_matched || globs.is_empty() {
            return Ok(());
        }
        Err(JobError::NoMatch(format!("no function matches {}", globs.join(" or "))))
    }
}

/// The member's code object, or why there is none.
pub(crate) fn open<'a>(member: &Member<'a>) -> Result<CodeObject<'a>, String> {
    CodeObject::parse(member.bytes.map_err(ToString::to_string)?).map_err(|error| error.to_string())
}

/// A whole member as unanalysed code.
pub(crate) fn unopened(reason: String) -> Unanalysed {
    Unanalysed { function: None, address: None, reason, member: None }
}

/// Tries the symbols first, since finding the functions that have none is slow.
pub(super) fn has_function(object: &CodeObject<'_>, functions: &NameFilter) -> bool {
    functions.is_unrestricted()
        || object.function_symbols().iter().any(|symbol| functions.matches(&symbol.name))
        || Program::new(object).extents().iter().any(|extent| functions.matches(&extent.name))
}
