//! Checks a rebuilt host file as a loader would see it, with a second ELF reader and none of the
//! writer's logic.

use std::collections::HashMap;

use goblin::elf::section_header::{SHF_EXECINSTR, SHF_TLS, SHT_NOBITS, SHT_PROGBITS};
use goblin::elf::{Elf, SectionHeader, header, program_header};

use crate::container::formats::search;

/// Checks that `new` equals `old`, except for the content and place of the section at `changed`.
pub(super) fn same_program(old: &[u8], new: &[u8], changed: usize) -> Result<(), String> {
    let (old, new) = (View::parse(old)?, View::parse(new)?);
    if old.elf.section_headers.len() != new.elf.section_headers.len() {
        return Err("the number of sections differs".into());
    }
    for (index, (before, after)) in
        old.elf.section_headers.iter().zip(&new.elf.section_headers).enumerate()
    {
        let is_code = before.sh_flags & u64::from(SHF_EXECINSTR) != 0;
        let is_program =
            matches!(before.sh_type, SHT_PROGBITS | SHT_NOBITS) && old.name(before) != ".interp";
        let fault = if old.is_mapped(before) && !new.is_mapped(after) {
            "is not where its segment puts it"
        } else if index == changed {
            continue;
        } else if before.sh_size != after.sh_size || is_program && before.sh_addr != after.sh_addr {
            "has moved"
        } else if (is_code || is_program && !before.is_alloc())
            && old.content(before) != new.content(after)
        {
            "has changed"
        } else {
            continue;
        };
        return Err(format!("section {} {fault}", old.name(before)));
    }
    if old.dynamic_names() != new.dynamic_names() || old.elf.interpreter != new.elf.interpreter {
        return Err("the dynamic tables differ".into());
    }
    if old.registered_bundles(changed) != new.registered_bundles(changed) {
        return Err("a record points to another bundle".into());
    }
    Ok(())
}

struct View<'a> {
    bytes: &'a [u8],
    elf: Elf<'a>,
}

impl<'a> View<'a> {
    fn parse(bytes: &'a [u8]) -> Result<Self, String> {
        Ok(Self { bytes, elf: Elf::parse(bytes).map_err(|error| error.to_string())? })
    }

    fn name(&self, section: &SectionHeader) -> &'a str {
        self.elf.shdr_strtab.get_at(section.sh_name).unwrap_or_default()
    }

    fn content(&self, section: &SectionHeader) -> &'a [u8] {
        section.file_range().and_then(|range| self.bytes.get(range)).unwrap_or_default()
    }

    /// The file offset that the loader maps at `address`, if `size` bytes follow it there.
    fn mapped_offset(&self, address: u64, size: u64) -> Option<u64> {
        let mut loads =
            self.elf.program_headers.iter().filter(|it| it.p_type == program_header::PT_LOAD);
        loads.find_map(|load| {
            let inside = address.checked_sub(load.p_vaddr)?;
            let is_aligned =
                load.p_vaddr.wrapping_sub(load.p_offset).is_multiple_of(load.p_align.max(1));
            (is_aligned && inside.checked_add(size)? <= load.p_filesz)
                .then(|| load.p_offset.wrapping_add(inside))
        })
    }

    fn is_mapped(&self, section: &SectionHeader) -> bool {
        let is_stored = section.sh_type != SHT_NOBITS && section.sh_size > 0;
        let is_thread_local = section.sh_flags & u64::from(SHF_TLS) != 0;
        is_stored
            && !is_thread_local
            && section.is_alloc()
            && self.mapped_offset(section.sh_addr, section.sh_size) == Some(section.sh_offset)
    }

    /// What is found through the dynamic table: libraries and symbols.
    fn dynamic_names(&self) -> Vec<Option<&'a str>> {
        let symbols =
            self.elf.dynsyms.iter().map(|symbol| self.elf.dynstrtab.get_at(symbol.st_name));
        self.elf.libraries.iter().copied().map(Some).chain(symbols).collect()
    }

    /// For each record, the number of the bundle in the section at `index` that it will point to
    /// once loaded.
    fn registered_bundles(&self, index: usize) -> Vec<Option<usize>> {
        let sections = &self.elf.section_headers;
        let Some(records) = sections.iter().position(|it| self.name(it) == ".hipFatBinSegment")
        else {
            return Vec::new();
        };
        let relocated = self.relocated_words(records, index);
        let bundles = search::sequence_parts(self.content(&sections[index])).unwrap_or_default();
        let starts = bundles
            .iter()
            .enumerate()
            .filter_map(|(number, it)| Some((it.range.as_ref().ok()?.start as u64, number)));
        let numbers: HashMap<_, _> = starts.collect();
        let words = self.content(&sections[records]).as_chunks().0.iter().zip((0..).step_by(8));
        let pointers = words.skip(1).step_by(3).map(|(stored, offset)| {
            let place = sections[records].sh_addr.wrapping_add(offset);
            relocated.get(&place).copied().unwrap_or(u64::from_le_bytes(*stored))
        });
        pointers.map(|it| numbers.get(&it.wrapping_sub(sections[index].sh_addr)).copied()).collect()
    }

    /// The values that relocations give to words of the section `records`, by address.
    fn relocated_words(&self, records: usize, bundles: usize) -> HashMap<u64, u64> {
        let elf = &self.elf;
        let (relocations, symbols) = if elf.header.e_type == header::ET_REL {
            let applies = |table: usize| elf.section_headers[table].sh_info as usize == records;
            (elf.shdr_relocs.iter().find(|(table, _)| applies(*table)).map(|(_, it)| it), &elf.syms)
        } else {
            (Some(&elf.dynrelas), &elf.dynsyms)
        };
        let values = relocations.into_iter().flatten().map(|relocation| {
            let base = match symbols.get(relocation.r_sym) {
                _ if relocation.r_sym == 0 => 0,
                Some(symbol) if symbol.st_shndx == bundles => symbol.st_value,
                _ => return (relocation.r_offset, u64::MAX),
            };
            (relocation.r_offset, base.wrapping_add_signed(relocation.r_addend.unwrap_or(0)))
        });
        values.collect()
    }
}
