//! Decides where a changed section goes in a host file, and writes the file around it.
//!
//! Host code and data never change address. A loaded section that cannot grow where it is goes to a
//! new segment above all others, and its old pages are cut out of the file. The segment table has
//! to grow for that, and `strip` needs it to stay where it is, so the few loader tables that follow
//! it go to the new segment too.

use std::io::Write;
use std::ops::Range;

use object::LittleEndian as LE;
use object::elf;
use object::pod::bytes_of_slice;
use object::read::elf::{FileHeader, ProgramHeader, SectionHeader};

use super::file::{HostFile, Patch, Section, Segment, is_loaded, patch, stored_range};
use crate::container::buffer::Buffer;
use crate::container::error::Cause;
use crate::container::layout::{Layout, write_zeros};
use crate::container::spool::Spool;

const PAGE: usize = 4096;
/// No loader takes larger values, and refusing them keeps all sums here from overflowing.
const MAX_ALIGNMENT: u64 = 1 << 30;
const MAX_ADDRESS: u64 = 1 << 60;

/// A range of bytes in the new file.
enum Piece {
    Old(Range<usize>),
    Zeros(usize),
    Section,
}

/// The new file's headers, and the order of its contents.
pub(super) struct Placement {
    pub(super) sections: Vec<Section>,
    segments: Vec<Segment>,
    section_table: usize,
    pieces: Vec<Piece>,
}

impl Placement {
    /// The place of the section at `index`, whose new content is `layout`.
    pub(super) fn choose(
        file: &HostFile<'_>,
        index: usize,
        layout: &Layout<'_>,
    ) -> Result<Self, Cause> {
        check_headers(file)?;
        let section = &file.sections[index];
        let old = stored_range(section);
        let mut placement = Self {
            sections: file.sections.to_vec(),
            segments: file.segments.to_vec(),
            section_table: file.header.e_shoff(LE) as usize,
            pieces: Vec::new(),
        };
        placement.sections[index].sh_size.set(LE, layout.size as u64);
        if layout.size <= old.len() {
            placement.resize(file, &old, layout.size);
        } else if file.is_relocatable() || !is_loaded(section) {
            if loads(file.segments).any(|load| stored(load).end > old.start) {
                return Err(Cause::refused("loaded data follows the section that has to grow"));
            }
            placement.resize(file, &old, layout.size);
        } else {
            let holds = |it: &Segment| it.p_type(LE) == elf::PT_LOAD && contains(&stored(it), &old);
            let load = file.segments.iter().position(holds);
            let load = load.ok_or_else(|| Cause::refused("no segment holds its bundles"))?;
            let ends_memory =
                section.sh_addr(LE) + section.sh_size(LE) == memory_end(file.segments);
            if ends_memory && stored(&file.segments[load]).end == old.end {
                placement.resize(file, &old, layout.size);
                let size = (old.start + layout.size - stored(&file.segments[load]).start) as u64;
                placement.segments[load].p_filesz.set(LE, size);
                placement.segments[load].p_memsz.set(LE, size);
            } else {
                placement.move_to_new_segment(file, index, load, layout.size)?;
            }
        }
        Ok(placement)
    }

    /// Keeps the section's offset, and shifts what follows it in the file if it grows.
    fn resize(&mut self, file: &HostFile<'_>, old: &Range<usize>, size: usize) {
        let growth = size.saturating_sub(old.len()).next_multiple_of(file_alignment(file, old.end));
        self.shift(old.end, growth as i64, |_| true);
        self.shift_segments(old.end, growth as i64);
        self.pieces = vec![
            Piece::Old(0..old.start),
            Piece::Section,
            Piece::Zeros(old.len() + growth - size),
            Piece::Old(old.end..file.bytes.len()),
        ];
    }

