//! The contents of debug sections, which may be compressed or still to be relocated.

use std::borrow::Cow;
use std::io::Read;

use object::{LittleEndian, elf, pod};

use super::elf::{LE, read_number};
use super::{CodeObject, ObjectError};

pub(crate) type CompressionHeader = elf::CompressionHeader64<LittleEndian>;

/// The largest size that a compressed section may claim.
const MAX_EXPANDED_BYTES: u64 = 1 << 30;

impl<'a> CodeObject<'a> {
    /// The bytes of a section, expanded if they are compressed.
    pub(crate) fn expanded(&self, section: usize) -> Result<Cow<'a, [u8]>, ObjectError> {
        let section = &self.elf.sections[section];
        if !section.has_flag(elf::SHF_COMPRESSED) {
            return Ok(Cow::Borrowed(section.data));
        }
        let name = section.name.escape_debug();
        let damaged = || ObjectError::damaged(format!("section {name} cannot be decompressed"));
        expand(section.data).map(Cow::Owned).ok_or_else(damaged)
    }

    /// The bytes of a section as they would be after linking at this object's addresses.
    pub(crate) fn linked(&self, section: usize) -> Result<Cow<'a, [u8]>, ObjectError> {
        let mut data = self.expanded(section)?;
        if self.elf.is_relocatable() {
            for relocation in self.relocations_in(section) {
                relocation.apply(data.to_mut());
            }
        }
        Ok(data)
    }

    pub(crate) fn dwarf_sections(
        &self,
    ) -> Result<gimli::DwarfSections<Cow<'a, [u8]>>, ObjectError> {
        gimli::DwarfSections::load(|id| {
            let section = self.elf.section_named(id.name());
            section.map_or(Ok(Cow::default()), |section| self.linked(section))
        })
    }
}

/// Takes an unsigned LEB128 number off the front of `bytes`. Debug data has millions, nearly all of
/// one or two bytes, and gimli's reader is not inlined.
#[inline(always)]
pub(crate) fn take_leb128(bytes: &mut &[u8]) -> gimli::Result<u64> {
    if let &[low, high, ..] = *bytes
        && low & high < 0x80
    {
        let is_long = low >> 7;
        *bytes = &bytes[1 + usize::from(is_long)..];
        return Ok(u64::from(low & 0x7f) | u64::from(high * is_long) << 7);
    }
    let mut reader = gimli::EndianSlice::new(bytes, gimli::LittleEndian);
    let value = gimli::leb128::read::unsigned(&mut reader)?;
    *bytes = reader.slice();
    Ok(value)
}

/// The contents of a section that starts with a compression header.
pub(crate) fn expand(section: &[u8]) -> Option<Vec<u8>> {
    let (header, packed) = pod::from_bytes::<CompressionHeader>(section).ok()?;
    let size = Some(header.ch_size.get(LE)).filter(|&size| size <= MAX_EXPANDED_BYTES)?;
    let decoder: Box<dyn Read> = match header.ch_type.get(LE) {
        elf::ELFCOMPRESS_ZLIB => Box::new(flate2::bufread::ZlibDecoder::new(packed)),
        elf::ELFCOMPRESS_ZSTD => Box::new(zstd::Decoder::with_buffer(packed).ok()?),
        _ => return None,
    };
    let mut data = Vec::new();
    decoder.take(size).read_to_end(&mut data).ok()?;
    (data.len() as u64 == size).then_some(data)
}

/// Call frame data without the mark `[llvm:v0.0]`, which ROCm's compiler puts into the augmentation
/// of each common entry. It changes nothing in the layout, but gimli refuses it. Every entry keeps
/// its offset.
pub(crate) fn without_vendor_marks(frames: &[u8]) -> Cow<'_, [u8]> {
    let mut cleaned = Cow::Borrowed(frames);
    let mut offset = 0;
    while let Some(length) = frames.get(offset..offset + 4).map(read_number) {
        let (body, end) = (offset + 4, offset + 4 + length as usize);
        let Some(entry) = frames.get(body..end) else { break };
        if let [0, 0, 0, 0, _version, rest @ ..] | [0xff, 0xff, 0xff, 0xff, _version, rest @ ..] =
            entry
            && let Some(augmentation) = rest.split(|&byte| byte == 0).next()
            && let Some(mark) = memchr::memmem::find(augmentation, b"[llvm:")
        {
            let (start, size) = (end - rest.len() + mark, augmentation.len() - mark);
            let tail = &mut cleaned.to_mut()[start..end];
            tail[..size].fill(gimli::DW_CFA_nop.0);
            tail.rotate_left(size);
        }
        offset = end;
    }
    cleaned
}
