//! Bounds-checked reading of little-endian headers.

use std::ops::Range;

use super::error::Cause;

/// A cursor over the fields of the structure named `what`.
#[derive(Clone)]
pub(super) struct Fields<'a> {
    bytes: &'a [u8],
    position: usize,
    what: &'static str,
}

impl<'a> Fields<'a> {
    pub(super) fn at(bytes: &'a [u8], position: u64, what: &'static str) -> Self {
        Self { bytes, position: usize::try_from(position).unwrap_or(usize::MAX), what }
    }

    pub(super) fn position(&self) -> usize {
        self.position
    }

    pub(super) fn range(&mut self, size: u64) -> Result<Range<usize>, Cause> {
        let range = range_in(self.bytes, self.position as u64, size, self.what)?;
        self.position = range.end;
        Ok(range)
    }

    pub(super) fn bytes(&mut self, size: u64) -> Result<&'a [u8], Cause> {
        Ok(&self.bytes[self.range(size)?])
    }

    pub(super) fn array<const N: usize>(&mut self) -> Result<[u8; N], Cause> {
        self.bytes(N as u64)?.try_into().map_err(|_| Cause::CutOff(self.what))
    }

    pub(super) fn u16(&mut self) -> Result<u16, Cause> {
        self.array().map(u16::from_le_bytes)
    }

    pub(super) fn u32(&mut self) -> Result<u32, Cause> {
        self.array().map(u32::from_le_bytes)
    }

    pub(super) fn u64(&mut self) -> Result<u64, Cause> {
        self.array().map(u64::from_le_bytes)
    }
}

/// The `size` bytes at `offset`, if `bytes` has them.
pub(super) fn range_in(
    bytes: &[u8],
    offset: u64,
    size: u64,
    what: &'static str,
) -> Result<Range<usize>, Cause> {
    match offset.checked_add(size) {
        Some(end) if end <= bytes.len() as u64 => Ok(offset as usize..end as usize),
        _ => Err(Cause::CutOff(what)),
    }
}

/// The length of the run of zeros that `bytes` starts with.
pub(super) fn leading_zeros(bytes: &[u8]) -> usize {
    let words = bytes.as_chunks::<8>().0.iter().take_while(|word| **word == [0; 8]).count();
    words * 8 + bytes[words * 8..].iter().take_while(|&&byte| byte == 0).count()
}

/// A size or offset for a 32-bit field of the structure named `what`.
pub(super) fn narrow(value: usize, what: &str) -> Result<u32, Cause> {
    u32::try_from(value).map_err(|_| Cause::refused(format!("{what} cannot hold more than 4 GiB")))
}
