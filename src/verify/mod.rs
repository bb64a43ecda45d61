//! The independent check of a rewrite.

use crate::map::Map;

/// How a rewritten code object differs from what the original and the edits call for.
#[derive(Clone, PartialEq, Eq, Debug, thiserror::Error)]
#[error("{0}")]
pub struct VerifyError(String);

/// Checks that `new` means what `old` does.
pub fn verify(old: &[u8], new: &[u8], _map: Option<&Map>) -> Result<(), VerifyError> {
    if old == new { Ok(()) } else { Err(VerifyError("the files differ".to_owned())) }
}
