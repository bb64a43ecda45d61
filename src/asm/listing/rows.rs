//! Cuts a function into the lines of a listing.

use crate::ir::{Code, Extent, InstId, Reference};

/// An instruction, an undecodable word, or one byte of an incomplete word.
#[derive(Clone, Copy)]
pub(crate) struct ListingRow {
    pub address: u64,
    /// `None` for data.
    pub inst: Option<InstId>,
    pub(super) size: u8,
    pub has_reference: bool,
}

impl ListingRow {
    pub(crate) fn is_data(&self) -> bool {
        self.inst.is_none()
    }
}

/// Every byte of the function, in order.
pub(super) fn cut(extent: &Extent<'_>, code: &Code, references: &[Reference]) -> Vec<ListingRow> {
    let mut rows = Vec::with_capacity(code.insts.len());
    let mut holders = references.iter().map(|reference| reference.holder).peekable();
    let mut covered = extent.start;
    for (id, inst) in code.enumerate(code.inst_ids()) {
        let (address, size) = (inst.address, inst.instruction.size() as u8);
        push_data(&mut rows, covered, address);
        let has_reference = holders.next_if_eq(&address).is_some();
        rows.push(ListingRow { address, inst: Some(id), size, has_reference });
        covered = inst.end();
    }
    push_data(&mut rows, covered, extent.end);
    rows
}

#[inline]
fn push_data(rows: &mut Vec<ListingRow>, mut address: u64, end: u64) {
    while address < end {
        let size = if end - address >= 4 { 4 } else { 1 };
        rows.push(ListingRow { address, inst: None, size, has_reference: false });
        address += u64::from(size);
    }
}
