//! A file or directory that the user named.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use super::buffer::Buffer;
use super::error::{Cause, ContainerError};
use super::spool::Spool;
use super::{directory, limits};

/// A file or directory to look for code objects in.
///
/// Files are mapped into memory while they are read, so no other process may change them meanwhile.
#[derive(Clone, Debug)]
pub struct Input {
    path: PathBuf,
    pub(super) kind: InputKind,
}

#[derive(Clone, Debug)]
pub(super) enum InputKind {
    File,
    Directory,
    Bytes(Buffer),
}

impl Input {
    /// Checks that `path` can be read. A pipe is read to its end; a file is not read yet.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, ContainerError> {
        let path = path.as_ref();
        let kind = kind_of(path).map_err(|cause| ContainerError::in_file(path, cause))?;
        Ok(Self { path: path.to_owned(), kind })
    }

    /// The contents of a file, under a name that is only used in reports.
    pub fn from_bytes(name: impl Into<PathBuf>, bytes: Vec<u8>) -> Self {
        Self::from_buffer(name, bytes.into())
    }

    /// As [`from_bytes`](Self::from_bytes), for all that `reader` gives.
    pub fn from_reader(name: impl AsRef<Path>, reader: impl Read) -> Result<Self, ContainerError> {
        let name = name.as_ref();
        let bytes = read_to_end(reader).map_err(|cause| ContainerError::in_file(name, cause))?;
        Ok(Self::from_buffer(name, bytes))
    }

    pub(super) fn from_buffer(name: impl Into<PathBuf>, bytes: Buffer) -> Self {
        Self { path: name.into(), kind: InputKind::Bytes(bytes) }
    }

    /// The path as it was given.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The bytes of the file, or of all files in the directory. 0 if it cannot be read.
    pub fn size(&self) -> u64 {
        match &self.kind {
            InputKind::Bytes(bytes) => bytes.len() as u64,
            InputKind::File => fs::metadata(&self.path).map_or(0, |it| it.len()),
            InputKind::Directory => {
                let entries = directory::list(&self.path).unwrap_or_default();
                entries.last().map_or(0, |last| last.bytes.end)
            }
        }
    }

    /// Whether it is a directory.
    pub(super) fn is_directory(&self) -> bool {
        matches!(self.kind, InputKind::Directory)
    }
}

fn kind_of(path: &Path) -> Result<InputKind, Cause> {
    let file_type = fs::metadata(path)?.file_type();
    if file_type.is_dir() {
        fs::read_dir(path)?;
        return Ok(InputKind::Directory);
    }
    if is_device(file_type) {
        return Err(Cause::Unsupported("a device is neither a file nor a directory".into()));
    }
    let file = File::open(path)?;
    if file_type.is_file() { Ok(InputKind::File) } else { read_to_end(file).map(InputKind::Bytes) }
}

#[cfg(unix)]
fn is_device(file_type: fs::FileType) -> bool {
    use std::os::unix::fs::FileTypeExt;
    file_type.is_block_device() || file_type.is_char_device()
}

#[cfg(not(unix))]
fn is_device(_: fs::FileType) -> bool {
    false
}

/// Maps a file, or reads it where the file system cannot map.
pub(super) fn load(path: &Path) -> Result<Buffer, Cause> {
    let file = File::open(path)?;
    Buffer::map(&file).or_else(|_| read_to_end(file))
}

fn read_to_end(reader: impl Read) -> Result<Buffer, Cause> {
    let mut spool = Spool::new();
    let size = io::copy(&mut reader.take(limits::MAX_PIPED_INPUT + 1), &mut spool)?;
    limits::check_size("the input", size, limits::MAX_PIPED_INPUT)?;
    Ok(spool.finish()?)
}
