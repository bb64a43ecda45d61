//! `.debug_info`, and the range lists, location lists and expressions that it uses.

use gimli::{AttributeValue, RawLocListEntry, RawRngListEntry, UnitRef};

use super::lists::Lists;
use super::{Fact, Facts, Reader, compare, with_length};
use crate::verify::places::Places;
use crate::verify::{Result, VerifyError, ensure};

pub(super) fn check<'a>(
    places: &Places<'_, '_>,
    units: [UnitRef<'_, Reader<'a>>; 2],
    lists: &Lists<'_>,
) -> Result<()> {
    const SECTION: &str = ".debug_info, or a list that it uses,";
    let [mut old, mut new] = units.map(|unit| unit.unit.entries());
    let mut facts = [Vec::new(), Vec::new()];
    loop {
        let entries = match (old.next_dfs()?, new.next_dfs()?) {
            (None, None) => return Ok(()),
            (Some(old), Some(new)) if old.attrs().len() == new.attrs().len() => [old, new],
            _ => return Err(VerifyError(format!("{SECTION} has gained or lost entries"))),
        };
        ensure!(
            entries[0].tag() == entries[1].tag(),
            "{SECTION} has changed in more than its addresses"
        );
        for (old, new) in entries[0].attrs().iter().zip(entries[1].attrs()) {
            if is_plain(old) && old == new || lists.are_exact(places, units, [old, new])? {
                continue;
            }
            for (side, attribute) in [old, new].into_iter().enumerate() {
                let low = entries[side].attr_value(gimli::DW_AT_low_pc);
                let low = low.map(|it| units[side].attr_address(it)).transpose()?.flatten();
                facts[side].clear();
                add_attribute(units[side], attribute, low, &mut facts[side])?;
            }
            compare(places, SECTION, &facts[0], &facts[1])?;
        }
    }
}

/// Most attributes are small numbers, names or references, which lead to no address.
fn is_plain(attribute: &gimli::Attribute<Reader<'_>>) -> bool {
    use AttributeValue::*;
    attribute.name() != gimli::DW_AT_high_pc
        && matches!(
            attribute.raw_value(),
            Data1(_) | Data2(_) | Flag(_) | UnitRef(_) | DebugStrRef(_) | DebugStrOffsetsIndex(_)
        )
}

fn add_attribute<'a>(
    unit: UnitRef<'_, Reader<'a>>,
    attribute: &gimli::Attribute<Reader<'a>>,
    low: Option<u64>,
    facts: &mut Facts<'a>,
) -> Result<()> {
    let value = attribute.value();
    let address = unit.attr_address(value)?;
    if let Some(low) = low.filter(|_| attribute.name() == gimli::DW_AT_high_pc) {
        let length = address.map(|end| end.wrapping_sub(low)).or(attribute.udata_value());
        facts.push(with_length(low, length.unwrap_or(0)));
    } else if let Some(address) = address {
        facts.push(Fact::At(address, [0; 4]));
    } else if let Some(offset) = unit.attr_ranges_offset(value)? {
        let (mut entries, mut base) = (unit.raw_ranges(offset)?, unit.low_pc);
        while let Some(entry) = entries.next()? {
            facts.extend(range_of(unit, &mut base, entry)?);
        }
    } else if let Some(offset) = unit.attr_locations_offset(value)? {
        let (mut entries, mut base) = (unit.raw_locations(offset)?, unit.low_pc);
        while let Some(entry) = entries.next()? {
            let (range, expression) = split_location(entry);
            facts
                .extend(range.map(|range| range_of(unit, &mut base, range)).transpose()?.flatten());
            expression.into_iter().try_for_each(|it| add_expression(unit, it.0, facts))?;
        }
    } else {
        match value {
            AttributeValue::Exprloc(expression) => add_expression(unit, expression.0, facts)?,
            // These are correct if the data that they point to is.
            AttributeValue::DebugLineRef(_)
            | AttributeValue::DebugRngListsBase(_)
            | AttributeValue::DebugLocListsBase(_) => {}
            _ => facts.push(Fact::Value(value)),
        }
    }
    Ok(())
}

