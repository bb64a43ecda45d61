//! Opens the paths that a command was given.

use std::path::Path;

use super::Terminal;
use crate::container::{ContainerError, Input, Selection};
use crate::job::Job;

/// A job on `paths` that shows its progress.
pub(super) fn job(terminal: &Terminal, paths: &[impl AsRef<Path>], selection: Selection) -> Job {
    let mut job = Job::new(paths.iter().map(|path| open_path(path.as_ref())));
    (job.selection, job.monitor) = (selection, terminal.progress());
    job
}

/// Whether `path` stands for standard input or output.
pub(super) fn is_standard_stream(path: &Path) -> bool {
    path == Path::new("-")
}

pub(super) fn open_path(path: &Path) -> Result<Input, ContainerError> {
    if is_standard_stream(path) {
        Input::from_reader(path, std::io::stdin())
    } else {
        Input::open(path)
    }
}
