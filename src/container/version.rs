//! Tells files apart, and the states of one file.

use std::fs::{self, Metadata};
use std::path::Path;
use std::time::SystemTime;

/// The same for all names of one file.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct FileId(#[cfg(unix)] (u64, u64), #[cfg(not(unix))] std::path::PathBuf);

impl FileId {
    /// Follows symbolic links. `None` if nothing is there.
    pub(crate) fn of(path: &Path) -> Option<Self> {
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
#[derive(Clone, PartialEq, Eq)]
pub(crate) struct Version(Option<(FileId, u64, Option<SystemTime>)>);

impl Version {
    pub(crate) fn of(path: &Path) -> Self {
        let metadata = fs::metadata(path).ok();
        Self(metadata.map(|it| (FileId::new(path, &it), it.len(), it.modified().ok())))
    }
}
