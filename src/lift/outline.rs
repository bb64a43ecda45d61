//! A function's instructions and the addresses that they hold, without effects or control flow.
//!
//! That is all that listings and layout need, and for most functions it takes no analysis.

use wavemend_decoder::{Class, Family, Instruction, Isa, Operation};

use super::obstacle::LARGEST_FUNCTION;
use super::summary::Operations;
use super::{Extent, Function, Obstacle, Program, Reference, Step};

pub(crate) struct Outline {
    pub isa: Isa,
    /// By address. Data and undecodable words leave holes.
    pub instructions: Vec<Placed>,
    pub references: Vec<Reference>,
    /// What may hold an address that we cannot see.
    pub hidden: Vec<Obstacle>,
    pub operations: Operations,
}

#[derive(Clone, Copy)]
pub(crate) struct Placed {
    pub address: u64,
    pub instruction: Instruction,
    pub operation: Operation,
    pub is_branch: bool,
    pub is_setreg: bool,
    pub vgpr_banks: u8,
}

impl Placed {
    #[inline(always)]
    fn new(address: u64, instruction: Instruction, vgpr_banks: u8) -> Self {
        let class = instruction.class();
        Self {
            address,
            instruction,
            operation: instruction.operation(),
            is_branch: class.intersects(Class::BRANCH),
            is_setreg: class.intersects(Class::SETREG),
            vgpr_banks,
        }
    }

    pub(crate) fn end(&self) -> u64 {
        self.address + self.instruction.size() as u64
    }

    /// Where a branch or `s_call` leads.
    #[inline]
    pub(crate) fn branch_target(&self) -> Option<u64> {
        let offset = self.is_branch.then(|| self.instruction.branch_offset())??;
        Some(self.end().wrapping_add_signed(offset.into()))
    }
}

/// These start a PC-relative reference.
pub(crate) const READING_PC: [Operation; 3] = {
    use Operation::*;
    [GetPc, AddPc, PrefetchPcRelative]
};
/// These may lead to an address that we cannot see.
const JUMPS: [Operation; 4] = {
    use Operation::*;
    [SetPc, SwapPc, Call, ForkJoin]
};

impl Program<'_> {
    /// An outline to show. Its `hidden` may be incomplete.
    pub(crate) fn outline(&self, extent: &Extent<'_>) -> Outline {
        self.scan(extent, &[]).unwrap_or_else(|| Outline::of(self.lift(extent)))
    }

    pub(crate) fn outline_to_edit(&self, extent: &Extent<'_>) -> Outline {
        let is_plain = !extent.has_preload_entry() && extent.end - extent.start <= LARGEST_FUNCTION;
        let scanned = is_plain.then(|| self.scan(extent, &JUMPS)).flatten();
        scanned.unwrap_or_else(|| Outline::of(self.lift(extent)))
    }

    /// `None` if the function needs analysis, as it does with any of `unwanted`.
    fn scan(&self, extent: &Extent<'_>, unwanted: &[Operation]) -> Option<Outline> {
        if self.object.has_data_in(extent.start..extent.end) {
            return None;
        }
        let isa = self.isa(extent.wave_size);
        let has_banks = isa.processor().family() == Family::Gfx125;
        let mut stops = Operations::default();
        READING_PC
            .iter()
            .chain(&[Operation::SetVgprMsb])
            .chain(unwanted)
            .for_each(|&operation| stops.add(operation));

        let mut instructions = Vec::with_capacity(extent.bytes.len() / 4);
        let (mut offset, mut operations) = (0, Operations::default());
        while offset < extent.bytes.len() {
            let instruction = isa.decode(&extent.bytes[offset..]).ok()?;
            let placed = Placed::new(extent.start + offset as u64, instruction, 0);
            operations.add(placed.operation);
            if operations.meets(stops) || has_banks && placed.is_setreg {
                return None;
            }
            offset += instruction.size();
            instructions.push(placed);
        }
        Some(Outline { isa, instructions, references: vec![], hidden: vec![], operations })
    }
}

impl Outline {
    fn of(function: Function) -> Self {
        let Function { isa, steps, references, unanalysed: mut hidden, operations, .. } = function;
        let placed = |it: &Step| Placed::new(it.address, it.instruction, it.mode.vgpr_banks);
        hidden.retain(|obstacle| obstacle.reason.hides_address());
        Self {
            isa,
            instructions: steps.iter().map(placed).collect(),
            references,
            hidden,
            operations,
        }
    }

    pub(crate) fn position_of(&self, address: u64) -> Option<usize> {
        self.instructions.binary_search_by_key(&address, |it| it.address).ok()
    }
}
