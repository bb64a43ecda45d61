//! A quick check of range and location lists of the usual form, which are most of the debug data.
//!
//! It only ever accepts. Any other list is read again with gimli, and judged by its facts.

use std::borrow::Cow;

use gimli::{Attribute, DebugAddrIndex, LittleEndian, SectionId, UnitRef};

use super::entries::has_address;
use super::{Reader, load};
use crate::code_object::debug::take_leb128;
use crate::verify::Result;
use crate::verify::image::Image;
use crate::verify::places::Places;

/// The sections of DWARF 5, old and new.
pub(super) struct Lists<'a> {
    ranges: [Cow<'a, [u8]>; 2],
    locations: [Cow<'a, [u8]>; 2],
}

type Units<'u, 'a> = [UnitRef<'u, Reader<'a>>; 2];

impl<'s> Lists<'s> {
    pub(super) fn load(images: [&Image<'s>; 2]) -> Result<Self> {
        let both =
            |id: SectionId| Result::Ok([load(images[0], id.name())?, load(images[1], id.name())?]);
        Ok(Self {
            ranges: both(SectionId::DebugRngLists)?,
            locations: both(SectionId::DebugLocLists)?,
        })
    }

    /// The section, if it is one of these. Loading it again might mean decompressing it again.
    pub(super) fn section(&self, side: usize, id: SectionId) -> Option<&[u8]> {
        match id {
            SectionId::DebugRngLists => Some(&self.ranges[side]),
            SectionId::DebugLocLists => Some(&self.locations[side]),
            _ => None,
        }
    }

    /// Whether the attributes lead to lists of the usual form, and the new one is right.
    pub(super) fn are_exact<'a>(
        &self,
        places: &Places<'_, '_>,
        units: Units<'_, 'a>,
        attributes: [&Attribute<Reader<'a>>; 2],
    ) -> Result<bool> {
        let list = |side: usize| -> Result<Option<(&[u8], bool)>> {
            let (unit, value) = (units[side], attributes[side].value());
            Ok(if unit.encoding().version < 5 {
                None
            } else if let Some(offset) = unit.attr_locations_offset(value)? {
                self.locations[side].get(offset.0..).map(|list| (list, true))
            } else {
                let offset = unit.attr_ranges_offset(value)?;
                offset.and_then(|it| self.ranges[side].get(it.0..)).map(|list| (list, false))
            })
        };
        let Some((old, has_expressions)) = list(0)? else { return Ok(false) };
        let Some((new, _)) = list(1)?.filter(|it| it.1 == has_expressions) else {
            return Ok(false);
        };
        Ok(compare(places, units, [old, new], has_expressions).is_some())
    }
}

/// Both kinds of list number these entries alike.
fn compare(
    places: &Places<'_, '_>,
    units: Units<'_, '_>,
    [mut old, mut new]: [&[u8]; 2],
    has_expressions: bool,
) -> Option<()> {
    let mut bases = units.map(|unit| unit.low_pc);
    loop {
        let kind = *old.split_off_first()?;
        (kind == *new.split_off_first()?).then_some(())?;
        match gimli::DwLle(kind) {
            gimli::DW_LLE_end_of_list => return Some(()),
            gimli::DW_LLE_base_addressx => {
                for (side, list) in [&mut old, &mut new].into_iter().enumerate() {
                    let index = DebugAddrIndex(take_leb128(list).ok()? as usize);
                    bases[side] = units[side].address(index).ok()?;
                }
            }
            gimli::DW_LLE_offset_pair => {
                let before = take_range(&mut old, bases[0])?;
                (places.exact_range(&before)? == take_range(&mut new, bases[1])?).then_some(())?;
                if has_expressions {
                    let (before, after) = (take_counted(&mut old)?, take_counted(&mut new)?);
                    let is_plain = !has_address(units[0], Reader::new(before, LittleEndian));
                    (is_plain && before == after).then_some(())?;
                }
            }
            _ => return None,
        }
    }
}

#[inline(always)]
fn take_range(list: &mut &[u8], base: u64) -> Option<std::ops::Range<u64>> {
    let (start, end) = (take_leb128(list).ok()?, take_leb128(list).ok()?);
    Some(base.wrapping_add(start)..base.wrapping_add(end))
}

#[inline(always)]
fn take_counted<'a>(list: &mut &'a [u8]) -> Option<&'a [u8]> {
    let length = take_leb128(list).ok()? as usize;
    list.split_off(..length)
}
