//! An LLVM offload binary: a header, entries that each describe an image by key and value, and the
//! images.
//!
//! Version 1 has one entry. Version 2 has a count of entries, and stores the length of each value.

use super::{role_of_entry, write_with_records};
use crate::container::buffer::Buffer;
use crate::container::error::Cause;
use crate::container::fields::{Fields, range_in};
use crate::container::layout::Shrink;
use crate::container::limits;
use crate::container::part::{Changed, Part, reject_overlaps};

pub(super) const MAGIC: &[u8] = b"\x10\xff\x10\xad";

const WHAT: &str = "the offload binary";
const ALIGNMENT: usize = 8;
const SIZE_OFFSET: usize = 8;
const HEADER_SIZE: u64 = 32;
const MAX_STRINGS: u64 = 256;
const MAX_STRING_LENGTH: usize = 256;

struct Header {
    version: u32,
    size: u64,
    entries_offset: u64,
    entries: u64,
}

impl Header {
    fn parse(bytes: &[u8]) -> Result<Self, Cause> {
        let mut fields = Fields::at(bytes, MAGIC.len() as u64, WHAT);
        let (version, size, entries_offset) = (fields.u32()?, fields.u64()?, fields.u64()?);
        let entries = match (version, fields.u64()?) {
            (1, _entry_size) => 1,
            (2, count) => count,
            _ => return Err(Cause::Unsupported(format!("{WHAT} has unknown version {version}"))),
        };
        if size < HEADER_SIZE {
            return Err(Cause::damaged("offload binary", "it is smaller than its header"));
        }
        Ok(Self { version, size, entries_offset, entries })
    }
}

pub(super) fn is_plausible(bytes: &[u8]) -> bool {
    Header::parse(bytes).is_ok_and(|header| header.entries_offset == HEADER_SIZE)
}

pub(super) fn length(bytes: &[u8]) -> Result<usize, Cause> {
    Ok(range_in(bytes, 0, Header::parse(bytes)?.size, WHAT)?.end)
}

pub(super) fn parts(bytes: &[u8]) -> Result<Vec<Part>, Cause> {
    let header = Header::parse(bytes)?;
    let mut fields = Fields::at(bytes, header.entries_offset, WHAT);
    let mut parts = Vec::new();
    for _ in 0..limits::check_member_count(header.entries)? {
        let (_image_kind, offload_kind, _flags) = (fields.u16()?, fields.u16()?, fields.u32()?);
        let strings = Fields::at(bytes, fields.u64()?, WHAT);
        let id = entry_id(bytes, &header, offload_kind, strings, fields.u64()?)?;
        let record = fields.position();
        let range = range_in(bytes, fields.u64()?, fields.u64()?, "the offload binary's image");
        let role = role_of_entry(&id, range.clone().ok().map(|range| &bytes[range]));
        parts.push(Part { record, ..Part::new(id, role, range) });
    }
    reject_overlaps(&mut parts, fields.position());
    Ok(parts)
}

/// The ID that the image would have in a bundle.
fn entry_id(
    bytes: &[u8],
    header: &Header,
    offload_kind: u16,
    mut strings: Fields<'_>,
    count: u64,
) -> Result<String, Cause> {
    let (mut triple, mut arch) = (&[][..], &[][..]);
    for _ in 0..count.min(MAX_STRINGS) {
        let (key, mut value) = (string_at(bytes, strings.u64()?), string_at(bytes, strings.u64()?));
        if header.version >= 2 {
            value = &value[..strings.u64()?.min(value.len() as u64) as usize];
        }
        match key {
            b"triple" => triple = value,
            b"arch" => arch = value,
            _ => {}
        }
    }
    let kind = match offload_kind {
        1 => "openmp",
        2 => "cuda",
        // LLVM 21 made the kinds bit flags.
        3 | 4 => "hip",
        8 => "sycl",
        _ => "none",
    };
    Ok(format!("{kind}-{}--{}", String::from_utf8_lossy(triple), String::from_utf8_lossy(arch)))
}

fn string_at(bytes: &[u8], offset: u64) -> &[u8] {
    let rest = &bytes[offset.min(bytes.len() as u64) as usize..];
    rest[..rest.len().min(MAX_STRING_LENGTH)].split(|&byte| byte == 0).next().unwrap_or_default()
}

/// Never shrinks, and grows by whole words, since LLVM expects each binary right after the one
/// before.
pub(super) fn rebuild(changed: &Changed<'_>) -> Result<Buffer, Cause> {
    let layout = changed.layout(ALIGNMENT, Shrink::Never);
    let mut output = write_with_records(changed, &layout)?;
    let old_size = changed.bytes.len();
    let size = old_size + (layout.size - old_size).next_multiple_of(ALIGNMENT);
    output.overwrite(layout.size, &[0; ALIGNMENT][..size - layout.size])?;
    output.overwrite(SIZE_OFFSET, &(size as u64).to_le_bytes())?;
    Ok(output.finish()?)
}
