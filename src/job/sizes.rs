//! Measures every function, and checks or updates a manifest.

use super::visit::unopened;
use super::{Job, JobError, SizeReport};
use crate::report::counted;
use crate::report::skipped::Skipped;
use crate::rules::Severity;
use crate::sizes::{Manifest, ProblemKind, SizeOptions, Update, measure};

impl Job {
    /// Measures every function, and checks it against its code and against the manifest, which comes
    /// with the name that reports give it. `finds_sources` adds the lines that SARIF points at.
    pub fn sizes(
        &self,
        manifest: Option<(&str, &Manifest)>,
        finds_sources: bool,
    ) -> Result<SizeReport, JobError> {
        let mut report = self.measure(manifest.map(|it| it.1), finds_sources)?;
        let Some((name, manifest)) = manifest else { return Ok(report) };
        let matched = self.check(name, manifest, &mut report);
        if matched == 0 && report.count(Severity::Error) == 0 && report.unopened.is_empty() {
            return Err(JobError::NoMatch(format!("{name}: no entry matches any symbol")));
        }
        Ok(report)
    }

    /// Puts today's sizes into a manifest's text. The report has what the new text still rejects.
    pub fn update_sizes(
        &self,
        (name, old): (&str, &Manifest),
        finds_sources: bool,
    ) -> Result<(Update, SizeReport), JobError> {
        let mut report = self.measure(Some(old), finds_sources)?;
        let refused = |mistake| JobError::refused(name, mistake);
        let update = old.update(&report.objects, &self.selection).map_err(refused)?;
        if let Some((location, _)) = report.unopened.first().filter(|_| update.removed > 0) {
            return Err(JobError::Refused(format!(
                "{name}: not updated, since {} could belong to {location}, which cannot be read",
                counted(update.removed, "entry"),
            )));
        }
        self.check(name, &Manifest::parse(&update.text).map_err(refused)?, &mut report);
        Ok((update, report))
    }

    fn measure(&self, manifest: Option<&Manifest>, sources: bool) -> Result<SizeReport, JobError> {
        let options = SizeOptions {
            functions: self.selection.functions.clone(),
            resources: manifest.is_some_and(Manifest::has_resource_budgets),
            sources,
            ..SizeOptions::default()
        };
        let mut report = SizeReport::default();
        self.visit(
            &mut Skipped::default(),
            |member, object| measure(object, &self.with_launch(&options, &member.location, object)),
            |location, measured| {
                match measured {
                    Ok(mut object) => {
                        object.member.clone_from(&location.member);
                        report.objects.push(object);
                        report.locations.push(location);
                    }
                    Err(reason) => report.unopened.push((location, unopened(reason))),
                }
                Ok(())
            },
        )?;
        self.require_functions(report.symbols().next().is_some() || !report.unopened.is_empty())?;
        Ok(report)
    }

    /// Returns how many symbols the manifest has an entry for.
    fn check(&self, name: &str, manifest: &Manifest, report: &mut SizeReport) -> usize {
        let check = manifest.check(&report.objects, &self.selection);
        for (object, problems) in report.objects.iter_mut().zip(check.by_object) {
            // A symbol of size 0 was measured from its code, and the manifest checks that size instead.
            object.problems.retain(|problem| problem.kind != ProblemKind::ZeroSize);
            object.problems.extend(problems);
        }
        (report.vanished, report.totals) = (check.vanished, check.totals);
        report.manifest = Some(name.to_owned());
        check.matched
    }
}
