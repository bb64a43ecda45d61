//! The exceptions.

use std::io;

use pyo3::create_exception;
use pyo3::exceptions::{PyException, PyValueError};
use pyo3::prelude::*;
use wavemend::container::Cause;
use wavemend::job::{JobError, SettingError};

create_exception!(wavemend, Error, PyException, "wavemend could not do what was asked.");
create_exception!(
    wavemend,
    InputError,
    Error,
    "An input is damaged or holds no GPU code, or a filter or script does not apply to it."
);
create_exception!(wavemend, RefusedError, Error, "A rewrite could not be shown to be safe.");

/// An exception that can be made and dropped on a thread that Python does not know.
pub(crate) enum Failure {
    System(io::ErrorKind, String),
    Value(String),
    Input(String),
    Refused(String),
}

impl From<JobError> for Failure {
    fn from(error: JobError) -> Self {
        let message = error.to_string();
        match error {
            JobError::Files(errors) => match errors.first().map(|it| &it.cause) {
                Some(Cause::Io { kind, .. }) => Self::System(*kind, message),
                Some(Cause::Refused(_)) => Self::Refused(message),
                _ => Self::Input(message),
            },
            JobError::Setting(_) => Self::Value(message),
            JobError::Refused(_) => Self::Refused(message),
            _ => Self::Input(message),
        }
    }
}

impl From<SettingError> for Failure {
    fn from(error: SettingError) -> Self {
        Self::Value(error.to_string())
    }
}

impl From<Failure> for PyErr {
    fn from(failure: Failure) -> Self {
        match failure {
            Failure::System(kind, message) => io::Error::new(kind, message).into(),
            Failure::Value(message) => PyValueError::new_err(message),
            Failure::Input(message) => InputError::new_err(message),
            Failure::Refused(message) => RefusedError::new_err(message),
        }
    }
}
