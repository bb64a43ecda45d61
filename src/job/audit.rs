//! Audits every code object, against a baseline if there is one.

use super::visit::unopened;
use super::{Checks, Format, Job, JobError, Reporter, Status};
use crate::audit::{Audit, AuditOptions, Baseline, Finding, Unanalysed, audit, audit_for_baseline};
use crate::report::audit::AuditReport;
use crate::report::skipped::Skipped;
use crate::rules::left_out;

impl Job {
    /// Reports what `baseline` does not accept, to each reporter, as the results come.
    pub fn audit(
        &self,
        checks: &Checks,
        baseline: Option<Baseline>,
        reporters: &mut [Reporter<'_>],
    ) -> Result<Status, JobError> {
        self.audit_objects(checks, baseline, None, reporters)
    }

    /// As [`audit`](Self::audit), and makes `recorded` accept all that is found now. Its entries for
    /// code and rules that this audit leaves out stay.
    pub fn audit_and_record(
        &self,
        checks: &Checks,
        baseline: Option<Baseline>,
        recorded: &mut Baseline,
        reporters: &mut [Reporter<'_>],
    ) -> Result<Status, JobError> {
        let mut found = Baseline::default();
        let status = self.audit_objects(checks, baseline, Some(&mut found), reporters)?;
        found.merge(self.split(std::mem::take(recorded), &checks.audit_options()?).1);
        *recorded = found;
        Ok(status)
    }

    /// `unmet` keeps the entries that no finding has used yet.
    fn audit_objects(
        &self,
        checks: &Checks,
        mut unmet: Option<Baseline>,
        mut found: Option<&mut Baseline>,
        reporters: &mut [Reporter<'_>],
    ) -> Result<Status, JobError> {
        let is_short = |it: &Reporter<'_>| match it.format {
            Format::Text => !it.shows_all,
            format => format == Format::Markdown,
        };
        let options = AuditOptions {
            only_examples: reporters.iter().all(is_short),
            functions: self.selection.functions.clone(),
            lists_masked: unmet.is_some() || found.is_some(),
            ..checks.audit_options()?
        };
        let check = if options.lists_masked { audit_for_baseline } else { audit };
        let (mut report, mut skipped) = (AuditReport::new(reporters), Skipped::default());
        let visited = self.visit(
            &mut skipped,
            |member, object| check(object, &self.with_launch(&options, &member.location, object)),
            |location, audit| {
                let mut audit = audit.unwrap_or_else(|reason| {
                    let member = Some(location.relative_name());
                    let unanalysed = vec![Unanalysed { member, ..unopened(reason) }];
                    Audit { unanalysed, ..Audit::default() }
                });
                found.iter_mut().for_each(|it| it.record(location.target, &audit));
                let accepted =
                    unmet.as_mut().map_or(0, |it| it.subtract(location.target, &mut audit));
                let is_unshown = |it: &mut Finding| Some(it.severity) < checks.level;
                audit.findings.extract_if(.., is_unshown).for_each(|it| report.summary.count(&it));
                Ok(report.object(&location, &audit, accepted)?)
            },
        );

        report.summary.skipped = skipped;
        let summary = &report.summary;
        let status =
            Status::of(summary.findings.reaches(checks.fails_at()), summary.unanalysed > 0);
        let has_code = summary.functions + summary.unanalysed + summary.accepted > 0;
        if let Err(error) = visited.and_then(|()| self.require_functions(has_code)) {
            report.abandon()?;
            return Err(error);
        }
        report.finish(unmet.map(|it| self.split(it, &options).0).as_ref())?;
        Ok(status)
    }

    /// The entries that an audit with `options` looks for, and the others.
    fn split(&self, baseline: Baseline, options: &AuditOptions) -> (Baseline, Baseline) {
        let mut unsought = left_out(options.rules.as_deref(), &options.allowed);
        unsought.extend(options.xnack.relaxed_rules());
        baseline.split(&self.selection, options.level, &unsought)
    }
}
