//! A code object on its way through a rewrite.

use std::borrow::Cow;

use super::emit::{Plan, emit};
use super::error::RewriteError;
use crate::ir::Program;
use crate::timing::Phase;
use crate::verify::Map;

pub(super) struct Revision<'a> {
    pub bytes: Cow<'a, [u8]>,
    /// From the input to `bytes`. `None` before the first layout.
    pub map: Option<Map>,
    /// How many layouts led here.
    pub layouts: u32,
}

impl<'a> Revision<'a> {
    pub(super) fn of_input(input: &'a [u8]) -> Self {
        Self { bytes: Cow::Borrowed(input), map: None, layouts: 0 }
    }

    /// `program` must have been lifted from this revision. The result is still to be verified.
    pub(super) fn next<'p>(
        &self,
        program: &'p Program<'_>,
        plan: Plan<'p>,
    ) -> Result<Self, RewriteError> {
        let _timed = Phase::Layout.enter();
        let (bytes, map) = emit(program, plan, self.map.as_ref())?;
        Ok(Self { bytes: Cow::Owned(bytes), map: Some(map), layouts: self.layouts + 1 })
    }
}
