//! Changes some bytes of a section, keeps the rest, and says where each old offset went.

use std::ops::Range;

use gimli::leb128::write::Leb128;
use gimli::{EndianSlice, LittleEndian, Reader as _};

use crate::code_object::debug::take_leb128;
use crate::code_object::elf::{read_number, write_number};

pub(super) type Reader<'a> = EndianSlice<'a, LittleEndian>;

/// Why debug data could not be rewritten.
#[derive(Debug, thiserror::Error)]
pub(super) enum Problem {
    #[error("{0}")]
    Unreadable(#[from] gimli::Error),
    #[error("{0}")]
    Unsupported(&'static str),
}

pub(super) type Result<T> = std::result::Result<T, Problem>;

/// A number, and the bytes of the section that hold it.
#[derive(Clone)]
pub(super) struct Field {
    pub value: u64,
    pub bytes: Range<usize>,
    pub is_leb128: bool,
}

/// Reads fields, and knows where they are.
pub(super) struct Cursor<'a> {
    section: &'a [u8],
    pub offset: usize,
}

impl<'a> Cursor<'a> {
    pub(super) fn new(section: &'a [u8], offset: usize) -> Self {
        Self { section, offset }
    }

    fn rest(&self) -> Reader<'a> {
        Reader::new(self.section.get(self.offset..).unwrap_or_default(), LittleEndian)
    }

    pub(super) fn is_at_end(&self) -> bool {
        self.offset >= self.section.len()
    }

    #[inline]
    pub(super) fn take(&mut self, length: u64) -> Result<&'a [u8]> {
        let bytes = self.rest().split(length as usize)?.slice();
        self.offset += bytes.len();
        Ok(bytes)
    }

    /// A number of at most eight bytes.
    pub(super) fn fixed(&mut self, width: usize) -> Result<Field> {
        if width > 8 {
            return Err(Problem::Unsupported("a number has more than 64 bits"));
        }
        let start = self.offset;
        let value = read_number(self.take(width as u64)?);
        Ok(Field { value, bytes: start..self.offset, is_leb128: false })
    }

    #[inline]
    pub(super) fn byte(&mut self) -> Result<u8> {
        let byte = self.rest().read_u8()?;
        self.offset += 1;
        Ok(byte)
    }

    #[inline(always)]
    pub(super) fn leb128(&mut self) -> Result<Field> {
        let (start, mut rest) = (self.offset, self.rest().slice());
        let value = take_leb128(&mut rest)?;
        self.offset = self.section.len() - rest.len();
        Ok(Field { value, bytes: start..self.offset, is_leb128: true })
    }

    /// Skips a number that may be signed.
    pub(super) fn skip_leb128(&mut self) -> Result<()> {
        while self.byte()? >= 0x80 {}
        Ok(())
    }

    /// The length that starts a unit. Its width is that of the unit's offsets.
    pub(super) fn unit_length(&mut self) -> Result<Field> {
        let short = self.fixed(4)?;
        let length = if short.value == u64::from(u32::MAX) { self.fixed(8)? } else { short };
        self.rest().skip(length.value as usize)?;
        Ok(length)
    }
}

impl Field {
    /// The end of the unit that has this length field.
    pub(super) fn unit_end(&self) -> usize {
        self.bytes.end + self.value as usize
    }
}

pub(super) struct Splicer<'a> {
    old: &'a [u8],
    /// The old bytes, with the changes that keep their size.
    patched: Vec<u8>,
    /// The other changes: old bytes, and the bytes of `pool` that replace them.
    splices: Vec<(Range<usize>, Range<usize>)>,
    pool: Vec<u8>,
}

impl<'a> Splicer<'a> {
    pub(super) fn new(old: &'a [u8]) -> Self {
        Self { old, patched: old.to_vec(), splices: Vec::new(), pool: Vec::new() }
    }

    pub(super) fn cursor(&self, offset: usize) -> Cursor<'a> {
        Cursor::new(self.old, offset)
    }

    #[inline]
    pub(super) fn replace(&mut self, old: Range<usize>, new: &[u8]) {
        if old.len() == new.len() {
            self.patched[old].iter_mut().zip(new).for_each(|(old, new)| *old = *new);
        } else {
            self.splices.push((old, self.pool.len()..self.pool.len() + new.len()));
            self.pool.extend_from_slice(new);
        }
    }

    /// Gives the field a new value. A LEB128 number takes as many bytes as that needs.
    #[inline(always)]
    pub(super) fn set(&mut self, field: &Field, value: u64) -> Result<()> {
        match &mut self.patched[field.bytes.clone()] {
            _ if value == field.value => {}
            // Most offsets in a list have two bytes, and keep them.
            [low, high] if field.is_leb128 && (0x80..0x4000).contains(&value) => {
                (*low, *high) = (value as u8 | 0x80, (value >> 7) as u8);
            }
            _ => self.set_any(field, value)?,
        }
        Ok(())
    }

    fn set_any(&mut self, field: &Field, value: u64) -> Result<()> {
        let (bytes, width) = (value.to_le_bytes(), field.bytes.len());
        if field.is_leb128 {
            self.replace(field.bytes.clone(), Leb128::unsigned(value).bytes());
        } else if read_number(&bytes[..width]) == value {
            self.replace(field.bytes.clone(), &bytes[..width]);
        } else {
            return Err(Problem::Unsupported("a length has outgrown its field"));
        }
        Ok(())
    }

    /// Bytes that two lists share are visited twice, but changed once.
    pub(super) fn finish(mut self) -> Spliced {
        if self.splices.is_empty() {
            return Spliced { bytes: self.patched, shifts: Vec::new() };
        }
        self.splices.sort_by_key(|(old, _)| (old.start, old.end));
        let mut bytes = Vec::with_capacity(self.old.len() + self.pool.len());
        let mut shifts = Vec::with_capacity(self.splices.len());
        let mut copied = 0;
        for (old, new) in self.splices {
            if old.start < copied {
                continue;
            }
            bytes.extend_from_slice(&self.patched[copied..old.start]);
            bytes.extend_from_slice(&self.pool[new]);
            copied = old.end;
            shifts.push((old.end, bytes.len()));
        }
        bytes.extend_from_slice(&self.patched[copied..]);
        Spliced { bytes, shifts }
    }
}

pub(in crate::rewrite::emit) struct Spliced {
    pub(super) bytes: Vec<u8>,
    /// The old and the new offset just after each change of size.
    shifts: Vec<(usize, usize)>,
}

impl Spliced {
    pub(in crate::rewrite::emit) fn offset(&self, old: usize) -> usize {
        let before = &self.shifts[..self.shifts.partition_point(|shift| shift.0 <= old)];
        before.last().map_or(old, |&(from, to)| to.saturating_add(old - from))
    }

    /// Gives a fixed-size field of the old section a new value, wherever it now is.
    pub(super) fn set(&mut self, field: &Field, value: u64) {
        let start = self.offset(field.bytes.start);
        if let Some(bytes) = self.bytes.get_mut(start..start + field.bytes.len()) {
            write_number(bytes, value);
        }
    }

    /// Corrects a field that holds the distance from the old offset `base` to another.
    pub(super) fn set_distance(&mut self, field: &Field, base: usize) {
        let target = self.offset(base.saturating_add(field.value as usize));
        self.set(field, target.wrapping_sub(self.offset(base)) as u64);
    }

    pub(super) fn set_unit_length(&mut self, length: &Field) {
        self.set_distance(length, length.bytes.end);
    }
}
