//! Lists code objects and their kernels.

use super::visit::unopened;
use super::{Job, JobError, Reporter, Status};
use crate::report::info::{Description, InfoReport, Summary};
use crate::report::skipped::Skipped;
use crate::sizes::SizeOptions;

impl Job {
    /// Reports each kernel's registers, memory and occupancy, to each reporter.
    pub fn info(&self, reporters: &mut [Reporter<'_>]) -> Result<Status, JobError> {
        let functions = self.selection.functions.clone();
        let mut report = InfoReport::new(reporters, !functions.is_unrestricted());
        let (has_details, mut skipped) = (report.has_details(), Skipped::default());
        let options = SizeOptions { functions, ..SizeOptions::default() };
        let visited = self.visit(
            &mut skipped,
            |member, object| {
                let options = self.with_launch(&options, &member.location, object);
                Description::of(object, &options, has_details)
            },
            |location, described| Ok(report.add(&location, described.map_err(unopened))?),
        );
        let Summary { objects, functions, unanalysed, .. } = report.summary;
        if objects > 0 {
            report.finish(skipped)?;
        }
        visited?;
        self.require_functions(functions + unanalysed > 0)?;
        Ok(Status::of(false, unanalysed > 0))
    }
}
