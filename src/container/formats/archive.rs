//! A static archive, in the GNU or the BSD dialect.

use std::io::Write;
use std::ops::Range;

use object::read::archive::{ArchiveFile, ArchiveKind};

use crate::container::buffer::Buffer;
use crate::container::error::Cause;
use crate::container::fields::{Fields, range_in};
use crate::container::limits;
use crate::container::part::{Changed, Part, Role};
use crate::container::spool::Spool;

pub(super) const MAGIC: &[u8] = b"!<arch>\n";

const HEADER_SIZE: usize = 60;
const SIZE_FIELD: Range<usize> = 48..58;
const MAX_NAME_LENGTH: usize = 4096;

/// A part's `record` is the offset of its header.
pub(super) fn parts(bytes: &[u8]) -> Result<Vec<Part>, Cause> {
    let damaged = |error| Cause::damaged("archive", error);
    let mut parts = Vec::new();
    for member in ArchiveFile::parse(bytes).map_err(damaged)?.members() {
        // Each header gives the position of the next, so a bad one ends the list.
        let member = member.map_err(damaged).and_then(|member| match member.name().len() {
            0..=MAX_NAME_LENGTH => Ok(member),
            length => Err(Cause::damaged("archive", format!("a name has {length} bytes"))),
        });
        let member = match member {
            Ok(member) => member,
            Err(cause) if parts.is_empty() => return Err(cause),
            Err(cause) => {
                parts.push(Part::unreadable("", cause));
                break;
            }
        };
        let (offset, size) = member.file_range();
        let range = range_in(bytes, offset, size, "the archive's member");
        let header = member.header().map(|header| std::ptr::from_ref(header).addr());
        let record = header.map_or(0, |header| header - bytes.as_ptr().addr());
        parts.push(Part {
            record,
            ..Part::new(String::from_utf8_lossy(member.name()), Role::File, range)
        });
        limits::check_member_count(parts.len() as u64)?;
    }
    Ok(parts)
}

pub(super) fn rebuild(changed: &Changed<'_>) -> Result<Buffer, Cause> {
    changed.require_whole_table()?;
    let bytes: &[u8] = changed.bytes;
    let mut output = Spool::expecting(bytes.len() as u64)?;
    // The symbol index and the long names come first, and keep their sizes.
    let front = &bytes[..changed.parts[0].record];
    output.write_all(front)?;
    let mut position = front.len();
    let mut moves = Vec::new();
    for (part, (range, new)) in changed.slots() {
        moves.push((part.record as u64, position as u64));
        // In the BSD dialect a long name lies between the header and the content, and counts
        // towards the size.
        let mut header = bytes[part.record..range.start].to_vec();
        let content = new.unwrap_or(&bytes[range]);
        let size = header.len() - HEADER_SIZE + content.len();
        if new.is_some() {
            let field = format!("{size:<width$}", width = SIZE_FIELD.len());
            if field.len() > SIZE_FIELD.len() {
                return Err(Cause::refused("a member outgrows the archive's size field"));
            }
            header[SIZE_FIELD].copy_from_slice(field.as_bytes());
        }
        [&header, content, &b"\n"[..size % 2]].iter().try_for_each(|it| output.write_all(it))?;
        position += HEADER_SIZE + size.next_multiple_of(2);
    }
    if let Some(index) = SymbolIndex::find(bytes, front)? {
        index.update(front, &moves, &mut output)?;
    }
    Ok(output.finish()?)
}

/// The fields of an archive's symbol index that hold the offsets of members' headers.
struct SymbolIndex {
    first: usize,
    count: u64,
    stride: usize,
    width: usize,
    is_big_endian: bool,
}

impl SymbolIndex {
    const WHAT: &str = "the archive's symbol index";

    fn find(bytes: &[u8], front: &[u8]) -> Result<Option<Self>, Cause> {
        let damaged = |error| Cause::damaged("archive", error);
        let archive = ArchiveFile::parse(bytes).map_err(damaged)?;
        if archive.symbols().map_err(damaged)?.is_none() {
            return Ok(None);
        }
        let (width, is_gnu) = match archive.kind() {
            ArchiveKind::Gnu => (4, true),
            ArchiveKind::Gnu64 => (8, true),
            ArchiveKind::Bsd => (4, false),
            ArchiveKind::Bsd64 => (8, false),
            other => {
                return Err(Cause::refused(format!(
                    "its symbol index is in the {other:?} dialect"
                )));
            }
        };
        let mut fields = Fields::at(front, MAGIC.len() as u64, Self::WHAT);
        let name = &fields.bytes(HEADER_SIZE as u64)?[..16];
        let long_name =
            name.strip_prefix(b"#1/").and_then(|it| str::from_utf8(it).ok()?.trim().parse().ok());
        fields.bytes(long_name.unwrap_or(0))?;
        let size = decode(fields.bytes(width as u64)?, is_gnu);
        let start = fields.position();
        // GNU has a count and then offsets. BSD has a size in bytes, and then pairs of a name and
        // an offset.
        let (first, count, stride) = if is_gnu {
            (start, size, width)
        } else {
            (start + width, size / (2 * width as u64), 2 * width)
        };
        Ok(Some(Self { first, count, stride, width, is_big_endian: is_gnu }))
    }

    fn update(&self, front: &[u8], moves: &[(u64, u64)], output: &mut Spool) -> Result<(), Cause> {
        let mut updated = front.to_vec();
        for offset in (self.first..).step_by(self.stride).take(self.count as usize) {
            let field =
                &mut updated[range_in(front, offset as u64, self.width as u64, Self::WHAT)?];
            let moved =
                moves.binary_search_by_key(&decode(field, self.is_big_endian), |&(old, _)| old);
            let (_, new) =
                moves[moved.map_err(|_| Cause::refused("its symbol index is out of date"))?];
            field.copy_from_slice(&new.to_le_bytes()[..self.width]);
            if decode(field, false) != new {
                return Err(Cause::refused("it outgrows its 32-bit symbol index"));
            }
            if self.is_big_endian {
                field.reverse();
            }
        }
        Ok(output.overwrite(0, &updated)?)
    }
}

fn decode(field: &[u8], is_big_endian: bool) -> u64 {
    let append = |value: u64, &byte: &u8| value << 8 | u64::from(byte);
    if is_big_endian { field.iter().fold(0, append) } else { field.iter().rfold(0, append) }
}
