//! Stops a command from overwriting its own inputs.

use std::cell::OnceCell;
use std::collections::HashSet;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use walkdir::WalkDir;

use super::output::printable_path;
use crate::container::FileId;

/// An input, with every file under it, by whatever name.
pub(super) struct Protected<'a> {
    input: &'a Path,
    /// Listed only once an output turns out to exist.
    files: OnceCell<HashSet<FileId>>,
}

impl<'a> Protected<'a> {
    pub(super) fn new(input: &'a Path) -> Self {
        Self { input, files: OnceCell::new() }
    }

    /// Refuses to let `what` be written to `output`, if that is part of the input.
    pub(super) fn check(&self, output: &Path, what: &str) -> Result<()> {
        let is_input = FileId::of(output).is_some_and(|id| {
            FileId::of(self.input).as_ref() == Some(&id)
                || output.is_file() && self.files.get_or_init(|| self.list()).contains(&id)
        });
        ensure!(
            !is_input,
            "{}: {what} needs a path of its own, and would overwrite the input {}",
            printable_path(output),
            printable_path(self.input)
        );
        Ok(())
    }

    fn list(&self) -> HashSet<FileId> {
        let entries = WalkDir::new(self.input).into_iter().flatten();
        entries.filter_map(|entry| FileId::of(entry.path())).collect()
    }
}

/// Whether two paths name the same directory entry. A link and its target are different entries.
pub(super) fn is_same_name(a: &Path, b: &Path) -> bool {
    entry(a).is_some_and(|a| Some(a) == entry(b))
}

/// Whether `path` would be the `copy` of `input`, or one of the files in it. Neither need exist yet.
pub(super) fn is_in_copy(path: &Path, input: &Path, copy: &Path) -> bool {
    let resolve = |path: &Path| path.canonicalize().ok().or_else(|| entry(path));
    let Some((path, copy)) = resolve(path).zip(resolve(copy)) else { return false };
    path == copy
        || path.strip_prefix(copy).is_ok_and(|rest| input.join(rest).symlink_metadata().is_ok())
}

/// The path with all but its last part resolved.
fn entry(path: &Path) -> Option<PathBuf> {
    let path = std::path::absolute(path).ok()?;
    match path.parent().zip(path.file_name()) {
        Some((parent, name)) => Some(parent.canonicalize().ok()?.join(name)),
        None => path.canonicalize().ok(),
    }
}
