//! Bytes that are mapped from a file or held on the heap.

use std::fs::File;
use std::io;
use std::ops::{Deref, Range};
use std::sync::Arc;

use memmap2::Mmap;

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

    /// Gives mapped pages back, so that the resident size depends on the members being
    /// processed and not on the size of the input.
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
