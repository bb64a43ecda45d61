//! How a command ends.

use std::process::ExitCode;

/// Ordered so that `max` gives the one that wins.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Debug)]
pub(super) enum Status {
    /// Clean, or rewritten as asked.
    Clean,
    /// Nothing was found, but some code was not analysed.
    Unanalysed,
    /// A finding, a mismatch or a difference.
    Failed,
    /// Bad usage, unreadable input or a refused rewrite.
    Error,
}

impl Status {
    pub(super) fn of(has_failed: bool, has_unanalysed: bool) -> Self {
        match (has_failed, has_unanalysed) {
            (true, _) => Self::Failed,
            (false, true) => Self::Unanalysed,
            (false, false) => Self::Clean,
        }
    }
}

impl From<Status> for ExitCode {
    fn from(status: Status) -> Self {
        Self::from(match status {
            Status::Clean => 0,
            Status::Failed => 1,
            Status::Error => 2,
            Status::Unanalysed => 3,
        })
    }
}
