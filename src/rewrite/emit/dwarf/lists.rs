//! Range lists and location lists, of DWARF 4 and 5.

use gimli::{DebugAddrIndex, UnitRef};

use super::splice::{Cursor, Field, Problem, Reader, Result, Spliced, Splicer};
use crate::rewrite::emit::addresses::AddressMap;

/// The offsets of lists in their section, each with the unit that uses it.
pub(super) type Uses<'u, 'a> = Vec<(usize, UnitRef<'u, Reader<'a>>)>;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    Ranges,
    /// Each entry is followed by an expression.
    Locations,
}

/// Rewrites the entries of each list with `entry`, which returns whether another follows.
fn rewrite_lists(
    old: &[u8],
    uses: &Uses<'_, '_>,
    addresses: &AddressMap<'_>,
    entry: impl Fn(&mut List<'_, '_, '_>) -> Result<bool>,
) -> Result<Spliced> {
    let mut splicer = Splicer::new(old);
    let mut uses = uses.clone();
    uses.sort_by_key(|list| list.0);
    uses.dedup_by_key(|list| list.0);
    for (offset, unit) in uses {
        let cursor = splicer.cursor(offset);
        let mut list = List { cursor, splicer: &mut splicer, unit, addresses, base: [0; 2] };
        list.rebase(unit.low_pc);
        while entry(&mut list)? {}
    }
    Ok(splicer.finish())
}

/// `.debug_ranges` or `.debug_loc`.
pub(super) fn rewrite_pairs(
    old: &[u8],
    kind: Kind,
    uses: &Uses<'_, '_>,
    addresses: &AddressMap<'_>,
) -> Result<Spliced> {
    rewrite_lists(old, uses, addresses, |list| list.pair(kind))
}

/// `.debug_rnglists` or `.debug_loclists`.
pub(super) fn rewrite_entries(
    old: &[u8],
    kind: Kind,
    uses: &Uses<'_, '_>,
    addresses: &AddressMap<'_>,
) -> Result<Spliced> {
    let mut spliced = rewrite_lists(old, uses, addresses, |list| list.entry(kind))?;

    // Each table has a length, and may list the offsets of its lists.
    let mut cursor = Cursor::new(old, 0);
    while !cursor.is_at_end() {
        let length = cursor.unit_length()?;
        spliced.set_unit_length(&length);
        let _version_and_sizes = cursor.take(4)?;
        let count = cursor.fixed(4)?.value;
        let base = cursor.offset;
        for _ in 0..count {
            spliced.set_distance(&cursor.fixed(length.bytes.len())?, base);
        }
        cursor.offset = length.unit_end();
    }
    Ok(spliced)
}

struct List<'l, 'a, 'd> {
    splicer: &'l mut Splicer<'a>,
    cursor: Cursor<'a>,
    unit: UnitRef<'l, Reader<'d>>,
    addresses: &'l AddressMap<'l>,
    /// The address that offsets are from, old and new.
    base: [u64; 2],
}

impl List<'_, '_, '_> {
    fn rebase(&mut self, old: u64) {
        self.base = [old, self.addresses.address(old)];
    }

    fn address_size(&self) -> usize {
        self.unit.encoding().address_size.into()
    }

    fn address(&mut self) -> Result<Field> {
        self.cursor.fixed(self.address_size())
    }

    fn indexed_address(&mut self) -> Result<u64> {
        Ok(self.unit.address(DebugAddrIndex(self.cursor.leb128()?.value as usize))?)
    }

    fn set_base(&mut self, field: &Field) -> Result<()> {
        self.rebase(field.value);
        self.splicer.set(field, self.base[1])
    }

    #[inline(always)]
    fn moved_pair(&self, start: &Field, end: &Field) -> Option<(u64, u64)> {
        let [old_base, new_base] = self.base;
        let old = old_base.wrapping_add(start.value)..old_base.wrapping_add(end.value);
        let new = self.addresses.code_range(old)?;
        Some((new.start.wrapping_sub(new_base), new.end.wrapping_sub(new_base)))
    }

    #[inline(always)]
    fn set_pair(&mut self, start: &Field, end: &Field, new: Option<(u64, u64)>) -> Result<()> {
        let Some(new) = new else { return Ok(()) };
        self.splicer.set(start, new.0)?;
        self.splicer.set(end, new.1)
    }

    fn set_length(&mut self, start: u64) -> Result<()> {
        let length = self.cursor.leb128()?;
        let new = self.addresses.code_range(start..start.wrapping_add(length.value));
        self.splicer.set(&length, new.map_or(length.value, |new| new.end - new.start))
    }

    #[inline(always)]
    fn expression(&mut self, length: u64) -> Result<()> {
        let start = self.cursor.offset;
        self.cursor.take(length)?;
        let bytes = start..self.cursor.offset;
        super::expression::rewrite(self.splicer, bytes, self.unit.encoding(), self.addresses)
    }

    /// One entry of DWARF 4.
    fn pair(&mut self, kind: Kind) -> Result<bool> {
        let selects_base = u64::MAX >> (64 - 8 * self.address_size().clamp(1, 8));
        let (start, end) = (self.address()?, self.address()?);
        if (start.value, end.value) == (0, 0) {
            return Ok(false);
        }
        if start.value == selects_base {
            return self.set_base(&end).map(|()| true);
        }
        // Two zeros would end the list, so a range that has become empty at offset 0 is moved.
        let new = self.moved_pair(&start, &end).map(|new| if new == (0, 0) { (1, 1) } else { new });
        self.set_pair(&start, &end, new)?;
        if kind == Kind::Locations {
            let length = self.cursor.fixed(2)?.value;
            self.expression(length)?;
        }
        Ok(true)
    }

    /// One entry of DWARF 5.
    fn entry(&mut self, kind: Kind) -> Result<bool> {
        // The two kinds of list number their entries alike, except for one entry that only location
        // lists have.
        let mut code = self.cursor.byte()?;
        if kind == Kind::Ranges && code >= gimli::DW_LLE_default_location.0 {
            code = code.saturating_add(1);
        }
        match gimli::DwLle(code) {
            gimli::DW_LLE_end_of_list => return Ok(false),
            gimli::DW_LLE_base_addressx => {
                let base = self.indexed_address()?;
                self.rebase(base);
                return Ok(true);
            }
            gimli::DW_LLE_base_address => {
                let base = self.address()?;
                return self.set_base(&base).map(|()| true);
            }
            gimli::DW_LLE_default_location => {}
            gimli::DW_LLE_startx_endx => (0..2).try_for_each(|_| self.cursor.skip_leb128())?,
            gimli::DW_LLE_startx_length => {
                let start = self.indexed_address()?;
                self.set_length(start)?;
            }
            gimli::DW_LLE_offset_pair => {
                let (start, end) = (self.cursor.leb128()?, self.cursor.leb128()?);
                self.set_pair(&start, &end, self.moved_pair(&start, &end))?;
            }
            gimli::DW_LLE_start_end => {
                let (start, end) = (self.address()?, self.address()?);
                let new = self.addresses.code_range(start.value..end.value);
                self.set_pair(&start, &end, new.map(|new| (new.start, new.end)))?;
            }
            gimli::DW_LLE_start_length => {
                let start = self.address()?;
                self.splicer.set(&start, self.addresses.address(start.value))?;
                self.set_length(start.value)?;
            }
            _ => return Err(Problem::Unsupported("a list has an entry of an unknown kind")),
        }
        if kind == Kind::Locations {
            let length = self.cursor.leb128()?.value;
            self.expression(length)?;
        }
        Ok(true)
    }
}
