//! How Triton launches a kernel. The code object records neither its warps nor its LDS.

use serde::Deserialize;

use super::Job;
use crate::audit::AuditOptions;
use crate::code_object::CodeObject;
use crate::container::Location;
use crate::rewrite::FixOptions;
use crate::rules::{LaunchSettings, is_possible_workgroup};
use crate::sizes::SizeOptions;
use crate::text;

/// The part of a Triton kernel's metadata that describes its launch.
#[derive(Clone, PartialEq, Eq, Debug, Deserialize)]
pub struct TritonMetadata {
    /// The kernel's symbol.
    pub name: String,
    /// The waves of a workgroup.
    pub num_warps: u32,
    /// The bytes of LDS that a launch adds.
    pub shared: Option<u32>,
}

impl TritonMetadata {
    /// From the `NAME.json` that a cache keeps beside `NAME.hsaco`. Such a file may be anything else.
    fn beside(location: &Location) -> Option<Self> {
        let path = Some(&location.file).filter(|it| it.extension() == Some("hsaco".as_ref()))?;
        let json = Some(path.with_extension("json")).filter(|it| it.is_file())?;
        text::from_json(&text::read_text(json).ok()?).ok()
    }

    /// `None` unless it describes the one kernel of `object`.
    fn launch(&self, object: &CodeObject<'_>) -> Option<LaunchSettings> {
        let [(symbol, descriptor)] = object.kernel_symbols().collect::<Vec<_>>()[..] else {
            return None;
        };
        let shape = [self.num_warps.checked_mul(descriptor.lanes())?, 1, 1];
        (*symbol.name == *self.name && is_possible_workgroup(&shape))
            .then_some(LaunchSettings { workgroup: Some(shape), dynamic_lds: self.shared })
    }
}

/// Options that can take what is known of one object's launch. What they already state stands.
pub(crate) trait TakesLaunch: Clone {
    fn launch(&mut self) -> (&mut Option<[u32; 3]>, &mut Option<u32>);
}

impl TakesLaunch for AuditOptions {
    fn launch(&mut self) -> (&mut Option<[u32; 3]>, &mut Option<u32>) {
        (&mut self.workgroup, &mut self.dynamic_lds)
    }
}

impl TakesLaunch for FixOptions {
    fn launch(&mut self) -> (&mut Option<[u32; 3]>, &mut Option<u32>) {
        (&mut self.workgroup, &mut self.dynamic_lds)
    }
}

impl TakesLaunch for SizeOptions {
    fn launch(&mut self) -> (&mut Option<[u32; 3]>, &mut Option<u32>) {
        (&mut self.workgroup, &mut self.dynamic_lds)
    }
}

impl Job {
    /// `options` as they apply to one code object.
    pub(crate) fn with_launch<T: TakesLaunch>(
        &self,
        options: &T,
        location: &Location,
        object: &CodeObject<'_>,
    ) -> T {
        let metadata = self.triton.clone().or_else(|| TritonMetadata::beside(location));
        let known = metadata.and_then(|it| it.launch(object)).unwrap_or_default();
        let mut options = options.clone();
        let (workgroup, dynamic_lds) = options.launch();
        *workgroup = workgroup.or(known.workgroup);
        *dynamic_lds = dynamic_lds.or(known.dynamic_lds);
        options
    }
}
