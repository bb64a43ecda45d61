//! Puts the outputs of a run in place together.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};

use super::error::{Cause, ContainerError, at};
use super::lock::Lock;
use super::output::{MAX_OPEN_FILES, Output, directory_of};
use super::partial;
use super::version::{FileId, FileVersion};

/// Writes `bytes` to `path`. After a kill or a failure, `path` is as it was.
///
/// An existing file keeps its mode, and a symbolic link to one is written through.
pub fn write_atomically(path: impl AsRef<Path>, bytes: &[u8]) -> Result<(), ContainerError> {
    let mut batch = Batch::default();
    batch.add(path.as_ref(), bytes.to_vec(), None)?;
    batch.commit()
}

/// Files that are written in full before any of them is put in place. Dropping the batch leaves
/// nothing behind.
#[derive(Default)]
pub struct Batch {
    pub(super) outputs: Vec<Output>,
    /// The directory of all outputs, if it has yet to be created.
    new_directory: Option<PathBuf>,
}

impl Batch {
    /// For files in `directory`, which is created with them if need be.
    pub fn in_directory(directory: &Path) -> Self {
        let new_directory = (!directory.exists()).then(|| directory.to_owned());
        Self { outputs: Vec::new(), new_directory }
    }

    /// Adds a file. If `bytes` are an update of the file at `path`, `replaces` is the version that
    /// was read.
    pub fn add(
        &mut self,
        path: &Path,
        bytes: Vec<u8>,
        replaces: Option<FileVersion>,
    ) -> Result<(), ContainerError> {
        let nearest = |new| Path::ancestors(new).find(|it| it.exists()).unwrap_or(Path::new("."));
        let home = self.new_directory.as_deref().map(nearest);
        let like = fs::metadata(path).ok();
        let mut output = at(path, Output::file(path, home, bytes.into(), like.as_ref()))?;
        if self.outputs.len() >= MAX_OPEN_FILES {
            output = at(path, output.closed())?;
        }
        self.outputs.push(output.replacing(replaces));
        Ok(())
    }

    /// Puts the files in place, unless one that is to be replaced has changed since it was read.
    pub fn commit(self) -> Result<(), ContainerError> {
        let (streams, mut files): (Vec<_>, Vec<_>) =
            self.outputs.into_iter().partition(Output::is_stream);
        require_distinct(&files)?;
        files.iter().try_for_each(Output::require_unchanged)?;
        // A pipe can block for any time, and fails more often than a rename.
        streams.into_iter().try_for_each(Output::commit)?;

        let _guard = partial::uninterrupted();
        if let Some(directory) = self.new_directory.filter(|_| !files.is_empty()) {
            at(&directory, fs::create_dir_all(&directory))?;
        }
        while !files.is_empty() {
            let group: Vec<_> = files.drain(..files.len().min(MAX_OPEN_FILES)).collect();
            let _locks = lock(&group)?;
            group.iter().try_for_each(Output::require_unchanged)?;
            group.into_iter().try_for_each(Output::commit)?;
        }
        Ok(())
    }
}

/// Identifies an output's directory entry, whichever path leads to it.
fn entry_of(output: &Output) -> impl Ord + std::hash::Hash + use<> {
    let path = &output.destination;
    (FileId::of(directory_of(path)), path.file_name().map(ToOwned::to_owned))
}

fn require_distinct(outputs: &[Output]) -> Result<(), ContainerError> {
    let mut taken = HashSet::new();
    match outputs.iter().find(|output| !taken.insert(entry_of(output))) {
        Some(output) => at(&output.path, Err(Cause::refused("another output is the same file"))),
        None => Ok(()),
    }
}

/// Every run takes its locks in the same order, so that runs cannot deadlock.
fn lock(outputs: &[Output]) -> Result<Vec<Lock>, ContainerError> {
    let mut to_lock: Vec<_> = outputs.iter().filter(|it| it.needs_lock()).collect();
    to_lock.sort_by_cached_key(|output| entry_of(output));
    to_lock.iter().map(|it| at(&it.path, Lock::acquire(&it.destination))).collect()
}
