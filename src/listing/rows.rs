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
    pub has_link: bool,
}

impl Row {
    pub(crate) fn is_data(&self) -> bool {
        self.instruction.is_none()
    }
}

/// Every byte of the function, in order.
pub(super) fn cut(extent: &Extent<'_>, outline: &Outline, links: &[Link]) -> Vec<Row> {
    let mut rows = Vec::with_capacity(outline.instructions.len());
    let mut covered = extent.start;
    for run in outline.instructions.chunk_by(|last, next| last.end() == next.address) {
        push_data(&mut rows, covered, run[0].address);
        covered = run[run.len() - 1].end();
        rows.extend(run.iter().map(|placed| Row {
            address: placed.address,
            instruction: Some(placed.instruction(extent)),
            size: placed.shape.size() as u8,
            vgpr_banks: placed.vgpr_banks,
            has_link: false,
        }));
    }
    push_data(&mut rows, covered, extent.end);
    let mut rest = rows.iter_mut();
    for link in links {
        rest.find(|row| row.address == link.holder).into_iter().for_each(|row| row.has_link = true);
    }
    rows
}

fn push_data(rows: &mut Vec<Row>, mut address: u64, end: u64) {
    while address < end {
        let size = if end - address >= 4 { 4 } else { 1 };
        rows.push(Row { address, instruction: None, size, vgpr_banks: 0, has_link: false });
        address += u64::from(size);
    }
}
