//! Writes files so that they appear whole or not at all.

use std::fs::{self, File, Metadata};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use tempfile::TempPath;

use super::buffer::Buffer;
use super::directory::STAGING_PREFIX;
use super::error::{ContainerError, at};

/// Writes `bytes` to `path`. After a kill or a failure, `path` is as it was.
///
/// An existing file keeps its mode, and a symbolic link to one is written through.
pub fn write_atomically(path: impl AsRef<Path>, bytes: &[u8]) -> Result<(), ContainerError> {
    stage(path.as_ref(), bytes.to_vec())?()
}

/// The first half of [`write_atomically`]. Returns the second, which seldom fails.
pub(crate) fn stage(
    path: &Path,
    bytes: Vec<u8>,
) -> Result<impl FnOnce() -> Result<(), ContainerError>, ContainerError> {
    let staged = at(path, StagedOutput::new(path, bytes.into(), fs::metadata(path).ok().as_ref()))?;
    Ok(move || at(path, staged.commit()))
}

/// An output that is complete, and not yet visible. Dropping it leaves nothing.
pub(super) enum StagedOutput {
    File(StagedFile),
    /// For a device or a pipe, which renaming would destroy.
    Stream(PathBuf, Buffer),
}

impl StagedOutput {
    pub(super) fn new(path: &Path, bytes: Buffer, like: Option<&Metadata>) -> io::Result<Self> {
        match fs::metadata(path) {
            Ok(existing) if existing.is_dir() => Err(io::ErrorKind::IsADirectory.into()),
            Ok(existing) if !existing.is_file() => Ok(Self::Stream(path.to_owned(), bytes)),
            _ => StagedFile::new(path, &bytes, like).map(Self::File),
        }
    }

    pub(super) fn commit(self) -> io::Result<()> {
        match self {
            Self::File(file) => file.commit(),
            Self::Stream(path, bytes) => fs::write(path, &*bytes),
        }
    }
}

/// A file on its destination's file system, flushed to the disk.
pub(super) struct StagedFile {
    destination: PathBuf,
    storage: Storage,
}

enum Storage {
    /// The system reclaims it however the process ends.
    Unnamed(File),
    Hidden(TempPath),
}

impl StagedFile {
    /// The file gets the mode and, if permitted, the owner of `like`.
    pub(super) fn new(path: &Path, bytes: &[u8], like: Option<&Metadata>) -> io::Result<Self> {
        let destination = fs::canonicalize(path).unwrap_or_else(|_| path.to_owned());
        let directory = directory_of(&destination);
        let (mut file, name) = match unnamed::create(directory) {
            Some(file) => (file, None),
            None => {
                let (file, name) =
                    hidden().make_in(directory, |it| File::create_new(it))?.into_parts();
                (file, Some(name))
            }
        };
        file.write_all(bytes)?;
        like.map_or(Ok(()), |like| copy_access(&file, like))?;
        file.sync_all()?;
        Ok(Self { destination, storage: name.map_or(Storage::Unnamed(file), Storage::Hidden) })
    }

    /// Gives the file a hidden name, which frees its descriptor.
    pub(super) fn closed(self) -> io::Result<Self> {
        let name = self.storage.into_name(&self.destination)?;
        Ok(Self { storage: Storage::Hidden(name), ..self })
    }

    pub(super) fn commit(self) -> io::Result<()> {
        let name = self.storage.into_name(&self.destination)?;
        name.persist(&self.destination).map_err(|failure| failure.error)
    }
}

impl Storage {
    fn into_name(self, destination: &Path) -> io::Result<TempPath> {
        match self {
            Self::Hidden(name) => Ok(name),
            Self::Unnamed(file) => {
                let link = |name: &Path| unnamed::link(&file, name);
                Ok(hidden().make_in(directory_of(destination), link)?.into_temp_path())
            }
        }
    }
}

/// Makes `path` another name of the file `original`, in one step.
pub(super) fn replace_with_hard_link(original: &Path, path: &Path) -> io::Result<()> {
    let link = hidden().make_in(directory_of(path), |name| fs::hard_link(original, name))?;
    link.into_temp_path().persist(path).map_err(|failure| failure.error)
}

pub(super) fn hidden() -> tempfile::Builder<'static, 'static> {
    let mut builder = tempfile::Builder::new();
    builder.prefix(STAGING_PREFIX);
    builder
}

pub(super) fn directory_of(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

#[cfg(unix)]
pub(super) fn copy_access(file: &File, like: &Metadata) -> io::Result<()> {
    use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown};

    // A set-ID bit must not pass to another owner.
    const SET_ID: u32 = 0o6000;
    let has_owner = fchown(file, Some(like.uid()), Some(like.gid())).is_ok();
    let mode = if has_owner { like.mode() } else { like.mode() & !SET_ID };
    file.set_permissions(fs::Permissions::from_mode(mode))
}

#[cfg(not(unix))]
pub(super) fn copy_access(file: &File, like: &Metadata) -> io::Result<()> {
    file.set_permissions(like.permissions())
}

#[cfg(target_os = "linux")]
mod unnamed {
    use std::fs::File;
    use std::io;
    use std::os::fd::AsRawFd;
    use std::path::{Path, PathBuf};

    use rustix::fs::{AtFlags, CWD, Mode, OFlags};

    /// `None` where the file system has no unnamed files, or they could not be linked later.
    pub(super) fn create(directory: &Path) -> Option<File> {
        let flags = OFlags::TMPFILE | OFlags::WRONLY | OFlags::CLOEXEC;
        let file = File::from(rustix::fs::open(directory, flags, Mode::from(0o666)).ok()?);
        handle(&file).exists().then_some(file)
    }

    pub(super) fn link(file: &File, name: &Path) -> io::Result<()> {
        Ok(rustix::fs::linkat(CWD, handle(file), CWD, name, AtFlags::SYMLINK_FOLLOW)?)
    }

    fn handle(file: &File) -> PathBuf {
        format!("/proc/self/fd/{}", file.as_raw_fd()).into()
    }
}

#[cfg(not(target_os = "linux"))]
mod unnamed {
    use std::fs::File;
    use std::io;
    use std::path::Path;

    pub(super) fn create(_: &Path) -> Option<File> {
        None
    }

    pub(super) fn link(_: &File, _: &Path) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }
}
