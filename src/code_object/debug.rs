//! The contents of debug sections, which may be compressed or still to be relocated.

use std::borrow::Cow;
use std::io::Read;

use object::{LittleEndian, elf, pod};

use super::elf::LE;
use super::{CodeObject, ObjectError};

pub(crate) type CompressionHeader = elf::CompressionHeader64<LittleEndian>;

/// The largest size that a compressed section may claim.
const MOST_EXPANDED_BYTES: u64 = 1 << 30;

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

/// The contents of a section that starts with a compression header.
pub(crate) fn expand(section: &[u8]) -> Option<Vec<u8>> {
    let (header, packed) = pod::from_bytes::<CompressionHeader>(section).ok()?;
    let size = Some(header.ch_size.get(LE)).filter(|&size| size <= MOST_EXPANDED_BYTES)?;
    let decoder: Box<dyn Read> = match header.ch_type.get(LE) {
        elf::ELFCOMPRESS_ZLIB => Box::new(flate2::bufread::ZlibDecoder::new(packed)),
        elf::ELFCOMPRESS_ZSTD => Box::new(zstd::Decoder::with_buffer(packed).ok()?),
        _ => return None,
    };
    let mut data = Vec::new();
    decoder.take(size).read_to_end(&mut data).ok()?;
    (data.len() as u64 == size).then_some(data)
}
