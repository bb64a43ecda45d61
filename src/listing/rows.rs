//! Cuts a function into the lines of a listing.

use wavemend_decoder::Instruction;

use super::Link;
use crate::lift::{Extent, Outline};

/// An instruction, a word that is none, or a byte of less than a word.
#[derive(Clone, Copy)]
pub(crate) struct Row {
    pub address: u64,
    /// `None` for data.
    pub instruction: Option<Instruction>,
    pub(super) size: u8,
    pub vgpr_banks: u8,
    pub(super) has_link: bool,
}

impl Row {
    pub(crate) fn is_data(&self) -> bool {
        self.instruction.is_none()
    }
}

/// Every byte of the function, in order.
pub(super) fn cut(extent: &Extent<'_>, outline: &Outline, links: &[Link]) -> Vec<Row> {
    let mut rows = Vec::with_capacity(outline.instructions.len());
    let mut holders = links.iter().map(|link| link.holder).peekable();
    let mut covered = extent.start;
    for placed in &outline.instructions {
        if covered < placed.address {
            push_data(&mut rows, covered, placed.address);
        }
        covered = placed.end();
        rows.push(Row {
            address: placed.address,
            instruction: Some(placed.instruction),
            size: placed.instruction.size() as u8,
            vgpr_banks: placed.vgpr_banks,
            has_link: holders.next_if_eq(&placed.address).is_some(),
        });
    }
    push_data(&mut rows, covered, extent.end);
    rows
}

fn push_data(rows: &mut Vec<Row>, mut address: u64, end: u64) {
    while address < end {
        let size = if end - address >= 4 { 4 } else { 1 };
        rows.push(Row { address, instruction: None, size, vgpr_banks: 0, has_link: false });
        address += u64::from(size);
    }
}
