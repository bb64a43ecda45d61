//! What a report says of one rewritten code object.

use std::borrow::Cow;

use serde::Serialize;
use wavemend_decoder::Target;

use crate::asm::diff::FunctionDiff;
use crate::asm::diff::resources::KernelChange;
use crate::audit::{Finding, Unanalysed};
use crate::container::Location;
use crate::rewrite::{Forced, Notice, Rewritten};
use crate::verify::Map;

/// The result of rewriting one code object.
pub(crate) struct Outcome {
    pub location: Location,
    pub is_changed: bool,
    pub remaining: Vec<Finding>,
    pub unanalysed: Vec<Unanalysed>,
    /// What a dry run would change.
    pub differences: Option<Vec<FunctionDiff>>,
    pub raised: Vec<KernelChange>,
    /// Why it keeps its old bytes, with the member or container in the way.
    pub refusal: Option<String>,
    pub retargeted: Option<Target>,
    pub(super) replaced: Vec<String>,
    pub(super) repaired: Vec<Finding>,
    pub(super) older: Vec<Finding>,
    pub(super) notices: Vec<Notice>,
    pub(super) removed: Removed,
    pub(super) forced: Forced,
}

#[derive(Clone, Copy, Default, Serialize)]
pub(super) struct Removed {
    pub waits: u64,
    pub idle_states: u64,
}

impl Outcome {
    /// Splits a rewrite into its report, its bytes and its map.
    pub(crate) fn of<'a>(
        location: Location,
        old: &[u8],
        new: Rewritten<'a>,
    ) -> (Self, Cow<'a, [u8]>, Map) {
        let Rewritten {
            bytes,
            map,
            repaired,
            remaining,
            older,
            unanalysed,
            notices,
            saved,
            forced,
            replaced,
            ..
        } = new;
        let removed = Removed { waits: saved.waits, idle_states: saved.idle_states };
        let is_changed = *bytes != *old;
        let (differences, raised) = (None, Vec::new());
        (
            Self {
                location,
                is_changed,
                remaining,
                unanalysed,
                differences,
                raised,
                refusal: None,
                retargeted: map.target(),
                replaced,
                repaired,
                older,
                notices,
                removed,
                forced,
            },
            bytes,
            map,
        )
    }

    /// Whether it has new kernels or a new target.
    pub(crate) fn is_swapped(&self) -> bool {
        !self.replaced.is_empty() || self.retargeted.is_some()
    }

    pub(crate) fn unopened(location: Location, code: Unanalysed) -> Self {
        Self { unanalysed: vec![code], ..Self::untouched(location) }
    }

    pub(crate) fn refused(location: Location, reason: String) -> Self {
        Self { refusal: Some(reason), ..Self::untouched(location) }
    }

    /// Its new bytes were not written, so what they repaired remains. The addresses of anything else
    /// were those in the new bytes.
    pub(crate) fn take_back(&mut self, reason: String) {
        let remaining = std::mem::take(&mut self.repaired);
        *self = Self { remaining, ..Self::refused(self.location.clone(), reason) };
    }

    fn untouched(location: Location) -> Self {
        Self {
            location,
            is_changed: false,
            remaining: Vec::new(),
            unanalysed: Vec::new(),
            refusal: None,
            differences: None,
            raised: Vec::new(),
            retargeted: None,
            replaced: Vec::new(),
            repaired: Vec::new(),
            older: Vec::new(),
            notices: Vec::new(),
            removed: Removed::default(),
            forced: Forced::default(),
        }
    }
}
