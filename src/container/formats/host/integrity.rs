//! Refuses a change to a host file that may be covered by a signature or checksum in the file.

use std::ops::Range;

use object::LittleEndian as LE;
use object::elf::{PT_LOAD, SHF_COMPRESSED};
use object::read::elf::{ProgramHeader, SectionHeader};

use super::file::HostFile;
use crate::container::error::Cause;
use crate::container::formats::{elf, streams};
use crate::container::part::Changed;

/// Where signing tools put their signature.
const SIGNATURES: [&[u8]; 5] =
    [b"signature", b".signature", b".SUNW_signature", b".sha256_sig", b".note.signature"];

pub(super) fn require_understood(file: &HostFile<'_>, changed: &Changed<'_>) -> Result<(), Cause> {
    if file.stored_sections().any(|(_, name, _)| SIGNATURES.contains(&name)) {
        return Err(Cause::refused("it is signed, and a change would void the signature"));
    }
    let end = elf::length(file.bytes).unwrap_or(file.bytes.len());
    if file.bytes[end..].iter().any(|&byte| byte != 0) {
        return Err(Cause::refused("unknown data follows the ELF file, and may be a signature"));
    }

    let pinned = changed.slots().filter(|(part, (_, new))| part.is_pinned && new.is_some());
    let mut pinned: Vec<_> = pinned.map(|(part, (range, _))| (&part.name, range)).collect();
    for region in plain_data(file) {
        let is_inside = |it: &Range<usize>| region.start <= it.start && it.end <= region.end;
        let inside: Vec<_> = pinned.extract_if(.., |(_, range)| is_inside(range)).collect();
        let starts: Vec<_> = inside.iter().map(|(_, range)| range.start - region.start).collect();
        if let Some((index, kind)) = streams::first_inside(&file.bytes[region], &starts)? {
            let name = inside[index].0;
            return Err(Cause::refused(format!(
                "`{name}` lies in {kind} data, which has a checksum"
            )));
        }
    }
    match pinned.first() {
        Some((name, _)) => {
            Err(Cause::refused(format!("`{name}` is not in the plain data of a section")))
        }
        None => Ok(()),
    }
}

/// The parts of the file that a program sees as they are stored.
fn plain_data(file: &HostFile<'_>) -> Vec<Range<usize>> {
    if file.sections.is_empty() {
        let loaded = file.segments.iter().filter(|it| it.p_type(LE) == PT_LOAD);
        let stored = loaded.map(|it| it.file_range(LE)).filter(|&(_, size)| size > 0);
        return stored.map(|(offset, size)| offset as usize..(offset + size) as usize).collect();
    }
    let is_plain = |index: usize| !file.sections[index].sh_flags(LE).contains(SHF_COMPRESSED);
    file.stored_sections().filter(|(index, ..)| is_plain(*index)).map(|(.., range)| range).collect()
}
