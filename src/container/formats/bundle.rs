//! A plain Clang offload bundle: the magic, a count, and then each entry's offset, size and ID.

use super::{role_of_entry, write_with_records};
use crate::container::buffer::Buffer;
use crate::container::error::Cause;
use crate::container::fields::{Fields, range_in};
use crate::container::layout::Shrink;
use crate::container::limits;
use crate::container::part::{Changed, Part, reject_overlaps};

pub(super) const MAGIC: &[u8] = b"__CLANG_OFFLOAD_BUNDLE__";

/// What HIP compilers align bundles and entries to, so that loaders can map them.
pub(super) const ALIGNMENT: usize = 4096;

const MAX_ID_LENGTH: u64 = 4096;

fn fields(bytes: &[u8]) -> Fields<'_> {
    Fields::at(bytes, MAGIC.len() as u64, "the offload bundle's header")
}

/// Whether a bundle follows the magic, which is also a string in every tool that reads bundles.
pub(super) fn is_plausible(bytes: &[u8]) -> bool {
    let mut fields = fields(bytes);
    fields.u64().is_ok_and(|count| (1..1 << 16).contains(&count))
        && entry(bytes, &mut fields).is_ok_and(|first| {
            first.name.contains('-') && first.name.bytes().all(|byte| byte.is_ascii_graphic())
        })
}

/// The end of the last entry that is whole.
pub(super) fn length(bytes: &[u8]) -> Result<usize, Cause> {
    let (parts, header_size) = read(bytes)?;
    Ok(parts.iter().flat_map(|part| &part.range).map(|it| it.end).fold(header_size, usize::max))
}

pub(super) fn parts(bytes: &[u8]) -> Result<Vec<Part>, Cause> {
    Ok(read(bytes)?.0)
}

/// The entries, and the size of the header.
fn read(bytes: &[u8]) -> Result<(Vec<Part>, usize), Cause> {
    if !bytes.starts_with(MAGIC) {
        return Err(Cause::damaged("offload bundle", "its magic is missing"));
    }
    let mut fields = fields(bytes);
    let count = limits::check_member_count(fields.u64()?)?;
    let mut parts = (0..count).map(|_| entry(bytes, &mut fields)).collect::<Result<Vec<_>, _>>()?;
    reject_overlaps(&mut parts, fields.position());
    Ok((parts, fields.position()))
}

fn entry(bytes: &[u8], fields: &mut Fields<'_>) -> Result<Part, Cause> {
    let record = fields.position();
    let (offset, size, id_length) = (fields.u64()?, fields.u64()?, fields.u64()?);
    if !(1..=MAX_ID_LENGTH).contains(&id_length) {
        return Err(Cause::damaged("offload bundle", format!("an ID has {id_length} bytes")));
    }
    let id = String::from_utf8_lossy(fields.bytes(id_length)?);
    let range = range_in(bytes, offset, size, "the bundle's entry");
    let role = role_of_entry(&id, range.clone().ok().map(|range| &bytes[range]));
    Ok(Part { record, ..Part::new(id, role, range) })
}

pub(super) fn rebuild(changed: &Changed<'_>) -> Result<Buffer, Cause> {
    Ok(write_with_records(changed, &changed.layout(ALIGNMENT, Shrink::Allowed))?.finish()?)
}
