//! Why a job could not be done.

use std::fmt::Display;
use std::io;

use super::checks::SettingError;
use crate::container::{Cause, ContainerError, Location};
use crate::text::FormatError;

/// Why a [`Job`](super::Job) could not be done. No file has been changed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum JobError {
    /// Files could not be read or written. Displayed with a line for each.
    #[error("{}", .0.iter().map(ToString::to_string).collect::<Vec<_>>().join("\n"))]
    Files(Vec<ContainerError>),
    /// A filter or a manifest matches nothing.
    #[error("{0}")]
    NoMatch(String),
    /// The settings make no sense.
    #[error(transparent)]
    Setting(#[from] SettingError),
    /// A script or a listing does not apply.
    #[error("{}{mistake}", location.as_ref().map(|it| format!("{it}: ")).unwrap_or_default())]
    Patch {
        /// The code object, unless the mistake concerns them all.
        location: Option<Box<Location>>,
        /// What is wrong, and on which line.
        mistake: FormatError,
    },
    /// The change that was asked for cannot be made safely.
    #[error("{0}")]
    Refused(String),
    /// A report could not be written.
    #[error(transparent)]
    Report(#[from] io::Error),
    /// The job's [`Monitor`](super::Monitor) stopped it.
    #[error("cancelled")]
    Cancelled,
}

impl JobError {
    pub(crate) fn refused(place: impl Display, cause: impl Display) -> Self {
        Self::Refused(format!("{place}: {cause}"))
    }
}

impl From<ContainerError> for JobError {
    fn from(error: ContainerError) -> Self {
        Self::Files(vec![error])
    }
}

/// For a file that is itself a code object, and cannot be opened.
pub(super) fn unreadable(location: Location, reason: String) -> ContainerError {
    ContainerError { location: Box::new(location), cause: Cause::Unsupported(reason) }
}
