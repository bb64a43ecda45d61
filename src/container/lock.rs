//! Lets one run at a time check and replace a file.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use xxhash_rust::xxh3::xxh3_64;

use super::directory::STAGING_PREFIX;
use super::output::directory_of;
use super::version::FileId;

/// Locks a hidden file beside the output, because the output itself may not exist yet, may be
/// read-only, or may be locked by whoever started this run.
pub(super) struct Lock {
    path: PathBuf,
    _file: File,
}

impl Lock {
    /// Waits for any other holder. The system releases the lock of one that was killed.
    pub(super) fn acquire(guarded: &Path) -> io::Result<Self> {
        let name = xxh3_64(guarded.file_name().unwrap_or_default().as_encoded_bytes());
        let path = directory_of(guarded).join(format!("{STAGING_PREFIX}lock-{name:016x}"));
        loop {
            let file = File::options().write(true).create(true).truncate(false).open(&path)?;
            fs4::FileExt::lock(&file)?;
            // The last holder removed the file, perhaps after it was opened here.
            if FileId::of(&path) == Some(FileId::new(&path, &file.metadata()?)) {
                return Ok(Self { path, _file: file });
            }
        }
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        _ = fs::remove_file(&self.path);
    }
}