    fn move_to_new_segment(
        &mut self,
        file: &HostFile<'_>,
        index: usize,
        load: usize,
        size: usize,
    ) -> Result<(), Cause> {
        let old = stored_range(&file.sections[index]);
        let page = loads(file.segments).map(|it| it.p_align(LE) as usize).fold(PAGE, usize::max);
        let cut = self.cut_out(file, &old, load, page);
        let displaced = displaced_by_segment_table(file, &old, self.segments.len() + 1)?;
        if displaced.end > old.start {
            return Err(Cause::refused("its segment table is not at the front"));
        }

        // The new segment follows the loaded part of the file, as a linker would have put it.
        let loaded_end = file.segments.iter().map(|it| stored(it).end).fold(0, usize::max);
        let insertion = loaded_end - cut;
        let start = insertion.next_multiple_of(PAGE) + displaced.start % PAGE;
        let section_start = (start + displaced.len()).next_multiple_of(PAGE);
        let end = section_start + size;
        let inserted = (end - insertion).next_multiple_of(file_alignment(file, loaded_end));
        let start_address =
            memory_end(file.segments).next_multiple_of(page as u64) + (start % page) as u64;
        let address_at = |offset: usize| start_address + (offset - start) as u64;
        self.shift(insertion, inserted as i64, |section| !is_loaded(section));

        let new_offset = |old: Range<usize>| {
            (!old.is_empty() && contains(&displaced, &old))
                .then(|| start + old.start - displaced.start)
        };
        for (number, (new, old)) in self.sections.iter_mut().zip(file.sections).enumerate() {
            if let Some(offset) =
                if number == index { Some(section_start) } else { new_offset(stored_range(old)) }
            {
                new.sh_offset.set(LE, offset as u64);
                new.sh_addr.set(LE, address_at(offset));
            }
        }
        let table_size = (self.segments.len() + 1) * size_of::<Segment>();
        for segment in &mut self.segments {
            let range = stored(segment);
            if segment.p_type(LE) == elf::PT_PHDR {
                place(segment, range.start..range.start + table_size, segment.p_vaddr(LE));
            } else if let Some(offset) = new_offset(range.clone()) {
                place(segment, offset..offset + range.len(), address_at(offset));
            }
        }
        let mut added = file.segments[load];
        place(&mut added, start..end, start_address);
        added.p_align.set(LE, page as u64);
        let is_writable = file.sections[index].sh_flags(LE).contains(elf::SHF_WRITE);
        added.p_flags.set(LE, if is_writable { elf::PF_R | elf::PF_W } else { elf::PF_R });
        let last_load = self.segments.iter().rposition(|it| it.p_type(LE) == elf::PT_LOAD);
        self.segments.insert(last_load.map_or(0, |last| last + 1), added);

        self.pieces = vec![
            Piece::Old(0..displaced.start),
            Piece::Zeros(displaced.len()),
            Piece::Old(displaced.end..old.start),
            Piece::Zeros(old.len() - cut),
            Piece::Old(old.end..loaded_end),
            Piece::Zeros(start - insertion),
            Piece::Old(displaced.clone()),
            Piece::Zeros(section_start - start - displaced.len()),
            Piece::Section,
            Piece::Zeros(insertion + inserted - end),
            Piece::Old(loaded_end..file.bytes.len()),
        ];
        Ok(())
    }

    /// Splits the segment `load` around the section stored at `old`. Returns how many bytes leave
    /// the file.
    fn cut_out(
        &mut self,
        file: &HostFile<'_>,
        old: &Range<usize>,
        load: usize,
        page: usize,
    ) -> usize {
        let overlapping = file.segments.iter().filter(|it| overlaps(&stored(it), old)).count();
        let table_end =
            file.header.e_phoff(LE) as usize + (file.segments.len() + 2) * size_of::<Segment>();
        let hole = old.start.max(table_end)..old.end;
        let cut = hole.len() / page * page;
        let whole = file.segments[load];
        if cut == 0 || overlapping > 1 || whole.p_filesz(LE) != whole.p_memsz(LE) {
            return 0;
        }
        let range = stored(&whole);
        let others = || {
            file.sections
                .iter()
                .map(stored_range)
                .filter(|it| contains(&range, it) && !it.is_empty())
        };
        let resume = others().map(|it| it.start).filter(|&start| start >= old.end).min();
        let halves = [range.start..hole.start, resume.unwrap_or(range.end)..range.end];
        let halves = halves.into_iter().filter(|half| !half.is_empty()).map(|half| {
            let mut segment = whole;
            let address = whole.p_vaddr(LE) + (half.start - range.start) as u64;
            place(&mut segment, half, address);
            segment
        });
        self.segments.splice(load..=load, halves);
        self.shift(old.end, -(cut as i64), |_| true);
        self.shift_segments(old.end, -(cut as i64));
        cut
    }

