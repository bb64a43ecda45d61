//! The plain tables of addresses: `.debug_addr`, `.debug_aranges` and `.eh_frame_hdr`.

use super::splice::{Problem, Result, Spliced, Splicer};
use crate::rewrite::emit::addresses::AddressMap;

/// Before DWARF 5 the section has no headers.
pub(super) fn rewrite_addr(
    old: &[u8],
    has_headers: bool,
    addresses: &AddressMap<'_>,
) -> Result<Spliced> {
    let mut splicer = Splicer::new(old);
    let mut cursor = splicer.cursor(0);
    while !cursor.is_at_end() {
        let (mut end, mut width) = (old.len(), 8);
        if has_headers {
            end = cursor.unit_length()?.unit_end();
            width = cursor.take(4)?[2].max(1).into();
        }
        while cursor.offset < end {
            let address = cursor.fixed(width)?;
            splicer.set(&address, addresses.address(address.value))?;
        }
    }
    Ok(splicer.finish())
}

pub(super) fn rewrite_aranges(old: &[u8], addresses: &AddressMap<'_>) -> Result<Spliced> {
    let mut splicer = Splicer::new(old);
    let mut cursor = splicer.cursor(0);
    while !cursor.is_at_end() {
        let start = cursor.offset;
        let length = cursor.unit_length()?;
        let _version_and_unit = cursor.take(2 + length.bytes.len() as u64)?;
        let width = usize::from(cursor.take(2)?[0].max(1));
        cursor.offset = start + (cursor.offset - start).next_multiple_of(2 * width);
        while cursor.offset + 2 * width <= length.unit_end() {
            let (address, size) = (cursor.fixed(width)?, cursor.fixed(width)?);
            if let Some(section) = addresses.elf().section_at(address.value) {
                let new = addresses
                    .range_in(section, address.value..address.value.wrapping_add(size.value));
                splicer.set(&address, new.start)?;
                splicer.set(&size, new.end - new.start)?;
            }
        }
        cursor.offset = length.unit_end();
    }
    Ok(splicer.finish())
}

/// `section` is this one, and `frames` are `.eh_frame` and what became of it.
pub(super) fn rewrite_frame_index(
    old: &[u8],
    section: usize,
    frames: (usize, &Spliced),
    addresses: &AddressMap<'_>,
) -> Result<Spliced> {
    /// Version 1; a 32-bit offset to the frames; a 32-bit count; 32-bit offsets from this section.
    const USUAL_HEADER: [u8; 4] = [1, 0x1b, 0x03, 0x3b];
    let starts = |index: usize| {
        (addresses.elf().sections[index].address, addresses.placement.addresses[index])
    };
    let ((old_start, new_start), (old_frames, new_frames)) = (starts(section), starts(frames.0));
    let mut splicer = Splicer::new(old);
    let mut cursor = splicer.cursor(0);
    if cursor.take(4)? != USUAL_HEADER {
        return Err(Problem::Unsupported("its encoding is unusual"));
    }
    let from_start = |address: u64| u64::from(address.wrapping_sub(new_start) as u32);
    splicer.set(&cursor.fixed(4)?, from_start(new_frames.wrapping_sub(4)))?;
    for _ in 0..cursor.fixed(4)?.value {
        let (code, frame) = (cursor.fixed(4)?, cursor.fixed(4)?);
        let [old_code, old_frame] =
            [&code, &frame].map(|it| old_start.wrapping_add_signed((it.value as i32).into()));
        let offset = frames.1.offset(old_frame.wrapping_sub(old_frames) as usize);
        splicer.set(&code, from_start(addresses.address(old_code)))?;
        splicer.set(&frame, from_start(new_frames.wrapping_add(offset as u64)))?;
    }
    Ok(splicer.finish())
}
