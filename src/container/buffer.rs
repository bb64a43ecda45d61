//! Bytes that are mapped from a file or held on the heap.

use std::fs::File;
use std::io::{self, Cursor, Seek, SeekFrom, Write};
use std::ops::{Deref, Range};
use std::sync::Arc;

use memmap2::Mmap;

/// The most that one [`Spool`] keeps on the heap.
const LARGEST_IN_MEMORY: usize = 128 << 20;

#[derive(Debug)]
enum Storage {
    Heap(Vec<u8>),
    Mapped(Mmap),
}

/// Immutable bytes. Clones and slices share their storage.
#[derive(Clone, Debug)]
pub struct Buffer {
    storage: Arc<Storage>,
    range: Range<usize>,
}

impl Buffer {
    #[allow(unsafe_code)]
    pub(super) fn map(file: &File) -> io::Result<Self> {
        // SAFETY: this program never writes to a mapped file: outputs are new files, renamed into
        // place. That another process leaves an input alone meanwhile is a documented condition of
        // use.
        let map = unsafe { Mmap::map(file)? };
        Ok(Self { range: 0..map.len(), storage: Arc::new(Storage::Mapped(map)) })
    }

    /// Gives mapped pages back, so that the resident size follows the work in hand and not the size
    /// of the input.
    #[allow(unsafe_code)]
    pub(super) fn release_pages(&self) {
        #[cfg(unix)]
        if let Storage::Mapped(map) = &*self.storage {
            let advice = memmap2::UncheckedAdvice::DontNeed;
            // SAFETY: the mapping is shared and read-only, so its pages come back unchanged when
            // next read.
            let _ = unsafe { map.unchecked_advise_range(advice, self.range.start, self.len()) };
        }
    }

    pub(super) fn slice(&self, range: Range<usize>) -> Self {
        assert!(range.start <= range.end && range.end <= self.len());
        let range = self.range.start + range.start..self.range.start + range.end;
        Self { storage: Arc::clone(&self.storage), range }
    }
}

impl From<Vec<u8>> for Buffer {
    fn from(bytes: Vec<u8>) -> Self {
        Self { range: 0..bytes.len(), storage: Arc::new(Storage::Heap(bytes)) }
    }
}

impl Deref for Buffer {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        match &*self.storage {
            Storage::Heap(bytes) => &bytes[self.range.clone()],
            Storage::Mapped(map) => &map[self.range.clone()],
        }
    }
}

/// A [`Buffer`] being written. It moves from the heap to an unnamed temporary file when it gets
/// large.
pub(super) enum Spool {
    Heap(Cursor<Vec<u8>>),
    Disk(File),
}

impl Spool {
    pub(super) fn new() -> Self {
        Self::Heap(Cursor::default())
    }

    /// `size` may be a header's claim, so it only chooses the storage and reserves nothing.
    pub(super) fn expecting(size: u64) -> io::Result<Self> {
        if size > LARGEST_IN_MEMORY as u64 { Self::on_disk() } else { Ok(Self::new()) }
    }

    pub(super) fn on_disk() -> io::Result<Self> {
        tempfile::tempfile().map(Self::Disk).map_err(in_temporary_directory)
    }

    /// Replaces bytes that have been written. Later writes must not follow.
    pub(super) fn overwrite(&mut self, offset: usize, bytes: &[u8]) -> io::Result<()> {
        self.seek(SeekFrom::Start(offset as u64))?;
        self.write_all(bytes)
    }

    pub(super) fn finish(self) -> io::Result<Buffer> {
        match self {
            Self::Heap(cursor) => {
                let mut bytes = cursor.into_inner();
                bytes.shrink_to_fit();
                Ok(bytes.into())
            }
            Self::Disk(file) => Buffer::map(&file),
        }
    }
}

impl Write for Spool {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        match self {
            Self::Heap(held) if held.get_ref().len() + bytes.len() > LARGEST_IN_MEMORY => {
                let mut disk = Self::on_disk()?;
                disk.write_all(held.get_ref())?;
                disk.seek(SeekFrom::Start(held.position()))?;
                *self = disk;
                self.write(bytes)
            }
            Self::Heap(held) => held.write(bytes),
            Self::Disk(file) => file.write(bytes).map_err(in_temporary_directory),
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Seek for Spool {
    fn seek(&mut self, position: SeekFrom) -> io::Result<u64> {
        match self {
            Self::Heap(held) => held.seek(position),
            Self::Disk(file) => file.seek(position),
        }
    }
}

/// Says which disk failed, since the user named no file there.
fn in_temporary_directory(error: io::Error) -> io::Error {
    let directory = tempfile::env::temp_dir();
    io::Error::new(error.kind(), format!("temporary file in {}: {error}", directory.display()))
}
