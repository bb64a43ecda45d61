//! Gives the sections their new addresses, as the linker would have for their new sizes.

use object::elf;

use crate::code_object::ObjectError;
use crate::code_object::elf::{
    Elf, KERNEL_ALIGNMENT, LE, ProgramHeader, Section, relocatable_addresses,
};

/// What the linker rounds the end of read-only-after-relocation data up to.
pub(super) const RELRO_PAGE: u64 = 4096;

/// By section index.
pub(super) struct Placement {
    pub addresses: Vec<u64>,
    pub sizes: Vec<u64>,
}

/// The position of the `PT_LOAD` segment that holds a section.
pub(super) fn segment_of(elf: &Elf<'_>, section: &Section<'_>) -> Option<usize> {
    let is_placed = section.is_loaded() && !elf.is_relocatable();
    let loads = |it: &ProgramHeader| it.p_type.get(LE) == elf::PT_LOAD && holds(it, section);
    elf.segments.iter().position(loads).filter(|_| is_placed)
}

pub(super) fn holds(segment: &ProgramHeader, section: &Section<'_>) -> bool {
    let start = segment.p_vaddr.get(LE);
    start <= section.address && section.end() - start <= segment.p_memsz.get(LE)
}

pub(super) fn page_size(segment: &ProgramHeader) -> u64 {
    segment.p_align.get(LE).clamp(1, 1 << 32)
}

impl Placement {
    pub(super) fn new(elf: &Elf<'_>, sizes: Vec<u64>) -> Result<Self, ObjectError> {
        if elf.is_relocatable() {
            let addresses = relocatable_addresses(&elf.sections, |index| sizes[index])?;
            return Ok(Self { addresses, sizes });
        }
        let addresses = elf.sections.iter().map(|section| section.address).collect();
        let mut placement = Self { addresses, sizes };
        let segments: Vec<_> = elf.sections.iter().map(|it| segment_of(elf, it)).collect();

        // Sections move in blocks, so that a pointer from the end of one into the next stays right.
        let is_resized = |index: usize| placement.sizes[index] != elf.sections[index].size;
        let blocks = elf.loaded.chunk_by(|&a, &b| segments[a] == segments[b] && !is_resized(a));
        let mut previous: Option<usize> = None;
        for block in blocks.collect::<Vec<_>>() {
            let first = &elf.sections[block[0]];
            let wanted = previous.map_or(first.address, |previous| {
                let ends = (elf.sections[previous].end(), placement.end(previous));
                match segments[block[0]].filter(|&it| Some(it) != segments[previous]) {
                    Some(segment) => {
                        in_next_segment(first, ends, page_size(&elf.segments[segment]))
                    }
                    None => in_same_segment(first, ends),
                }
            });
            let alignment = block.iter().map(|&it| alignment(&elf.sections[it])).max().unwrap_or(1);
            let shift =
                wanted.wrapping_sub(first.address).wrapping_add(alignment - 1) & !(alignment - 1);
            for &index in block {
                let section = &elf.sections[index];
                let address = section.address.wrapping_add(shift);
                placement.addresses[index] = address;
                if section.name == ".relro_padding" && section.end().is_multiple_of(RELRO_PAGE) {
                    placement.sizes[index] = address.next_multiple_of(RELRO_PAGE) - address;
                } else {
                    previous = Some(index);
                }
            }
        }
        Ok(placement)
    }

    pub(super) fn end(&self, section: usize) -> u64 {
        self.addresses[section] + self.sizes[section]
    }
}

fn alignment(section: &Section<'_>) -> u64 {
    section.alignment().max(if section.is_code() { KERNEL_ALIGNMENT } else { 1 })
}

/// `ends` are the old and the new end of the section before.
fn in_same_segment(section: &Section<'_>, (old_end, new_end): (u64, u64)) -> u64 {
    let slack = section.address.saturating_sub(old_end.next_multiple_of(section.alignment()));
    new_end.next_multiple_of(section.alignment()) + slack
}

/// LLD starts a segment on the next page, at the offset where the one before ends, so that the file
/// needs no padding. In any other layout the segment stays, unless its pages are needed.
fn in_next_segment(section: &Section<'_>, (old_end, new_end): (u64, u64), page: u64) -> u64 {
    let after =
        |end: u64| (end.next_multiple_of(page) + end % page).next_multiple_of(section.alignment());
    if section.address == after(old_end) {
        return after(new_end);
    }
    let first_free = old_end.next_multiple_of(page).max(section.address / page * page);
    section.address + new_end.next_multiple_of(page).saturating_sub(first_free)
}
