//! An executable, shared library or object file for the CPU.

mod file;

use std::ops::Range;

use memchr::memmem;

use self::file::HostFile;
use super::search::{self, Search};
use super::{bundle, role_of_entry};
use crate::container::error::Cause;
use crate::container::part::Part;

const FAT_BINARY: &[u8] = b".hip_fatbin";
const OFFLOADING: &[u8] = b".llvm.offloading";
const KPACK_REFERENCE: &[u8] = b".rocm_kpack_ref";
/// Starts a record whose code has been moved to a kpack archive.
const KPACK_RECORD_MAGIC: &[u8] = b"HIPK";

/// The bundles of the sections made for them, and then whatever the rest of the file holds.
///
/// A part's `record` is the index of its section, unless it is pinned.
pub(super) fn parts(bytes: &[u8]) -> Result<Vec<Part>, Cause> {
    let file = HostFile::parse(bytes)?;
    let mut search = Search::new(bytes);
    let is_split = has_code_in_kpack(&file);
    let is_for_code =
        |name: &[u8]| name == FAT_BINARY || name == OFFLOADING || name.starts_with(bundle::MAGIC);
    let sections: Vec<_> =
        file.stored_sections().filter(|(_, name, _)| is_for_code(name)).collect();
    let rest =
        gaps_between(sections.iter().map(|(.., range)| range.clone()).collect(), bytes.len())?;
    for (index, name, range) in sections {
        let found_before = search.parts.len();
        if let Some(id) = name.strip_prefix(bundle::MAGIC).map(String::from_utf8_lossy) {
            let role = role_of_entry(&id, Some(&bytes[range.clone()]));
            // The sections together are one bundle.
            search
                .parts
                .push(Part { record: index, ..Part::new(format!("0#{id}"), role, Ok(range)) });
        } else {
            search.sequence(range, index)?;
        }
        if search.parts.len() == found_before && !is_split {
            search
                .add(Part::unreadable("", Cause::damaged("bundle section", "it is all zeros")))?;
        }
    }
    rest.into_iter().try_for_each(|gap| search.anywhere(gap))?;
    if is_split {
        let reason = "its GPU code is in a kpack archive, which is read separately";
        search.parts.push(Part::unreadable("kpack", Cause::Unsupported(reason.into())));
    }
    Ok(search.parts)
}

fn gaps_between(
    mut sections: Vec<Range<usize>>,
    file_size: usize,
) -> Result<Vec<Range<usize>>, Cause> {
    sections.sort_by_key(|range| range.start);
    let starts = std::iter::once(0).chain(sections.iter().map(|range| range.end));
    let ends = sections.iter().map(|range| range.start).chain([file_size]);
    let overlap = || Cause::damaged("ELF file", "its sections overlap");
    starts
        .zip(ends)
        .map(|(start, end)| (start <= end).then_some(start..end).ok_or_else(overlap))
        .collect()
}

fn has_code_in_kpack(file: &HostFile<'_>) -> bool {
    file.stored_sections().any(|(_, name, _)| name == KPACK_REFERENCE)
        || file.records().any(|(_, record)| record.starts_with(KPACK_RECORD_MAGIC))
}

/// Whether a file that is too damaged to parse has any trace of GPU code.
pub(super) fn shows_signs_of_code(bytes: &[u8]) -> bool {
    let traces = [b"__hipRegisterFatBinary", FAT_BINARY, OFFLOADING, KPACK_REFERENCE];
    traces.iter().any(|trace| memmem::find(bytes, trace).is_some())
        || !search::opaque_parts(bytes).is_ok_and(|parts| parts.is_empty())
}
