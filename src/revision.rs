//! A code object on its way through several rounds of edits.

use std::borrow::Cow;

use crate::RewriteError;
use crate::edits::Edits;
use crate::emit::emit;
use crate::lift::Program;
use crate::map::Map;

pub(crate) struct Revision<'a> {
    bytes: Cow<'a, [u8]>,
    /// From the original to `bytes`; `None` before the first edit.
    map: Option<Map>,
}

impl<'a> Revision<'a> {
    pub(crate) fn new(original: &'a [u8]) -> Self {
        Self { bytes: Cow::Borrowed(original), map: None }
    }

    pub(crate) fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// `program` must have been lifted from [`Self::bytes`].
    pub(crate) fn apply(&self, program: &Program<'_>, edits: &Edits) -> Result<Self, RewriteError> {
        let (bytes, map) = emit(program, edits, self.map.as_ref())?;
        Ok(Self { bytes: Cow::Owned(bytes), map: Some(map) })
    }

    /// `None` for inserted code.
    pub(crate) fn original_address(&self, address: u64) -> Option<u64> {
        self.map.as_ref().map_or(Some(address), |map| map.old_address(address))
    }

    pub(crate) fn map(&self) -> Option<&Map> {
        self.map.as_ref()
    }

    /// The result is still to be verified.
    pub(crate) fn into_parts(self) -> (Cow<'a, [u8]>, Map) {
        (self.bytes, self.map.unwrap_or_default())
    }
}
