//! The addresses and lengths in `.debug_info`, which keeps its size.

use std::ops::Range;

use gimli::{Attribute, AttributeValue, SectionId, UnitRef};

use super::expression;
use super::lists::Uses;
use super::splice::{Field, Problem, Reader, Result, Splicer};
use crate::rewrite::emit::addresses::AddressMap;

/// What the entries refer to in other sections.
#[derive(Default)]
pub(super) struct Links<'u, 'a> {
    pub ranges: Uses<'u, 'a>,
    pub locations: Uses<'u, 'a>,
    pub range_lists: Uses<'u, 'a>,
    pub location_lists: Uses<'u, 'a>,
    /// Fields that hold an offset into a section that may change size: the section that has the
    /// field, the field, and the section that it points into.
    pub offsets: Vec<(SectionId, Field, SectionId)>,
    /// The offsets of the units of `.debug_macro`.
    pub macros: Vec<usize>,
}

pub(super) struct Rewriter<'r, 'u, 'a> {
    pub unit: UnitRef<'u, Reader<'a>>,
    pub addresses: &'r AddressMap<'r>,
    pub splicer: &'r mut Splicer<'a>,
    pub links: &'r mut Links<'u, 'a>,
}

/// Most attributes are small numbers, names or references, which lead to no address.
fn is_plain(form: gimli::DwForm) -> bool {
    use gimli::{DW_FORM_data1, DW_FORM_data2, DW_FORM_flag_present, DW_FORM_ref4};
    [DW_FORM_data1, DW_FORM_data2, DW_FORM_ref4, DW_FORM_flag_present].contains(&form)
}

impl<'a> Rewriter<'_, '_, 'a> {
    pub(super) fn run(&mut self) -> Result<()> {
        let unit = self.unit.unit;
        let start = unit.header.offset().0;
        let mut entries = unit.entries_raw(None)?;
        while !entries.is_empty() {
            let Some(abbreviation) = entries.read_abbreviation()? else { continue };
            let (mut low, mut high) = (None, None);
            for &specification in abbreviation.attributes() {
                let first = start + entries.next_offset().0;
                let attribute = entries.read_attribute_inline(specification)?;
                let bytes = first..start + entries.next_offset().0;
                match attribute.name() {
                    gimli::DW_AT_high_pc => high = Some((attribute, bytes)),
                    _ if is_plain(specification.form()) => {}
                    name => {
                        if name == gimli::DW_AT_low_pc {
                            low = self.unit.attr_address(attribute.value())?;
                        }
                        self.attribute(&attribute, bytes)?;
                    }
                }
            }
            if let (Some(low), Some((high, bytes))) = (low, high) {
                self.high_pc(low, &high, bytes)?;
            }
        }
        Ok(())
    }

    fn field(&self, bytes: Range<usize>) -> Result<Field> {
        self.splicer.cursor(bytes.start).fixed(bytes.len())
    }

    fn attribute(&mut self, attribute: &Attribute<Reader<'a>>, bytes: Range<usize>) -> Result<()> {
        let unit = self.unit;
        let links = &mut *self.links;
        let (ranges, locations) = if unit.encoding().version >= 5 {
            (
                (SectionId::DebugRngLists, &mut links.range_lists),
                (SectionId::DebugLocLists, &mut links.location_lists),
            )
        } else {
            (
                (SectionId::DebugRanges, &mut links.ranges),
                (SectionId::DebugLoc, &mut links.locations),
            )
        };
        let section = match attribute.value() {
            AttributeValue::Addr(old) => {
                return self.splicer.set(&self.field(bytes)?, self.addresses.address(old));
            }
            AttributeValue::Exprloc(code) => {
                let code = bytes.end - code.0.len()..bytes.end;
                return expression::rewrite(self.splicer, code, unit.encoding(), self.addresses);
            }
            AttributeValue::DebugRngListsIndex(index) => {
                ranges.1.push((unit.ranges_offset(index)?.0, unit));
                return Ok(());
            }
            AttributeValue::DebugLocListsIndex(index) => {
                locations.1.push((unit.locations_offset(index)?.0, unit));
                return Ok(());
            }
            AttributeValue::DebugMacroRef(offset) => {
                links.macros.push(offset.0);
                return Ok(());
            }
            AttributeValue::RangeListsRef(offset) => {
                ranges.1.push((offset.0, unit));
                ranges.0
            }
            AttributeValue::LocationListsRef(offset) => {
                locations.1.push((offset.0, unit));
                locations.0
            }
            AttributeValue::DebugRngListsBase(_) => ranges.0,
            AttributeValue::DebugLocListsBase(_) => locations.0,
            AttributeValue::DebugLineRef(_) => SectionId::DebugLine,
            _ => return Ok(()),
        };
        let field = self.field(bytes)?;
        self.links.offsets.push((unit.header.section(), field, section));
        Ok(())
    }

    /// It is an address, an index into `.debug_addr`, or a length.
    fn high_pc(
        &mut self,
        low: u64,
        high: &Attribute<Reader<'a>>,
        bytes: Range<usize>,
    ) -> Result<()> {
        if let AttributeValue::Addr(old) = high.value() {
            let new = self.addresses.code_range(low..old).map_or(old, |new| new.end);
            return self.splicer.set(&self.field(bytes)?, new);
        }
        let Some(old) = high.udata_value() else { return Ok(()) };
        let new = self.addresses.code_range(low..low.wrapping_add(old));
        let Some(new) = new.map(|new| new.end - new.start).filter(|&new| new != old) else {
            return Ok(());
        };
        match high.form() {
            gimli::DW_FORM_data1
            | gimli::DW_FORM_data2
            | gimli::DW_FORM_data4
            | gimli::DW_FORM_data8 => self.splicer.set(&self.field(bytes)?, new),
            _ => Err(Problem::Unsupported("the length of some code is not of a fixed width")),
        }
    }
}
