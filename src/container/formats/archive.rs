//! A static archive, in the GNU or the BSD dialect.

use object::read::archive::ArchiveFile;

use crate::container::error::Cause;
use crate::container::fields::range_in;
use crate::container::limits;
use crate::container::part::{Part, Role};

pub(super) const MAGIC: &[u8] = b"!<arch>\n";

const LONGEST_NAME: usize = 4096;

/// A part's `record` is the offset of its header.
pub(super) fn parts(bytes: &[u8]) -> Result<Vec<Part>, Cause> {
    let damaged = |error| Cause::damaged("archive", error);
    let mut parts = Vec::new();
    for member in ArchiveFile::parse(bytes).map_err(damaged)?.members() {
        // Members are found by following sizes, so nothing after a bad header can be.
        let member = member.map_err(damaged).and_then(|member| match member.name().len() {
            0..=LONGEST_NAME => Ok(member),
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