fn range_of<'a>(
    unit: UnitRef<'_, Reader<'_>>,
    base: &mut u64,
    entry: RawRngListEntry<usize>,
) -> Result<Option<Fact<'a>>> {
    use RawRngListEntry::*;
    Ok(Some(match entry {
        BaseAddress { addr } => {
            *base = addr;
            return Ok(None);
        }
        BaseAddressx { addr } => {
            *base = unit.address(addr)?;
            return Ok(None);
        }
        AddressOrOffsetPair { begin, end } | OffsetPair { begin, end } => {
            Fact::Range(base.wrapping_add(begin)..base.wrapping_add(end))
        }
        StartxEndx { begin, end } => Fact::Range(unit.address(begin)?..unit.address(end)?),
        StartxLength { begin, length } => with_length(unit.address(begin)?, length),
        StartEnd { begin, end } => Fact::Range(begin..end),
        StartLength { begin, length } => with_length(begin, length),
    }))
}

/// An entry of a location list is one of a range list, with an expression.
fn split_location(
    entry: RawLocListEntry<Reader<'_>>,
) -> (Option<RawRngListEntry<usize>>, Option<gimli::Expression<Reader<'_>>>) {
    use {RawLocListEntry as L, RawRngListEntry as R};
    match entry {
        L::BaseAddress { addr } => (Some(R::BaseAddress { addr }), None),
        L::BaseAddressx { addr } => (Some(R::BaseAddressx { addr }), None),
        L::DefaultLocation { data } => (None, Some(data)),
        L::AddressOrOffsetPair { begin, end, data } | L::OffsetPair { begin, end, data } => {
            (Some(R::OffsetPair { begin, end }), Some(data))
        }
        L::StartxEndx { begin, end, data } => (Some(R::StartxEndx { begin, end }), Some(data)),
        L::StartxLength { begin, length, data } => {
            (Some(R::StartxLength { begin, length }), Some(data))
        }
        L::StartEnd { begin, end, data } => (Some(R::StartEnd { begin, end }), Some(data)),
        L::StartLength { begin, length, data } => {
            (Some(R::StartLength { begin, length }), Some(data))
        }
    }
}

#[inline]
fn may_have_address(expression: Reader<'_>) -> bool {
    static IS_ADDRESS: [bool; 256] = {
        let mut table = [false; 256];
        table[gimli::DW_OP_addr.0 as usize] = true;
        table[gimli::DW_OP_addrx.0 as usize] = true;
        table[gimli::DW_OP_GNU_addr_index.0 as usize] = true;
        table
    };
    expression.iter().fold(false, |is_met, &byte| is_met | IS_ADDRESS[usize::from(byte)])
}

#[inline]
pub(super) fn has_address(unit: UnitRef<'_, Reader<'_>>, mut rest: Reader<'_>) -> bool {
    use gimli::Operation::{Address, AddressIndex};
    may_have_address(rest)
        && std::iter::from_fn(|| gimli::Operation::parse(&mut rest, unit.encoding()).ok())
            .any(|operation| matches!(operation, Address { .. } | AddressIndex { .. }))
}

fn add_expression<'a>(
    unit: UnitRef<'_, Reader<'a>>,
    mut rest: Reader<'a>,
    facts: &mut Facts<'a>,
) -> Result<()> {
    let mut plain = rest.slice();
    let is_worth_parsing = may_have_address(rest);
    while is_worth_parsing && !rest.is_empty() {
        let before = rest.len();
        let address = match gimli::Operation::parse(&mut rest, unit.encoding()) {
            Ok(gimli::Operation::Address { address }) => address,
            Ok(gimli::Operation::AddressIndex { index }) => unit.address(index)?,
            Ok(_) => continue,
            Err(_) => break,
        };
        facts.extend([Fact::Bytes(&plain[..plain.len() - before]), Fact::At(address, [0; 4])]);
        plain = rest.slice();
    }
    facts.push(Fact::Bytes(plain));
    Ok(())
}
