//! The one map from old addresses to new, from which every stored address is rewritten.

use std::ops::Range;

use super::code::Layout;
use super::placement::Placement;
use crate::code_object::elf::{Elf, Symbol};
use crate::rewrite::edits::Place;

pub(super) struct AddressMap<'a> {
    elf: &'a Elf<'a>,
    layouts: &'a [Layout<'a>],
    pub placement: Placement,
    /// The shift of the first code section.
    first_shift: u64,
}

impl<'a> AddressMap<'a> {
    pub(super) fn new(elf: &'a Elf<'a>, layouts: &'a [Layout<'a>], placement: Placement) -> Self {
        let map = Self { elf, layouts, placement, first_shift: 0 };
        Self { first_shift: layouts.first().map_or(0, |it| map.shift(it.section.index)), ..map }
    }

    pub(super) fn elf(&self) -> &'a Elf<'a> {
        self.elf
    }

    /// What to add, with wrapping, to the address of a section's start.
    pub(super) fn shift(&self, section: usize) -> u64 {
        self.placement.addresses[section].wrapping_sub(self.elf.sections[section].address)
    }

    pub(super) fn layout(&self, section: usize) -> Option<&'a Layout<'a>> {
        let address = self.elf.sections[section].address;
        let position = self.layouts.binary_search_by_key(&address, |it| it.section.address).ok()?;
        Some(&self.layouts[position]).filter(|layout| layout.section.index == section)
    }

    /// Where something in `section` that started at `old` now starts.
    #[inline]
    pub(super) fn start_in(&self, section: usize, old: u64) -> u64 {
        let in_place = self.layout(section).map_or(old, |layout| layout.start(old));
        in_place.wrapping_add(self.shift(section))
    }

    /// The new addresses of what had the addresses `old` in `section`.
    pub(super) fn range_in(&self, section: usize, old: Range<u64>) -> Range<u64> {
        self.moved_range(section, self.layout(section), old)
    }

    #[inline]
    fn moved_range(
        &self,
        section: usize,
        layout: Option<&Layout<'_>>,
        old: Range<u64>,
    ) -> Range<u64> {
        let [start, end] = match layout {
            Some(layout) => [layout.start(old.start), layout.end(old.end)],
            None => [old.start, old.end],
        }
        .map(|address| address.wrapping_add(self.shift(section)));
        start..if old.is_empty() { start } else { start.max(end) }
    }

    /// Where the very byte at `old` in `section` now is, unless it is gone.
    pub(super) fn kept_in(&self, section: usize, old: u64) -> Option<u64> {
        let in_place = self.layout(section).map_or(Some(old), |layout| layout.kept(old))?;
        Some(in_place.wrapping_add(self.shift(section)))
    }

    /// The new value of a pointer. A compiler may fold an offset into one, so that it points just
    /// outside its section; it then moves with the nearest section.
    pub(super) fn pointer(&self, old: u64) -> u64 {
        if let Some(new) = self.inside(old) {
            return new;
        }
        let distance = |&index: &usize| {
            let section = &self.elf.sections[index];
            (section.address.wrapping_sub(old) as i64)
                .unsigned_abs()
                .min(section.end().abs_diff(old))
        };
        let nearest = || self.elf.loaded.iter().copied().min_by_key(distance);
        self.elf.section_at(old).or_else(nearest).map_or(old, |section| self.start_in(section, old))
    }

    /// The new value of something that is an address only if it lies in a section.
    pub(super) fn address(&self, old: u64) -> u64 {
        match self.layout_at(old) {
            Some(layout) => layout.start(old).wrapping_add(self.shift(layout.section.index)),
            None => self.elf.section_at(old).map_or(old, |section| self.start_in(section, old)),
        }
    }

    /// Most addresses are in code, which is quicker to find than a section.
    #[inline]
    fn layout_at(&self, old: u64) -> Option<&'a Layout<'a>> {
        let after = self.layouts.partition_point(|it| it.section.address <= old);
        self.layouts[..after].last().filter(|layout| old < layout.old_end())
    }

    /// The code section that holds `old`, or ends there.
    pub(super) fn code_section(&self, old: u64) -> Option<usize> {
        self.elf.section_at(old).filter(|&section| self.elf.sections[section].is_code())
    }

    /// The new addresses of the code at `old`; `None` if that is not code, as when the linker has
    /// discarded a function and left its debug data.
    #[inline(always)]
    pub(super) fn code_range(&self, old: Range<u64>) -> Option<Range<u64>> {
        match self.inside(old.start).zip(self.inside(old.end)) {
            Some((start, end)) if old.start < old.end => Some(start..end),
            _ => self.search_range(old),
        }
    }

    /// A fast path for addresses inside a function of the first code section, which most are.
    /// `None` means that the caller must do the full lookup.
    #[inline(always)]
    fn inside(&self, old: u64) -> Option<u64> {
        Some(self.layouts.first()?.inside(old)?.wrapping_add(self.first_shift))
    }

    fn search_range(&self, old: Range<u64>) -> Option<Range<u64>> {
        match self.layout_at(old.start) {
            Some(layout) => Some(self.moved_range(layout.section.index, Some(layout), old)),
            None => Some(self.range_in(self.code_section(old.start)?, old)),
        }
    }

    pub(super) fn symbol(&self, symbol: &Symbol<'_>) -> u64 {
        symbol.section.map_or(symbol.address, |section| self.start_in(section, symbol.address))
    }

    pub(super) fn resolve(&self, place: Place) -> Option<u64> {
        let in_layout = |layout: &Layout<'_>| {
            Some(layout.resolve(place)?.wrapping_add(self.shift(layout.section.index)))
        };
        match place {
            Place::Address(old) => Some(self.pointer(old)),
            Place::After(old) => in_layout(self.layout(self.elf.section_at(old)?)?),
            Place::Label(_) => self.layouts.iter().find_map(in_layout),
        }
    }

    /// Whether every section and every byte of code that is kept has the address that it had.
    pub(super) fn is_identity(&self) -> bool {
        let mut items = self.layouts.iter().flat_map(|it| &it.stretches).flat_map(|it| &it.items);
        self.elf.loaded.iter().all(|&section| self.shift(section) == 0)
            && items.all(|item| item.old().is_none_or(|old| old.start == item.address))
    }
}
