//! Compares two builds.

use super::pairs::{self, Paired};
use super::visit::{has_function, unopened};
use super::{Checks, Job, JobError, Reporter, Status};
use crate::asm::diff::{self, FunctionDiff, PropertyChange};
use crate::audit::{AuditOptions, audit};
use crate::code_object::CodeObject;
use crate::container::Location;
use crate::report::comparison::{self, Object, State, Summary};
use crate::report::skipped::Skipped;
use crate::report::stat;
use crate::sizes::builds::{Build, Stat};
use crate::sizes::{SizeOptions, measure};

impl Job {
    /// Reports the instructions, sizes and declarations in which `new` differs. Both jobs have one
    /// input, and should have one selection.
    pub fn diff(&self, new: &Self, reporters: &mut [Reporter<'_>]) -> Result<Status, JobError> {
        let functions = &self.selection.functions;
        let work = |_: &Location, old: &CodeObject<'_>, new: &CodeObject<'_>| {
            (diff::object_changes(old, new), diff::diff(old, new, functions))
        };
        let compared = pairs::compare_builds([self, new], |it| has_function(it, functions), work)?;
        self.require_functions(!compared.is_empty())?;
        let objects: Vec<Object> = compared.into_iter().map(classify).collect();
        let summary = Summary::of(&objects);
        reporters.iter_mut().try_for_each(|it| comparison::write(it, &objects, &summary))?;
        Ok(Status::of(summary.changed > 0, summary.unanalysed > 0))
    }

    /// Reports how `new` differs in its totals, its resources and its findings.
    pub fn diff_stat(
        &self,
        new: &Self,
        reporters: &mut [Reporter<'_>],
    ) -> Result<Status, JobError> {
        let functions = self.selection.functions.clone();
        let sizes =
            SizeOptions { functions: functions.clone(), resources: true, ..Default::default() };
        let checks = AuditOptions { functions, ..Checks::default().audit_options()? };
        let (mut builds, mut unanalysed, mut symbols) = (<[Build; 2]>::default(), 0, 0);
        for (job, build) in [self, new].into_iter().zip(&mut builds) {
            job.visit(
                &mut Skipped::default(),
                |member, object| {
                    let sizes = job.with_launch(&sizes, &member.location, object);
                    let checks = job.with_launch(&checks, &member.location, object);
                    (measure(object, &sizes), audit(object, &checks))
                },
                |_, results| {
                    unanalysed += results.as_ref().map_or(1, |it| it.1.unanalysed.len());
                    if let Ok((sizes, audit)) = results {
                        symbols += sizes.symbols.len();
                        build.add(&sizes, &audit);
                    }
                    Ok(())
                },
            )?;
        }
        self.require_functions(symbols + unanalysed > 0)?;
        let stat = Stat::of(&builds[0], &builds[1]);
        reporters.iter_mut().try_for_each(|it| stat::write(it, &stat, unanalysed))?;
        Ok(Status::of(stat.has_differences(), unanalysed > 0))
    }
}

type Changes = (Vec<PropertyChange>, Vec<FunctionDiff>);

fn classify((location, paired): (Location, Paired<Changes>)) -> Object {
    let plain = |state| Object {
        location,
        state,
        properties: Vec::new(),
        functions: Vec::new(),
        unanalysed: Vec::new(),
    };
    match paired {
        Paired::Compared((properties, functions)) if properties.len() + functions.len() > 0 => {
            Object { properties, functions, ..plain(State::Changed) }
        }
        Paired::Identical | Paired::Compared(_) => plain(State::Same),
        Paired::OnlyOld => plain(State::Removed),
        Paired::OnlyNew => plain(State::Added),
        Paired::Unopened(reason) => {
            Object { unanalysed: vec![unopened(reason)], ..plain(State::Unanalysed) }
        }
    }
}
