//! Cuts a function into rows, and finds the operands that stand for addresses.

use wavemend_decoder::{Class, Family, Instruction, Isa, Operation};

use super::{Link, link};
use crate::lift::{Extent, Program};

/// One line of a listing: an instruction, a word that is none, or a byte of less than a word.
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

pub(super) struct Outline {
    /// Every byte of the function, in order.
    pub rows: Vec<Row>,
    /// Sorted by instruction.
    pub links: Vec<Link>,
}

impl Outline {
    pub(super) fn new(program: &Program<'_>, extent: &Extent<'_>, isa: Isa) -> Self {
        let object = program.object();
        let data = object.data_in_code();
        let next_data = data.get(data.partition_point(|data| data.end <= extent.start));
        let is_plain =
            !object.is_relocatable() && next_data.is_none_or(|it| it.start >= extent.end);
        let scanned = is_plain.then(|| Self::scan(extent, isa)).flatten();
        scanned.unwrap_or_else(|| Self::lift(program, extent))
    }

    /// Most functions need no analysis, and this is several times as fast. `None` for the others.
    fn scan(extent: &Extent<'_>, isa: Isa) -> Option<Self> {
        let has_banks = isa.processor().family() == Family::Gfx125;
        let (mut rows, mut links) = (Vec::with_capacity(extent.bytes.len() / 4), Vec::new());
        let (mut address, mut rest) = (extent.start, extent.bytes);
        while !rest.is_empty() {
            let instruction = isa.decode(rest).ok()?;
            if needs_analysis(&instruction, has_banks) {
                return None;
            }
            let branch = Link::of_branch(&instruction, address);
            let size = instruction.size();
            rows.push(Row {
                address,
                instruction: Some(instruction),
                size: size as u8,
                vgpr_banks: 0,
                has_link: branch.is_some(),
            });
            branch.into_iter().for_each(|branch| links.push(branch));
            (address, rest) = (address + size as u64, &rest[size..]);
        }
        Some(Self { rows, links })
    }

    fn lift(program: &Program<'_>, extent: &Extent<'_>) -> Self {
        let function = program.lift(extent);
        let links = link::find(program.object(), &function);
        let (mut steps, mut holders) = (function.steps.iter().peekable(), links.iter().peekable());
        let mut rows = Vec::with_capacity(function.steps.len());
        let mut address = extent.start;
        while address < extent.end {
            let step = steps.next_if(|step| step.address == address);
            let size = match (step, steps.peek().map_or(extent.end, |next| next.address) - address)
            {
                (Some(step), _) => step.instruction.size(),
                (None, 4..) => 4,
                (None, _) => 1,
            };
            rows.push(Row {
                address,
                instruction: step.map(|step| step.instruction),
                size: size as u8,
                vgpr_banks: step.map_or(0, |step| step.mode.vgpr_banks),
                has_link: holders.next_if(|link| link.holder == address).is_some(),
            });
            address += size as u64;
        }
        Self { rows, links }
    }
}

/// Whether it starts a PC-relative reference, or may change the VGPR banks.
fn needs_analysis(instruction: &Instruction, has_banks: bool) -> bool {
    use Operation::{AddPc, GetPc, PrefetchPcRelative, SetVgprMsb};
    matches!(instruction.operation(), GetPc | AddPc | PrefetchPcRelative | SetVgprMsb)
        || has_banks && instruction.class().intersects(Class::SETREG)
}
