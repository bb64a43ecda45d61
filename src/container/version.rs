//! Tells files apart, and the states of one file.

use std::fs::{self, Metadata};
use std::path::Path;
use std::time::SystemTime;

/// Identifies a file: it is the same for all of its names.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct FileId(#[cfg(unix)] (u64, u64), #[cfg(not(unix))] std::path::PathBuf);

impl FileId {
    /// Follows symbolic links. `None` if nothing is there.
    pub fn of(path: &Path) -> Option<Self> {
        Some(Self::new(path, &fs::metadata(path).ok()?))
    }

    #[cfg(unix)]
    pub(super) fn new(_: &Path, metadata: &Metadata) -> Self {
        use std::os::unix::fs::MetadataExt;
        Self((metadata.dev(), metadata.ino()))
    }

    #[cfg(not(unix))]
    pub(super) fn new(path: &Path, _: &Metadata) -> Self {
        Self(fs::canonicalize(path).unwrap_or_else(|_| path.to_owned()))
    }
}

/// Changes when a file is created, written, replaced or removed. Take it before reading the file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FileVersion(Option<(FileId, u64, Option<SystemTime>)>);

impl FileVersion {
    /// The current version of the file at `path`, which need not exist.
    pub fn of(path: &Path) -> Self {
        let metadata = fs::metadata(path).ok();
        Self(metadata.map(|it| (FileId::new(path, &it), it.len(), it.modified().ok())))
    }
}
