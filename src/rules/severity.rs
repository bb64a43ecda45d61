//! How sure a finding is.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

/// How sure a finding is. The order is from least to most.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Debug, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Severity {
    /// Undecidable from the binary, or a stricter reading that shipped code breaks routinely.
    Note,
    /// Sources differ, or it rests on a guess, such as that two addresses overlap.
    Warning,
    /// Some path breaks a rule that LLVM or AMD's manual states and no source exempts.
    Error,
}

impl Severity {
    fn name(self) -> &'static str {
        match self {
            Self::Note => "note",
            Self::Warning => "warning",
            Self::Error => "error",
        }
    }
}

impl fmt::Display for Severity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// The text names no [`Severity`].
#[derive(Clone, PartialEq, Eq, Debug, thiserror::Error)]
#[error("expected error, warning or note")]
#[non_exhaustive]
pub struct UnknownSeverity;

impl FromStr for Severity {
    type Err = UnknownSeverity;

    fn from_str(text: &str) -> Result<Self, UnknownSeverity> {
        let mut all = [Self::Note, Self::Warning, Self::Error].into_iter();
        all.find(|severity| severity.name().eq_ignore_ascii_case(text)).ok_or(UnknownSeverity)
    }
}