    /// Moves the section table, and the sections that `applies` to, if they start at or after
    /// `from`.
    fn shift(&mut self, from: usize, by: i64, applies: fn(&Section) -> bool) {
        for section in self.sections.iter_mut().filter(|section| applies(section)) {
            section.sh_offset.set(LE, shifted(section.sh_offset(LE), from, by));
        }
        self.section_table = shifted(self.section_table as u64, from, by) as usize;
    }

    fn shift_segments(&mut self, from: usize, by: i64) {
        for segment in &mut self.segments {
            segment.p_offset.set(LE, shifted(segment.p_offset(LE), from, by));
        }
    }

    pub(super) fn write(
        &self,
        file: &HostFile<'_>,
        layout: &Layout<'_>,
        mut patches: Vec<Patch>,
    ) -> Result<Buffer, Cause> {
        let mut output = Spool::expecting((file.bytes.len() + layout.size) as u64)?;
        let mut copies = Vec::new();
        let mut position = 0;
        for piece in &self.pieces {
            position += match piece {
                Piece::Old(range) => {
                    copies.push((range, position));
                    output.write_all(&file.bytes[range.clone()]).map(|()| range.len())?
                }
                Piece::Zeros(count) => write_zeros(&mut output, *count).map(|()| *count)?,
                Piece::Section => layout.write(&mut output).map(|()| layout.size)?,
            };
        }
        let mut header = *file.header;
        header.e_shoff.set(LE, self.section_table as u64);
        header.e_phnum.set(LE, self.segments.len() as u16);
        patches.push(patch(0, &header));
        for (offset, bytes) in patches {
            let copy =
                copies.iter().find(|(range, _)| contains(range, &(offset..offset + bytes.len())));
            let (range, start) =
                copy.ok_or_else(|| Cause::refused("its tables overlap its bundles"))?;
            output.overwrite(start + offset - range.start, &bytes)?;
        }
        if !self.segments.is_empty() {
            output.overwrite(header.e_phoff(LE) as usize, bytes_of_slice(&self.segments))?;
        }
        output.overwrite(self.section_table, bytes_of_slice(&self.sections))?;
        Ok(output.finish()?)
    }
}

fn check_headers(file: &HostFile<'_>) -> Result<(), Cause> {
    let is_sane = |address: u64, size: u64, alignment: u64| {
        address.max(size) < MAX_ADDRESS && alignment <= MAX_ALIGNMENT && alignment.count_ones() <= 1
    };
    let is_stored =
        |it: &Segment| it.p_offset(LE).saturating_add(it.p_filesz(LE)) <= file.bytes.len() as u64;
    let sane_segment =
        |it: &Segment| is_stored(it) && is_sane(it.p_vaddr(LE), it.p_memsz(LE), it.p_align(LE));
    let sane_section = |it: &Section| is_sane(it.sh_addr(LE), it.sh_size(LE), it.sh_addralign(LE));
    let has_room = file.segments.len() + 2 < usize::from(elf::PN_XNUM);
    if has_room && file.segments.iter().all(sane_segment) && file.sections.iter().all(sane_section)
    {
        return Ok(());
    }
    Err(Cause::damaged("ELF file", "a header has an impossible address, size or alignment"))
}

