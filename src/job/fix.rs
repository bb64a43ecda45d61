//! Repairs or patches every code object of an input.

use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, PoisonError};

use super::rewrite::Extent;
use super::visit::has_function;
use super::{Job, JobError, Outputs, Pending};
use crate::asm::patch::{Matches, Patch};
use crate::asm::source::{SourceError, SourceRepair, repair_source};
use crate::code_object::CodeObject;
use crate::container::Location;
use crate::rewrite::{FixOptions, apply_and_repair, fix};

impl Job {
    /// Repairs the selected functions of the one input. A member that cannot be rewritten keeps its
    /// bytes, and the report says so.
    pub fn fix<'a>(
        &self,
        options: &FixOptions,
        outputs: Outputs<'a>,
    ) -> Result<Pending<'a>, JobError> {
        self.fix_objects(options, outputs, Extent::WherePossible, |_, _, _| Ok(()))
    }

    /// As [`fix`](Self::fix), and carries each object's repairs back to its assembly source. A
    /// member for which that fails refuses the others too.
    pub fn fix_sources<'a>(
        &self,
        options: &FixOptions,
        outputs: Outputs<'a>,
        include_directories: &[PathBuf],
    ) -> Result<(Pending<'a>, Vec<(Location, SourceRepair)>), JobError> {
        let repairs = Mutex::new(Vec::new());
        let pending =
            self.fix_objects(options, outputs, Extent::Whole, |location, object, options| {
                let repair =
                    (location.clone(), repair_source(object, options, include_directories)?);
                repairs.lock().unwrap_or_else(PoisonError::into_inner).push(repair);
                Ok(())
            })?;
        Ok((pending, repairs.into_inner().unwrap_or_else(PoisonError::into_inner)))
    }

    fn fix_objects<'a>(
        &self,
        options: &FixOptions,
        outputs: Outputs<'a>,
        extent: Extent,
        first: impl Fn(&Location, &CodeObject<'_>, &FixOptions) -> Result<(), SourceError> + Sync,
    ) -> Result<Pending<'a>, JobError> {
        let options = FixOptions { functions: self.selection.functions.clone(), ..options.clone() };
        let has_matched = AtomicBool::new(false);
        let pending = self.rewrite(outputs, extent, |location, object| {
            has_matched.fetch_or(has_function(object, &options.functions), Ordering::Relaxed);
            let options = self.with_launch(&options, location, object);
            first(location, object, &options).map_err(|it| JobError::refused(location, it))?;
            fix(object, &options).map_err(|it| JobError::refused(location, it))
        })?;
        self.require_functions(has_matched.into_inner())?;
        Ok(pending)
    }

    /// Makes the edits in the one input, and repairs what they break. All of the patch must apply.
    pub fn patch<'a>(
        &self,
        patch: &Patch,
        options: &FixOptions,
        outputs: Outputs<'a>,
    ) -> Result<Pending<'a>, JobError> {
        let all_matches = Mutex::new(Matches::default());
        let pending = self.rewrite(outputs, Extent::Whole, |location, object| {
            let mistaken =
                |mistake| JobError::Patch { location: Some(location.clone().into()), mistake };
            let (edits, matches) = patch
                .edits_of_member(object, location.member.as_deref(), &self.selection.functions)
                .map_err(mistaken)?;
            all_matches.lock().unwrap_or_else(PoisonError::into_inner).merge(matches);
            apply_and_repair(object, &edits, &self.with_launch(options, location, object))
                .map_err(|it| JobError::refused(location, it))
        })?;
        let matches = all_matches.into_inner().unwrap_or_else(PoisonError::into_inner);
        let confirmed = patch.confirm(&matches, &self.selection);
        confirmed.map(|()| pending).map_err(|mistake| JobError::Patch { location: None, mistake })
    }
}