/// The bytes that have to make way for a table of `count` segments: whole sections, and whole
/// segments of them. The section at `leaving` is not among them.
fn displaced_by_segment_table(
    file: &HostFile<'_>,
    leaving: &Range<usize>,
    count: usize,
) -> Result<Range<usize>, Cause> {
    let no_room = || Cause::refused("there is no room for another segment after its segment table");
    let table_start = file.header.e_phoff(LE) as usize;
    let table = table_start..table_start + count * size_of::<Segment>();
    let is_table = |it: &&Segment| matches!(it.p_type(LE), elf::PT_LOAD | elf::PT_PHDR);
    let segments = file.segments.iter().filter(|it| !is_table(it)).map(stored);
    let mut units: Vec<_> = file.sections.iter().map(stored_range).chain(segments).collect();
    units.retain(|unit| !unit.is_empty() && unit.end > table.start && unit != leaving);
    units.sort_by_key(|unit| unit.start);
    let start = units.first().map(|unit| unit.start).filter(|&start| start < table.end);
    let Some(start) = start else {
        return loads(file.segments)
            .any(|it| contains(&stored(it), &table))
            .then_some(0..0)
            .ok_or_else(no_room);
    };
    let end = units.iter().fold(start, |end, unit| {
        if unit.start < end.max(table.end) { end.max(unit.end) } else { end }
    });
    let is_movable = |section: &Section| {
        let is_interpreter =
            |it: &Segment| it.p_type(LE) == elf::PT_INTERP && stored(it) == stored_range(section);
        is_loaded(section)
            && (LOADER_TABLES.contains(&section.sh_type(LE))
                || file.segments.iter().any(is_interpreter))
    };
    let mut displaced =
        file.sections.iter().filter(|it| overlaps(&stored_range(it), &(start..end)));
    let is_mapped =
        loads(file.segments).any(|it| contains(&stored(it), &(table.start..end.max(table.end))));
    (is_mapped && displaced.all(is_movable)).then_some(start..end).ok_or_else(no_room)
}

/// Sections that are found only through the segment table or the dynamic table.
const LOADER_TABLES: [elf::SectionType; 8] = [
    elf::SHT_NOTE,
    elf::SHT_HASH,
    elf::SHT_GNU_HASH,
    elf::SHT_DYNSYM,
    elf::SHT_STRTAB,
    elf::SHT_GNU_VERSYM,
    elf::SHT_GNU_VERNEED,
    elf::SHT_GNU_VERDEF,
];

/// What a shift of everything from `offset` on must be a multiple of.
fn file_alignment(file: &HostFile<'_>, offset: usize) -> usize {
    let sections = file.sections.iter().filter(|it| stored_range(it).start >= offset);
    let segments = file.segments.iter().filter(|it| stored(it).start >= offset);
    let alignments =
        sections.map(|it| it.sh_addralign(LE)).chain(segments.map(|it| it.p_align(LE)));
    alignments.fold(size_of::<u64>(), |largest, alignment| largest.max(alignment as usize))
}

fn loads(segments: &[Segment]) -> impl Iterator<Item = &Segment> {
    segments.iter().filter(|segment| segment.p_type(LE) == elf::PT_LOAD)
}

fn memory_end(segments: &[Segment]) -> u64 {
    loads(segments).map(|load| load.p_vaddr(LE) + load.p_memsz(LE)).fold(0, u64::max)
}

fn stored(segment: &Segment) -> Range<usize> {
    let (offset, size) = segment.file_range(LE);
    offset as usize..(offset + size) as usize
}

fn place(segment: &mut Segment, range: Range<usize>, address: u64) {
    segment.p_offset.set(LE, range.start as u64);
    segment.p_vaddr.set(LE, address);
    segment.p_paddr.set(LE, address);
    segment.p_filesz.set(LE, range.len() as u64);
    segment.p_memsz.set(LE, range.len() as u64);
}

fn shifted(offset: u64, from: usize, by: i64) -> u64 {
    if offset >= from as u64 { offset.wrapping_add_signed(by) } else { offset }
}

fn contains(outer: &Range<usize>, inner: &Range<usize>) -> bool {
    outer.start <= inner.start && inner.end <= outer.end
}

fn overlaps(one: &Range<usize>, other: &Range<usize>) -> bool {
    one.start.max(other.start) < one.end.min(other.end)
}
